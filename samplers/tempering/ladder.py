"""Samples at a range of temperatures, and the ladder that they suggest."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from samplers.base.target import Array, State, Target

_SWAP_REJECTION = 0.6
MAX_RUNGS = 24


class Pool(NamedTuple):
    """A sample for each inverse temperature that has been visited, coldest first."""

    betas: Array  # (layers,)
    points: Array  # (layers, n, p)
    log_likelihood: Array  # (layers, n)

    def take(self, layers: Array | slice) -> "Pool":
        return Pool(*(part[layers] for part in self))

    def state(self, layer: int, target: Target) -> State:
        points = self.points[layer]
        return State(points, target.log_prior(points), self.log_likelihood[layer])

    def above(self, hotter: "Pool") -> "Pool":
        """These layers, followed by those of another pool that are hotter than all of them."""
        kept = hotter.take(hotter.betas < self.betas[-1])
        return Pool(*(np.concatenate(pair) for pair in zip(self, kept, strict=True)))


def resample(log_weights: Array, n: int, rng: np.random.Generator) -> Array:
    """n indices by systematic resampling, shuffled."""
    edges = np.cumsum(softmax(log_weights))[:-1]
    return rng.permutation(np.searchsorted(edges, (np.arange(n) + rng.random()) / n))


def tune(pool: Pool, hottest: float, rng: np.random.Generator) -> Array:
    """Inverse temperatures from 1 to about `hottest`, with equal swap rates (Syed et al. 2022)."""
    pool = pool.take(slice(int(np.argmin(np.abs(np.log(pool.betas / hottest)))) + 1))
    if len(pool.betas) == 1:
        return np.ones(1)
    gaps = rng.permutation(pool.log_likelihood[1:], axis=1) - pool.log_likelihood[:-1]
    rejection = 1 - np.exp(np.minimum(-np.diff(pool.betas)[:, None] * gaps, 0)).mean(axis=1)
    barrier = np.append(0, np.cumsum(rejection + 1e-9))
    n_rungs = min(int(np.ceil(barrier[-1] / _SWAP_REJECTION)) + 1, MAX_RUNGS)
    betas = np.exp(np.interp(np.linspace(0, barrier[-1], n_rungs), barrier, np.log(pool.betas)))
    betas[-1] = pool.betas[-1]
    return betas


def regrid(pool: Pool, betas: Array, rng: np.random.Generator) -> Pool:
    """A sample at each of `betas`, by reweighting the layers on either side of it."""
    n = pool.points.shape[1]
    points, log_likelihood = [], []
    for beta in betas:
        sides = np.unique([np.sum(pool.betas >= beta) - 1, np.sum(pool.betas > beta)])
        weights = softmax((beta - pool.betas[sides, None]) * pool.log_likelihood[sides], axis=1)
        weights /= np.sum(weights**2, axis=1, keepdims=True)  # Each side counts by its ESS.
        rows = resample(np.log(weights.ravel() + 1e-300), n, rng)
        points.append(np.concatenate(pool.points[sides])[rows])
        log_likelihood.append(pool.log_likelihood[sides].ravel()[rows])
    return Pool(betas, np.array(points), np.array(log_likelihood))
