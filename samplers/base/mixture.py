"""A mixture of Student-t distributions, fitted by EM, with one component in each SIMD lane."""

import math
from typing import NamedTuple

import numpy as np

from samplers.base.target import Array
from samplers.compute.jit import helper, kernel
from samplers.compute.lane_math import exp, log
from samplers.compute.lanes import WIDTH, Lanes, filled, fma, lane, load, maximum, store

DOF = 8.0

_KEPT_STRESS, _STRESS_RATE, _MOST_SHORTFALL = 0.8, 0.45, 3.0


class Mixtures(NamedTuple):
    """Several mixtures of K components in p dimensions. K is a multiple of 2 `WIDTH`."""

    weight: Array  # (mixtures, K)
    log_height: Array  # (mixtures, K) log of weight × density at the centre
    centre: Array  # (mixtures, p, K)
    cholesky: Array  # (mixtures, K, p, p) the Cholesky factor of the scale matrix
    whiten: Array  # (mixtures, numbers) x -> cholesky⁻¹ (x - centre), in the order that it is read


def stack(mixtures: list[Mixtures]) -> Mixtures:
    return Mixtures(*(np.concatenate(parts) for parts in zip(*mixtures, strict=True)))


@helper
def _store_density(mixtures: Mixtures, which: int, first: int, squared: Lanes, out: Array) -> Lanes:
    p, size = mixtures.centre.shape[1:]
    height = load(mixtures.log_height, which * size + first)
    density = fma(log(fma(squared, 1 / DOF, 1.0)), -(DOF + p) / 2, height)
    store(out, first, density)
    store(out, size + first, squared)
    return density


@helper
def membership(mixtures: Mixtures, which: int, points: Array, row: int, out: Array) -> float:
    """The log density of one mixture at a point.

    `out`, (2, K), receives each component's share of that density and its squared distance.
    """
    p, size = mixtures.centre.shape[1:]
    top = filled(-np.inf)
    place = which * mixtures.whiten.shape[1]
    for first in range(0, size, 2 * WIDTH):  # Two vectors at a time hide each other's latency.
        squared = squared_next = filled(0.0)
        for i in range(np.uintp(p)):
            white, white_next = load(mixtures.whiten, place), load(mixtures.whiten, place + WIDTH)
            for j in range(np.uintp(i + 1)):
                place += 2 * WIDTH
                white = fma(load(mixtures.whiten, place), points[row, j], white)
                white_next = fma(load(mixtures.whiten, place + WIDTH), points[row, j], white_next)
            place += 2 * WIDTH
            squared, squared_next = (
                fma(white, white, squared),
                fma(white_next, white_next, squared_next),
            )
        top = maximum(top, _store_density(mixtures, which, first, squared, out))
        top = maximum(top, _store_density(mixtures, which, first + WIDTH, squared_next, out))
    highest = -np.inf
    for k in range(WIDTH):
        highest = max(highest, lane(top, k))
    sums = filled(0.0)
    for first in range(0, size, WIDTH):
        share = exp(load(out, first) - highest)
        store(out, first, share)
        sums += share
    total = 0.0
    for k in range(WIDTH):
        total += lane(sums, k)
    for first in range(0, size, WIDTH):
        store(out, first, load(out, first) * (1 / total))
    return highest + math.log(total)


@kernel
def _memberships(mixture: Mixtures, points: Array, density: Array, found: Array) -> None:
    n, size = found.shape[1:]
    own = np.empty((2, size))
    for row in range(n):
        density[row] = membership(mixture, np.intp(0), points, row, own)
        for first in range(0, size, WIDTH):
            store(found, row * size + first, load(own, first))
            store(found, (n + row) * size + first, load(own, size + first))


def log_density(mixture: Mixtures, points: Array) -> tuple[Array, Array, Array]:
    """The first mixture's log density, (n,), and each component's share and squared distance."""
    density, found = np.empty(len(points)), np.empty((2, len(points), mixture.weight.shape[1]))
    _memberships(mixture, np.ascontiguousarray(points), density, found)
    return density, found[0], found[1]


def _assemble(weight: Array, centre: Array, cholesky: Array) -> Mixtures:
    p = centre.shape[1]
    constant = math.lgamma((DOF + p) / 2) - math.lgamma(DOF / 2) - p / 2 * math.log(DOF * math.pi)
    log_height = np.log(weight) + constant - np.log(np.einsum("kii->ki", cholesky)).sum(axis=1)
    inverse = np.linalg.inv(cholesky)
    affine = np.concatenate([-inverse @ centre[:, :, None], inverse], axis=2)
    terms = affine[:, np.tri(p, p + 1, 1, dtype=bool)].reshape(
        len(weight) // (2 * WIDTH), 2 * WIDTH, -1
    )
    parts = weight, log_height, centre.T, cholesky, terms.transpose(0, 2, 1).ravel()
    return Mixtures(*(np.array(part[None], order="C") for part in parts))


