"""Putting attributes on the common scale. See `ba.read_choices`."""

import numpy as np
import pandas as pd

from bayes_aarm.core.subjects import counted
from samplers.base.target import Array

_ALMOST_EQUAL = 0.02


def common_scale(values: Array, less_is_better: Array | bool) -> tuple[Array, str]:
    """One attribute in (0, 1] with more being better, and the rule in words."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    steps = []
    if np.any(less_is_better):
        values = np.where(less_is_better, np.clip(low + high - values, low, high), values)
        where = "" if np.all(less_is_better) else " where less is better"
        steps.append(f"reversed as {low + high:g} - x{where}")
    if low <= 0:
        values = 1 - 0.9 * (high - values) / ((high - low) or 1.0)
        steps.append(f"mapped from {low:g} to {high:g} onto 0.1 to 1")
    elif high > 1:  # Dividing keeps the ratios, which divisive models depend on.
        values = values / high
        steps.append(f"divided by its largest value, {high:g}")
    return values, " and ".join(steps) or "used as it is"


def scaled(options: Array, reversed_: Array, product: Array | None) -> tuple[Array, list[str]]:
    """Options, (T, 3, 2), with the rules in words. `reversed_` is (T, 2)."""
    groups = (
        [slice(None)]
        if product is None
        else list(pd.Series(product).groupby(product).indices.values())
    )
    options, said = options.copy(), []
    for j in range(2):
        for rows in groups:
            options[rows, :, j], rule = common_scale(options[rows, :, j], reversed_[rows, j, None])
        said.append(f"Attribute {j + 1} was {rule}.")
    if len(groups) == 1:
        return options, said
    return options, [
        "Each attribute was put on the common scale within each of "
        f"{counted(len(groups), 'product')}: reversed as min + max - x where less is better, "
        "and brought into (0, 1]."
    ]


def almost_equal(options: Array) -> list[int]:
    """The attributes, from 1, on which the options of most trials differ by next to nothing."""
    gaps = np.nanmax(options, axis=1) - np.nanmin(options, axis=1)
    return [
        j
        for j, gap in enumerate(gaps.T, 1)
        if gap.any() and np.median(gap[gap > 0]) < _ALMOST_EQUAL
    ]
