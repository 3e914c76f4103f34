"""Simulated groups, and the studies that rest on them."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

import bayes_aarm as ba
import recovery
from recovery.groups.experiment import Experiment, draw_people, trials_to_criterion
from recovery.groups.replicates import Simulations
from tests.normal_groups import Measured, person
from tests.support import SMALL, learner

pytestmark = pytest.mark.usefixtures("undrawn")
ONE_CORE = {"workers": ba.Workers(jobs=1)}
MEASURES = person("s", np.zeros(4), 1.0)


def planned(model, design, people, within, effects=(), criterion=None):
    experiment = Experiment.of(design, people, within, criterion)
    return experiment, Simulations(model, experiment, None, effects, {}, None, 0).example()


def test_a_learner_stops_at_the_first_run_of_correct_choices():
    data = replace(learner(), feedback=np.arange(32) % 2)
    wrong = np.isin(np.arange(32), [2, 6])
    data = replace(data, choice=np.where(wrong, 1 - data.feedback, data.feedback))
    assert [trials_to_criterion(data, n) for n in (2, 3, 4, 25, 26)] == [2, 6, 11, 32, 32]


def test_each_sequence_stops_on_its_own():
    experiment, structure = planned(SMALL, ba.Design("shepard-1", 64), 4, True, criterion=5)
    rng = np.random.default_rng(0)
    vectors = draw_people(structure, recovery.Population().group(structure), rng)[1]
    people = experiment.respond(structure, vectors, rng)
    parts = [part for data in people.values() for part in data.sequences()]
    assert len(parts) == 8
    assert len({len(part) for part in parts}) > 2
    assert all((part.choice == part.feedback)[-5:].all() for part in parts if len(part) < 64)


@pytest.mark.parametrize("within", [False, True])
def test_simulated_people_have_the_stated_mean_spread_and_effect(within):
    experiment, structure = planned(Measured(), person("s", [0, 0], 1e-6), 400, within, ["level"])
    taus = {"level": 0.3} if within else {}
    population = recovery.Population({"level": 1.0}, {"level": 0.5}, {"level": 2.0}, taus)
    rng = np.random.default_rng(0)
    vectors = draw_people(structure, population.group(structure), rng)[1]
    people = experiment.respond(structure, vectors, rng).values()
    parts = [part for data in people for part in data.sequences()]
    a, b = (
        np.array([p.features[0, 0] for p in parts if p.predictors["condition"][0] == condition])
        for condition in "AB"
    )
    assert [a.mean(), b.mean(), a.std()] == pytest.approx([0, 2, 0.5], abs=0.1)
    assert (b - a).std() == pytest.approx(0.3 if within else 0.5 * np.sqrt(2), rel=0.15)


def test_nobody_is_simulated_where_a_model_is_undefined():
    model = ba.Decoy("divisive")
    _, structure = planned(model, ba.Design(trials=20), 30, False)
    group, rng = recovery.Population(sds={"c1": 1}).group(structure), np.random.default_rng(0)

    def defined(vectors):
        points = structure.points(vectors)
        pairs = enumerate(structure.sequences)
        return [model.defined(structure.values(s, points[:, s]), d)[0] for s, d in pairs]

    assert not all(defined(structure.sample_people(group[None], rng)))
    assert all(defined(draw_people(structure, group, rng)[1][None]))


@pytest.mark.slow
def test_power_is_that_of_a_z_test_when_nothing_else_is_unknown():
    """With a shared level and a flat prior, the interval is the classical one."""
    found = recovery.power(
        Measured(),
        recovery.Population(effects={"level": 0.5}),
        MEASURES,
        people=[4, 16],
        shared="all",
        hyperpriors={"effect": "normal(0, 100)"},
        **ONE_CORE,
    )
    for row in found.tables["power"].itertuples():
        exact = norm.sf(1.96 - 0.5 * np.sqrt(row.people))
        assert abs(row.power - exact) < 3 * np.sqrt(exact * (1 - exact) / row.replicates)


class CountedFourTimes(Measured):
    def likelihood(self, data, space):
        right = super().likelihood(data, space)
        return lambda values: 4 * right(values)


@pytest.mark.slow
@pytest.mark.parametrize(("model", "passes"), [(Measured(), True), (CountedFourTimes(), False)])
def test_calibration_passes_unless_an_error_is_planted(model, passes):
    found = recovery.calibrate_group(model, 200, MEASURES, people=6, effects=["level"], **ONE_CORE)
    assert found.verdict.good == passes
