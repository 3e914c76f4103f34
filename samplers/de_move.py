"""The move of plain DE-MCMC."""

import math

from numpy.random import Generator

from samplers.base.target import Array
from samplers.compute.jit import kernel


@kernel
def propose(
    rng: Generator, points: Array, others: Array, full_jumps: float, jitter: float
) -> Array:
    """Each point plus a scaled difference of two of the `others`, plus uniform noise."""
    (n, p), m = points.shape, len(others)
    proposed = points.copy()
    for row in range(n):
        first = int(rng.random() * m)
        second = (first + 1 + int(rng.random() * (m - 1))) % m
        size = 1.0 if rng.random() < full_jumps else 2.38 / math.sqrt(2 * p)
        for j in range(p):
            noise = jitter * (2 * rng.random() - 1)
            proposed[row, j] += size * (others[first, j] - others[second, j]) + noise
    return proposed
