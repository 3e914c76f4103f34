"""Each person's *site*: a sum of Gaussian functions that stands in for their likelihood.

A site times the group's normal is a Gaussian mixture that approximates the person's posterior,
whatever the group's values. It is fitted to draws of that posterior under one reference normal, by
EM, and the reference is then divided out. A poor site slows the sampler and cannot bias it.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from samplers.base.target import Array

SAFEGUARDS = 2
"""Components that follow the fitted ones: a wide one, and a flat one that offers the prior."""
_SAFEGUARD_WEIGHTS = 0.05, 0.02
_WIDENING = 2.5  # Of the wide component's variance.
_EM_STEPS = 12


class Sites(NamedTuple):
    """A component is exp(height + slope · x - x · curvature · x / 2), at x = vector - centre."""

    count: Array  # (people,) of components, with the safeguards
    centre: Array  # (people, K, Q)
    height: Array  # (people, K)
    slope: Array  # (people, K, Q)
    curvature: Array  # (people, K, Q, Q)


class Reference(NamedTuple):
    """A normal over all of one person's dimensions."""

    mean: Array  # (Q,)
    colour: Array  # (Q, Q) the Cholesky factor of its covariance


def stack(sites: list[Sites]) -> Sites:
    size = max(site.height.shape[1] for site in sites)

    def padded(part: Array) -> Array:
        room = np.zeros((1, size, *part.shape[2:]))
        room[:, : part.shape[1]] = part
        return room

    counts, *others = zip(*sites, strict=True)
    return Sites(
        np.concatenate(counts), *(np.concatenate([padded(p) for p in parts]) for parts in others)
    )


def _seeds(points: Array, size: int, rng: Generator) -> Array:
    """Shares, (n, size), by the nearest of some points that lie far apart (k-means++)."""
    distances = np.full((size, len(points)), np.inf)
    chosen = rng.integers(len(points))
    for k in range(size):
        distances[k] = np.sum((points - points[chosen]) ** 2, axis=1)
        reach = np.cumsum(distances.min(axis=0))
        chosen = np.searchsorted(reach, rng.random() * reach[-1])
    return np.eye(size)[distances.argmin(axis=0)]


def _mixture(points: Array, size: int, rng: Generator) -> tuple[Array, Array, Array]:
    """Weights, means and covariances, for points with mean 0 and the identity as covariance."""
    n, d = points.shape
    rows, columns = np.tril_indices(d)
    features = np.hstack([np.ones((n, 1)), points, points[:, rows] * points[:, columns]])
    shares = _seeds(points, size, rng)
    for _ in range(_EM_STEPS):
        moments = shares.T @ features
        moments = moments[moments[:, 0] > 0.5]
        counts = moments[:, 0]
        means = moments[:, 1 : d + 1] / counts[:, None]
        scatter = np.empty((len(counts), d, d))
        scatter[:, rows, columns] = scatter[:, columns, rows] = moments[:, d + 1 :]
        scatter -= counts[:, None, None] * means[:, :, None] * means[:, None, :]
        # A few points' worth of the average shape keeps a small component from collapsing.
        typical = scatter.sum(axis=0) / n + 1e-6 * np.eye(d)
        covariances = (scatter + d / 2 * typical) / (counts + d / 2)[:, None, None]
        precisions = np.linalg.inv(covariances)
        slopes = np.einsum("kij,kj->ki", precisions, means)
        heights = np.log(counts) - (np.linalg.slogdet(covariances)[1] + (slopes * means).sum(1)) / 2
        quadratic = precisions[:, rows, columns] * np.where(rows == columns, -0.5, -1.0)
        shares = np.column_stack([heights, slopes, quadratic]) @ features.T
        shares = np.exp(np.maximum(shares - shares.max(axis=0), -60))
        shares = (shares / shares.sum(axis=0)).T
    return counts / counts.sum(), means, covariances


def fit(points: Array, reference: Reference, size: int, rng: Generator) -> Sites:
    """One person's site, with up to `size` fitted components, from draws (n, Q)."""
    d, whiten = points.shape[1], np.linalg.inv(reference.colour)
    white = (points - reference.mean) @ whiten.T
    middle = white.mean(axis=0)
    overall = (white - middle).T @ (white - middle) / len(white)
    overall += (1e-6 * np.trace(overall) / d + 1e-14) * np.eye(d)
    weights, means, covariances = np.ones(1), middle[None], overall[None]
    if size > 1:
        colour = np.linalg.cholesky(overall)
        weights, means, covariances = _mixture(
            (white - middle) @ np.linalg.inv(colour).T, size, rng
        )
        means, covariances = means @ colour.T + middle, colour @ covariances @ colour.T
    weights = np.concatenate([weights, _SAFEGUARD_WEIGHTS])
    means = np.concatenate([means, [middle, np.zeros(d)]])
    covariances = np.concatenate([covariances, [_WIDENING * overall, np.eye(d)]])

    # A component wider than the reference is cut to it, since a site must not grow without bound.
    variances, axes = np.linalg.eigh(covariances)
    variances = np.clip(variances, 1e-14, 1.0)
    curvature = (axes * (1 / variances - 1)[:, None, :]) @ axes.mT
    height = np.log(weights) - np.log(variances).sum(axis=1) / 2 + (means**2).sum(axis=1) / 2
    parts = (
        reference.mean + means @ reference.colour.T,
        height,
        means @ whiten,
        whiten.T @ curvature @ whiten,
    )
    return Sites(np.array([len(weights)]), *(np.array(part[None], order="C") for part in parts))
