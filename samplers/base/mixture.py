"""A mixture of Student-t distributions, fitted by EM, with one component in each SIMD lane."""

import math
from typing import NamedTuple

import numpy as np

from samplers.base.target import Array
from samplers.compute.jit import helper, kernel
from samplers.compute.lane_math import exp, log
from samplers.compute.lanes import WIDTH, Lanes, filled, fma, lane, load, maximum, store

DOF = 8.0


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
def log_density(mixture: Mixtures, points: Array) -> tuple[Array, Array]:
    """The first mixture's log density, (n,), and each component's share of it, (n, K)."""
    size = mixture.weight.shape[1]
    density, shares, found = (
        np.empty(len(points)),
        np.empty((len(points), size)),
        np.empty((2, size)),
    )
    for row in range(len(points)):
        density[row] = membership(mixture, 0, points, row, found)
        for first in range(0, size, WIDTH):
            store(shares, row * size + first, load(found, first))
    return density, shares


@kernel
def _moments(mixture: Mixtures, points: Array, copies: Array) -> tuple[Array, Array, Array, Array]:
    """EM's sufficient statistics: counts, and weighted sums of 1, x and the lower half of xx'.

    Each point counts as many times as `copies` says.
    """
    p, size = mixture.centre.shape[1:]
    counts, zeroth, firsts = np.zeros(size), np.zeros(size), np.zeros((p, size))
    seconds, found = np.zeros((p, p, size)), np.empty((2, size))
    for row in range(len(points)):
        membership(mixture, 0, points, row, found)
        for first in range(0, size, WIDTH):
            share = load(found, first) * copies[row]
            weight = share * (DOF + p) / (DOF + load(found, size + first))
            store(counts, first, load(counts, first) + share)
            store(zeroth, first, load(zeroth, first) + weight)
            for i in range(p):
                weighted = weight * points[row, i]
                store(firsts, i * size + first, load(firsts, i * size + first) + weighted)
                for j in range(i + 1):
                    place = (i * p + j) * size + first
                    store(seconds, place, fma(weighted, points[row, j], load(seconds, place)))
    return counts, zeroth, firsts, seconds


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


def fit(
    points: Array,
    size: int,
    rng: np.random.Generator,
    iterations: int = 8,
    also_cover: Array | None = None,
    widening: float = 1.0,
) -> Mixtures:
    """One mixture of `size` components for `points`, (n, p).

    `also_cover` holds further points, among which three of the components start. `widening`
    multiplies every component's scale at the end.
    """
    starts = rng.integers(len(points), size=size)
    if also_cover is not None:
        starts[:3] = len(points) + rng.integers(len(also_cover), size=3)
        points = np.concatenate([points, also_cover])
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
    merged = centred[distinct], copies.astype(float)
    for _ in range(iterations):
        counts, zeroth, firsts, seconds = _moments(_assemble(weight, centre, cholesky), *merged)
        centre = (firsts / (zeroth + 1e-9)).T
        scatter = seconds.transpose(2, 0, 1) - firsts.T[:, :, None] * centre[:, None, :]
        # A trace of the overall covariance keeps a component with few points from collapsing.
        cholesky = np.linalg.cholesky((scatter + 0.1 * overall) / (counts + 0.5)[:, None, None])
        weight = (counts + 1) / (counts.sum() + size)
    return _assemble(weight, centre + middle, widening * cholesky)


def sample(mixture: Mixtures, rng: np.random.Generator, n: int) -> Array:
    """Independent draws from the first mixture, (n, p)."""
    component = rng.choice(mixture.weight.shape[1], n, p=mixture.weight[0])
    white = rng.standard_normal((n, mixture.centre.shape[1]))
    white *= np.sqrt(DOF / rng.chisquare(DOF, (n, 1)))
    return mixture.centre[0].T[component] + np.einsum(
        "nij,nj->ni", mixture.cholesky[0][component], white
    )
