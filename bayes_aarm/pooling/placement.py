"""Where each coefficient acts: on the mean of a person's vector, which gives each sequence's point.

A vector holds the person's own value of each coordinate, and their own slope for each
within-person effect. The dimensions that vary between people come first.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bayes_aarm.pooling.effects import Effects
from bayes_aarm.pooling.quantities import Quantity
from samplers.base.target import Array


class Dimension(NamedTuple):
    name: str
    parameter: str
    column: Array
    """(S,) what it adds to that parameter in each sequence, for each unit."""
    sd: str | None
    """The name of the quantity that is its sd between people, or None if it is shared."""


class Placement(NamedTuple):
    dimensions: list[Dimension]
    design: Array
    """(people, Q, coefficients)."""


def place(
    coefficients: Sequence[Quantity],
    effects: Mapping[str, Effects],
    shared: Collection[str],
    rows: Sequence[slice],
) -> Placement:
    """`rows` are each person's sequences. Means come before effects among the `coefficients`."""
    dimensions: list[Dimension] = []
    weights: dict[str, dict[str, Array | float]] = {}
    columns = {}
    for q in coefficients:
        varies = q.parameter not in shared
        if q.statistic == "mean":
            column, name, sd = np.ones(rows[-1].stop), q.parameter, f"sd[{q.parameter}]"
        else:
            own = effects[q.parameter]
            index, name = own.names.index(q.column), f"{q.parameter}, {q.column}"
            column, sd = own.matrix[:, index], f"tau[{q.parameter}, {q.term}]"
            if not own.within[index]:
                columns[q] = column
                continue
        dimensions.append(Dimension(name, q.parameter, column, sd if varies else None))
        weights[q.name] = {name: 1.0}
    for q, column in columns.items():
        basis = [each for each in dimensions if each.parameter == q.parameter]
        found = _combination(column, basis[:1], rows) or _combination(column, basis, rows)
        if not found:  # No slope of a person's own can carry it.
            dimensions.append(Dimension(f"{q.parameter}, {q.column}", q.parameter, column, None))
        weights[q.name] = found or {dimensions[-1].name: 1.0}

    dimensions.sort(key=lambda each: each.sd is None)
    names = [each.name for each in dimensions]
    design = np.zeros((len(rows), len(names), len(coefficients)))
    for a, q in enumerate(coefficients):
        for name, weight in weights[q.name].items():
            design[:, names.index(name), a] = weight
    return Placement(dimensions, design)


def centre(placement: Placement, shares: Sequence[str]) -> None:
    """Take out of the design what all the numbers of one softmax have in common.

    No likelihood sees that part. Left in, it would tie the coefficients to the people along a
    ridge, which the chains would have to crawl.
    """
    alike = defaultdict(list)
    for j, each in enumerate(placement.dimensions):
        if each.parameter in shares:
            alike[each.name.removeprefix(each.parameter)].append(j)
    for places in alike.values():
        if len(places) == len(shares):
            placement.design[:, places] -= placement.design[:, places].mean(axis=1, keepdims=True)


def _combination(
    column: Array, basis: Sequence[Dimension], rows: Sequence[slice]
) -> dict[str, Array | float]:
    """For each person, the weights on `basis` that give `column`, or nothing if none do."""
    matrix = np.column_stack([each.column for each in basis])
    weights = np.array([np.linalg.lstsq(matrix[own], column[own])[0] for own in rows])
    fitted = np.concatenate([matrix[own] @ w for own, w in zip(rows, weights, strict=True)])
    if not np.allclose(fitted, column, rtol=0, atol=1e-9):
        return {}
    weights[np.abs(weights) < 1e-12] = 0.0
    return {each.name: weight for each, weight in zip(basis, weights.T, strict=True)}
