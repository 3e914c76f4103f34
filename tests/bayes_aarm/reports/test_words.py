import warnings

import numpy as np
import pandas as pd
import pytest

import bayes_aarm as ba
from bayes_aarm.plots import fonts, style
from bayes_aarm.plots.comparison import totals_plot
from bayes_aarm.plots.groups import left_out_plot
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
    said = methods.model_sentences(model, learner())
    assert all(part in said for part in stated)
    assert unstated not in said


@pytest.mark.parametrize(("bic", "disagrees"), [([7.5, 0.0], True), ([0.0, 3.0], False)])
def test_a_comparison_says_when_bic_disagrees(bic, disagrees):
    ranking = pd.DataFrame({"label": ["big", "small"], "delta_aic": [0, 4.0], "delta_bic": bic})
    said = findings.of_ranking(ranking.assign(delta_se=[0, 3.0]), "delta_aic", "AIC", 9, False)
    assert "It led small by 4.0 (SE 3.0). The first of those gaps is under two" in said
    assert ("BIC disagrees with AIC: it prefers small, by 7.5 over big." in said) == disagrees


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
        assert style.render(named(), "png").startswith(b"\x89PNG")


def test_each_effect_gets_a_sentence_with_readable_bayes_factors():
    contrasts = pd.DataFrame(
        {
            "parameter": ["theta", "theta", "gamma0"],
            "predictor": "type",
            "contrast": ["2 - 1", "4 - 1", "2 - 1"],
            "mean": [-0.1, -1.4, 2],
            "hdi_low": [-0.6, -2, 1],
            "hdi_high": [0.4, -0.8, 3],
            "log_bayes_factor": np.log([1 / 3.56, 10_400, 927]),
            "bf_is_lower_bound": [False, False, True],
        }
    )
    assert findings._on_contrasts(contrasts) == [
        "The effect of type on unconstrained theta was -0.10 for 2 - 1 (95% HDI -0.60 to 0.40, "
        "Bayes factor 3.56 against an effect); -1.40 for 4 - 1 (95% HDI -2.00 to -0.80, Bayes "
        "factor 10,400 for an effect).",
        "The effect of type on unconstrained gamma0 was 2.00 for 2 - 1 (95% HDI 1.00 to 3.00, "
        "Bayes factor over 927 for an effect).",
    ]


RANKING = pd.DataFrame(
    {
        "label": ["lasso/none", "lasso/recency", "alcove"],
        "model": ["lasso", "lasso", "alcove"],
        "memory": ["none", "recency", ""],
        "delta_aic": [0, 5.0, 9],
        "delta_se": [0, 4.0, 8],
        "wins": [3, 1, 6],
        "protected_exceedance": [0.2, 0.1, 0.7],
    }
)


def test_a_model_that_is_best_for_more_people_than_the_winner_is_named():
    said = findings.of_ranking(RANKING, "delta_aic", "AIC", 10, False)
    assert "alcove was best for more: 6, with a probability of 0.70." in said
    assert "for more" not in findings.of_ranking(RANKING[:2], "delta_aic", "AIC", 4, False)


def test_rivals_share_one_panel_with_the_models_that_have_a_memory():
    assert len(totals_plot(RANKING, "delta_aic", "AIC").axes) == 1
    assert len(totals_plot(RANKING[:2], "delta_aic", "AIC").axes) == 2


def test_the_figure_of_a_group_comparison_marks_scores_that_are_in_doubt():
    ranking = RANKING.assign(
        delta_elpd=[0, 1, 2], converged=[True, False, True], unreliable=[0, 3, 1]
    )
    labels = [text.get_text() for text in left_out_plot(ranking).axes[0].get_yticklabels()]
    assert labels == ["lasso/none", "lasso/recency\nNOT CONVERGED", "alcove\nUNRELIABLE"]
