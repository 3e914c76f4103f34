"""The hierarchical sampler against posteriors that are known by quadrature."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

from samplers.base.target import stream
from samplers.hierarchy import (
    Hierarchical,
    ensemble,
    joint_moves,
    lattice,
    person_moves,
    population_moves,
    rounds,
    transport,
    warm_up,
)
from samplers.hierarchy.marginal import log_marginal_likelihood
from samplers.hierarchy.sampler import people_draws, surrogate_of
from tests.hierarchies import (
    SCHOOLS,
    Z_LIMIT,
    Bumps,
    build,
    eight_schools,
    exact_log_marginals,
    exact_moments,
    fail_rounds,
    moment_z,
    quadrature,
    worst_z,
)

pytestmark = pytest.mark.system  # The sampler is slow to compile.


def two_modes():
    """Each person has a wide mode, and a narrow one six of its sds above or below.

    With every narrow one above, the group gains a faint mode of its own, which is a known limit.
    """
    centres = np.random.default_rng(0).normal([0.0, 3.0], 0.5, (6, 2))[..., None]
    centres[::2] *= -1
    variances = np.tile([0.25, 0.0025], (6, 1))[..., None, None]
    bumps = Bumps(centres, variances, np.tile([0.7, 0.3], (6, 1)))
    return build(
        {"mean": "studentt(4, 0, 2)", "sd": "gamma(2, 1)"}, np.ones((6, 1, 1)), (1,), bumps
    )


def _pairs(centres, covariance):
    n = len(centres)
    return Bumps(centres[:, None], np.tile(covariance, (n, 1, 1, 1)), np.ones((n, 1)))


def one_shared():
    """The likelihood ties each person's own dimension to one that everybody shares."""
    bumps = _pairs(np.random.default_rng(1).normal(0.5, 1, (5, 2)), [[1, 0.8], [0.8, 1]])
    priors = {"own": "normal(0, 1)", "shared": "uniform(-2, 2)", "sd": "halfnormal(1)"}
    return build(priors, np.tile(np.eye(2), (5, 1, 1)), (2,), bumps)


def all_shared():
    bumps = _pairs(np.random.default_rng(2).normal(0.5, 1, (5, 2)), [[1, 0.8], [0.8, 1]])
    priors = {"first": "normal(0, 1)", "second": "cauchy(0, 1)"}
    return build(priors, np.tile(np.eye(2), (5, 1, 1)), (), bumps)


def correlated():
    """One coefficient acts on two dimensions, in a way that differs between people."""
    rng = np.random.default_rng(3)
    bumps = _pairs(rng.normal(size=(7, 1)) + rng.normal(0, 0.4, (7, 2)), 0.2 * np.eye(2))
    priors = {"slope": "normal(0, 1)", "sd": "lognormal(0, 0.5)", "correlation": "lkj(1.5)"}
    return build(priors, rng.normal(1, 0.5, (7, 2, 1)), (1, 1), bumps, ((0, 1),))


CASES = {case.__name__: case for case in (two_modes, one_shared, all_shared, correlated)}


def distance(hierarchy, min_ess=3000, seed=0):
    run = Hierarchical(min_ess=min_ess, budget=150 * min_ess).sample(hierarchy, seed)
    exact = exact_moments(hierarchy, 200 if len(hierarchy.names) == 2 else 36)
    return moment_z(hierarchy.to_population(run.draws.points), *exact), run.diagnosis.converged


@pytest.fixture(scope="module")
def schools():
    return Hierarchical(min_ess=6000).sample(eight_schools(), 0)


def test_eight_schools_has_the_published_posterior(schools):
    mean, sd = np.moveaxis(eight_schools().to_population(schools.draws.points), 2, 0)
    assert schools.diagnosis.converged
    assert worst_z(np.dstack([mean - 4.39682, sd - 3.59771, (sd < 1) - 0.1999])) < Z_LIMIT


def test_each_school_is_drawn_from_its_conditional(schools):
    vectors, which = people_draws(schools)
    mean, sd = np.split(eight_schools().to_population(schools.draws.points)[:, which], 2, axis=2)
    precision = sd**-2 + SCHOOLS[1] ** -2
    middle = (mean / sd**2 + SCHOOLS[0] / SCHOOLS[1] ** 2) / precision
    white = (vectors[..., 0] - middle) * np.sqrt(precision)
    assert worst_z(np.dstack([white, white**2 - 1])) < Z_LIMIT


