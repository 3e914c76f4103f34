"""Finds the separate modes of a sample."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from samplers.base import mixture
from samplers.base.target import Array

_SMALLEST = 0.02
_TOUCHING = 0.03  # The overlap of two normal distributions whose means are about 4 sd apart.
_BINS, _DIP, _TAIL = 24, 0.65, 0.05  # A dip is relative to the lower peak, and not in a tail.


def valley(draws: Array) -> float | None:
    """The place of the deepest dip between two peaks of one quantity, if there is a clear one."""
    counts, edges = np.histogram(draws, _BINS, tuple(np.quantile(draws, [0.001, 0.999])))
    density = np.convolve(counts, [1, 2, 1], "same") + 1
    peaks = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    below = (np.cumsum(counts) - counts / 2) / counts.sum()
    depth = np.where(np.abs(below - 0.5) < 0.5 - _TAIL, density / peaks, 1)
    return float(edges[depth.argmin() :][:2].mean()) if depth.min() < _DIP else None


def label_modes(points: Array) -> Array:
    """For each of (n, p) points, its mode, numbered from the heaviest.

    The sample is covered with a mixture, and components that share points are joined. What stays
    apart has a valley of low density around it. A group with under 2% of the points joins another.
    """
    rng = np.random.default_rng(0)
    fitted = mixture.fit(points[rng.permutation(len(points))[:4096]], 16, rng, iterations=25)
    shares = mixture.log_density(fitted, np.array(points, order="C"))[1]
    sizes = shares.sum(axis=0)
    # A component with next to no points overlaps everything, and would bridge any valley.
    overlap = (
        shares.T @ shares / np.maximum(np.minimum.outer(sizes, sizes), _SMALLEST * len(points))
    )
    group = connected_components(overlap > _TOUCHING, directed=False)[1]
    major = np.bincount(group, sizes)[group] >= _SMALLEST * len(points)
    labels = group[major][shares[:, major].argmax(axis=1)]
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
