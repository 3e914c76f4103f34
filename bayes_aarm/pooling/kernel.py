"""Everyone's likelihood in one kernel, for a model that offers one."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numba import typeof

from bayes_aarm.core.sequence_kernel import _append, _list_of
from bayes_aarm.core.space_kernel import Tables, constrain
from samplers.base.target import Array, Compiled
from samplers.compute.jit import kernel, specialise

likelihood: Any = None  # `of_people` puts a model's kernel in its place.


@kernel
def points_of(loading: Array, vectors: Array) -> Array:
    """`vectors @ loading.T`, summed in one order whatever the size of the batch."""
    points = np.empty((len(vectors), len(loading)))
    for row in range(len(vectors)):
        for k in range(len(loading)):
            total = 0.0
            for j in range(loading.shape[1]):
                if loading[k, j] != 0:
                    total += loading[k, j] * vectors[row, j]
            points[row, k] = total
    return points


def _log_likelihood(sequences: Any, person: int, vectors: Array) -> Array:
    ranges = sequences[0][0]
    total = np.zeros(len(vectors))
    for s in range(ranges[person, 0], ranges[person, 1]):
        _, loading, tables, prepared = sequences[s]
        part = likelihood(prepared, constrain(tables, points_of(loading, vectors)))
        for row in range(len(total)):
            total[row] += part[row]
    return total


def of_people(
    kernels: Sequence[Compiled | None],
    tables: Sequence[Tables],
    loadings: Sequence[Array],
    ranges: Array,
) -> Compiled | None:
    """None unless one kernel serves every sequence."""
    found = [each for each in kernels if each is not None]
    if len(found) < len(kernels) or len({(k.function, typeof(k.data)) for k in found}) > 1:
        return None
    # Numba takes milliseconds to find the type of a tuple that holds a list, at every call. So the
    # list is the whole argument, and each of its items carries the ranges.
    first, *others = zip(repeat(ranges), loadings, tables, (each.data for each in found))
    sequences = _list_of(first)
    for other in others:
        _append(sequences, other)
    return Compiled(specialise(_log_likelihood, likelihood=found[0].function), sequences)