def test_marginal_likelihoods_give_the_evidence_and_the_leave_one_out_score(schools):
    hierarchy, rng = eight_schools(), stream(0)
    group, log_weight = quadrature(hierarchy, 40)
    each = np.column_stack(
        [
            log_marginal_likelihood(hierarchy, i, group, surrogate_of(schools, i), 32, rng)
            for i in range(8)
        ]
    )
    log_weight += each.sum(axis=1)
    evidence = logsumexp(log_weight)
    assert evidence == pytest.approx(-31.311347, abs=0.01)
    left_out = evidence - logsumexp(log_weight[:, None] - each, axis=0)
    assert left_out.sum() == pytest.approx(-30.741875, abs=0.02)


@pytest.mark.parametrize("name", CASES)
def test_a_surrogate_is_learned_for_a_marginal_likelihood(name):
    hierarchy, rng = CASES[name](), stream(0)
    group = hierarchy.to_population(hierarchy.sample_free(rng, 21))
    found = log_marginal_likelihood(hierarchy, 1, group, None, 2000, rng)
    assert np.median(np.abs(found - exact_log_marginals(hierarchy, group)[:, 1])) < 0.02


@pytest.mark.parametrize("name", CASES)
def test_posterior_moments_are_exact(name):
    z, converged = distance(CASES[name]())
    assert converged
    assert z < Z_LIMIT


@pytest.mark.parametrize(
    "name",
    [
        "two_modes",
        "one_shared",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("all_shared", "correlated")),
    ],
)
def test_posterior_moments_are_exact_after_searches(name, monkeypatch):
    fail_rounds(monkeypatch, 2)
    hierarchy = CASES[name]()
    run = Hierarchical(min_ess=3000).sample(hierarchy, 0)
    assert run.facts["round"] == 3
    exact = exact_moments(hierarchy, 200 if len(hierarchy.names) == 2 else 36)
    assert moment_z(hierarchy.to_population(run.draws.points), *exact) < Z_LIMIT


def test_coefficients_that_reach_people_only_by_their_difference_are_exact():
    priors = {"first": "normal(1, 4)", "second": "studentt(5, 0, 8)", "sd": "halfnormal(0.3)"}
    centres = np.random.default_rng(4).normal(0.5, 0.2, (6, 1))
    bumps = _pairs(centres, [[0.01]])
    hierarchy = build(priors, np.tile([1.0, -1.0], (6, 1, 1)), (2,), bumps)
    run = Hierarchical(budget=100_000).sample(hierarchy, 0)
    # The difference is as good as known, which leaves one dimension to integrate.
    first = np.linspace(-30, 30, 2001)
    both = np.column_stack([first, first - centres.mean()])
    weight = np.exp(sum(p.log_density(x) for p, x in zip(hierarchy.priors, both.T, strict=False)))
    mean = np.average(both, axis=0, weights=weight)
    variance = np.average((both - mean) ** 2, axis=0, weights=weight)
    assert run.diagnosis.converged
    assert moment_z(run.draws.points[..., :2], mean, variance) < Z_LIMIT


def _move_only_along(monkeypatch, *directions):
    """And let nothing else move the group, but for a correlation."""
    begin = warm_up.begin

    def with_lines(*given):
        lines = lattice.Lines(np.array(directions), *np.ones((3, len(directions))))
        return begin(*given)._replace(lines=lines)

    def correlations_alone(layout, free, vectors, normal, rng):
        if layout.first_correlation < free.shape[1]:
            scatter, shape = population_moves._scatter(vectors, normal), (*free.shape, 6)
            noise = rng.standard_normal(shape), -rng.standard_exponential(shape)
            population_moves._move_correlations(layout, free, scatter, *noise)

    monkeypatch.setattr(warm_up, "begin", with_lines)
    monkeypatch.setattr(population_moves, "move", correlations_alone)
    monkeypatch.setattr(ensemble._Part, "move_both", lambda *_: None)
    monkeypatch.setattr(rounds.Run, "plan", lambda *_: None)


@pytest.mark.parametrize(("name", "direction"), [("two_modes", [1.0]), ("correlated", [1, -0.4])])
def test_moves_along_a_lattice_are_exact(name, direction, monkeypatch):
    _move_only_along(monkeypatch, direction)
    assert distance(CASES[name](), min_ess=1000)[0] < Z_LIMIT


@pytest.mark.slow
def test_a_lattice_whose_anchor_is_left_out_of_the_target_is_found(monkeypatch):
    _move_only_along(monkeypatch, [1.0])
    walk = lattice._Walk
    monkeypatch.setattr(lattice, "_Walk", lambda *parts: walk(*parts[:3], np.inf * parts[3]))
    assert distance(eight_schools(), min_ess=3000)[0] > Z_LIMIT


