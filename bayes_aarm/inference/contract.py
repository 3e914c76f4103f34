"""`check_model`: the one suite that every model must pass, built in or a user's."""

import json
import pickle
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from scipy.special import expit

from bayes_aarm import catalog
from bayes_aarm.core.data import BLANK, Dataset
from bayes_aarm.core.model import Model, constructor_arguments, model_settings, require_model
from bayes_aarm.core.parameters import Values
from bayes_aarm.inference.fitting import fit, load_fit
from bayes_aarm.inference.soundness import blaming, require_sound
from bayes_aarm.simulation import simulate
from samplers import DEMCMC
from samplers.base.errors import InputError, require_kind
from samplers.base.target import Array

_MOST_TRIALS = 200
_POINTS = 11
_SIMULATIONS = 120
_Z = 4.5  # A sound model with 20 parameters goes beyond it once in 5,000 checks.


class _Case:
    """A model on one subject's data, at some draws from its prior."""

    def __init__(self, model: Model[Any], data: Dataset, seed: int) -> None:
        self.model, self.data, self.rng = model, data, np.random.default_rng(seed)
        self.kinds, self.space = require_sound(model, data), model.space(data)
        self.likelihood = model.likelihood(data, self.space)
        points = self.space.sample_prior(self.rng, _POINTS)
        self.values = self.space.constrain(points)
        self.totals = self.likelihood(self.values)
        # Where a learner is chaotic, rounding alone can move the total.
        nudged = points + 1e-13 * self.rng.standard_normal(points.shape)
        self.unsteadiness = np.nan_to_num(
            np.abs(self.likelihood(self.space.constrain(nudged)) - self.totals)
        )

    def compare(self, totals: Array, what: str) -> Iterator[str]:
        allowed = 1e-8 + 1e3 * np.minimum(self.unsteadiness, 1e300)
        same = np.isclose(totals, self.totals, rtol=1e-8, atol=allowed, equal_nan=True)
        for row in np.flatnonzero(~same)[:1]:
            ours, theirs = self.totals[row], totals[row]
            yield f"{what} gives {theirs:.10g}, but the likelihood gives {ours:.10g}."

    def summed(self, terms: dict[str, Array]) -> Array:
        return np.sum(
            [terms[kind][:, trials].sum(axis=1) for kind, trials in self.kinds.items()], axis=0
        )

    def simulate(self, values: Values) -> list[Any]:
        return self.model.respond(values.take(np.zeros(_SIMULATIONS, int)), self.data, self.rng)


def _pointwise(case: _Case) -> Iterator[str]:
    yield from case.compare(
        case.summed(case.model.pointwise(case.values, case.data)), "The sum of pointwise"
    )


def _plain_and_tuned(case: _Case) -> Iterator[str]:
    if kernel := case.model.compiled(case.data, case.space):
        yield from case.compare(kernel.function(kernel.data, case.values.matrix), "The kernel")
    if plain := getattr(case.model, "plain_pointwise", None):
        yield from case.compare(case.summed(plain(case.values, case.data)), "The plain version")


def _batches(case: _Case) -> Iterator[str]:
    given = case.values.matrix.copy()
    alone = np.concatenate([case.likelihood(one) for one in case.values.batches(1)])
    backwards = case.likelihood(case.values.take(slice(None, None, -1)))[::-1]
    case.likelihood(case.values)
    if not np.array_equal(given, case.values.matrix):
        yield "The likelihood changes the parameter values that it is given."
    for totals in (alone, backwards):
        if not np.allclose(totals, case.totals, rtol=1e-10, atol=1e-10, equal_nan=True):
            yield (
                "A parameter set's likelihood depends on the rest of its batch, or on earlier "
                "calls. Look for a sum or mean over the wrong axis, or for state kept in the model."
            )
            return


def _simulation(case: _Case) -> Iterator[str]:
    example = case.space.values(case.model.example(case.data))
    simulated = case.simulate(example)
    if len(simulated) != _SIMULATIONS or not all(type(s) is type(case.data) for s in simulated):
        yield "respond must give a list with one copy of the data for each parameter set."
        return
    blank = getattr(case.data, "choice", 0) == BLANK
    alike = all(np.array_equal(getattr(each, "choice", 0) == BLANK, blank) for each in simulated)
    if not alike and not (case.model.times and case.data.deadline is not None):
        yield "respond must give a choice on just those trials that have one. A blank is -1."
        return
    if "choices" in case.kinds and hasattr(case.data, "categories"):
        yield from _choice_frequencies(case, example, simulated)
    if "pairs" not in case.kinds:  # The pairs of a ranking are not its probability.
        yield from _likelihood_ratios(case, example, simulated)


def _choice_frequencies(case: _Case, example: Values, simulated: list[Any]) -> Iterator[str]:
    data: Any = case.data
    if len(data.sequence_rows) > 1:  # Each has its own categories.
        return
    answered, options = np.flatnonzero(data.choice != BLANK), range(len(data.categories))

    def chances(trials: Array) -> Array:
        """(categories, answered trials), when these trials all get each choice in turn."""
        chosen = [np.where(np.isin(np.arange(len(data)), trials), c, data.choice) for c in options]
        terms = [case.model.pointwise(example, replace(data, choice=each)) for each in chosen]
        return np.exp([each["choices"][0, answered] for each in terms])

    if abs((total := chances(answered[-1:])[:, -1].sum()) - 1) > 1e-6:
        yield f"The probabilities of the choices on one trial sum to {total:.6g}, not 1."
        return
    p = chances(answered)
    if not np.allclose(
        p[data.choice[answered], np.arange(len(answered))],
        np.exp(case.model.pointwise(example, data)["choices"][0, answered]),
    ):
        return  # It learns from its own choices.
    made = np.mean([s.choice[answered] == np.array(options)[:, None] for s in simulated], axis=0)
    for score in (p, *(np.eye(len(p))[:, [c]] for c in options)):
        variance = np.sum(np.sum(p * score**2, axis=0) - np.sum(p * score, axis=0) ** 2)
        if (
            abs(np.sum((made - p) * score))
            > _Z * np.sqrt(max(variance, 0) / _SIMULATIONS) + 3 / _SIMULATIONS
        ):
            yield "respond makes choices at other rates than the probabilities in pointwise."
            return


