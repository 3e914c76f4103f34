"""A site times the group's normal: the algebra, compiled, with one chain in each SIMD lane.

The last axis of every array here has a value for each lane.
"""

import math
from typing import NamedTuple

import numpy as np

from samplers.base.target import Array
from samplers.compute.jit import helper, kernel
from samplers.compute.lane_math import exp, log
from samplers.compute.lanes import WIDTH, Lanes, filled, fma, load, maximum, store
from samplers.hierarchy.sites import Sites


class Normal(NamedTuple):
    """The distribution that people are drawn from."""

    means: Array  # (people, Q, WIDTH)
    precision: Array  # (q, q, WIDTH) of the varying dimensions
    log_height: Array  # (WIDTH,) half the log determinant of that precision


class Gaussians(NamedTuple):
    """Components of a site, each multiplied by the normal."""

    factor: Array  # (K, q, q, WIDTH) Cholesky factor of the precision, with its diagonal inverted
    mean: Array  # (K, Q, WIDTH)
    log_mass: Array  # (K, WIDTH)
    gap: Array  # (Q, WIDTH) scratch space
    site: Array  # (Q + 2, Q + 1, WIDTH) scratch space: curvature, slope and height, centre


def room(size: int, normal: Normal) -> Gaussians:
    d, q = normal.means.shape[1], len(normal.precision)
    shapes = (size, q, q), (size, d), (size,), (d,), (d + 2, d + 1)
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


@kernel()
def site_shares(sites: Sites, row: int, count: int, vectors: Array, gap: Array, out: Array) -> None:
    """Each of `count` components' share of a site at `vectors`, then the log of their sum."""
    d = len(vectors)
    for c in range(count):
        total = filled(sites.height[row, c])
        for i in range(np.uintp(d)):
            here = get(vectors, i) - sites.centre[row, c, i]
            put(gap, i, here)
            pull = here * (0.5 * sites.curvature[row, c, i, i])
            for j in range(np.uintp(i)):
                pull = fma(get(gap, j), sites.curvature[row, c, i, j], pull)
            total = fma(here, sites.slope[row, c, i] - pull, total)
        put(out, c, total)
    put(out, count, normalise(out, count))


@kernel()
def take_component(sites: Sites, row: int, c: int, lane: int, site: Array) -> None:
    """Copy a component into one lane of `Gaussians.site`, or into all if `lane` is -1."""
    d = sites.centre.shape[2]
    if lane < 0:
        put(site, d * (d + 1) + d, filled(sites.height[row, c]))
        for i in range(d):
            put(site, d * (d + 1) + i, filled(sites.slope[row, c, i]))
            put(site, (d + 1) * (d + 1) + i, filled(sites.centre[row, c, i]))
            for j in range(np.uintp(d)):
                put(site, i * (d + 1) + j, filled(sites.curvature[row, c, i, j]))
        return
    site[d, d, lane] = sites.height[row, c]
    for i in range(np.uintp(d)):
        site[d, i, lane], site[d + 1, i, lane] = sites.slope[row, c, i], sites.centre[row, c, i]
        for j in range(np.uintp(d)):
            site[i, j, lane] = sites.curvature[row, c, i, j]


@kernel()
def multiply(normal: Normal, slot: int, out: Gaussians, k: int) -> None:
    """Make Gaussian k the product of `out.site` and the normal of the person in `slot`."""
    factor, mean, log_mass, gap, site = out
    d, q = len(gap), len(normal.precision)
    base = k * q * q
    for i in range(d):
        put(gap, i, get(normal.means, slot * d + i) - get(site, (d + 1) * (d + 1) + i))
    total = get(site, d * (d + 1) + d) + get(normal.log_height, 0)
    for i in range(d):
        slope, pull = get(site, d * (d + 1) + i), filled(0.0)
        for j in range(d):
            pull = fma(get(site, i * (d + 1) + j), get(gap, j), pull)
        total = fma(get(gap, i), slope - 0.5 * pull, total)
        put(mean, k * d + i, slope - pull if i < q else filled(0.0))
    for i in range(q):
        solved = get(mean, k * d + i)
        for j in range(i + 1):
            entry = get(site, i * (d + 1) + j) + get(normal.precision, i * q + j)
            for m in range(j):
                entry -= get(factor, base + i * q + m) * get(factor, base + j * q + m)
            if j < i:
                entry *= get(factor, base + j * q + j)
                solved -= entry * get(mean, k * d + j)
            put(factor, base + i * q + j, entry)
        for lane in range(WIDTH):
            factor[k, i, i, lane] = 1 / math.sqrt(factor[k, i, i, lane])
        inverse = get(factor, base + i * q + i)
        solved *= inverse
        put(mean, k * d + i, solved)
        total += 0.5 * solved * solved + log(inverse)
    put(log_mass, k, total)
    for i in range(q - 1, -1, -1):
        solved = get(mean, k * d + i)
        for j in range(i + 1, q):
            solved -= get(factor, base + j * q + i) * get(mean, k * d + j)
        put(mean, k * d + i, solved * get(factor, base + i * q + i))
    for i in range(d):
        put(mean, k * d + i, get(mean, k * d + i) + get(normal.means, slot * d + i))
