"""A group's tables and sentences, on normal data whose answers are known."""

import numpy as np
import pandas as pd
import pytest

import bayes_aarm as ba
from bayes_aarm.inference import left_out
from tests.normal_groups import Measured, exactly, people, person

pytestmark = pytest.mark.usefixtures("undrawn")
ONE_NORMAL = {"workers": ba.Workers(jobs=1), "outsiders": False}
MEASURED = np.array([0.3, -0.9, 0.8, -0.2, 0.1, 1.9, 0.4, 2.6, 1.2, 1.0])
ERRORS = np.array([0.3, 0.5, 0.4, 1.0, 0.3, 0.6, 0.3, 0.9, 0.4, 3.0])
SECOND = np.repeat([0, 1], [6, 4])
ARMS = people(MEASURED, ERRORS, arm=np.array(["<i>control", "drug $"])[SECOND])
SCHOOLS = people([28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18])
SCHOOL_PRIORS = {"mean": "normal(0, 5)", "sd": "halfcauchy(5)"}


@pytest.mark.system
def test_the_tables_agree_with_quadrature(tmp_path):
    found = ba.fit_group(Measured(), ARMS, tmp_path, effects={"level": "arm"}, **ONE_NORMAL)
    assert found.converged
    group, (contrast,) = found.tables["group"], found.tables["contrasts"].itertuples()
    evidence = {sd: exactly(MEASURED, ERRORS, SECOND, sd)[0] for sd in (0, 1, 2, 4)}
    means = exactly(MEASURED, ERRORS, SECOND, 2)[1]
    assert group["statistic"].tolist() == ["mean", "sd"]
    errors = [*group["mcse_mean"], contrast.mcse_mean]
    assert np.abs(([*group["mean"], contrast.mean] - means) / errors).max() < 4
    assert contrast.contrast == "drug $ - <i>control"
    assert [
        contrast.log_bf_prior_halved,
        contrast.log_bayes_factor,
        contrast.log_bf_prior_doubled,
    ] == pytest.approx([evidence[sd] - evidence[0] for sd in (1, 2, 4)], abs=0.1)
    assert found.tables["conditions"]["mean"].tolist() == pytest.approx(
        means[0] + means[2] * np.array([-0.5, 0.5]), abs=0.05
    )
    shrinkage = found.tables["summary"].set_index("subject")["shrinkage"]
    assert shrinkage["s0"] < 0.5 < 0.8 < shrinkage["s9"]
    assert "<i>" not in (tmp_path / "report.html").read_text()
    assert "rests on" not in str(found.verdict)
    assert "than the prior" not in str(found.verdict)
    assert pd.read_csv(tmp_path / "group.csv")["mean"].tolist() == pytest.approx(group["mean"])


class WithSpare(Measured):
    def parameters(self, data):
        return [*super().parameters(data), ba.Parameter.positive("spare", "normal(1, 0.5)")]


@pytest.mark.system
@pytest.mark.parametrize(
    ("shared", "sentence"),
    [
        ([], "The group's level rests on subject s1 and subject s4."),
        ("all", "The shared level rests on subject s1 and subject s4."),
    ],
)
def test_it_says_what_is_only_the_prior_and_what_rests_on_two_people(shared, sentence):
    errors = np.where(np.isin(np.arange(8), [1, 4]), 0.1, 50)
    found = ba.fit_group(WithSpare(), people(MEASURED[:8], errors), shared=shared, **ONE_NORMAL)
    said = str(found.verdict)
    assert sentence in said
    assert "Little more than the prior: mean[spare]" in said
    spare = found.tables["group"].set_index(["parameter", "statistic"]).loc["spare", "mean"]
    assert spare[["natural_q025", "natural_median", "natural_q975"]].tolist() == pytest.approx(
        np.exp([0.02, 1, 1.98]), rel=0.1
    )


@pytest.mark.system
def test_it_points_out_one_person_who_makes_the_spread():
    found = ba.fit_group(Measured(), people([*MEASURED[:9] / 5, 6], 0.2), **ONE_NORMAL)
    assert "The spread of level rests on subject s9," in str(found.verdict)


