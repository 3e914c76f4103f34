"""When a comparison names a winner, on scores that are made up."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_aarm as ba
from bayes_aarm.inference.scoring import METHODS
from bayes_aarm.inference.selection import standings
from bayes_aarm.plots.comparison import ranking_plot
from bayes_aarm.reports.ranking import Ranking

MODELS = {name: ba.AARM(name) for name in ("lasso", "ridge", "unconstrained", "sum-to-one")}
MODELS |= {"alcove": ba.ALCOVE()}


def ranked(noise=0.0, **evidence):
    table = pd.DataFrame(evidence).rename(columns={"norm": "sum-to-one"}).rename(index=str)
    scores = table.rename_axis("subject").melt(
        var_name="label", value_name="log_evidence", ignore_index=False
    )
    models = {label: MODELS[label] for label in table}
    return Ranking(scores.reset_index(), models, METHODS["evidence"], noise)


def test_a_lead_that_one_person_makes_is_undecided():
    decided, headline, said = ranked(lasso=[0] * 8, alcove=[2] * 7 + [-26]).decision()
    assert not decided
    assert headline.startswith("UNDECIDED between lasso and alcove,")
    assert "One person decides: without subject 7, alcove would pass it." in said
    assert "alcove was the best model for 7 of 8 subjects." in said[-1]


@pytest.mark.parametrize(("noise", "decided"), [(0.0, True), (5.0, False)])
def test_a_steady_lead_wins_unless_the_scores_are_too_noisy(noise, decided):
    found = ranked(noise, lasso=[0] * 6, ridge=[-3, -4, -2, -5, -3, -4]).decision()
    assert found[0] == decided
    assert (found[1] == "Best by summed log evidence over 6 subjects: lasso.") == decided


def test_a_tiny_lead_is_undecided_however_steady():
    assert not ranked(lasso=[0] * 6, ridge=[-0.1] * 6).decision()[0]


@pytest.mark.parametrize("others", [["lasso"], ["lasso", "ridge"]])
@pytest.mark.parametrize("penalty", [1, 9])
def test_aic_and_bic_must_agree_on_a_winner(others, penalty):
    scores = pd.DataFrame(
        {"subject": str(k), "label": label, "aic": 5.0 * (label in others)}
        for k in range(6)
        for label in ["alcove", *others]
    )
    scores["bic"] = scores["aic"] + penalty * (scores["label"] == "alcove")
    ranking = Ranking(scores, {n: MODELS[n] for n in ["alcove", *others]}, METHODS["aic"], 0.0)
    assert ranking.decision()[0] == (penalty == 1)


def test_the_rule_is_the_paired_t_test():
    rng = np.random.default_rng(0)
    for n in (3, 8, 40):
        for scores in rng.normal(0, 100, (100, n, 2)):
            found = standings(pd.DataFrame(scores))
            assert found["contender"].all() == (stats.ttest_rel(*scores.T).pvalue > 0.05)


def test_variants_do_not_split_their_wins_against_a_rival():
    best = np.array([0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 4])
    scores = np.where(best[:, None] == np.arange(5), 0.0, -6.0)
    scores[:12, 4] = -30
    ranking = ranked(
        **dict(zip(["lasso", "ridge", "unconstrained", "norm", "alcove"], scores.T, strict=True))
    )
    assert ranking.table()["wins"].idxmax() == "alcove"
    decided, headline, said = ranking.decision()
    assert not decided
    assert headline.startswith(
        "Best family by summed log evidence over 16 subjects: AARM. UNDECIDED"
    )
    assert "alcove" not in headline
    assert said[1].startswith("AARM was the best family for 12 of 16 subjects.")
    families = ranking.families().set_index(["grouping", "family"]).loc["family"]
    assert families["n_models"].to_dict() == {"AARM": 4, "alcove": 1}


def test_hopeless_variants_cost_a_family_its_prior_weight_once():
    poor = {name: [-50.0] * 24 for name in ("ridge", "unconstrained", "norm")}
    ranking = ranked(lasso=[0.0] * 24, alcove=[-0.6, -0.8] * 12, **poor)
    assert ranking.decision()[1].startswith(
        "Best family by summed log evidence over 24 subjects: AARM."
    )
    families = ranking.families().set_index(["grouping", "family"]).loc["family"]
    assert families["delta"]["alcove"] == pytest.approx(24 * 0.7 - np.log(4))
    assert families["wins"]["AARM"] == 24


@pytest.mark.parametrize("score", [-np.inf, np.nan])
def test_a_model_under_which_somebody_is_impossible_comes_last(score):
    ranking = ranked(lasso=[0, 0, score], ridge=[-9, -9, -9])
    assert ranking.table()["contender"].to_dict() == {"ridge": True, "lasso": False}
    assert ranking.decision()[2] == ["Every model but ridge makes somebody's data impossible."]


def test_the_figure_has_error_bars_and_marks_scores_that_are_in_doubt():
    table = pd.DataFrame({"label": list("abc"), "delta": [0, 5.0, 9], "delta_se": [0, 4.0, 1]})
    table = table.assign(contender=True, converged=[True, False, True], unreliable=[0, 3, 1])
    (axes,) = ranking_plot(table, "delta", "elpd").axes
    labels = [text.get_text() for text in axes.get_yticklabels()]
    assert labels == ["a", "b (NOT CONVERGED)", "c (UNRELIABLE)"]
    assert axes.collections[0].get_segments()[1][:, 0].tolist() == [-3, 13]
