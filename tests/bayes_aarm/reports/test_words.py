import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import bayes_aarm as ba
from bayes_aarm.plots import fonts, style
from bayes_aarm.pooling.joint import PersonModel
from bayes_aarm.pooling.population import GroupModel
from bayes_aarm.reports import findings, latex, methods
from bayes_aarm.reports.page import Table
from tests.support import learner


def test_users_text_stays_text_in_latex():
    frame = pd.DataFrame({"subject": [r"[a]_\input{x}", "50% & <b>"], "r_hat": [1.0012, -2.0]})
    assert latex.tabular(Table(frame, "A\ncaption")).splitlines() == [
        "% A caption",
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"Subject & R-hat \\",
        r"\midrule",
        r"{[}a]\_\textbackslash{}input\{x\} & 1.001 \\",
        r"50\% \& \textless{}b\textgreater{} & $-$2.000 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_a_long_heading_over_numbers_takes_several_lines_in_latex():
    tabular = latex.tabular(Table(pd.DataFrame({"delta_aic": [1.5]})))
    assert r"\shortstack[r]{AIC\\behind\\the best} \\" in tabular


def test_a_parameter_keeps_its_name_as_a_heading():
    table = Table(pd.DataFrame(columns=["delta_aic", "lambda_w"]), own_names=["lambda_w"])
    assert table.headings() == ["AIC behind the best", "lambda_w"]


def test_the_methods_count_trials_blanks_and_exclusions():
    table = pd.concat([learner(s, n).to_frame() for s, n in {"a": 16, "b": 24, "c": 8}.items()])
    table.loc[table["trial"] == 3, "choice"] = None
    people = ba.read_trials(table, exclude="c")
    assert methods.data_sentences([data.overview() for data in people.values()], people.notes) == (
        "The data were 40 trials of 2 subjects (16 to 24 each). The choice was blank on 2 trials "
        "(5.0%), where it was not scored. Exclusions before fitting: Excluding c removed 8 rows."
    )


@pytest.mark.parametrize(
    ("model", "stated", "unstated"),
    [
        (ba.AARM(), ["-30 and 10", "memory strength", "power link"], "probits"),
        (ba.AARM("sum-to-one", "none", "softmax"), ["-8 and 8"], "memory strength"),
        (ba.ALCOVE(nodes="all"), ["a million", "likelihood for gaze"], "adding a node"),
    ],
)
def test_the_methods_give_the_clips_and_what_is_ours(model, stated, unstated):
    said = methods.model_sentences(PersonModel(model, learner()))
    assert all(part in said for part in stated)
    assert unstated not in said


def test_the_results_leave_out_whoever_did_not_converge():
    people = pd.DataFrame({"subject": list("abcd"), "converged": [True, True, True, False]})
    tables = {
        "convergence": people.assign(modes=1),
        "summary": people.assign(parameter="theta", median=[1, 2, 4, 99], contraction=0.1),
        "adequacy": people.assign(
            check="curve", kind="choices", flagged=[True, False, False, True]
        ),
    }
    said = findings.of_fits("m", tables)
    assert "1 did not converge" in said
    assert "for 1 of 3 subjects (the curve check on choices for 1)" in said
    assert "theta = 2 (1.5 to 3)" in said
    assert "barely narrowed the prior of theta" in said
    tables["summary"]["converged"] = False
    assert "nothing to report" in findings.of_fits("m", tables)


def test_a_script_without_a_font_gives_one_note_and_no_warning(monkeypatch):
    monkeypatch.setattr(fonts, "families", lambda: ["DejaVu Sans"])
    assert fonts.missing_note(["Zoë", "Δt", "Иван"]) == []
    (note,) = fonts.missing_note(["a", "被试一", "さくら"])
    assert "被试一" in note

    @style.styled
    def named():
        figure = style.new_figure(1, 1)
        figure.suptitle("被试一")
        return figure

    with warnings.catch_warnings(action="error"):
        assert named()._repr_png_().startswith(b"\x89PNG")


def test_each_effect_gets_a_sentence_with_its_meaning_levels_and_ratio():
    ages = [20, 23, 25, 31, 34, 38, 40, 45]
    people = {
        str(k): replace(
            learner(str(k), 8), predictors={"type": np.full(8, 1 + k % 2), "age": np.full(8, age)}
        )
        for k, age in enumerate(ages)
    }
    joint = GroupModel(ba.AARM(), people, effects={"gamma0": "C(type) + age", "eta": "C(type)"})
    contrasts = pd.DataFrame(
        {
            "parameter": ["gamma0", "gamma0", "eta"],
            "predictor": ["type", "age", "type"],
            "contrast": ["2 - 1", "slope", "2 - 1"],
            "mean": [*np.log([2, 0.5]), 0.3],
            "hdi_low": [*np.log([1.5, 0.25]), -0.1],
            "hdi_high": [*np.log([3, 0.8]), 0.7],
            "log_bayes_factor": np.log([927, 10_400, 1 / 3.56]),
            "bf_is_lower_bound": [True, False, False],
            "rests_on": ["", "7", ""],
        }
    )
    level, slope, probit = findings.on_contrasts(joint, contrasts)
    assert level.lower().startswith(joint.space.owners["gamma0"].meaning + " (gamma0)")
    assert level.endswith(
        "was 2 times as large for type 2 as for type 1 (95% HDI 1.5 to 3, Bayes factor over 927 "
        "for an effect)."
    )
    assert slope == (
        f"It changed by a factor of 0.5 for every {np.std(ages, ddof=1):.3g} (one sd) of age "
        "(95% HDI 0.25 to 0.8, Bayes factor 10,400 for an effect), which rests on subject 7."
    )
    assert probit.endswith(
        "changed by 0.3 in probit(eta) from type 1 to type 2 (95% HDI -0.1 to 0.7, Bayes factor "
        "3.56 against an effect)."
    )


@pytest.mark.parametrize("order", [1, -1])
def test_one_column_can_be_a_factor_for_one_parameter_and_a_slope_for_another(order):
    people = {
        str(k): replace(learner(str(k), 8), predictors={"dose": np.full(8, str(k % 2))})
        for k in range(6)
    }
    formulas = dict(zip(["theta", "gamma0"][::order], ["C(dose)", "slope(dose)"], strict=True))
    rows = pd.DataFrame({"parameter": list(formulas), "contrast": ["1 - 0", "slope"]})
    rows = rows.assign(predictor="dose", mean=0.0, hdi_low=-1.0, hdi_high=1.0, rests_on="")
    rows = rows.assign(log_bayes_factor=np.nan, bf_is_lower_bound=False)
    level, slope = findings.on_contrasts(GroupModel(ba.AARM(), people, effects=formulas), rows)
    assert "as large for dose 1 as for dose 0" in level
    assert "for every 0.548 (one sd) of dose" in slope
    with pytest.raises(ba.InputError, match="Give share one formula"):
        GroupModel(ba.GCM(), people, effects={"share[x1]": "C(dose)", "share[x2]": "slope(dose)"})


def test_the_methods_have_no_flags_and_no_long_numbers():
    table = pd.concat([learner(s, 16).to_frame() for s in "ab"]).assign(phase=["a", "b"] * 16)
    table.loc[table["trial"] == 3, "choice"] = "-9"
    people = ba.read_trials(table, where="phase!=b", missing=["-9", "-8"])
    said = methods.data_sentences([data.overview() for data in people.values()], people.notes)
    assert "Keeping only rows with phase!=b removed 16 rows." in said
    assert "as missing blanked 2 in choice cells." in said
    for model in (ba.AARM(), ba.GCM(), ba.ALCOVE(), ba.SUSTAIN()):
        said += methods.model_sentences(GroupModel(model, people))
        said += methods.model_sentences(PersonModel(model, people["a"]))
    assert not re.findall(r"--\w+|\.\d{4}", said)