def test_lines_are_laid_along_what_the_people_leave_open():
    flat = Bumps(np.zeros((50, 1, 3)), np.tile(np.eye(3), (50, 1, 1, 1)), np.ones((50, 1)))
    priors = dict.fromkeys("abc", "normal(0, 1)") | dict.fromkeys("def", "halfnormal(1)")
    hierarchy = build(priors, np.tile(np.eye(3), (50, 1, 1)), (3, 4, 5), flat)
    rng = np.random.default_rng(0)
    drawn = rng.normal([0, 0, 0, 1, 1, 1], 0.1, (500, 6))
    drawn[:, :2] += rng.normal(size=(500, 1)) * [1, -1]
    directions = lattice.lines_from(hierarchy, drawn).directions
    directions /= directions[np.arange(3), np.abs(directions).argmax(axis=1), None]
    np.testing.assert_allclose(np.abs(directions), [[1, 0, 0], [0, 1, 0], [1, 1, 0]], atol=0.05)
    assert directions[2, :2].prod() < 0


def _without_the_surrogate_in_transport(monkeypatch):
    carry = transport.carry

    def wrong(*arguments):
        carried = carry(*arguments)
        return carried._replace(log_ratio=0 * carried.log_ratio)

    monkeypatch.setattr(transport, "carry", wrong)


def _without_the_hastings_ratio(monkeypatch):
    propose = joint_moves.propose
    monkeypatch.setattr(joint_moves, "propose", lambda *given: (propose(*given)[0], np.zeros(8)))


def _with_a_hot_likelihood(monkeypatch):
    move = person_moves.move
    monkeypatch.setattr(person_moves, "move", lambda *a, **k: move(*a, **k | {"power": 0.5}))


def _with_too_few_people(monkeypatch):
    move = population_moves.move

    def wrong(layout, free, vectors, normal, rng):
        fewer = layout._replace(design=layout.design[1:])
        move(fewer, free, vectors[1:], normal._replace(means=normal.means[1:]), rng)

    monkeypatch.setattr(population_moves, "move", wrong)


@pytest.mark.parametrize(
    "plant",
    [
        _without_the_surrogate_in_transport,
        pytest.param(_without_the_hastings_ratio, marks=pytest.mark.slow),
        pytest.param(_with_a_hot_likelihood, marks=pytest.mark.slow),
    ],
)
def test_a_planted_error_is_found(plant, monkeypatch):
    plant(monkeypatch)
    assert distance(one_shared(), min_ess=1000)[0] > Z_LIMIT


@pytest.mark.slow
def test_a_person_left_out_of_one_move_is_found_in_a_long_run(monkeypatch):
    """The other moves still count that person, so the error is too small for a short run."""
    _with_too_few_people(monkeypatch)
    assert distance(one_shared(), min_ess=50_000, seed=1)[0] > Z_LIMIT


def test_without_data_correlations_keep_their_lkj_prior():
    """Every correlation of LKJ(2) in four dimensions has the variance 1 / 7."""
    flat = Bumps(np.zeros((3, 1, 5)), np.tile(1e6 * np.eye(5), (3, 1, 1, 1)), np.ones((3, 1)))
    priors = {"mean": "normal(1, 2)"} | {f"sd{k}": "exponential(0.5)" for k in range(5)}
    priors |= {f"correlation{k}": "lkj(2)" for k in range(6)}
    hierarchy = build(priors, np.ones((3, 5, 1)), (1, 2, 3, 4, 5), flat, ((0, 1, 3, 4),))
    sized = tuple(replace(prior, size=4) for prior in hierarchy.priors)
    hierarchy = replace(hierarchy, priors=sized)
    exact = np.repeat([[1, 0.5, 0], [4, 0.25, 1 / 7]], [1, 5, 6], axis=1)
    independent = hierarchy.sample_free(stream(0), 16_000).reshape(16, 1000, -1)
    for free in independent, Hierarchical().sample(hierarchy, 0).draws.points:
        assert moment_z(hierarchy.to_population(free), *exact) < Z_LIMIT


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_posterior_moments_are_exact_in_a_long_run(name):
    assert distance(CASES[name](), min_ess=50_000, seed=1)[0] < Z_LIMIT


@pytest.mark.slow
def test_the_reported_error_is_the_error_between_seeds():
    runs = [Hierarchical().sample(eight_schools(), seed).diagnosis for seed in range(40)]
    z = [(run.column("mean") - [4.39682, 3.59771]) / run.column("mcse_mean") for run in runs]
    assert 0.75 < np.sqrt(np.mean(np.square(z))) < 1.25
