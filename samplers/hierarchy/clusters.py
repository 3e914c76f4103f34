"""A Gaussian mixture for particles, fitted by EM and grown where it explains them worst."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from samplers.base.target import Array

_STEPS = 4
_SHRINKAGE = 0.2  # Points' worth of the average shape, which keeps a component from collapsing.
_FEWEST = 2.0  # Points that keep a component alive.


class Mixture(NamedTuple):
    weights: Array  # (K,)
    means: Array  # (K, d)
    covariances: Array  # (K, d, d)

    def overall(self) -> tuple[Array, Array]:
        """The mean and covariance."""
        weights, means, covariances = self
        gaps = means - weights @ means
        return weights @ means, np.tensordot(weights, covariances, 1) + gaps.T * weights @ gaps

    def mapped(self, matrix: Array, shift: Array) -> "Mixture":
        """The mixture of `matrix @ x + shift`."""
        return Mixture(
            self.weights, self.means @ matrix.T + shift, matrix @ self.covariances @ matrix.T
        )


def standard(d: int) -> Mixture:
    return Mixture(np.ones(1), np.zeros((1, d)), np.eye(d)[None])


def _single(points: Array) -> Mixture:
    centred = points - points.mean(axis=0)
    covariance = centred.T @ centred / len(points)
    covariance += np.diag(1e-8 * np.diag(covariance) + 1e-14)
    return Mixture(np.ones(1), points.mean(axis=0)[None], covariance[None])


def _features(points: Array) -> Array:
    """1, x and the lower half of xx', in which a Gaussian's log density is linear."""
    rows, columns = np.tril_indices(points.shape[1])
    across = np.ascontiguousarray(points.T)
    return np.vstack([np.ones(len(points)), across, across[rows] * across[columns]])


def _shares(mixture: Mixture, features: Array) -> tuple[Array, Array]:
    """Each component's share of each point, (K, n), and the log density less a constant."""
    weights, means, covariances = mixture
    rows, columns = np.tril_indices(means.shape[1])
    precisions = np.linalg.inv(covariances)
    slopes = (precisions @ means[:, :, None])[:, :, 0]
    heights = np.log(weights) - (np.linalg.slogdet(covariances)[1] + (slopes * means).sum(1)) / 2
    quadratic = precisions[:, rows, columns] * np.where(rows == columns, -0.5, -1.0)
    shares = np.column_stack([heights, slopes, quadratic]) @ features
    top = shares.max(axis=0)
    shares -= top
    np.exp(np.maximum(shares, -40, out=shares), out=shares)
    total = shares.sum(axis=0)
    shares /= total
    return shares, top + np.log(total)


def _estimate(shares: Array, features: Array, d: int) -> Mixture:
    rows, columns = np.tril_indices(d)
    moments = shares @ features.T
    moments = moments[moments[:, 0] > _FEWEST]
    counts = moments[:, 0]
    means = moments[:, 1 : d + 1] / counts[:, None]
    scatter = np.empty((len(counts), d, d))
    scatter[:, rows, columns] = scatter[:, columns, rows] = moments[:, d + 1 :]
    scatter -= counts[:, None, None] * means[:, :, None] * means[:, None, :]
    typical = scatter.sum(axis=0) / counts.sum() + 1e-6 * np.eye(d)
    covariances = (scatter + _SHRINKAGE * typical) / (counts + _SHRINKAGE)[:, None, None]
    return Mixture(counts / counts.sum(), means, covariances)


def _seeded(
    mixture: Mixture, points: Array, shares: Array, surprise: Array, size: int, rng: Generator
) -> Array:
    """With new components, each made of the neighbours of a point that is poorly explained."""
    n, old = len(points), len(shares)
    shares = np.vstack([shares, np.zeros((size - old, n))])
    # The largest of these are a sample without replacement, weighted by exp(surprise).
    keys = np.minimum(surprise, np.quantile(surprise, 0.99)) + rng.gumbel(size=n)
    for k in range(old, size):
        seed = keys.argmax()
        shape = np.linalg.cholesky(mixture.covariances[shares[:old, seed].argmax()])
        distance = np.sum(((points - points[seed]) @ np.linalg.inv(shape).T) ** 2, axis=1)
        near = np.argpartition(distance, n // (4 * size))[: n // (4 * size) + 1]
        shares[:old, near] *= 1e-9
        shares[k, near], keys[near] = 1.0, -np.inf
    return shares


def refit(
    mixture: Mixture, points: Array, log_density: Array, size: int, rng: Generator
) -> Mixture:
    """From `mixture` on, with up to `size` components, for points with this log density."""
    overall, d = _single(points), points.shape[1]
    if size == 1:
        return overall
    root = np.linalg.cholesky(overall.covariances[0])
    whiten, middle = np.linalg.inv(root), overall.means[0]
    white, mixture = (points - middle) @ whiten.T, mixture.mapped(whiten, -whiten @ middle)
    features = _features(white)
    for step in range(_STEPS):
        shares, fitted = _shares(mixture, features)
        if step == 1 and len(shares) < size:
            shares = _seeded(mixture, white, shares, log_density - fitted, size, rng)
        mixture = _estimate(shares, features, d)
    return mixture.mapped(root, middle)
