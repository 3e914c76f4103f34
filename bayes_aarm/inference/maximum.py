"""Maximum likelihood, on the parameters' unconstrained scales."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np
from numpy.random import Generator

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.core.parameters import Parameter, Values
from bayes_aarm.core.transforms import Identity, Log, Logit, LogRate
from samplers.base.errors import InputError, SamplingError
from samplers.base.target import Array
from samplers.maximise import Box, Maximum, maximise, successive_halving

Estimates = Sequence[tuple[Model[Any], Mapping[str, Any]]]
"""Models, each with values of its parameters."""
SAME_PEAK = 0.1
"""Maxima of the log-likelihood that are this close count as one."""
_GUESSES_A_SEARCH = 128
_REACHES = (3, 3, 6, 6, 3, 3, 6, 6)  # Of each try's guesses, in multiples of the prior's spread.
_POLISHED = 16  # Starts of each kind.
_CROSSES = 2  # For each guess.
_APART = 0.02  # The steps between a parameter's elements, relative to their steps together.
_NO_WORSE = 1e-3  # In log-likelihood.
_PROBIT_BOUND = 8.0  # The last whole number at which Φ differs from 1 in double precision.
_LOGIT_BOUND = 35.0  # The same values.
_LOG_BOUNDS = (-40.0, 12.0)  # From the prior's middle. The lower one is zero for every purpose.
_LOG_RATE_BOUNDS = (-3.5, 35.0)  # The same values as the probit's bounds.
_REAL_BOUND = 4.0  # Prior standard deviations.


def _reach(parameter: Parameter) -> Array:
    """The range to search for an unbounded parameter, in round numbers."""
    sample = parameter.sample_prior(np.random.default_rng(0), 20_000, 1)
    width = _REAL_BOUND * sample.std()
    ends = np.median(sample) + np.array([-width, width])
    return ends.round(int(np.ceil(np.log10(5 / width))))


class Surface:
    """One subject's log-likelihood under one model. The model's own priors say where to look.

    A user's prior frees a fixed parameter and can widen the range of an unbounded one. It changes
    nothing else.
    """

    def __init__(self, model: Model[Any], data: Dataset, threads: int = 1) -> None:
        stated, own = model.space(data), copy(model)
        own.priors, own.free = {}, (*model.free, *model.priors)
        self.target = own.target(data, threads=threads)
        self.space, self._embed = self.target.space, model.embed
        prior = self.space.sample_prior(np.random.default_rng(0), 2000)
        self._middle, spread = np.median(prior, axis=0), prior.std(axis=0)
        low, high = np.full((2, len(spread)), [[-_PROBIT_BOUND], [_PROBIT_BOUND]])
        for p in self.space.free:
            at = self.space.coordinates[p.name]
            if isinstance(p.scale, Log):
                low[at], high[at] = np.add.outer(_LOG_BOUNDS, self._middle[at].round())
            elif isinstance(p.scale, LogRate):
                low[at], high[at] = _LOG_RATE_BOUNDS
            elif isinstance(p.scale, Logit):
                low[at], high[at] = -_LOGIT_BOUND, _LOGIT_BOUND
            elif isinstance(p.scale, Identity):
                ends = [*_reach(p), *_reach(stated.parameters[p.name])]
                low[at], high[at] = min(ends), max(ends)
        self.box = Box(low, high, np.maximum(spread, np.minimum(0.05, (high - low) / 8)))

    def __call__(self, points: Array) -> Array:
        return self.target.log_likelihood(points)

    def point(self, values: Mapping[str, Any]) -> Array:
        """The point of the box nearest to these values. Those left out take the prior's middle."""
        point = self._middle.copy()
        for p in self.space.free:
            if p.name in values and np.size(values[p.name]) in (1, p.size):
                inside = np.nextafter([p.transform.low, p.transform.high], [np.inf, -np.inf])
                natural = np.clip(np.full((1, p.size), values[p.name], float), *inside)
                with np.errstate(divide="ignore"):
                    point[self.space.coordinates[p.name]] = p.scale.unconstrain(natural)[0]
        return np.clip(point, self.box.low, self.box.high)

    def _equalised(self, points: Array) -> tuple[Array, Box]:
        """The points with each parameter's elements made equal, and steps that keep them close.

        When a model magnifies the differences between elements, such as the attention to each
        feature, a maximum can lie on a thin ridge that independent steps never find.
        """
        points, covariance = points.copy(), np.diag(self.box.scale**2)
        for p in self.space.free:
            if p.size > 1:
                at = self.space.coordinates[p.name]
                mean = p.scale.constrain(points[:, at]).mean(axis=1, keepdims=True)
                with np.errstate(divide="ignore"):
                    points[:, at] = p.scale.unconstrain(mean.repeat(p.size, axis=1))
                own = covariance[at, at]
                together = own.max() if len(own) == p.size else 0.0  # Shares have a fixed sum.
                covariance[at, at] = together + _APART**2 * own
        return np.clip(points, self.box.low, self.box.high), self.box._replace(
            covariance=covariance
        )

    def _guesses(self, rng: Generator, n: int, reach: float) -> Array:
        """Estimates lie further out than priors allow for, so most guesses do too."""
        offsets = self.space.sample_prior(rng, n) - self._middle
        return self._middle + offsets * rng.uniform(1, reach, (n, 1))

    def search(self, rng: Generator, n_searches: int) -> Maximum:
        """Maximise afresh until the best value is found twice. Every other try is equalised."""
        found: list[tuple[float, Maximum]] = []
        for attempt, reach in enumerate(_REACHES):
            guesses = self._guesses(rng, _GUESSES_A_SEARCH * n_searches, reach)
            guesses, box = self._equalised(guesses) if attempt % 2 else (guesses, self.box)
            maximum = maximise(self, guesses, box, rng, n_searches)
            found.append((float(np.fmax(self(maximum.point[None])[0], -np.inf)), maximum))
            found.sort(key=lambda each: -each[0])
            if attempt and found[1][0] >= found[0][0] - SAME_PEAK:
                break
        (value, best), (second, _) = found[:2]
        if not np.isfinite(value):
            raise SamplingError("The likelihood is zero at every point that was tried.")
        return Maximum(best.point, max(best.runner_up, second))

    def polish(self, own: Array, guesses: Array, rng: Generator) -> Array:
        """The best point near the best guesses, or near crosses of them with the point `own`."""
        crosses = guesses.repeat(_CROSSES, axis=0)
        for at in self.space.coordinates.values():
            crosses[rng.random(len(crosses)) < 0.5, at] = own[at]
        found = []
        for points, box in [(guesses, self.box), (crosses, self.box), self._equalised(guesses)]:
            values = np.fmax(self(points), -np.inf)
            order = np.argsort(-values, kind="stable")
            # Nested models give twins.
            distinct = np.unique(-values[order].round(1), return_index=True)[1]
            starts = points[order[distinct[:_POLISHED]]]
            steps = 0.02 * 10 ** rng.random(len(starts))
            found.append(successive_halving(self, starts, box, steps, rng, final=1))
        return max(found, key=lambda best: best.values[0]).points[0]

    def best_from(
        self, own: Mapping[str, Any], estimates: Estimates, rng: Generator
    ) -> dict[str, Any]:
        """The report at the best point that the estimates of some models lead to."""
        guesses = [self.point(self._embed(model, values) or values) for model, values in estimates]
        return self.report(self.polish(self.point(own), np.array(guesses), rng))

    def at_nested(self, estimates: Estimates) -> list[dict[str, Any]]:
        """The reports at the exact estimates of those models that are nested in this one."""
        nested = filter(None, (self._embed(model, values) for model, values in estimates))
        return list(filter(None, map(self.exactly, nested)))

    def exactly(self, given: Mapping[str, Any]) -> dict[str, Any] | None:
        """The report at values that may lie on a bound, where no point of the box does.

        A rate of 1e-16 can still matter beside one of 1e-18, so near enough will not do.
        """
        try:
            values = self.space.values({p.name: given[p.name] for p in self.space.free})
        except (KeyError, InputError):  # The model has no such values.
            return None
        return self.report(self.point(given), values)

    def report(self, point: Array, values: Values | None = None) -> dict[str, Any]:
        """The maximum, the estimates, and which of them would do as well at a bound."""
        values = values or self.space.constrain(point[None])
        value, p = float(self.target.likelihood(values)[0]), len(point)
        moved = np.where(
            np.eye(p, dtype=bool), np.array([self.box.low, self.box.high])[:, None], point
        )
        level = (self(moved.reshape(-1, p)) > value - _NO_WORSE).reshape(2, p).any(axis=0)
        near = np.minimum(point - self.box.low, self.box.high - point) < 0.01 * self.box.scale
        return {
            "log_likelihood": value,
            "parameters": self.space.row(values),
            "estimates": {
                name: float(column[0]) for name, column in self.space.columns(values).items()
            },
            "at_bound": [
                name
                for name, flagged in zip(self.space.names, level | near, strict=True)
                if flagged
            ],
        }
