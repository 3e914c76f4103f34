"""New components for a mixture, at the particles that it covers worst.

A learner whose attention is about to tip one way or the other has a likelihood with thin, curved
ridges, which may hold most of the posterior. EM cannot give a shape to the one particle that finds
such a ridge, but the curvature at that particle can (as in Raftery & Bao 2010).

Points here are standardised by the person's reference.
"""

from collections.abc import Callable

import numpy as np

from samplers.base.target import Array
from samplers.hierarchy.clusters import Mixture

_STEP = 1e-3  # Of the finite differences.
_CLIFF = 50.0  # A change in the log-likelihood over one step counts as no more than this.


def _derivatives(log_likelihood: Callable[[Array], Array], point: Array) -> tuple[Array, Array]:
    """The gradient and Hessian, by central differences."""
    d = len(point)
    steps, (rows, columns) = _STEP * np.eye(d), np.tril_indices(d, -1)
    steps = np.vstack([steps, steps[rows] + steps[columns]])
    values = log_likelihood(point + np.vstack([np.zeros(d), steps, -steps]))
    up, down = np.clip(values[1:] - values[0], -_CLIFF, _CLIFF).reshape(2, -1)
    bends = (up + down) / _STEP**2
    hessian = np.diag(bends[:d])
    hessian[rows, columns] = hessian[columns, rows] = (bends[d:] - bends[rows] - bends[columns]) / 2
    return (up - down)[:d] / (2 * _STEP), hessian


def patch_at(
    log_likelihood: Callable[[Array], Array], point: Array, overall: Array, weight: float
) -> Mixture:
    """A Laplace approximation near `point`, no wider than twice the `overall` covariance."""
    gradient, hessian = _derivatives(log_likelihood, point)
    bends, axes = np.linalg.eigh(hessian)
    precision = (axes * np.abs(bends)) @ axes.T + np.eye(len(point)) + np.linalg.inv(overall) / 2
    covariance = np.linalg.inv(precision)
    step = covariance @ (gradient - point)
    step /= max(1, np.sqrt(step @ precision @ step / len(point)))
    return Mixture(np.array([weight]), (point + step)[None], (covariance + covariance.T)[None] / 2)


def with_patch(mixture: Mixture, patch: Mixture, most: int) -> Mixture:
    """The lightest component makes room, if there would be more than the `most`."""
    kept = np.sort(np.argsort(-mixture.weights, kind="stable")[: most - 1])
    return Mixture(*(np.concatenate([a[kept], b]) for a, b in zip(mixture, patch, strict=True)))
