"""The population's prior and normal, and its updates given the people. These need no likelihood."""

import math

import numpy as np
from numpy.random import Generator

from samplers.base.priors import GAMMA, LOGNORMAL, NORMAL, PARTIAL, STUDENT
from samplers.base.target import Array
from samplers.compute.jit import kernel
from samplers.compute.lanes import WIDTH, filled, fma
from samplers.hierarchy.conditional import Normal, get, put
from samplers.hierarchy.target import Layout

_STEPS = 6  # Of a random walk, for each sd. A correlation costs more, and takes a third as many.


@kernel
def log_hyperprior(layout: Layout, place: int, free: float) -> float:
    """The log density of one quantity's free form, less a constant."""
    row = layout.priors[place]
    shape, location, scale, degrees = row[0], row[1], row[2], row[3]
    if shape == PARTIAL:
        return -2 * degrees * math.log(math.cosh(free))
    value, jacobian = free, 0.0
    if place >= layout.design.shape[2]:
        if not free > 0:
            return -np.inf
        value, jacobian = free * free, math.log(free)
    if not row[4] < value < row[5]:
        return -np.inf
    z = (value - location) / scale
    if shape == NORMAL:
        return jacobian - z * z / 2
    if shape == STUDENT:
        return jacobian - (degrees + 1) / 2 * math.log1p(z * z / degrees)
    if shape == GAMMA:
        return jacobian + (degrees - 1) * math.log(z) - z
    if shape == LOGNORMAL:
        return jacobian - math.log(value) - ((math.log(value) - location) / scale) ** 2 / 2
    return jacobian


@kernel
def _invert_correlation(layout: Layout, free: Array, work: Array) -> float:
    """Put the inverse of the correlations in `work[0]`. Returns half its log determinant."""
    q, log_height = len(layout.sd_of), 0.0
    for i in range(q):
        for j in range(q):
            work[0, i, j] = work[1, i, j] = 0.0
    for i in range(q):
        # Row i of the inverse of the Cholesky factor goes in `work[1]`.
        left = 1.0
        work[1, i, i] = 1.0
        for j in range(i):
            if layout.partial_of[i, j] >= 0:
                entry = left * math.tanh(free[layout.partial_of[i, j]])
                left /= math.cosh(free[layout.partial_of[i, j]])
                for k in range(j + 1):
                    work[1, i, k] -= entry * work[1, j, k]
        log_height -= math.log(left)
        for j in range(i + 1):
            work[1, i, j] /= left
        for j in range(i + 1):
            if work[1, i, j] != 0:
                for k in range(i + 1):
                    work[0, j, k] += work[1, i, j] * work[1, i, k]
    return log_height


@kernel
def normal_of(layout: Layout, free: Array) -> tuple[Normal, Array]:
    """The normal of each chain, and the log prior less a constant. `free` is (WIDTH, G)."""
    (n, d, m), q = layout.design.shape, len(layout.sd_of)
    means, precision, work = np.empty((n, d, WIDTH)), np.empty((q, q, WIDTH)), np.empty((2, q, q))
    log_height, log_prior, coefficients = np.empty(WIDTH), np.empty(WIDTH), np.empty((m, WIDTH))
    for lane in range(WIDTH):
        log_height[lane], log_prior[lane] = _invert_correlation(layout, free[lane], work), 0.0
        for i in range(q):
            sd = free[lane, layout.sd_of[i]] ** 2
            log_height[lane] -= math.log(sd)
            for j in range(q):
                precision[i, j, lane] = work[0, i, j] / (sd * free[lane, layout.sd_of[j]] ** 2)
        for place in range(free.shape[1]):
            log_prior[lane] += log_hyperprior(layout, place, free[lane, place])
        for a in range(m):
            coefficients[a, lane] = free[lane, a]
    for person in range(n):
        for i in range(d):
            total = filled(0.0)
            for a in range(np.uintp(m)):
                total = fma(get(coefficients, a), layout.design[person, i, a], total)
            put(means, person * d + i, total)
    return Normal(means, precision, log_height), log_prior


