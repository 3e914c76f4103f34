"""The transforms and normal priors of a `Space`, compiled, since every sampler step needs them."""

import math
from typing import Any, NamedTuple

import numpy as np

from bayes_aarm.core.transforms import Identity, Log, Logit, LogRate, Probit, Softmax, StickBreaking
from samplers.base.target import Array, Compiled, State
from samplers.compute.jit import helper, kernel, specialise

KINDS = (Identity, Log, Probit, LogRate, StickBreaking, Logit, Softmax)
_IDENTITY, _LOG, _PROBIT, _LOG_RATE, _STICK, _LOGIT, _SOFTMAX = range(len(KINDS))


class Tables(NamedTuple):
    """`template` has an entry for each natural value, and the other arrays for each coordinate."""

    template: Array  # Fixed values, and 1 elsewhere.
    kind: Array
    column: Array
    closes: Array  # The size of the parameter whose last coordinate this is, or else 0.
    low: Array
    high: Array
    mean: Array
    precision: Array  # 0 where the prior is not normal.
    constant: float  # Of the whole log prior.


@helper
def _softmax(numbers: Array) -> None:
    top, total = numbers[0], 0.0
    for number in numbers:
        top = max(top, number)
    for j in range(len(numbers)):
        numbers[j] = math.exp(numbers[j] - top)
        total += numbers[j]
    for j in range(len(numbers)):
        numbers[j] /= total


@kernel
def constrain(tables: Tables, points: Array) -> Array:
    """The matrix of `Values`. It agrees with each transform's own `constrain`."""
    values = np.empty((len(points), len(tables.template)))
    for row in range(len(points)):
        for column in range(len(tables.template)):
            values[row, column] = tables.template[column]
        for k in range(len(tables.kind)):
            free, kind, column = points[row, k], tables.kind[k], tables.column[k]
            if kind == _LOG:
                values[row, column] = tables.low[k] + math.exp(free)
            elif kind == _PROBIT:
                width = tables.high[k] - tables.low[k]
                values[row, column] = tables.low[k] + width * 0.5 * math.erfc(-free / math.sqrt(2))
            elif kind == _LOGIT:
                values[row, column] = 1 / (1 + math.exp(-free))
            elif kind == _LOG_RATE:
                values[row, column] = math.exp(-math.exp(-free))
            elif kind == _STICK:
                left = values[row, column]
                values[row, column] = left * 0.5 * math.erfc(-free / math.sqrt(2))
                values[row, column + 1] = left * 0.5 * math.erfc(free / math.sqrt(2))
            else:
                values[row, column] = free
            if kind == _SOFTMAX and tables.closes[k]:
                _softmax(values[row, column + 1 - tables.closes[k] : column + 1])
    return values


@kernel
def normal_log_prior(tables: Tables, points: Array) -> Array:
    total = np.empty(len(points))
    for row in range(len(points)):
        squares = 0.0
        for k in range(len(tables.kind)):
            squares += (points[row, k] - tables.mean[k]) ** 2 * tables.precision[k]
        total[row] = tables.constant - 0.5 * squares
    return total


likelihood: Any = None  # `posterior` puts a model's kernel in its place.


def _evaluate(data: tuple[Tables, Any], points: Array) -> State:
    tables, prepared = data
    return State(
        points, normal_log_prior(tables, points), likelihood(prepared, constrain(tables, points))
    )


def posterior(tables: Tables, model: Compiled) -> Compiled:
    """A compiled target from a compiled likelihood on the natural scale."""
    return Compiled(specialise(_evaluate, likelihood=model.function), (tables, model.data))
