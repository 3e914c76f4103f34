"""The transforms and normal priors of a `Space`, compiled, since every sampler step needs them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayes_aarm.parameters import Parameter
from bayes_aarm.transforms import LOG_SQRT_2PI, Identity, Log, LogRate, Probit, StickBreaking
from samplers.jit import kernel, specialise
from samplers.target import Array, Compiled, State

_KINDS = (Identity, Log, Probit, LogRate, StickBreaking)
_IDENTITY, _LOG, _PROBIT, _LOG_RATE, _STICK = range(len(_KINDS))


class Tables(NamedTuple):
    """`template` has an entry for each natural value, and the other arrays for each coordinate."""

    template: Array  # Fixed values, and 1 elsewhere.
    kind: Array
    column: Array
    low: Array
    high: Array
    mean: Array
    precision: Array  # 0 where the prior is not normal.
    constant: float  # Of the whole log prior.


def tabulate(parameters: Sequence[Parameter]) -> Tables:
    template: list[float] = []
    rows, constant = [], 0.0
    for p in parameters:
        mean, precision = 0.0, 0.0
        if p.prior.family == "normal":
            mean, precision = float(p.prior.arguments[0]), p.prior.arguments[1] ** -2.0
            constant += p.n_free * (0.5 * math.log(precision) - LOG_SQRT_2PI)
        constant -= p.n_free * math.log(p.prior.mass_inside(p.scale))
        kind, low, high = _KINDS.index(type(p.scale)), float(p.scale.low), float(p.scale.high)
        rows += [(kind, len(template) + k, low, high, mean, precision) for k in range(p.n_free)]
        template += p.fixed or [1.0] * p.size
    kind, column, low, high, mean, precision = np.reshape(rows, (-1, 6)).T.copy()
    return Tables(
        np.array(template, float),
        kind.astype(int),
        column.astype(int),
        low,
        high,
        mean,
        precision,
        constant,
    )


@kernel()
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
            elif kind == _LOG_RATE:
                values[row, column] = math.exp(-math.exp(-free))
            elif kind == _STICK:
                left = values[row, column]
                values[row, column] = left * 0.5 * math.erfc(-free / math.sqrt(2))
                values[row, column + 1] = left * 0.5 * math.erfc(free / math.sqrt(2))
            else:
                values[row, column] = free
    return values


@kernel()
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
