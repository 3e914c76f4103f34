"""The test that ranks are uniform, with its bands (Säilynoja, Bürkner & Vehtari 2022)."""

from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from samplers.base.target import Array

_BINS = 32
FALSE_ALARMS = 0.05  # Over all quantities together.
_SIMULATIONS = 40_000


class Uniformity(NamedTuple):
    """A test of ranks, with what is needed to draw it. Curves are ECDFs less the uniform one."""

    p_values: dict[str, float]
    limit: float
    grid: Array
    curves: dict[str, Array]
    low: Array
    high: Array

    @property
    def failures(self) -> list[str]:
        return [name for name, p in self.p_values.items() if p < self.limit]


def uniformity(ranks: dict[str, Array], n_draws: int) -> Uniformity:
    """Test each quantity's ranks, from 0 to `n_draws`, at all points of its ECDF at once."""
    n = len(next(iter(ranks.values())))
    edges = np.unique(np.arange(1, _BINS) * (n_draws + 1) // _BINS)
    grid, counts = edges / (n_draws + 1), np.arange(n + 1)[:, None]
    tails = np.minimum(binom.cdf(counts, n, grid), binom.sf(counts - 1, n, grid))

    def extremity(below: Array) -> Array:
        return tails[below, np.arange(len(grid))].min(axis=-1)

    uniform = np.random.default_rng(0).multinomial(
        n, np.diff(grid, prepend=0, append=1), _SIMULATIONS
    )
    null = np.sort(extremity(np.cumsum(uniform, axis=1)[:, :-1]))
    limit = FALSE_ALARMS / len(ranks)
    below = {
        name: np.sum(np.asarray(each)[:, None] < edges, axis=0) for name, each in ranks.items()
    }
    p_values = {name: float(np.mean(null <= extremity(each))) for name, each in below.items()}
    inside = tails >= null[int(limit * len(null))]
    low, high = inside.argmax(axis=0), n - inside[::-1].argmax(axis=0)
    curves = {name: each / n - grid for name, each in below.items()}
    return Uniformity(p_values, limit, grid, curves, low / n - grid, high / n - grid)
