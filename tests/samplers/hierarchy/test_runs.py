"""What a run promises beside being exact: the same draws, however it is run."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate

from samplers import InputError, SamplingError
from samplers.base.priors import Prior
from samplers.base.target import stream
from samplers.hierarchy import Hierarchical, population_moves, rounds, warm_up
from tests.hierarchies import build, eight_schools, fail_rounds

pytestmark = pytest.mark.system  # The sampler is slow to compile.
SHORT = Hierarchical(budget=1)


def assert_same(first, second):
    np.testing.assert_array_equal(first.draws.points, second.draws.points)
    assert first.draws.points.size
    assert first.state.keys() == second.state.keys()
    for name, array in first.state.items():
        np.testing.assert_array_equal(array, second.state[name], name)


@pytest.fixture(scope="module")
def snapshots():
    return list(SHORT.snapshots(eight_schools(cost=64.0), 3))


def test_a_likelihood_in_python_gives_the_same_draws(snapshots):
    assert_same(SHORT.sample(eight_schools(cost=64.0, offer_kernel=False), 3), snapshots[-1])


def test_threads_within_an_ensemble_give_the_same_draws(snapshots):
    assert_same(SHORT.sample(eight_schools(cost=64.0), 3, threads=4), snapshots[-1])


def far_away(function, items):
    function, items = pickle.loads(pickle.dumps((function, items)))
    return pickle.loads(pickle.dumps([function(item) for item in reversed(items)]))[::-1]


def test_ensembles_that_travel_give_the_same_draws(snapshots):
    *_, last = SHORT.snapshots(eight_schools(cost=64.0), 3, map=far_away)
    assert_same(last, snapshots[-1])


def test_a_search_gives_the_same_draws_when_resumed_elsewhere(monkeypatch):
    fail_rounds(monkeypatch, 1)
    sampler, hierarchy = Hierarchical(budget=120_000, min_ess=20_000, ensembles=3), eight_schools()
    every = list(sampler.snapshots(hierarchy, 3))
    failed = next(each for each in every if each.state["counters.give_up"])
    in_python = eight_schools(offer_kernel=False)
    *_, last = sampler.snapshots(in_python, 3, resume=failed, map=far_away, threads=2)
    assert last.facts["round"] == 2
    assert_same(last, every[-1])


def test_another_seed_gives_other_draws(snapshots):
    other = SHORT.sample(eight_schools(cost=64.0), 4)
    assert not np.isin(other.draws.points, snapshots[-1].draws.points).any()


@pytest.mark.parametrize("place", [0, 3, -2])
def test_a_run_resumes_exactly(snapshots, place):
    *_, last = SHORT.snapshots(eight_schools(cost=64.0), 3, resume=snapshots[place])
    assert_same(last, snapshots[-1])


def test_a_larger_budget_goes_on_from_a_spent_one(snapshots):
    budget = snapshots[-1].evaluations // 8 + 5000
    longer, hierarchy = Hierarchical(budget=budget, min_ess=10**5), eight_schools(cost=64.0)
    *_, extended = longer.snapshots(hierarchy, 3, resume=snapshots[-1])
    assert extended.facts["sweeps"] > snapshots[-1].facts["sweeps"]
    assert not extended.diagnosis.converged
    assert_same(extended, longer.sample(hierarchy, 3))


def test_tuning_after_a_search_frees_someone_who_is_stuck_in_one_chain():
    hierarchy = eight_schools()
    ensemble = warm_up.begin(hierarchy, stream(0), 1)
    before = ensemble.people
    before.waiting[:], before.waiting[2, 5], before.waiting[2, 1] = 3, 5000, 0
    after = warm_up._freed(hierarchy, ensemble).people
    assert np.argwhere(after.vectors != before.vectors).tolist() == [[2, 0, 5]]
    assert after.vectors[2, 0, 5] == before.vectors[2, 0, 1]
    assert after.log_likelihood[2, 5] == before.log_likelihood[2, 1]


class Failing:
    """School 2 has no likelihood below `limit`."""

    compiled, costs = None, np.ones(8)

    def __init__(self, value, limit):
        self.value, self.limit, self.schools = value, limit, eight_schools().likelihoods

    def log_likelihood(self, person, vectors):
        failed = (person == 2) & (vectors[:, 0] < self.limit)
        return np.where(failed, self.value, self.schools.log_likelihood(person, vectors))


@pytest.mark.parametrize("value", [-np.inf, np.nan, np.inf])
def test_where_a_likelihood_is_not_finite_nobody_goes(value):
    run = SHORT.sample(replace(eight_schools(), likelihoods=Failing(value, 6.0)))
    assert run.state["people"][:, :, 2].min() >= 6
    assert (run.n_nan > 0) == (value != -np.inf)


def test_a_person_who_is_impossible_everywhere_is_named():
    with pytest.raises(SamplingError, match="person 2"):
        SHORT.sample(replace(eight_schools(), likelihoods=Failing(-np.inf, np.inf)))


@pytest.mark.parametrize(
    "text",
    [
        "normal(1, 2)",
        "cauchy(1, 2)",
        "student-t(3, 1, 2)",
        "uniform(0.1, 3)",
        "halfnormal(2)",
        "half_cauchy(2)",
        "halfstudentt(5, 2)",
        "positivet(3, 1, 0.5)",
        "exponential(2)",
        "gamma(3, 0.5)",
        "lognormal(0.2, 0.5)",
    ],
)
def test_the_compiled_hyperprior_is_the_stated_one(text):
    prior, values = Prior.parse(text), np.array([0.2, 0.9, 2.5])
    layout = build({"mean": text}, np.ones((1, 1, 1)), (), None).layout
    compiled = [population_moves.log_hyperprior(layout, 0, value) for value in values]
    np.testing.assert_allclose(np.diff(compiled), np.diff(prior.log_density(values)))
    mass = integrate.quad(lambda x: np.exp(prior.log_density(x)), *prior.quantile(np.r_[0.2, 0.7]))
    assert mass[0] == pytest.approx(0.5)


@pytest.mark.parametrize("text", ["halfstudentt(5, 2)", "positivet(5, 1, 0.8)"])
def test_a_prior_that_is_cut_at_zero_has_the_moments_of_its_density(text):
    prior = Prior.parse(text).scaled(2.0)
    mass, mean, square = (
        integrate.quad(lambda x, k=k: x**k * np.exp(prior.log_density(x)), 0, np.inf)[0]
        for k in range(3)
    )
    assert (mass, square - mean**2) == pytest.approx((1, prior.variance))
    assert prior.quantile(0.3) == pytest.approx(2 * Prior.parse(text).quantile(0.3))
    assert prior.cdf(prior.quantile(0.3)) == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("halfcauchy", "Cannot read"),
        ("normal(a, b)", "Cannot read"),
        ("halfcauchi(1)", "Did you mean 'halfcauchy'"),
        ("normal(1)", r"Expected normal\(mean, sd\)"),
        ("halfnormal(0)", "positive"),
        ("uniform(2, 1)", "less than"),
    ],
)
def test_a_bad_hyperprior_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        Prior.parse(text)


def test_no_random_stream_serves_twice(monkeypatch):
    """Blocks that shared one would repeat each other, and claim draws that they do not have."""
    keys = []
    monkeypatch.setattr(rounds, "stream", lambda *key: keys.append(key) or stream(*key))
    run = Hierarchical(min_ess=6000).sample(eight_schools(), 0)
    assert run.facts["sweeps"] > 500
    assert len(set(keys)) == len(keys)