def _denoised(scales: Array, weight: Array, noise: Array) -> Array:
    """Scale matrices, (K, p, p), without the departures from their average that may be chance.

    `noise`, (K,), is the variance that chance gives to the log of an eigenvalue. Far larger
    departures, as along a thin ridge, are kept. Only the lower triangles are read.
    """
    scales = np.tril(scales) + np.tril(scales, -1).mT
    root = np.linalg.cholesky(np.tensordot(weight, scales, 1))
    inverse = np.linalg.inv(root)
    values, vectors = np.linalg.eigh(inverse @ scales @ inverse.T)
    logs, axes = np.log(np.maximum(values, 1e-14)), root @ vectors
    return np.asarray(axes * np.exp(logs**3 / (logs**2 + noise[:, None]))[:, None] @ axes.mT)


def fit(
    points: Array,
    size: int,
    rng: np.random.Generator,
    iterations: int = 8,
    heights: Array | None = None,
    outlying: int = 0,
    widening: float = 1.0,
    denoising: float = 0.0,
) -> Mixtures:
    """One mixture of `size` components for `points`, (n, p).

    With `heights`, the target's log density at the points, a point counts for more the longer the
    mixture has fallen short there. That sends components to the thin ridges on which chains would
    stick. The last `outlying` points never count for less, and a quarter of the components
    start among them. `widening` multiplies every component's scale at the end. With
    `denoising`, components differ in shape only as far as their points can show it.
    """
    starts = rng.integers(len(points) - outlying, size=size)
    if outlying:
        starts[::4] = len(points) - 1 - rng.integers(outlying, size=size // 4)
    p = points.shape[1]
    middle = points.mean(axis=0, dtype=float)
    centred = points - middle
    overall = centred.T @ centred / len(points)
    overall += np.diag(1e-10 * np.diag(overall) + 1e-18 * (1 + middle**2))
    weight, centre = np.full(size, 1 / size), centred[starts]
    cholesky = np.broadcast_to(np.linalg.cholesky(overall / 3), (size, p, p))
    # Resampling and rejection repeat about half of the points. A projection finds the copies.
    key = centred @ np.sqrt(np.arange(2, p + 2) / np.diag(overall))
    _, distinct, copies = np.unique(key, return_index=True, return_counts=True)
    centred, stress = centred[distinct], np.zeros(len(distinct))
    terms, (rows, columns) = np.vstack([np.ones(len(distinct)), centred.T]), np.tril_indices(p + 1)
    products, sums = terms[rows] * terms[columns], np.zeros((size, p + 1, p + 1))
    least = np.where(distinct < len(points) - outlying, -np.inf, 0.0)
    for iteration in range(iterations):
        density, shares, squared = log_density(_assemble(weight, centre, cholesky), centred)
        if heights is not None and iteration:  # The first mixture is only a guess.
            shortfall = heights[distinct] - density
            shortfall = np.clip(shortfall - np.median(shortfall), -_MOST_SHORTFALL, _MOST_SHORTFALL)
            stress = np.maximum(_KEPT_STRESS * stress + _STRESS_RATE * shortfall, least)
        worth = copies * np.exp(stress)
        shares *= (worth * (len(points) / worth.sum()))[:, None]
        counts = np.ones(len(shares)) @ shares
        squared += DOF
        sums[:, rows, columns] = (DOF + p) * (products @ np.divide(shares, squared, squared)).T
        centre = sums[:, 1:, 0] / (sums[:, :1, 0] + 1e-9)
        scatter = sums[:, 1:, 1:] - sums[:, 1:, :1] * centre[:, None, :]
        # A trace of the overall covariance keeps a component with few points from collapsing.
        scales = (scatter + 0.1 * overall) / (counts + 0.5)[:, None, None]
        weight = (counts + 1) / (counts.sum() + size)
        if denoising:
            effective = counts**2 / (np.einsum("nk,nk->k", shares, shares) + 1e-300)
            scales = _denoised(scales, weight, denoising * p / (effective + 1))
        cholesky = np.linalg.cholesky(scales)
    return _assemble(weight, centre + middle, widening * cholesky)


def sample(mixture: Mixtures, rng: np.random.Generator, n: int) -> Array:
    """Independent draws from the first mixture, (n, p)."""
    component = rng.choice(mixture.weight.shape[1], n, p=mixture.weight[0])
    white = rng.standard_normal((n, mixture.centre.shape[1]))
    white *= np.sqrt(DOF / rng.chisquare(DOF, (n, 1)))
    return mixture.centre[0].T[component] + np.einsum(
        "nij,nj->ni", mixture.cholesky[0][component], white
    )
