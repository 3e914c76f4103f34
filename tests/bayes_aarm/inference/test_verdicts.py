"""A verdict says what was checked, and no more."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_aarm as ba
from bayes_aarm.inference.fitting import sample
from bayes_aarm.pooling.population import GroupModel
from samplers.analysis import arviz_calls
from tests.support import SMALL, learner

DATA = learner(trials=64)
QUICK = ba.DEMCMC(iterations=200, burn_in=100)


class Choosing(ba.Model):
    """Is right with one probability, and has no account of gaze."""

    def parameters(self, data):
        return [ba.Parameter.fraction("p")]

    def pointwise(self, values, data):
        p = values["p"][:, None]
        return {"choices": np.log(np.where(data.choice == data.feedback, p, 1 - p))}

    def respond(self, values, data, rng):
        right = rng.random((len(values["p"]), len(data))) < values["p"][:, None]
        return [replace(data, choice=np.where(r, data.feedback, 1 - data.feedback)) for r in right]


class Timing(Choosing):
    """Also scores times that the library knows nothing of, and misses their trend."""

    def pointwise(self, values, data):
        times = stats.norm.logpdf(np.linspace(-2, 2, len(data)))
        return super().pointwise(values, data) | {"times": np.tile(times, (len(values["p"]), 1))}


STEADY = Choosing().respond(
    Choosing().space(DATA).values({"p": 0.85}), DATA, np.random.default_rng(0)
)[0]


def test_a_kind_of_observation_that_was_not_checked_is_not_said_to_fit():
    verdict = ba.fit(Timing(), STEADY, sampler=QUICK).fit_verdict()
    assert verdict.startswith("PARTLY CHECKED: no check of the choices found")
    assert "The times were not checked" in verdict


def test_a_model_of_choices_alone_has_no_gaze_panel_or_check():
    fit = ba.fit(Choosing(), STEADY, sampler=QUICK)
    assert STEADY.fixations.any()
    assert [axes.get_ylabel() for axes in fit.plot_predictive().axes] == ["Accuracy"]
    assert fit.fit_verdict().startswith("Fits: no check of the choices found")


def test_loo_pit_works_on_an_export():
    blank = replace(DATA, choice=np.where(DATA.trial == 3, -1, DATA.choice))
    arviz, exported = arviz_calls.load(), ba.fit(SMALL, blank, sampler=QUICK).to_arviz()
    if arviz.__version__.startswith("0."):
        found = arviz.loo_pit(exported, y="responses")
    else:
        found = arviz.loo_pit(exported, var_names="responses")["responses"]
    assert np.shape(found) == (len(DATA),)
    assert np.all((np.asarray(found) >= 0) & (np.asarray(found) <= 1 + 1e-9))


def test_a_subjects_data_print_as_one_line():
    for data in (DATA, ba.simulate(ba.Decoy(), design=ba.Design(trials=64)).data):
        assert "\n" not in repr(data)
        assert "trials 64" in repr(data)


def test_a_lapse_that_one_decoy_model_has_is_freed_in_those_it_is_compared_with(tmp_path, undrawn):
    data = ba.simulate(ba.Decoy(), design=ba.Design(trials=60)).data
    models = [ba.Decoy("range", free=["lapse"]), ba.Decoy("context-free")]
    ba.compare(models, {"s": data}, tmp_path, searches=4, workers=ba.Workers(1))
    assert list(pd.read_csv(tmp_path / "comparison.csv")["n_parameters"]) == [3, 3]
    assert ba.Decoy(fixed={"lapse": 0.1}).freeing(["lapse"]).free_terms == ()


@pytest.mark.system
def test_guessing_is_charged_once_in_a_group_with_an_effect_that_changes_by_trial():
    model, people = ba.Decoy("context-free"), {}
    for name in "abcd":
        data = ba.simulate(model, design=ba.Design(trials=120), subject=name).data
        people[name] = replace(data, predictors={"load": np.tile(["low", "high"], 60)})
    joint = GroupModel(model, people, effects={"tau": "C(load)"})
    fit = sample(joint, sampler=ba.Hierarchical(budget=20_000), threads=1)
    rows = fit.adequacy().query("check == 'chance'")
    assert not rows["flagged"].any()
    truth = [model.log_likelihood(model.example(d), d) + 120 * np.log(6) for d in people.values()]
    np.testing.assert_allclose(rows["observed"], truth, atol=8)
