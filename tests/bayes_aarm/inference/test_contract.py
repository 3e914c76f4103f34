"""Every built-in model passes the contract, and each kind of mistake fails it by name."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

import bayes_aarm as ba
import recovery
from bayes_aarm import catalog
from bayes_aarm.io.identity import Identity
from samplers.base.target import Compiled
from tests.support import SMALL, learner

DATA = learner()
DATA = replace(DATA, choice=np.where(np.arange(len(DATA)) == 3, -1, DATA.choice))
CHOICES = replace(DATA, fixations=None)
QUICK = {"competitive-lasso", "adaptive-gain"}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in QUICK else [pytest.mark.system])
        for name in catalog.MODELS
    ],
)
def test_every_built_in_model_passes(name):
    model = catalog.make_model(name)
    if isinstance(model, ba.Decoy):
        data = ba.simulate(model, design=ba.Design(trials=60)).data
    else:
        model, data = (model if name in QUICK else model.freeing(model.terms)), DATA
    assert len(ba.check_model(model, data)) == 5


class Rule(ba.Model):
    """Chooses by the first feature, more or less surely."""

    called = "slope"

    def parameters(self, data):
        return [ba.Parameter.real(self.called, "normal(1.5, 1)")]

    def p_second(self, values, data):
        return expit(values[self.called][:, None] * (2 * data.features[:, 0] - 1))

    def terms(self, values, data):
        p = self.p_second(values, data)
        return np.where(data.choice >= 0, np.log(np.where(data.choice == 1, p, 1 - p)), np.nan)

    def pointwise(self, values, data):
        return {"choices": self.terms(values, data)}

    def respond(self, values, data, rng, p=None):
        p = self.p_second(values, data) if p is None else p
        return [
            replace(data, choice=np.where(data.choice >= 0, row, -1))
            for row in rng.random(p.shape) < p
        ]


def variant(**methods):
    return type("Mine", (Rule,), methods)


def with_terms(change):
    return variant(
        pointwise=lambda self, values, data: {"choices": change(self.terms(values, data))}
    )


BEFORE_SAMPLING = {
    "positive log-probability": with_terms(np.exp),
    "Return the logarithm": with_terms(np.negative),
    "It is transposed": with_terms(np.transpose),
    "Expected \\(16, 32\\)": with_terms(lambda terms: terms[0]),
    "NaN for the choices on trial 1 ": with_terms(
        lambda t: np.where(np.arange(32) == 0, np.nan, t)
    ),
    "trial 4 of subject s, which has no response": with_terms(lambda t: np.nan_to_num(t, nan=-1)),
    "must return a dict": variant(pointwise=Rule.terms),
    "super\\(\\).__init__": variant(__init__=lambda self: None),
    "named 'a/b'": variant(called="a/b"),
    "named 'draw'": variant(called="draw"),
    "named 'chain'": variant(called="chain"),
    "two parameters named": variant(parameters=lambda self, data: Rule.parameters(self, data) * 2),
    "test_contract.py, line \\d+: KeyError": variant(
        pointwise=lambda self, values, data: values["x"]
    ),
    "one total for each": variant(likelihood=lambda self, data, space: lambda values: 0.0),
}


@pytest.mark.parametrize("message", BEFORE_SAMPLING)
def test_a_mistake_is_named_before_any_sampling(message, tmp_path):
    model, alone = BEFORE_SAMPLING[message](), ba.Workers(1)
    for call in [
        lambda: ba.check_model(model, CHOICES),
        lambda: ba.fit(model, CHOICES, path=tmp_path / "s.h5"),
        lambda: ba.fit_all(model, {"s": CHOICES}, tmp_path, workers=alone),
        lambda: ba.compare([SMALL, model], {"s": CHOICES}, tmp_path, workers=alone),
        lambda: recovery.calibrate(model, 2, CHOICES, tmp_path, workers=alone),
    ]:
        with pytest.raises(ba.InputError, match=message):
            call()
    assert not list(tmp_path.iterdir())


def total(change):
    return lambda self, data, space: lambda v: change(np.nansum(self.terms(v, data), axis=1))


class Sharpened(Rule):
    def __init__(self, power=1):
        super().__init__()
        self.power = power

    def p_second(self, values, data):
        return super().p_second(values, data) ** self.power


UNDER_THE_CONTRACT = {
    "independence from the batch": variant(likelihood=total(lambda t: t - t.std() * 1e-3))(),
    "pointwise terms against the total": variant(likelihood=total(lambda t: t + 0.01))(),
    "plain against tuned": variant(
        compiled=lambda self, data, space: Compiled(lambda _, matrix: -(matrix[:, 0] ** 2), None)
    )(),
    "other rates": variant(
        respond=lambda self, v, data, rng: Rule.respond(
            self, v, data, rng, self.p_second(v, data).round()
        )
    )(),
    "as seen through slope": variant(
        pointwise=lambda self, v, data: {"ratings": self.terms(v, data) - 0.1 * v["slope"][:, None]}
    )(),
    "sum to 0.9": with_terms(lambda terms: terms + np.log(0.9))(),
    "just those trials": variant(
        respond=lambda self, v, data, rng: Rule.respond(
            self, v, replace(data, choice=0 * data.choice), rng
        )
    )(),
    "options\\(\\) must return": Sharpened(2),
}


@pytest.mark.parametrize("message", UNDER_THE_CONTRACT)
def test_a_model_that_samples_but_is_wrong_fails_the_contract(message):
    with pytest.raises(ba.InputError, match=message):
        ba.check_model(UNDER_THE_CONTRACT[message], CHOICES)


@pytest.mark.parametrize("seed", range(3))
def test_a_sound_model_of_ones_own_passes(seed):
    assert len(ba.check_model(Rule(), CHOICES, seed=seed)) == 5


def test_a_density_may_be_positive_and_a_parameter_may_be_called_weight():
    model = variant(
        called="weight", pointwise=lambda self, v, data: {"times": 5 + self.terms(v, data)}
    )()
    assert list(ba.fit(model, CHOICES).modes) == ["weight", "weight (parameter)"]


def test_a_nan_in_part_of_the_space_is_never_taken_for_a_blank():
    def pointwise(self, values, data):
        terms = self.terms(values, data)
        terms[values["slope"] < 0, 0] = np.nan
        return {"choices": terms}

    with pytest.raises(ba.InputError, match="not defined"):
        variant(pointwise=pointwise)().log_likelihood({"slope": -1}, CHOICES)


EDITS = {
    "priors that differ for slope": {"parameters": lambda self, data: [ba.Parameter.real("slope")]},
    "code of Mine has changed": {
        "p_second": lambda self, v, data: Rule.p_second(self, v, data) ** 2
    },
}


@pytest.mark.parametrize("message", EDITS)
def test_an_edit_inside_a_model_is_not_the_same_run(message, tmp_path):
    path, sampler, people = tmp_path / "s.h5", ba.DEMCMC(iterations=20, burn_in=5), {"s": CHOICES}
    before, after = variant()(), variant(**EDITS[message])()
    ba.fit(before, CHOICES, sampler=sampler, path=path)
    ba.compare([before], people, tmp_path, searches=4)
    ba.fit(variant()(priors={"slope": "normal(1.5, 1)"}), CHOICES, sampler=sampler, path=path)
    for call in [
        lambda: ba.fit(after, CHOICES, sampler=sampler, path=path),
        lambda: ba.load_fit(path, model=after),
        lambda: ba.compare([after], people, tmp_path, searches=4),
    ]:
        with pytest.raises(ba.InputError, match=message):
            call()


def test_a_new_option_at_its_default_is_the_same_run(tmp_path):
    def with_option(self, power=1):
        Rule.__init__(self)
        self.power = power

    newer = variant(__init__=with_option, options=lambda self: {"power": self.power})
    arguments = {"sampler": ba.DEMCMC(iterations=20, burn_in=5), "path": tmp_path / "s.h5"}
    first = ba.fit(variant()(), CHOICES, **arguments)
    assert np.array_equal(ba.fit(newer(), CHOICES, **arguments).points(), first.points())
    with pytest.raises(ba.InputError, match="model power 1, not 2"):
        ba.fit(newer(2), CHOICES, **arguments)


@np.errstate(divide="ignore")
def test_truths_are_not_screened_on_the_templates_placeholder_responses():
    def certain_if_steep(self, values, data):
        p = Rule.p_second(self, values, data)
        return np.where(values["slope"][:, None] > 1.5, p.round(), p)

    model = variant(p_second=certain_if_steep)()
    template = ba.Design("shepard-1", 16, 0).template(model, np.random.default_rng(0))
    plan = recovery.Truths().plan(model, template, 0)
    steep = [plan.draw(model, template, 0, n)["slope"] > 1.5 for n in range(200)]
    assert np.mean(steep) == pytest.approx(0.5, abs=0.12)


def test_an_edit_is_seen_in_a_model_that_is_impossible_on_most_of_its_prior():
    def scaled(factor):
        def pointwise(self, values, data):
            impossible = np.where(values["slope"][:, None] < 2.7, -np.inf, 0)
            return {"choices": factor * self.terms(values, data) + impossible}

        return Identity(variant(pointwise=pointwise)(), CHOICES, 0)

    assert not scaled(1).differences(scaled(1).record())
    assert scaled(5).differences(scaled(1).record())


def test_a_users_class_is_not_taken_for_the_built_in_one_of_its_name():
    own, built_in = (
        Identity(kind(), CHOICES, 0) for kind in (type("Decoy", (Rule,), {}), ba.Guessing)
    )
    namesake = Identity(type("Guessing", (ba.Guessing,), {"__module__": "mine"})(), CHOICES, 0)
    assert namesake.differences(built_in.record()) == ["the built-in model class Guessing"]
    with pytest.raises(ba.InputError, match="your own model"):
        catalog.restore_model(own.record()["model"])