@pytest.mark.system
def test_an_effect_within_people_is_set_against_how_it_varies():
    """Each person's difference is exact, so only their disagreement can widen the interval."""
    differences, labels = [2.0, -1.5, 1.0, -2.0, 1.8, -0.4], np.repeat(["late", "early"], 2)
    group = {
        f"s{k}": person(f"s{k}", [d, d, 0, 0], 0.05, labels, time=labels)
        for k, d in enumerate(differences)
    }
    found = ba.fit_group(Measured(), group, effects={"level": "time"}, **ONE_NORMAL)
    assert 0.5 < found.tables["contrasts"]["sd"].item() < 0.8
    own = found.tables["summary"].pivot(index="subject", columns="sequence", values="mean")
    assert (own["late"] - own["early"]).tolist() == pytest.approx(differences, abs=0.05)


@pytest.mark.system
def test_leaving_out_each_school_gives_the_exact_sum():
    found = ba.compare_groups([Measured()], SCHOOLS, hyperpriors=SCHOOL_PRIORS, **ONE_NORMAL)
    assert found.tables["ranking"]["elpd"].item() == pytest.approx(-30.741875, abs=0.1)
    assert found.verdict.good


@pytest.mark.slow
def test_refitting_without_each_school_gives_the_exact_sum(monkeypatch):
    reweighted = left_out._reweighted
    monkeypatch.setattr(
        left_out, "_reweighted", lambda *given: reweighted(*given) | {"pareto_k": 2}
    )
    found = ba.compare_groups([Measured()], SCHOOLS, hyperpriors=SCHOOL_PRIORS, **ONE_NORMAL)
    (row,) = found.tables["ranking"].itertuples()
    assert (row.elpd, row.refitted) == (pytest.approx(-30.741875, abs=0.05), 8)


@pytest.mark.slow
def test_a_person_who_sways_the_fit_is_refitted_or_else_called_unreliable(tmp_path):
    measured, errors = np.array([*MEASURED[:9] / 2, 4.0]), np.full(10, 0.3)
    group = people(measured, errors, arm=np.array(["a", "b"])[SECOND])
    options = {"effects": [{}, {"level": "arm"}], **ONE_NORMAL}
    hasty = ba.compare_groups([Measured()], group, tmp_path, max_refits=0, **options)
    assert not hasty.verdict.good
    assert "over its limit, and there was no refit, for Measured for subject s9" in str(
        hasty.verdict
    )
    found = ba.compare_groups([Measured()], group, tmp_path, **options)
    scores = found.tables["comparison"].set_index(["label", "subject"])
    for label, effect_sd in {"Measured": 0, "Measured: level ~ arm": 2}.items():
        whole = exactly(measured, errors, SECOND, effect_sd)[0]
        expected = [
            whole - exactly(*(np.delete(a, k) for a in (measured, errors, SECOND)), effect_sd)[0]
            for k in range(10)
        ]
        own = scores.loc[label]
        assert own["refitted"]["s9"]
        assert own["elpd"][:9].tolist() == pytest.approx(expected[:9], abs=0.1)
        # So far out, few draws carry the score. It may then be too low, and must say so.
        error, reliable = own["elpd"]["s9"] - expected[9], own["reliable"]["s9"]
        assert -(0.5 if reliable else 4) < error < (0.5 if reliable else 1)
        assert reliable or "again with --min-ess 1600" in str(found.verdict)


def test_a_comparison_refuses_what_no_model_has():
    with pytest.raises(ba.InputError, match="Unknown parameter of any of the models: 'levle'"):
        ba.compare_groups([Measured()], ARMS, effects=[{}, {"levle": "arm"}])
    with pytest.raises(ba.InputError, match=r"hyperprior 'effect\[level\]'"):
        ba.compare_groups([Measured()], ARMS, hyperpriors={"effect[level]": "normal(0, 1)"})
