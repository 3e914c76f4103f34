from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import bayes_aarm as ba
from bayes_aarm.inference import adequacy
from bayes_aarm.observations import BUILT_IN
from tests.support import SMALL

DESIGN = ba.Design("shepard-1", 96, 4)
DATA = ba.simulate(SMALL, design=DESIGN).data


def findings(model, data):
    table = ba.fit(
        model, data, sampler=ba.DEMCMC(iterations=600, burn_in=300), threads=1
    ).adequacy()
    return table[table["flagged"]].set_index("finding")


def test_dispersion_is_pearsons_statistic_in_blocks_of_eight():
    counts = np.random.default_rng(0).poisson(3, (21, 3)) + 1
    tests = [stats.chi2_contingency(counts[n : n + 8], correction=False) for n in (0, 8, 16)]
    expected = sum(test.statistic for test in tests) / sum(test.dof for test in tests)
    data = replace(DATA.resized(22), fixations=np.insert(counts, 3, 0, axis=0))
    assert BUILT_IN["fixations"].dispersion(data) == pytest.approx(expected)


def test_the_true_values_are_flagged_no_more_often_than_the_checks_say():
    values, rng = SMALL.space(DATA).values(SMALL.example(DATA)), np.random.default_rng(0)
    people = SMALL.respond(values.take(np.zeros(12, int)), DATA.resized(48), rng)
    tables = [adequacy.examine(SMALL, data, values, rng)[1] for data in people]
    p = np.concatenate([table.query("check != 'chance'")["p"] for table in tables])
    assert len(p) == 60
    assert np.sum(p < 0.01) <= 3
    assert 0.35 < p.mean() < 0.7


def test_a_guesser_and_swapped_keys_are_told_apart():
    guesses = np.random.default_rng(0).integers(2, size=len(DATA))
    assert "no better than guessing" in findings(SMALL, replace(DATA, choice=guesses)).index
    assert "under chance" in findings(SMALL, replace(DATA, choice=1 - DATA.choice)).index


@pytest.mark.parametrize("feature", [0, 2])
def test_one_count_of_999_is_named_even_on_the_feature_that_is_attended(feature):
    counts = DATA.fixations.copy()
    counts[80, feature] = 999
    assert findings(SMALL, replace(DATA, fixations=counts)).loc["outsized count", "trial"] == 81


def test_steady_counts_are_flagged_until_nu_is_free():
    steady = ba.AARM("unconstrained", "none", shared_alpha0=True)
    data = ba.simulate(steady, {"nu": 6, "gamma0": 0.1}, DESIGN).data
    fit = ba.fit(SMALL, data, threads=1)
    assert (fit.converged, "Leave out --fix nu" in fit.fit_verdict()) == (True, True)
    assert "POOR FIT" in repr(fit)
    assert "too steady" not in findings(steady, data).index


def test_a_model_that_does_not_learn_misses_the_curves():
    frozen = ba.AARM("unconstrained", "none", shared_alpha0=True, fixed={"gamma0": 0})
    assert "gaze curve missed" in findings(frozen, DATA).index


@pytest.mark.parametrize(("ranking", "each"), [("plackett-luce", 1 / 6), ("pairwise", 1 / 8)])
def test_a_decoy_model_gets_the_checks_that_apply(ranking, each):
    model = ba.Decoy(ranking=ranking)
    data = ba.simulate(model, design=ba.Design(trials=100)).data
    values = model.space(data).values(model.example(data))
    table = adequacy.examine(model, data, values, np.random.default_rng(0))[1]
    assert list(table["check"]) == ["chance", "curve", "outlier"]
    assert BUILT_IN[table["kind"][0]].guessed(values, data) == pytest.approx(100 * np.log(each))
    assert table["observed"][0] > 10


def test_the_gain_over_guessing_is_that_of_waic():
    values = SMALL.space(DATA).prior_values(200)
    table = adequacy.examine(SMALL, DATA, values, np.random.default_rng(0))[1]
    terms = SMALL.pointwise(values, DATA)["choices"]
    waic = np.sum(np.log(np.exp(terms).mean(axis=0)) - terms.var(axis=0))
    assert table["observed"][0] == pytest.approx(waic + len(DATA) * np.log(2))


def test_the_dispersion_check_is_two_sided():
    """Counts that are steadier than all 200 simulations are in one of two tails."""
    steady = replace(DATA, fixations=np.ones_like(DATA.fixations))
    values = SMALL.space(DATA).values(SMALL.example(DATA))
    table = adequacy.examine(SMALL, steady, values, np.random.default_rng(0))[1]
    assert table.set_index("check").loc["dispersion", "p"] == pytest.approx(2 / 201)


@pytest.mark.parametrize("kind", ["fixations", "dwell"])
def test_gaze_is_set_against_the_guessing_model_with_the_same_terms(kind):
    data, model = replace(DATA, **{"fixations": None} | {kind: DATA.fixations}), ba.Guessing()
    values = model.space(data).prior_values(3)
    expected = np.nansum(model.pointwise(values, data)[kind], axis=1)
    np.testing.assert_allclose(BUILT_IN[kind].guessed(values, data), expected)
