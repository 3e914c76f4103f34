"""Each person's *surrogate*: a sum of Gaussian functions that stands in for their likelihood.

A surrogate times the population's normal is a Gaussian mixture that approximates the person's
posterior, whatever the population's values. It is fitted to draws of that posterior under one
reference normal, by EM, and the reference is then divided out. A poor surrogate slows the sampler
and cannot bias it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from samplers.base.target import Array
from samplers.hierarchy.clusters import Mixture

SAFEGUARDS = 2
"""Components that follow the fitted ones: a wide one, and a flat one that offers the prior."""
APPROXIMATIONS = ("correlated", "separate", "stiff", "flat")
"""The surrogate's overall moments; without their correlations; also narrower; and no data."""
_SAFEGUARD_WEIGHTS = 0.05, 0.02
_MISSED, _FAINT = 2.0, -3.5  # The logs of a ratio of heights, and of a share of the mass.
_MOST_REMEMBERED, _MOST_MERGED = 4, 40
_WIDENING = 2.5  # Of the wide component's variance.


class Surrogates(NamedTuple):
    """A component is exp(height + slope · x - x · curvature · x / 2), at x = vector - centre."""

    size: Array  # (people,) of components, with the safeguards
    centre: Array  # (people, K, Q)
    height: Array  # (people, K)
    slope: Array  # (people, K, Q)
    curvature: Array  # (people, K, Q, Q)


class Reference(NamedTuple):
    """A normal over all of one person's dimensions."""

    mean: Array  # (Q,)
    root: Array  # (Q, Q) the Cholesky factor of its covariance


def stack(surrogates: Sequence[Surrogates]) -> Surrogates:
    size = max(surrogate.height.shape[1] for surrogate in surrogates)

    def padded(part: Array) -> Array:
        room = np.zeros((1, size, *part.shape[2:]))
        room[:, : part.shape[1]] = part
        return room

    counts, *others = zip(*surrogates, strict=True)
    return Surrogates(
        np.concatenate(counts), *(np.concatenate([padded(p) for p in parts]) for parts in others)
    )


def surrogate_from(mixture: Mixture, reference: Reference) -> Surrogates:
    """One person's surrogate, from a mixture for their posterior, standardised by the reference."""
    middle, overall = mixture.overall()
    safeguards: tuple[Any, ...] = (
        _SAFEGUARD_WEIGHTS,
        [middle, 0 * middle],
        [_WIDENING * overall, np.eye(len(middle))],
    )
    return _divided(Mixture(*map(np.concatenate, zip(mixture, safeguards, strict=True))), reference)


def approximations_from(surrogate: Surrogates, reference: Reference) -> Surrogates:
    """Single Gaussians that may stand in for a surrogate, in the order of `APPROXIMATIONS`."""
    middle, overall = mixture_from(surrogate, reference).overall()
    whole = _divided(Mixture(np.ones(1), middle[None], overall[None]), reference)
    root, d = reference.root, len(middle)
    scale = np.linalg.norm(root, axis=1)
    variances = np.minimum(np.diag(root @ overall @ root.T) / scale**2, 1.0)
    covariances = np.array([variances, variances / 3, np.ones(d)])[:, None] * np.eye(d)
    means = np.outer([1, 1, 0], root @ middle / scale)
    others = _divided(
        Mixture(np.ones(3), means, covariances), reference._replace(root=np.diag(scale))
    )
    parts = (np.hstack(pair) for pair in zip(whole[1:], others[1:], strict=True))
    return Surrogates(whole.size + others.size, *parts)


def _divided(mixture: Mixture, reference: Reference) -> Surrogates:
    (weights, means, covariances), whiten = mixture, np.linalg.inv(reference.root)
    # A component wider than the reference is cut to it, since a surrogate must be bounded.
    variances, axes = np.linalg.eigh(covariances)
    variances = np.clip(variances, 1e-14, 1.0)
    curvature = (axes * (1 / variances - 1)[:, None, :]) @ axes.mT
    height = np.log(weights) - np.log(variances).sum(axis=1) / 2 + (means**2).sum(axis=1) / 2
    parts = (
        reference.mean + means @ reference.root.T,
        height,
        means @ whiten,
        whiten.T @ curvature @ whiten,
    )
    return Surrogates(
        np.array([len(weights)]), *(np.array(part[None], order="C") for part in parts)
    )


