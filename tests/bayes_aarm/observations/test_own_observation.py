"""An observation from outside the package is fitted, simulated, checked and drawn."""

import numpy as np
import pytest
from scipy import stats

import bayes_aarm as ba
from bayes_aarm import catalog
from tests.support import example

EXAMPLE = example("response_times.py")
MODEL = EXAMPLE["TimedGCM"](fixed={"share": [0.6, 0.2, 0.2], "gamma": 1})
TRUTH = {"c": 2.5, "baseline": 0.7, "slowing": 1.5, "spread": 0.2}
QUICK = ba.DEMCMC(iterations=400, burn_in=200)


@pytest.fixture(scope="module")
def data():
    """Through a table, with one time blank."""
    table = ba.simulate(MODEL, TRUTH, ba.Design("shepard-1", 96, 0)).data.to_frame()
    table.loc[4, "rt"] = np.nan
    return catalog.read(table, MODEL, {})[0]["simulated"]


@pytest.fixture(scope="module")
def fit(data):
    return ba.fit(MODEL, data, sampler=QUICK, threads=1)


def test_its_density_is_added_to_that_of_the_choices(data):
    plain = ba.GCM(fixed=MODEL.fixed)
    p = plain.predictions(plain.space(data).values({"c": 2.5}), data)["p_correct"][0]
    logs = np.log(data.measures["rt"])
    times = stats.norm.logpdf(logs, 0.7 + 1.5 * np.minimum(p, 1 - p), 0.2) - logs
    expected = plain.log_likelihood({"c": 2.5}, data) + np.nansum(times)
    assert MODEL.log_likelihood(TRUTH, data) == pytest.approx(expected, rel=1e-10)


def test_its_parameters_are_recovered(fit):
    summary = fit.summary().set_index("parameter")
    for name, value in TRUTH.items():
        assert abs(summary.loc[name, "mean"] - value) < 3.5 * summary.loc[name, "sd"]
    assert summary.loc["spread", "contraction"] > 0.9


def test_a_blank_stays_blank_in_a_simulation(data):
    times = ba.simulate(MODEL, TRUTH, data, seed=1).data.measures["rt"]
    assert np.flatnonzero(np.isnan(times)).tolist() == [4]
    assert not np.isin(times, data.measures["rt"]).any()


def test_it_is_checked(fit, data):
    assert fit.fit_verdict().startswith("Fits: no check of the choices and times")
    tiring = data.with_arrays({"rt": data.measures["rt"] * np.exp(np.sin(data.trial / 8))})
    table = ba.fit(MODEL, tiring, sampler=QUICK, threads=1).adequacy()
    assert table.set_index(["check", "kind"]).loc[("curve", "times"), "flagged"]


def test_it_is_drawn_on_its_own_scale(fit):
    (axes,) = [each for each in fit.plot_predictive().axes if each.get_ylabel() == "Times"]
    points, (low, high) = axes.lines[1].get_ydata(), axes.get_ylim()
    assert 1 < low < points.min() < points.max() < high


def test_it_is_stored_and_exported(data, tmp_path):
    written = ba.fit(MODEL, data, sampler=ba.DEMCMC(iterations=20, burn_in=5), path=tmp_path / "s")
    read = ba.load_fit(tmp_path / "s", model=MODEL)
    np.testing.assert_array_equal(read.data.measures["rt"], data.measures["rt"])
    assert "log_likelihood[times]" in written.predictions(8)
    assert read.to_arviz().posterior_predictive["rt"].shape[2] == len(data)


def faulty(**methods):
    times = type("Times", (EXAMPLE["ResponseTimes"],), methods)()
    return type("Mine", (ba.GCM,), {"observations": (*ba.GCM.observations, times)})()


@pytest.mark.system
def test_the_contract_holds_it_to_its_own_simulation(data):
    sound, data = EXAMPLE["ResponseTimes"], data.resized(32)
    assert "simulation against the likelihood" in ba.check_model(MODEL, data)
    with pytest.raises(ba.InputError, match="do not follow the likelihood"):
        ba.check_model(faulty(simulate=lambda *given: 1.5 * sound.simulate(*given)), data)
    with pytest.raises(ba.InputError, match=r"gave 'times' the shape \(1, 32\)"):
        ba.check_model(faulty(log_density=lambda *given: sound.log_density(*given)[:1]), data)


def test_data_without_its_column_are_refused_rather_than_half_fitted(data):
    without = ba.read_trials(data.to_frame())["simulated"]
    with pytest.raises(ba.InputError, match=r"measures=\['rt'\]"):
        ba.fit(MODEL, without)


def test_trials_that_are_set_aside_lose_their_times_too(data):
    assert np.isnan(data.only(data.trial <= 3).measures["rt"]).tolist() == [False] * 3 + [True] * 93
