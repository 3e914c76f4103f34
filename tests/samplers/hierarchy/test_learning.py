"""Learning a surrogate for a likelihood with a thin, curved ridge, whose mass is known."""

import numpy as np
import pytest

from samplers.base.target import stream
from samplers.compute import parallel
from samplers.hierarchy import effort, learning, patches, rounds, search, surrogates, warm_up
from samplers.hierarchy.classes import Classes
from samplers.hierarchy.clusters import Mixture
from samplers.hierarchy.ensemble import Record
from samplers.hierarchy.marginal import log_marginal_likelihood
from samplers.hierarchy.surrogates import Reference
from tests.hierarchies import Bumps, build, exact_log_marginals

D, THICKNESS, RIDGE = 6, 0.004, 9.0


class Ridged:
    """Under a standard normal, a broad mode has the mass 1, and the ridge `RIDGE`."""

    compiled, costs = None, np.ones(1)

    def log_likelihood(self, person, vectors):
        x, y = vectors[:, 0], vectors[:, 1]
        across = (y + 2 - (x - 2) ** 2) / THICKNESS
        ridge = np.log(RIDGE / THICKNESS / 0.2) - across**2 / 2 - ((x - 2) / 0.2) ** 2 / 2
        broad = np.log(4) - 2 * x**2 - 2 * y**2
        return np.logaddexp(ridge, broad) + (x**2 + y**2) / 2


def log_mass(threads=1):
    """By importance sampling from a surrogate that began with one particle on the ridge."""
    rng = stream(0)
    learner = learning.Learner(Ridged(), 0, Reference(np.zeros(D), np.eye(D)), rng, threads)
    vectors = rng.standard_normal((512, D)) * [0.5, 0.5, 1, 1, 1, 1]
    old = learner.refine(learner.evaluate(vectors), 512, 1)
    vectors[0, :2] = 2, -2
    surrogate = learner.pursue(learner.evaluate(vectors), old, 16_384)[0]
    priors = {"mean": "normal(0, 1)", "sd": "halfnormal(1)"}
    hierarchy = build(priors, np.ones((1, D, 1)), (1,) * D, Ridged())
    return log_marginal_likelihood(hierarchy, 0, np.tile([0.0, 1], (16, 1)), surrogate, 250, rng)


@pytest.mark.system  # The sampler is slow to compile.
def test_one_particle_on_a_ridge_is_enough_to_cover_it(monkeypatch):
    assert log_mass() == pytest.approx(np.log(1 + RIDGE), abs=0.3)
    monkeypatch.setattr(learning, "_PATCHES", 0)
    assert log_mass() != pytest.approx(np.log(1 + RIDGE), abs=0.3)


@pytest.mark.system
def test_threads_that_share_one_persons_particles_learn_the_same(monkeypatch):
    asked, run = [], parallel.run
    monkeypatch.setattr(parallel, "run", lambda *given: asked.append(given[2]) or run(*given))
    np.testing.assert_array_equal(log_mass(threads=3), log_mass())
    assert 3 in asked


@pytest.mark.system
@pytest.mark.parametrize("reason", ["stranded", "decisive"])
def test_a_ridge_that_one_chain_found_gets_its_due_share_of_every_chain(reason, monkeypatch):
    if reason == "decisive":
        for name, value in {"_STRANDED": np.inf, "_DECISIVE": -1, "_STUCK": 0}.items():
            monkeypatch.setattr(rounds, name, value)
    monkeypatch.setattr(effort, "steps_for", lambda *_: np.array([30]))
    priors = {"mean": "normal(0, 0.001)", "sd": "uniform(0.999, 1.001)"}
    hierarchy, rng = build(priors, np.ones((1, D, 1)), (1,) * D, Ridged()), stream(0)
    run = rounds.Run(Classes((hierarchy,)), 2, 0, 1, None, None)
    learner = learning.Learner(Ridged(), 0, Reference(np.zeros(D), np.eye(D)), rng)
    vectors = rng.standard_normal((512, D)) * [0.5, 0.5, 1, 1, 1, 1]
    broad = learner.refine(learner.evaluate(vectors), 512, 1)
    vectors[0, :2] = 2, -2
    for state, own in zip(run.states, (vectors[:8], vectors[8:16]), strict=True):
        (part,) = state.parts
        part.people.vectors[0] = own.T
        part.people.log_likelihood[0] = Ridged().log_likelihood(0, own)
        state.parts[0] = part._replace(surrogates=broad, steps=np.array([30]))
    run.counters = run.counters._replace(round=2)
    shares = []
    for _ in range(2):
        run.keep_block(400)
        shares.append(np.mean(run.kept[0].vectors[:, -48:, 0, 1] < -1.5))
    assert run.ensembles[0].repairs.tolist() == [1 if reason == "stranded" else 2]
    assert shares[0] < 0.4
    assert shares[1] == pytest.approx(RIDGE / (1 + RIDGE), abs=0.04)


