"""Dividing people among threads."""

from collections.abc import Callable

import numpy as np

from samplers.base.target import Array
from samplers.compute import parallel

_WORTH_A_THREAD = 50.0  # Microseconds of work in each lane that repay waking one.


def share_out(work: Callable[[int, int], None], costs: Array, threads: int) -> None:
    """Call `work(first, last)` on ranges of about equal cost that cover all of `costs`."""
    if threads > 1:
        threads = min(threads, int(costs.sum() / _WORTH_A_THREAD))
    if threads <= 1:
        work(0, len(costs))
        return
    middles = np.cumsum(costs) - costs / 2
    inner = np.searchsorted(middles, costs.sum() * np.arange(1, threads) / threads)
    edges = [0, *inner.tolist(), len(costs)]
    parallel.run(lambda n: work(edges[n], edges[n + 1]), range(threads), threads)
