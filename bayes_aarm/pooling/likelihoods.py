"""Each person's likelihood as the hierarchical sampler calls it: a sum over their sequences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.core.parameters import Space, Values
from samplers.base.target import Array, Compiled

_A_CALL, _A_TRIAL = 0.3, 0.04  # Microseconds, roughly.


@dataclass(frozen=True, eq=False)
class GroupLikelihoods:
    model: Model[Any]
    sequences: Sequence[Dataset]
    spaces: Sequence[Space]
    loadings: Sequence[Array]
    """For each sequence, the matrix that takes its person's vector to its point, (p, Q)."""
    ranges: Array
    """(people, 2) each person's sequences, from the first up to the second."""

    def __getstate__(self) -> dict[str, Any]:
        """Prepared likelihoods belong to one process."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def costs(self) -> Array:
        each = np.array([_A_CALL + _A_TRIAL * len(data) for data in self.sequences])
        return np.array([_A_CALL + each[first:last].sum() for first, last in self.ranges])

    @cached_property
    def compiled(self) -> Compiled | None:
        from bayes_aarm.pooling.kernel import of_people  # Loads Numba.

        kernels = list(map(self.model.compiled, self.sequences, self.spaces))
        return of_people(kernels, [s.tables for s in self.spaces], self.loadings, self.ranges)

    @cached_property
    def _functions(self) -> list[Callable[[Values], Array]]:
        return list(map(self.model.likelihood, self.sequences, self.spaces))

    def log_likelihood(self, person: int, vectors: Array) -> Array:
        from bayes_aarm.pooling.kernel import points_of  # Loads Numba.

        vectors, total = np.array(vectors, float, order="C"), np.zeros(len(vectors))
        if self.compiled:
            return np.asarray(self.compiled.function(self.compiled.data, person, vectors))
        with np.errstate(all="ignore"):
            for s in range(*self.ranges[person]):
                values = self.spaces[s].constrain(points_of(self.loadings[s], vectors))
                total += self._functions[s](values)
        return total