@pytest.mark.system
def test_a_search_finds_a_mode_far_outside_the_population_that_was_found():
    """It lies 12 of the population's sds away, and is so high that it holds the person's mass.

    Of a hundred people, they are the one whose chains have moved most freely.
    """
    centres, variances = np.tile([[0.0], [3.0]], (100, 1, 1)), np.full((100, 2, 1, 1), 0.003)
    bumps = Bumps(centres, variances, np.tile([1.0, 1e40], (100, 1)))
    hierarchy = build(
        {"mean": "normal(0, 2)", "sd": "halfnormal(2)"}, np.ones((100, 1, 1)), (1,), bumps
    )
    rng = stream(0)
    ensemble = warm_up.begin(hierarchy, rng, 1)._replace(evaluations=10_000_000)
    learner = learning.Learner(bumps, 0, Reference(np.zeros(1), np.full((1, 1), 0.25)), rng)
    near = learner.refine(learner.anneal(128), 256, 1)
    free, vectors = np.tile([0.0, 0.5], (8, 16, 1)), rng.normal(0, 0.05, (8, 16, 100, 1))
    past = Record(free, np.zeros((8, 16)), vectors, np.tile(np.arange(100), (8, 1)), np.ones(8))
    ensembles = [ensemble._replace(surrogates=near)]
    (found,) = search.search(ensembles, past, 2, hierarchy, range(1), rng, 1)
    assert near.centre.max() < 1
    assert found.surrogate.centre.max() == pytest.approx(2.9, abs=0.3)


def test_that_search_surrounds_the_found_population_wherever_the_prior_lies():
    bumps = Bumps(np.zeros((1, 1, 2)), np.eye(2)[None, None], np.ones((1, 1)))
    found = Reference(np.array([-7.0, 0]), np.diag([3.0, 0.01]))
    learner = learning.Learner(bumps, 0, found, stream(0))
    mean, root = search._widened(learner, Reference(np.zeros(2), np.eye(2))).reference
    assert mean.tolist() == [-7, 0]
    assert np.all(np.diag(root) > [1.4 * 3, 1])


def error_under_a_narrow_population():
    """Person 0 lies 2 sds out. Their mode in the middle counts only if the sd is much smaller."""
    centres = np.tile([[-3.0, 0, 0, 0], [0, 2, 2, 2]], (2, 1, 1))
    covariances = np.tile([0.04 * np.eye(4), 0.04 * np.eye(4)], (2, 1, 1, 1))
    bumps, rng = Bumps(centres, covariances, np.tile([1, 1e-4], (2, 1))), stream(0)
    priors = {"mean": "normal(0, 0.1)", "first": "halfnormal(2)", "others": "halfnormal(2)"}
    hierarchy = build(priors, np.ones((2, 4, 1)), (1, 2, 2, 2), bumps)
    ensemble = warm_up.begin(hierarchy, rng, 1)._replace(evaluations=200_000)
    free, vectors = np.tile([0, 1.1, 1], (8, 16, 1)), rng.normal(centres[:, 0], 0.2, (8, 16, 2, 4))
    past = Record(free, np.zeros((8, 16)), vectors, np.ones((8, 2)), np.ones(8))
    (found,) = search.search([ensemble], past, 2, hierarchy, range(1), rng, 1)
    groups = np.array([[0, 1.2, 1], [0, 0.3, 1]])
    estimates = log_marginal_likelihood(hierarchy, 0, groups, found.surrogate, 2000, rng)
    return np.abs(estimates - exact_log_marginals(hierarchy, groups)[:, 0]).max()


@pytest.mark.system
def test_a_search_finds_the_mode_that_would_let_the_population_narrow(monkeypatch):
    assert error_under_a_narrow_population() < 0.2
    monkeypatch.setattr(search, "_EXTREME", np.inf)
    assert error_under_a_narrow_population() > 1


def test_a_merged_component_that_rises_for_ever_does_not_swamp_the_others():
    """Draws as wide as a narrow reference, but beside it, make a surrogate that is exponential."""
    usual, narrow = (Reference(np.zeros(1), np.full((1, 1), sd)) for sd in (1.0, 0.05))
    old, new = (
        surrogates.surrogate_from(
            Mixture(np.ones(1), np.ones((1, 1)), np.full((1, 1, 1), v)), under
        )
        for v, under in ((0.25, usual), (1.0, narrow))
    )
    both = surrogates.merged(new, old, np.zeros((1, 1)), usual)
    assert surrogates.mixture_from(both, usual).weights == pytest.approx([0.5, 0.5])


def test_a_patch_on_a_normal_likelihood_is_the_posterior():
    curvature, centre = np.array([[400.0, 150], [150, 100]]), np.array([0.5, -1])

    def log_likelihood(points):
        return -np.sum((points - centre) @ curvature * (points - centre), axis=1) / 2

    patch = patches.patch_at(log_likelihood, centre + 0.02, 1e9 * np.eye(2), 0.1)
    covariance = np.linalg.inv(curvature + np.eye(2))
    np.testing.assert_allclose(patch.covariances[0], covariance, rtol=1e-5)
    np.testing.assert_allclose(patch.means[0], covariance @ curvature @ centre, rtol=1e-5)


def test_a_patch_at_the_edge_of_what_is_possible_is_a_proper_normal():
    def log_likelihood(points):
        return np.where(points.sum(axis=1) > 0, -1e100, 0.0)

    patch = patches.patch_at(log_likelihood, np.zeros(3), np.eye(3), 0.1)
    assert -3 < patch.means.sum() <= 0
    assert np.linalg.eigvalsh(patch.covariances[0]).min() > 0