@kernel
def _move_coefficients(
    layout: Layout, free: Array, vectors: Array, normal: Normal, noise: Array, thresholds: Array
) -> None:
    """Each in turn: exactly under a normal prior, and otherwise by an independence step."""
    (n, d, m), q = layout.design.shape, len(layout.sd_of)
    score, information = np.zeros((m, WIDTH)), np.zeros((m, m, WIDTH))
    for i in range(q):
        for person in range(n):
            pull = filled(0.0)
            for j in range(q):
                gap = get(vectors, person * d + j) - get(normal.means, person * d + j)
                pull = fma(get(normal.precision, i * q + j), gap, pull)
            for a in range(m):
                put(score, a, fma(pull, layout.design[person, i, a], get(score, a)))
        for j in range(q):
            if i == j or layout.partial_of[max(i, j), min(i, j)] >= 0:
                for a in range(m):
                    for b in range(m):
                        term = get(normal.precision, i * q + j) * layout.gram[i, j, a, b]
                        put(information, a * m + b, get(information, a * m + b) + term)
    for lane in range(WIDTH):
        for a in range(m):
            if layout.reaches_shared[a]:
                continue
            old, conjugate = free[lane, a], layout.priors[a, 0] == NORMAL
            own = layout.priors[a, 2] ** -2.0 if conjugate else 0.0
            total = information[a, a, lane] + own
            change = (score[a, lane] + own * (layout.priors[a, 1] - old)) / total
            change += noise[lane, a, 0] / math.sqrt(total)
            gain = log_hyperprior(layout, a, old + change) - log_hyperprior(layout, a, old)
            if gain > (-np.inf if conjugate else thresholds[lane, a, 0]):
                free[lane, a] += change
                for b in range(m):
                    score[b, lane] -= information[b, a, lane] * change


@kernel
def _scatter(vectors: Array, normal: Normal) -> Array:
    (n, d, _), q = vectors.shape, len(normal.precision)
    scatter = np.zeros((q, q, WIDTH))
    for person in range(n):
        for i in range(q):
            gap = get(vectors, person * d + i) - get(normal.means, person * d + i)
            for j in range(q):
                other = get(vectors, person * d + j) - get(normal.means, person * d + j)
                put(scatter, i * q + j, fma(gap, other, get(scatter, i * q + j)))
    return scatter


@kernel
def _move_sds(layout: Layout, free: Array, scatter: Array, noise: Array, thresholds: Array) -> None:
    """Random walks on each log sd."""
    (n, _, m), q = layout.design.shape, len(layout.sd_of)
    work = np.empty((2, q, q))
    for lane in range(WIDTH):
        _invert_correlation(layout, free[lane], work)
        for place in range(m, layout.first_correlation):
            count, own, crossed = 0, 0.0, 0.0
            for i in range(q):
                if layout.sd_of[i] != place:
                    continue
                count += n
                for j in range(q):
                    term = work[0, i, j] * scatter[i, j, lane]
                    if layout.sd_of[j] == place:
                        own += term / 2
                    else:
                        crossed += term / free[lane, layout.sd_of[j]] ** 2
            density = -np.inf
            for step in range(-1, _STEPS):
                shift = 0.0 if step < 0 else 0.85 * noise[lane, place, step] / math.sqrt(count)
                root = free[lane, place] * math.exp(shift)
                proposed = log_hyperprior(layout, place, root) + (1 - 2 * count) * math.log(root)
                proposed -= (own / root**2 + crossed) / root**2
                if step < 0 or proposed - density > thresholds[lane, place, step]:
                    free[lane, place], density = root, proposed


@kernel
def _move_correlations(
    layout: Layout, free: Array, scatter: Array, noise: Array, thresholds: Array
) -> None:
    """Random walks on each partial correlation."""
    n, q = len(layout.design), len(layout.sd_of)
    work = np.empty((2, q, q))
    for lane in range(WIDTH):
        row, density = free[lane], -np.inf
        for place in range(layout.first_correlation, len(row)):
            for step in range(-1 if place == layout.first_correlation else 0, _STEPS // 3):
                old = row[place]
                row[place] += 0.0 if step < 0 else 2 * noise[lane, place, step] / math.sqrt(n + 3)
                proposed = n * _invert_correlation(layout, row, work)
                for i in range(q):
                    for j in range(q):
                        sds = (row[layout.sd_of[i]] * row[layout.sd_of[j]]) ** 2
                        proposed -= work[0, i, j] * scatter[i, j, lane] / sds / 2
                gain = log_hyperprior(layout, place, row[place]) - log_hyperprior(
                    layout, place, old
                )
                if step < 0 or proposed - density + gain > thresholds[lane, place, step]:
                    density = proposed
                else:
                    row[place] = old


def move(layout: Layout, free: Array, vectors: Array, normal: Normal, rng: Generator) -> None:
    """Update `free`, whose normal is `normal`, in place."""
    shape = (*free.shape, _STEPS)
    randomness = rng.standard_normal(shape), -rng.standard_exponential(shape)
    _move_coefficients(layout, free, vectors, normal, *randomness)
    scatter = _scatter(vectors, normal_of(layout, free)[0])
    _move_sds(layout, free, scatter, *randomness)
    if layout.first_correlation < free.shape[1]:
        _move_correlations(layout, free, scatter, *randomness)
