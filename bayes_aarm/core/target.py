"""One subject's posterior under a model, as a sampler sees it."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayes_aarm.core.parameters import Space, Values
from samplers.base.errors import InputError
from samplers.base.target import Array, Compiled
from samplers.compute import parallel

_WORTH_A_THREAD = 2e-4  # Seconds of work that repay waking one.
_SLOW = 2.5e-5  # Seconds a point.
_BLOCK = 8  # Compiled likelihoods take this many points at a time, so shares are multiples of it.


class ModelTarget:
    """A model's posterior for one subject, as a `samplers.Target`. `Model.target` makes it."""

    def __init__(
        self,
        space: Space,
        likelihood: Callable[[Values], Array],
        kernel: Compiled | None,
        threads: int,
    ) -> None:
        self.space, self.names = space, space.names
        self.likelihood, self.threads = likelihood, threads
        self._seconds_a_point = np.inf
        self._callers: list[None] = []  # One for each call under way. Threads can share a list.
        self.compiled: Compiled | None = None
        if kernel:
            from bayes_aarm.core.space_kernel import posterior

            self.compiled = posterior(self.space.tables, kernel)

    @property
    def slow(self) -> bool:
        """Whether calling `log_likelihood` from Python adds little to its cost."""
        return self._seconds_a_point >= _SLOW

    def to_unconstrained(self, parameters: Mapping[str, Any]) -> Array:
        """A point, (p,), from values on the natural scale."""
        values = self.space.values(parameters)
        for name, parameter in self.space.parameters.items():
            if parameter.fixed and not np.allclose(values[name], parameter.fixed):
                raise InputError(
                    f"The model has {parameter.describe()}. Free it, or give it a prior."
                )
        return self.space.unconstrain(values)[0]

    def to_natural(self, point: Array) -> dict[str, Any]:
        """The values on the natural scale at a point, (p,)."""
        return self.space.row(self.space.constrain(self._batch(point)))

    def sample_prior(self, rng: np.random.Generator, n: int) -> Array:
        return self.space.sample_prior(rng, n)

    def log_prior(self, points: Array) -> Array:
        return self.space.log_prior(self._batch(points))

    def log_likelihood(self, points: Array) -> Array:
        """(n, p) -> (n,). A batch with enough work in it is split across idle threads."""
        values = self.space.constrain(self._batch(points))
        n = len(values.matrix)
        if not n:
            return self.likelihood(values)
        spare = self.threads // (len(self._callers) + 1)
        shares = max(1, int(min(spare, n * self._seconds_a_point / _WORTH_A_THREAD)))
        size = -(-n // (shares * _BLOCK)) * _BLOCK
        parts = [values.take(slice(first, first + size)) for first in range(0, n, size)]
        began = time.perf_counter()
        self._callers.append(None)
        try:
            result = np.concatenate(parallel.run(self.likelihood, parts, shares))
        finally:
            self._callers.pop()
        self._seconds_a_point = min(self._seconds_a_point, (time.perf_counter() - began) / size)
        return result

    def _batch(self, points: Array) -> Array:
        points = np.atleast_2d(np.asarray(points, dtype=float))
        if points.ndim != 2 or points.shape[1] != len(self.names):
            raise InputError(f"Points have shape {points.shape}; expected (n, {len(self.names)}).")
        return points
