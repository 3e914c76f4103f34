"""A task from outside the package, whose learner learns from its own choices."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import bayes_aarm as ba
from tests.support import example

EXAMPLE = example("bandit.py")
TASK, MODEL = EXAMPLE["BANDIT"], EXAMPLE["RescorlaWagner"]()
TRUTH = {"rate": 0.4, "beta": 5.0}


@pytest.fixture(scope="module")
def data():
    return ba.simulate(MODEL, TRUTH, ba.Design(trials=400)).data


def by_hand(payoff, choices, rate, beta, lapse=0.0):
    value, total = [0.5, 0.5], 0.0
    for paid, arm in zip(payoff, choices, strict=True):
        if arm >= 0:
            total += np.log((1 - lapse) * expit(beta * (value[arm] - value[1 - arm])) + lapse / 2)
            value[arm] += rate * (paid[arm] - value[arm])
    return total


def test_the_likelihood_learns_from_the_persons_choices(data):
    data = replace(data, choice=np.where(data.trial % 7, data.choice, -1))
    expected = by_hand(data.features, data.choice, **TRUTH)
    assert MODEL.log_likelihood(TRUTH, data) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("lapse", [0.0, pytest.param(0.3, marks=pytest.mark.slow)])
def test_a_simulation_learns_from_its_own_choices(data, lapse):
    """Every run of four choices is as frequent as it is likely, whatever the template chose."""
    template = replace(data.resized(4), features=np.array([[1.0, 0], [0, 0], [1, 1], [0, 1]]))
    given = {"rate": 0.8, "beta": 3.0, "lapse": lapse}
    values = MODEL.space(template).values(given).take(np.zeros(600, int))
    made = [tuple(run.choice) for run in MODEL.respond(values, template, np.random.default_rng(0))]
    runs = list(itertools.product([0, 1], repeat=4))
    expected = 600 * np.exp([by_hand(template.features, run, **given) for run in runs])
    assert stats.chisquare([made.count(run) for run in runs], expected).pvalue > 1e-3


def test_it_is_recovered_checked_and_drawn_without_gaze(data):
    fit = ba.fit(MODEL, data, threads=1)
    summary = fit.summary().set_index("parameter")
    for name, value in TRUTH.items():
        assert abs(summary.loc[name, "mean"] - value) < 3 * summary.loc[name, "sd"] < value
    assert fit.fit_verdict().startswith("Fits: no check of the choices")
    assert [axes.get_ylabel() for axes in fit.plot_predictive().axes] == ["Choice share"]


@pytest.mark.system
@pytest.mark.parametrize("name", ["RescorlaWagner", "WinStayLoseShift"])
def test_it_passes_the_contract(data, name):
    assert "its own task" in ba.check_model(EXAMPLE[name](), data.resized(40))


@pytest.mark.system
def test_a_learner_that_reads_the_choice_before_predicting_it_fails_the_contract(data):
    class Peeks(ba.Learner):
        task, parameters = TASK, type(MODEL).parameters

        @staticmethod
        def learn(payoff, chosen, log_choice, beta):
            for t in range(len(payoff)):
                log_choice[t, chosen.on(t)] = beta

    with pytest.raises(ba.InputError, match="choices on one trial sum to"):
        ba.check_model(Peeks(), data.resized(20))


def test_its_file_is_read_back_and_mistakes_are_named(data):
    table = data.to_frame()
    assert TASK.read(table)["simulated"].fingerprint() == data.fingerprint()
    keys = table.assign(choice=table["choice"].replace({"left": "f", "right": "j"}))
    with pytest.raises(ba.InputError, match=r"Expected one of left, right.*--recode"):
        TASK.read(keys)
    recoded = TASK.read(keys, recode={"f": "left", "j": "right"})["simulated"]
    assert recoded.fingerprint() == data.fingerprint()
    with pytest.raises(ba.InputError, match="payoff_right"):
        TASK.read(table.drop(columns="payoff_right"))
    with pytest.raises(ba.InputError, match="needs one subject's Trials"):
        ba.fit(ba.AARM(), data)
