"""Finds the separate modes of a sample."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from samplers import mixture
from samplers.target import Array

_SMALLEST = 0.02
_TOUCHING = 0.03  # The overlap of two normal distributions whose means are about 4 sd apart.


def label_modes(points: Array) -> Array:
    """For each of (n, p) points, its mode, numbered from the heaviest.

    The sample is covered with a mixture, and components that share points are joined. What stays
    apart has a valley of low density around it. A group with under 2% of the points is labelled -1.
    """
    rng = np.random.default_rng(0)
    fitted = mixture.fit(points[rng.permutation(len(points))[:4096]], 16, rng, iterations=25)
    shares = mixture.log_density(fitted, np.array(points, order="C"))[1]
    sizes = shares.sum(axis=0)
    # A component with next to no points overlaps everything, and would bridge any valley.
    overlap = (
        shares.T @ shares / np.maximum(np.minimum.outer(sizes, sizes), _SMALLEST * len(points))
    )
    groups = connected_components(overlap > _TOUCHING, directed=False)[1][shares.argmax(axis=1)]
    weights = np.bincount(groups) / len(groups)
    rank = np.argsort(np.argsort(-weights, kind="stable"))
    return np.where(weights >= _SMALLEST, rank, -1)[groups]
