"""A surrogate times the population's normal: the compiled algebra, with a chain in each SIMD lane.

The last axis of every array here has a value for each lane.
"""

from typing import NamedTuple

import numpy as np

from samplers.base.target import Array
from samplers.compute.jit import helper, kernel
from samplers.compute.lane_math import exp, log
from samplers.compute.lanes import WIDTH, Lanes, filled, fma, load, maximum, sqrt, store
from samplers.hierarchy.surrogates import Surrogates

_IN_A_LOG = 6  # Factors, which are few enough for their product not to overflow.


class Normal(NamedTuple):
    """The distribution that people are drawn from."""

    means: Array  # (people, Q, WIDTH)
    precision: Array  # (q, q, WIDTH) of the varying dimensions
    log_height: Array  # (WIDTH,) half the log determinant of that precision


class Gaussians(NamedTuple):
    """Components of a surrogate, each multiplied by the normal."""

    factor: Array  # (K, q, q, WIDTH) Cholesky factor of the precision, with its diagonal inverted
    mean: Array  # (K, Q, WIDTH)
    log_mass: Array  # (K, WIDTH)
    log_height: Array  # (K, WIDTH) half the log determinant of the precision
    gap: Array  # (Q, WIDTH) scratch space


def room(size: int, normal: Normal) -> Gaussians:
    d, q = normal.means.shape[1], len(normal.precision)
    shapes = (size, q, q), (size, d), (size,), (size,), (d,)
    return Gaussians(*(np.empty((*shape, WIDTH)) for shape in shapes))


@helper
def get(array: Array, index: int) -> Lanes:
    return load(array, index * WIDTH)


@helper
def put(array: Array, index: int, value: Lanes) -> None:
    store(array, index * WIDTH, value)


@helper
def normalise(terms: Array, count: int) -> Lanes:
    """Turn the first `count` rows of logs into shares. Returns the log of their sum."""
    top, total = get(terms, 0), filled(0.0)
    for c in range(1, count):
        top = maximum(top, get(terms, c))
    for c in range(count):
        put(terms, c, exp(get(terms, c) - top))
        total += get(terms, c)
    for c in range(count):
        put(terms, c, get(terms, c) / total)
    return top + log(total)


@helper
def choose(shares: Array, count: int, lane: int, uniform: float) -> int:
    for c in range(count - 1):
        uniform -= shares[c, lane]
        if uniform < 0:
            return c
    return count - 1


@helper
def log_density(normal: Normal, slot: int, vector: Array) -> Lanes:
    """Without the powers of 2π."""
    d, q, total = len(vector), len(normal.precision), get(normal.log_height, 0)
    for i in range(q):
        gap = get(vector, i) - get(normal.means, slot * d + i)
        pull = 0.5 * gap * get(normal.precision, i * q + i)
        for j in range(i):
            other = get(vector, j) - get(normal.means, slot * d + j)
            pull = fma(get(normal.precision, i * q + j), other, pull)
        total -= gap * pull
    return total


@kernel
def multiply(
    surrogates: Surrogates, row: int, c: int, normal: Normal, slot: int, out: Gaussians, k: int
) -> None:
    """Make Gaussian k the product of component c of a surrogate and the normal of a slot."""
    factor, mean, log_mass, log_height, gap = out
    d, q = len(gap), len(normal.precision)
    base, height, product = k * q * q, filled(0.0), filled(1.0)
    for i in range(d):
        put(gap, i, get(normal.means, slot * d + i) - surrogates.centre[row, c, i])
    total = surrogates.height[row, c] + get(normal.log_height, 0)
    for i in range(d):
        slope, pull = surrogates.slope[row, c, i], filled(0.0)
        for j in range(np.uintp(d)):
            pull = fma(get(gap, np.intp(j)), surrogates.curvature[row, c, i, j], pull)
        total = fma(get(gap, i), slope - 0.5 * pull, total)
        put(mean, k * d + i, slope - pull if i < q else filled(0.0))
    for i in range(q):
        solved = get(mean, k * d + i)
        for j in range(i + 1):
            entry = surrogates.curvature[row, c, i, j] + get(normal.precision, i * q + j)
            for m in range(j):
                entry -= get(factor, base + i * q + m) * get(factor, base + j * q + m)
            if j < i:
                entry *= get(factor, base + j * q + j)
                solved -= entry * get(mean, k * d + j)
            put(factor, base + i * q + j, entry)
        inverse = 1.0 / sqrt(get(factor, base + i * q + i))
        put(factor, base + i * q + i, inverse)
        solved *= inverse
        put(mean, k * d + i, solved)
        total, product = total + 0.5 * solved * solved, product * inverse
        if i % _IN_A_LOG == _IN_A_LOG - 1 or i == q - 1:
            height, product = height - log(product), filled(1.0)
    put(log_mass, k, total - height)
    put(log_height, k, height)
    for i in range(q - 1, -1, -1):
        solved = get(mean, k * d + i)
        for j in range(i + 1, q):
            solved -= get(factor, base + j * q + i) * get(mean, k * d + j)
        put(mean, k * d + i, solved * get(factor, base + i * q + i))
    for i in range(d):
        put(mean, k * d + i, get(mean, k * d + i) + get(normal.means, slot * d + i))