def _likelihood_ratios(case: _Case, example: Values, simulated: list[Any]) -> Iterator[str]:
    """With densities p and q, the mean of q/(p + q) under p equals that of p/(p + q) under q."""
    space = case.space
    centre = space.unconstrain(example)[0]
    spread = space.sample_prior(case.rng, 200).std(axis=0)
    steps = 3.0 ** -np.arange(5)[:, None, None] * np.diag(spread)

    def log_ratios(points: Array, datasets: list[Any]) -> Array:
        values = space.constrain(np.vstack([centre, points]))
        totals = np.array([case.model.likelihood(each, space)(values) for each in datasets])
        return totals[:, 1:] - totals[:, :1]

    if not len(centre):
        return
    ratios = log_ratios(centre + np.concatenate(steps), simulated).reshape(
        _SIMULATIONS, *steps.shape[:2]
    )
    # The test is sharpest where the two can only just be told apart.
    sizes = np.sqrt(np.mean(ratios**2, axis=0))
    best = np.nan_to_num(np.abs(np.log(sizes)), nan=np.inf).argmin(axis=0)
    wrong = []
    for j, name in enumerate(space.names):
        if not 1e-6 < sizes[best[j], j] < np.inf:
            continue
        moved = (centre + steps[best[j], j])[None]
        there = expit(ratios[:, best[j], j])
        back = expit(-log_ratios(moved, case.simulate(space.constrain(moved)))[:, 0])
        error = np.sqrt((there.var() + back.var()) / _SIMULATIONS)
        if abs(there.mean() - back.mean()) > _Z * error + 1e-9:
            wrong.append(name)
    if wrong:
        yield (
            f"Simulated data do not follow the likelihood, as seen through {', '.join(wrong)}. "
            "respond and pointwise must describe one distribution, with any normalising constant "
            "that depends on the parameters."
        )


def _round_trip(case: _Case) -> Iterator[str]:
    model = case.model
    sent = pickle.loads(cloudpickle.dumps(model))
    yield from case.compare(sent.likelihood(case.data, case.space)(case.values), "A worker's copy")
    settings = constructor_arguments(model_settings(model))
    advice = "options() must return the constructor's arguments as JSON values"
    try:
        again = type(model)(**json.loads(json.dumps(settings)))
    except TypeError as error:
        yield f"{advice}: {error}."
        return
    for problem in case.compare(
        again.likelihood(case.data, case.space)(case.values), "made again, the model"
    ):
        yield f"{advice}: {problem}"
    if case.space.names:
        with tempfile.TemporaryDirectory() as scratch:
            path, sampler = Path(scratch, "draws.h5"), DEMCMC(iterations=12, burn_in=2)
            written = fit(model, case.data, sampler=sampler, path=path, threads=1)
            read = load_fit(path, model=model)
        if read.data.fingerprint() != case.data.fingerprint() or not all(
            np.array_equal(read.draws[name], draws) for name, draws in written.draws.items()
        ):
            yield "The draws or the data changed on their way through a file."


def _task(case: _Case) -> Iterator[str]:
    for name in case.model.task.designs if case.model.task else ():
        data = simulate(case.model, design=name).data
        read = catalog.read(data.to_frame(), case.model, {})[0][data.subject]
        if read.fingerprint() != data.fingerprint():
            yield f"Trials of the design {name} changed when they were written and read again."


_CHECKS: dict[str, Callable[[_Case], Iterator[str]]] = {
    "independence from the batch": _batches,
    "pointwise terms against the total": _pointwise,
    "plain against tuned": _plain_and_tuned,
    "simulation against the likelihood": _simulation,
    "round trip": _round_trip,
}


def check_model(model: Model[Any], data: Dataset, *, seed: int = 0) -> list[str]:
    """Test a model on the first 200 of one subject's trials. Returns the checks that it passed.

    Raises:
        InputError: With each check that failed, and what to look for.

    It cannot tell whether the equations are the ones that you meant. It does catch:

    - a `likelihood` that disagrees with `pointwise`;
    - compiled code that differs from `learn` run as Python;
    - state that is kept between calls, or shared between parameter sets;
    - simulations from another distribution than the likelihood's, or a `learn` that reads a choice
      before predicting it;
    - a model that does not survive being stored or sent to a worker;
    - a design of its own task whose trials change when they are written and read again.
    """
    require_model(model)
    require_kind("data", data, Dataset, "one subject's trials, such as subjects['s1']")
    if len(data) > _MOST_TRIALS:
        data = data.take(np.arange(_MOST_TRIALS))
    checks, problems = dict(_CHECKS), []
    if model.task and model.task not in catalog.TASKS:
        checks["its own task"] = _task
    with np.errstate(all="ignore"):
        case = _Case(model, data, seed)
        for name, check in checks.items():
            try:
                with blaming(model, "this check"):
                    problems += [f"- {name}: {problem}" for problem in check(case)]
            except InputError as error:
                problems.append(f"- {name}: {error}")
    if problems:
        raise InputError("\n".join([f"{model.label} failed these checks:", *problems]))
    return list(checks)
