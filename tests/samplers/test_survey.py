"""The search for modes that annealing missed."""

from argparse import Namespace

import far_modes
import numpy as np
import pytest

from samplers import Tempered
from samplers.base.target import evaluate
from samplers.tempering import annealing, survey
from samplers.tempering.ensemble import advance, tune
from tests.support import TARGETS, Known


def mode(x, centre, width):
    return -0.5 * np.sum(((x - centre) / width) ** 2, axis=1) - x.shape[1] * np.log(width)


def with_narrow_mode(weight):
    def log_density(x):
        return np.logaddexp(
            np.log1p(-weight) + mode(x, -3, 0.5), np.log(weight) + mode(x, 3, 0.5 / 3)
        )

    return Known(8, log_density, None, prior_sd=4.0)


def annealed(target, rng):
    ensemble = annealing.begin(target, rng)
    while ensemble.betas[0] < 1:
        ensemble = annealing.anneal(ensemble, target, rng)
    return ensemble


@pytest.fixture(scope="module")
def blind():
    """An ensemble that knows only the wide mode."""
    return annealed(Known(8, lambda x: mode(x, -3, 0.5), None, 4.0), np.random.default_rng(0))


def test_a_missed_mode_is_found_and_given_its_weight(blind):
    target, rng = with_narrow_mode(0.8), np.random.default_rng(1)
    ensemble = blind._replace(chains=evaluate(target, blind.chains.points))
    found = survey.survey(target, [ensemble], 1e6, rng)
    assert len(found.samples) == 1
    assert found.samples[0].points.mean(axis=0) == pytest.approx(3, abs=0.2)
    particles = survey.adopt(ensemble, target, found.samples, rng).chains.points
    assert np.mean(particles[:, 0] > 0) == pytest.approx(0.8, abs=0.06)


def test_a_mode_with_next_to_no_mass_is_left_alone(blind):
    assert not survey.survey(
        with_narrow_mode(1e-12), [blind], 1e6, np.random.default_rng(1)
    ).samples


def test_the_survey_keeps_to_its_allowance_and_counts_what_it_spends(blind):
    spent = []
    target = Known(8, lambda x: (spent.append(len(x)), mode(x, -3, 0.5))[1], None, 4.0)
    found = survey.survey(target, [blind], 10_000, np.random.default_rng(1))
    assert 10_000 <= found.evaluations == sum(spent) < 15_000


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_with_one_mode_nothing_is_found_or_adopted(target):
    rng = np.random.default_rng(2)
    first, second = annealed(target, rng), annealed(target, rng)
    assert not survey.survey(target, [first, second], 1e6, rng).samples
    assert survey.adopt(first, target, [second.chains], rng) is first


@pytest.mark.system
@pytest.mark.parametrize("seed", range(4))
def test_a_heavy_mode_a_third_as_wide_is_not_missed(seed):
    run = Tempered(budget=4_000_000).sample(with_narrow_mode(0.8), seed)
    assert run.diagnosis.converged
    assert np.mean(run.draws.points[..., 0] > 0) == pytest.approx(0.8, abs=0.06)


def test_several_clean_modes_earn_a_second_pass(blind):
    def spent(target):
        ensemble = blind._replace(chains=evaluate(target, blind.chains.points))
        return survey.survey(target, [ensemble], 1e6, np.random.default_rng(1)).evaluations

    assert spent(with_narrow_mode(0.8)) > 4 * spent(Known(8, lambda x: mode(x, -3, 0.5), None, 4.0))


def test_a_mode_with_one_particle_is_given_its_weight(blind):
    target, rng = with_narrow_mode(0.8), np.random.default_rng(1)
    points = blind.chains.points.copy()
    points[0] = 3
    ensemble = blind._replace(chains=evaluate(target, points))
    found = survey.survey(target, [ensemble], 1, rng)
    particles = survey.adopt(ensemble, target, found.samples, rng).chains.points
    assert np.mean(particles[:, 0] > 0) == pytest.approx(0.8, abs=0.06)


def test_a_point_where_a_chain_stuck_is_enough_to_learn_its_mode(blind):
    target, rng = with_narrow_mode(0.1), np.random.default_rng(1)
    seen = evaluate(target, np.vstack([np.full(8, 3.1), blind.chains.points[:500]]))
    patched = annealing.patch(blind, target, seen, 4, rng)
    ensemble, visits = tune(patched, target, 16, 1.0, rng), []
    for _ in range(200):  # A chain crosses between the modes once in several hundred steps.
        ensemble, block = advance(ensemble, target, rng)
        visits.append(np.mean(block.history.points[..., 0] > 0))
    assert np.mean(visits[20:]) == pytest.approx(0.1, abs=0.04)


def three_wide_modes_and_a_narrow_one(power):
    """In 12 dimensions, with a log density that falls as this power of the distance."""
    centres, widths = 12 * (np.eye(4, 12) - 0.25 * (np.arange(12) < 4)), [0.14, 0.3, 0.4, 0.5]

    def heights(x):
        distances = np.linalg.norm(x[:, None] - centres, axis=2) / widths
        return -0.5 * distances**power - 12 * np.log(widths)

    return Known(12, lambda x: np.logaddexp.reduce(heights(x), axis=1), None, 4.0), centres, heights


@pytest.mark.parametrize(("power", "most_cost"), [(2, 1.2), (1.6, 6)])
def test_screening_notices_most_draws_in_a_narrow_basin(power, most_cost, monkeypatch):
    target, centres, heights = three_wide_modes_and_a_narrow_one(power)
    rng = np.random.default_rng(0)
    wide = evaluate(target, centres[1:].repeat(50, axis=0) + rng.normal(0, 0.1, (150, 12)))
    ensemble = annealing.begin(target, rng)._replace(chains=wide)
    monkeypatch.setattr(survey, "_highest_particles", lambda _: wide.take(slice(0, None, 50)))
    search = survey._Survey(target, [ensemble], rng)
    assert sum(len(search.draw_candidates().points) for _ in range(20)) < 40  # 0.1%.

    # Most of a basin's volume is near its border, so that is where the draws are planted.
    planted = centres[0] + rng.normal(0, 1.7, (2000, 12))
    planted = planted[heights(planted).argmax(axis=1) == 0][:100]
    batch = np.concatenate([planted, target.sample_prior(rng, 5000)])
    monkeypatch.setattr(target, "sample_prior", lambda *_: batch)
    before, found = search.evaluations, search.draw_candidates()
    assert np.sum(heights(found.points).argmax(axis=1) == 0) > 80
    assert search.evaluations - before < most_cost * len(batch)


@pytest.mark.slow
def test_the_narrowest_of_four_modes_in_twelve_dimensions_is_not_missed():
    options = Namespace(dimensions=12, modes=4, ratio=0.28)
    runs = [far_modes.one_run(number, options) for number in range(5000, 5012)]
    assert all(run["converged"] and run["error"] < far_modes.TOLERANCE for run in runs)