def row_of(surrogates: Surrogates, person: int) -> Surrogates:
    count = surrogates.size[person]
    return Surrogates(
        surrogates.size[[person]], *(part[[person], :count].copy() for part in surrogates[1:])
    )


def _times(surrogate: Surrogates, reference: Reference) -> tuple[Array, Array, Array]:
    """The log mass, mean and covariance of each fitted component times the reference."""
    centre, height, slope, curvature = (part[0, :-SAFEGUARDS] for part in surrogate[1:])
    gap = reference.mean - centre
    pull = (curvature @ gap[:, :, None])[:, :, 0]
    score = (slope - pull) @ reference.root
    covariances = np.linalg.inv(reference.root.T @ curvature @ reference.root + np.eye(len(gap.T)))
    means = (covariances @ score[:, :, None])[:, :, 0]
    mass = height + np.sum(gap * (slope - pull / 2) + score * means / 2, axis=1)
    mass += np.linalg.slogdet(covariances)[1] / 2
    return mass, means, covariances


def mixture_from(surrogate: Surrogates, reference: Reference) -> Mixture:
    """One person's surrogate times a reference, on its standard scale."""
    mass, means, covariances = _times(surrogate, reference)
    weights = np.exp(mass - mass.max()) + 1e-4
    return Mixture(weights / weights.sum(), means, covariances)


def _logs_at(surrogate: Surrogates, vectors: Array) -> Array:
    """(K, n) of each fitted component."""
    centre, height, slope, curvature = (part[0, :-SAFEGUARDS] for part in surrogate[1:])
    gaps = vectors - centre[:, None]
    return np.asarray(
        height[:, None] + np.sum(gaps * (slope[:, None] - gaps @ curvature / 2), axis=2)
    )


def shortfall(surrogate: Surrogates, vectors: Array, log_likelihood: Array) -> Array:
    """The log of the likelihood over the fitted components."""
    return np.asarray(log_likelihood - np.logaddexp.reduce(_logs_at(surrogate, vectors)))


def levelled(surrogate: Surrogates, vectors: Array, log_likelihood: Array) -> Surrogates:
    """As high as the likelihood at the median of these vectors, so that it can join another."""
    rise = np.median(shortfall(surrogate, vectors, log_likelihood))
    return surrogate._replace(height=surrogate.height + rise)


def merged(new: Surrogates, old: Surrogates, visited: Array, reference: Reference) -> Surrogates:
    """With the old safeguards, and the old components that count most at the `visited` vectors.

    A new component may rise steeply away from where it was fitted, so under the `reference` none
    is allowed to outweigh the old ones.
    """
    excess = _times(new, reference)[0] - np.logaddexp.reduce(_times(old, reference)[0])
    new = new._replace(height=new.height - np.pad(np.maximum(excess, 0), (0, SAFEGUARDS)))
    logs = _logs_at(old, visited)
    both = np.logaddexp.reduce(np.vstack([logs, _logs_at(new, visited)]))
    kept = np.argsort(-np.exp(logs - both).sum(axis=1), kind="stable")[:_MOST_MERGED]
    parts = [
        np.ascontiguousarray(np.hstack([a[:, :-SAFEGUARDS], b[:, kept], b[:, -SAFEGUARDS:]]))
        for a, b in zip(new[1:], old[1:], strict=True)
    ]
    return Surrogates(new.size + len(kept), *parts)


def remembering(new: Surrogates, old: Surrogates, reference: Reference) -> Surrogates:
    """With the old modes that were not fitted again, as happens to those faint under a reference.

    They may matter where the population's own posterior has its tails.
    """
    mass = _times(old, reference)[0]
    total = np.logaddexp.reduce(mass)
    old = old._replace(height=old.height - total)
    there = _logs_at(new, old.centre[0, :-SAFEGUARDS])
    missed = old.height[0, :-SAFEGUARDS] > np.logaddexp.reduce(there) + _MISSED
    order = np.argsort(-mass)
    kept = order[missed[order]][:_MOST_REMEMBERED]
    # A heavier one may be an old mistake, so it is only allowed to be faint.
    old.height[0, :-SAFEGUARDS] -= np.maximum(mass - total - _FAINT, 0)
    parts = (np.hstack([a[:, kept], b]) for a, b in zip(old[1:], new[1:], strict=True))
    return Surrogates(new.size + len(kept), *(np.ascontiguousarray(part) for part in parts))
