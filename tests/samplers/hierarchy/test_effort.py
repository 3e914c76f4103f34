"""Sharing out a sweep's evaluations."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize, signal

from samplers.base.target import stream
from samplers.hierarchy import effort, lattice
from samplers.hierarchy.ensemble import Record
from tests.hierarchies import Bumps, build


def flat_group(n, q):
    flat = Bumps(np.zeros((n, 1, q)), np.tile(np.eye(q), (n, 1, 1, 1)), np.ones((n, 1)))
    priors = dict.fromkeys("abc"[:q], "normal(0, 1)") | dict.fromkeys("def"[:q], "halfnormal(1)")
    return build(priors, np.tile(np.eye(q), (n, 1, 1)), tuple(range(q, 2 * q)), flat)


def test_slowness_is_the_autocorrelation_time():
    """An autoregression with the correlation r takes (1 + r) / (1 - r) steps for each draw."""
    sweeps, noise = np.array([40, 5, 2]), stream(0).standard_normal((3, 200, 2000))
    pairs = zip((sweeps - 1) / (sweeps + 1), noise, strict=True)
    free = np.dstack([signal.lfilter([1], [1, -r], each) for r, each in pairs])
    assert effort.slowness_of(free, 3) == pytest.approx(3 * sweeps, rel=0.15)


def test_lines_are_used_as_often_as_they_need_to_keep_up():
    hierarchy, slowness = flat_group(5, 3), np.array([40, 5, 20, 2, 10, 2])
    lines = lattice.Lines(np.eye(3)[:2], np.array([0.1, 0.5]), np.full(2, 0.1), np.full(2, 50.0))
    found = effort.lines_for(hierarchy, lines, slowness, 0.5)
    assert found.usual == pytest.approx([0.1, 0.3])
    assert found.rate == pytest.approx([0.1 * 40 / 20, 0.3 * 10 / 20])
    held_back_otherwise = effort.lines_for(hierarchy, lines, 100 * slowness, 0.5)
    assert held_back_otherwise.rate[0] < 0.05


def test_a_line_is_not_made_quicker_than_one_that_is_at_its_limit():
    lines = lattice.Lines(np.eye(2), np.ones(2), np.ones(2), np.full(2, 50.0))
    found = effort.lines_for(flat_group(5, 2), lines, np.array([60, 15, 2, 2]), 0.5)
    assert found.rate == pytest.approx([1, 15 / 60])


def test_lines_follow_the_spread_of_the_kept_draws():
    """Given n people with an sd of 1, a mean's variance is 1 / n."""
    means = stream(0).standard_normal((16, 2000, 3)) * np.sqrt(np.array([30, 1, 12]) / 5)
    past = Record(np.dstack([means, np.ones(means.shape)]), None, None, None, None)
    old = lattice.Lines(np.eye(3)[:2], np.full(2, 0.7), np.full(2, 0.4), np.full(2, 8.0))
    found = effort.lines_anew(flat_group(5, 3), old, past)
    assert found.directions.tolist() == [[1, 0, 0], [0, 0, 1]]
    assert found.unaided == pytest.approx([30, 12], rel=0.03)
    assert found.usual == pytest.approx([0.4, 1 / 6 - 1 / 12], rel=0.03)


def test_only_someone_whose_mode_goes_with_the_population_has_influence():
    """The first has weak data, the second strong data, and the third changes modes."""
    rng, shape = stream(0), (16, 200)
    side = rng.choice([-1.0, 1.0], shape)
    mean, noise = side + 0.5 * rng.standard_normal(shape), rng.standard_normal((2, *shape))
    vectors = np.dstack([mean + noise[0], 0.1 * noise[1], 4 * side])[..., None]
    past = Record(np.dstack([mean, np.ones(shape)]), None, vectors, None, None)
    members = np.ones((*shape, 3), bool)
    slow = effort.influence_of(flat_group(3, 1), past, members, np.array([100.0, 1.0]))
    assert slow[:2].max() < 0.01
    assert slow[2] == pytest.approx((3 - 0.25) ** 2 / (1.25 * 9.25), abs=0.03)
    quick = effort.influence_of(flat_group(3, 1), past, members, np.array([1.0, 100.0]))
    assert quick.max() < 0.01


def test_steps_are_near_the_optimum_and_never_most_of_a_sweep():
    costs, waiting = np.linspace(5, 20, 200), np.r_[np.zeros(197), 100, 500, 2000]
    ensemble = SimpleNamespace(joint=1, lines=SimpleNamespace(rate=np.ones(1)))
    rest = effort._OVERHEAD + 8 * costs.sum()

    def time_for_a_draw(steps):
        return (rest + steps @ costs) * (30 + np.sum(4 * (0.5 + waiting) / 200 / steps))

    best = optimize.minimize(time_for_a_draw, np.ones(200), bounds=[(1, None)] * 200).fun
    steps = effort.steps_for(costs, ensemble, np.zeros(200), waiting, 30)
    assert time_for_a_draw(steps) < 1.05 * best < 0.5 * time_for_a_draw(np.ones(200))
    greedy = effort.steps_for(costs, ensemble, np.ones(200), waiting, 30)
    assert greedy @ costs == pytest.approx(rest, rel=0.1)
