"""Every sampler and every move goes through one harness, which must catch a wrong move."""

import numpy as np
import pytest

from samplers import DEMCMC, Emcee, SamplingError, Tempered
from samplers.analysis.evidence import log_evidence
from samplers.analysis.modes import label_modes, valley
from samplers.base.target import evaluate
from samplers.tempering import moves, steps
from tests.support import TARGETS, Z_LIMIT, Known, two_modes, worst_z

each_target = pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)


@each_target
@pytest.mark.parametrize(
    "sampler", [DEMCMC(iterations=6000), Emcee(), Tempered(min_ess=8000)], ids=lambda s: s.name
)
def test_samplers_recover_known_targets(target, sampler):
    if sampler.name == "emcee":  # It has no way to rescue a chain that starts far out.
        sampler = Emcee(start=np.ones(target.p))
    assert worst_z(target, sampler.sample(target, seed=1).draws.points) < Z_LIMIT


class Stretching(DEMCMC):
    """A stretch move that forgets its Hastings factor."""

    def propose(self, points, others, rng):
        anchors = rng.choice(others, len(points))
        return anchors + np.exp(rng.uniform(-0.7, 0.7, (len(points), 1))) * (
            points - anchors
        ), np.zeros(len(points))


def test_harness_catches_a_wrong_move():
    target = TARGETS["correlated normal"]
    assert (
        worst_z(target, Stretching(iterations=6000).sample(target, seed=1).draws.points)
        > 2 * Z_LIMIT
    )


@each_target
@pytest.mark.parametrize("move", moves.NAMES)
def test_each_learned_move_is_exact_even_with_a_wrong_past(target, move):
    rng = np.random.default_rng(2)
    betas, weights = np.array([1.0, 0.6]), np.eye(len(moves.NAMES))[moves.NAMES.index(move)]
    sample = rng.permutation(
        DEMCMC(iterations=1500).sample(target, seed=2).draws.points.reshape(-1, target.p)
    )[:2000]
    wrong = sample.mean(axis=0) + 1.3 * (sample - sample.mean(axis=0)) + 0.2 * sample.std(axis=0)
    past = moves.learn([evaluate(target, wrong), evaluate(target, 1.2 * wrong)], betas, 16, rng)
    history = steps.run(
        target, evaluate(target, sample[:64].copy()), betas, past, 5000, rng, weights
    )[0]
    assert worst_z(target, history.points[500:, :32].swapaxes(0, 1)) < Z_LIMIT


@pytest.mark.parametrize("seed", range(3))
def test_two_far_modes_get_their_weights(seed):
    run = Tempered().sample(two_modes(), seed)
    points = run.draws.points.reshape(-1, 9)
    assert run.diagnosis.converged
    assert np.mean(points[:, 0] < 0) == pytest.approx(0.2, abs=0.03)
    assert np.array_equal(label_modes(points), points[:, 0] < 0)
    value, error = log_evidence(two_modes(), run.draws, np.random.default_rng(seed))
    assert abs(value - 4.5 * np.log(2 * np.pi)) < 4 * error < 0.1


@each_target
def test_one_mode_is_reported_as_one_and_an_easy_target_gets_one_rung(target):
    run = Tempered().sample(target, seed=3)
    assert label_modes(run.draws.points.reshape(-1, target.p)).max() == 0
    assert run.facts["ladders"] == [[1.0], [1.0]]


@pytest.mark.parametrize(
    "sampler", [DEMCMC(iterations=1500), Emcee(iterations=1500), Tempered()], ids=lambda s: s.name
)
def test_nan_proposals_are_rejected_and_counted(sampler):
    given = []

    def half_normal(x):
        given.append(np.sum(x[:, 0] < 0))
        return np.where(x[:, 0] < 0, np.nan, -0.5 * np.sum(x**2, axis=1))

    run = sampler.sample(Known(2, half_normal, None), seed=1)
    assert run.n_nan == sum(given) > 0
    assert run.draws.points[..., 0].min() >= 0
    assert run.draws.points[..., 0].mean() == pytest.approx(np.sqrt(2 / np.pi), abs=0.08)


def test_a_likelihood_that_is_zero_everywhere_is_an_error():
    with pytest.raises(SamplingError, match="zero or undefined"):
        DEMCMC().sample(Known(2, lambda x: np.full(len(x), -np.inf), None))


def test_chains_grow_with_the_dimension():
    def chains(p):
        return len(
            DEMCMC(iterations=2, burn_in=0)
            .sample(Known(p, lambda x: -np.sum(x**2, axis=1), None))
            .draws.points
        )

    assert (chains(9), chains(20)) == (19, 41)


def test_burn_in_and_thinning_only_select_draws():
    target = TARGETS["banana"]
    everything = DEMCMC(iterations=250, burn_in=0, migration=0).sample(target, 4).draws.points
    kept = DEMCMC(iterations=250, burn_in=70, thin=7, migration=0).sample(target, 4).draws.points
    assert np.array_equal(kept, everything[:, 70::7])


def test_migration_rescues_strays_and_ends_before_draws_are_kept():
    def decoyed(x):  # A wide, worthless basin that catches most chains.
        return np.logaddexp(
            -0.5 * np.sum(((x - 6) / 0.5) ** 2, axis=1), -40 - 0.5 * np.sum((x + 4) ** 2, axis=1)
        )

    target, settings = Known(2, decoyed, None), {"iterations": 1400, "full_jumps": 0}
    points = DEMCMC(**settings, migration=0.5).sample(target, 1).draws.points
    assert points.min() > 0
    assert points.std() == pytest.approx(0.5, rel=0.1)
    always = (
        DEMCMC(iterations=300, burn_in=2, migration=1).sample(TARGETS["banana"], 1).draws.points
    )
    assert always[:, -1].std(axis=0).min() > 0.3  # Migration throughout would leave one point.


@pytest.mark.parametrize("seed", range(20))
def test_a_valley_is_found_only_between_two_peaks(seed):
    rng = np.random.default_rng(seed)
    two = np.r_[rng.normal(0.4, 0.1, 400), rng.normal(1.1, 0.18, 1200)]
    assert 0.5 < valley(two) < 0.8
    for one in rng.normal(size=1600), rng.random(1600), rng.standard_cauchy(1600), np.ones(9):
        assert valley(one) is None
