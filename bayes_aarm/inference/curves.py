"""A group's learning curves by block, in the data and under the model: `curves.csv`.

Everyone counts alike in every block. Someone who has stopped, as at a criterion, keeps the value
of their last block, in the data and in each simulation. Leaving them out would drop the curve
whenever a fast learner finished.
"""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_aarm.core.files import natural_order
from bayes_aarm.core.tallies import Check, Tally, gather
from samplers.base.target import Array

_MOST_BLOCKS = 32  # Beyond this, neighbours are merged.


class _Series(NamedTuple):
    simulated: Array  # (replicates, blocks) summed over people
    observed: list[Array]  # (blocks,) for each person
    present: Array  # (blocks,) how many people have trials there


def _extended(values: Array, n: int) -> Array:
    """With the last block going on to the nth."""
    return values[..., np.minimum(np.arange(n), values.shape[-1] - 1)]


def _merged(values: Array, factor: int) -> Array:
    n = -(-values.shape[-1] // factor)
    return _extended(values, n * factor).reshape(len(values), n, factor).mean(axis=2)


class Curves:
    """Takes one person's check at a time, so that only their sum is kept."""

    def __init__(self) -> None:
        self._series: dict[tuple[str, str, str], _Series] = {}
        self._sizes: set[int | None] = set()

    def add(self, check: Check) -> None:
        if check.blocks is None:
            return
        self._sizes.add(check.blocks.size)
        for key, tally in check.tallies.items():
            self._add(key, gather(tally, check.places, check.blocks.starts[key[0]]))

    def _add(self, key: tuple[str, str, str], tally: Tally) -> None:
        present = np.asarray(np.all((tally.weight[1:] > 0) & np.isfinite(tally.total[1:]), axis=0))
        if not present.any():
            return
        # A block without this kind of observation takes the value of the one before it.
        filled = np.maximum.accumulate(np.where(present, np.arange(len(present)), present.argmax()))
        with np.errstate(invalid="ignore"):
            rates = (tally.total / tally.weight)[:, filled]
        before = self._series.get(key) or _Series(np.zeros((1, 1)), [], np.zeros(1, int))
        n = max(len(present), len(before.present))
        self._series[key] = _Series(
            _extended(before.simulated, n) + _extended(rates[1:], n),
            [*before.observed, rates[0].copy()],
            np.sum([np.pad(each, (0, n - len(each))) for each in (before.present, present)], 0),
        )

    def table(self) -> pd.DataFrame | None:
        """None without learners, or if their blocks are not of one kind."""
        if not self._series or len(self._sizes) > 1:
            return None
        factor = -(-max(len(each.present) for each in self._series.values()) // _MOST_BLOCKS)
        (size,) = self._sizes
        order = sorted(self._series, key=lambda key: (natural_order(key[0]), *key[1:]))
        rows = pd.concat([self._rows(key, factor) for key in order], ignore_index=True)
        if size is None:  # Merged blocks keep the number of their first.
            rows["block"] = 1 + (rows["block"] - 1) * factor
        rows.insert(4, "block_trials", size and size * factor)
        return rows.round(6)  # That hides the order in which people were added.

    def _rows(self, key: tuple[str, str, str], factor: int) -> pd.DataFrame:
        simulated, people, present = self._series[key]
        observed = _merged(np.array([_extended(own, len(present)) for own in people]), factor)
        band = np.quantile(_merged(simulated, factor) / len(people), [0.5, 0.025, 0.975], axis=0)
        with warnings.catch_warnings():  # One person has no standard error.
            warnings.simplefilter("ignore", RuntimeWarning)
            error = observed.std(axis=0, ddof=1) / np.sqrt(len(people))
        table = pd.DataFrame(
            dict(zip(("condition", "measure", "series"), key, strict=True))
            | {"block": 1 + np.arange(band.shape[1])}
            | {"observed": observed.mean(axis=0), "observed_se": error}
            | dict(zip(("predicted", "q025", "q975"), band, strict=True))
            | {"n_subjects": len(people)}
            | {"n_present": np.maximum.reduceat(present, np.arange(0, len(present), factor))}
        )
        return table[table["n_present"] > 0]
