"""Moves that draw on a frozen archive of earlier points, and on a mixture fitted to it.

Taking differences from an archive (ter Braak & Vrugt 2008) rather than from the other chains lets
all chains move at once and keeps them independent. A move only proposes; `metropolis` decides.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from samplers.base import mixture
from samplers.base.mixture import DOF, Mixtures, membership
from samplers.base.target import Array, State, concatenate
from samplers.compute.jit import helper, kernel

NAMES = ("de", "subspace", "mixture", "crank-nicolson")
DE, SUBSPACE, MIXTURE, CRANK_NICOLSON = range(len(NAMES))
WEIGHTS = np.array([0.2, 0.25, 0.35, 0.2])
"""The chance of each move, unless the mixture has shown that it proposes well."""

_ARCHIVE = 1024
_FULL_JUMPS = 0.1
_JITTER = 1e-3  # Relative to the step in each coordinate, so that it suits any scale.
_SHORTEST = 0.1
# Chains stick wherever the mixture's tails are too light.
_LASTING: dict[str, Any] = {"iterations": 24, "widening": 1.08, "denoising": 2.0}


class Proposals(NamedTuple):
    """What the moves know of each rung of a ladder."""

    archive: Array  # (rungs, n, p)
    mixtures: Mixtures


def weights_for(accepted: float) -> Array:
    """The moves' chances, given the share of draws from the mixture that are accepted."""
    fresh = np.interp(accepted, [0.1, 0.25, 0.35, 0.5], [WEIGHTS[MIXTURE], 0.65, 0.7, 0.85])
    weights = WEIGHTS * (1 - fresh) / (1 - WEIGHTS[MIXTURE])
    weights[MIXTURE] = fresh
    return weights


def learn(
    samples: Sequence[State],
    betas: Array,
    n_components: int,
    rng: Generator,
    also_cover: State | None = None,
    lasting: bool = False,
) -> Proposals:
    """The proposals of each rung from its sample, which is in random order.

    The first rung's mixture is also fitted to the points in `also_cover`. Proposals that are
    `lasting` will serve a whole round, and repay a more careful fit.
    """
    fitted, care = [], _LASTING if lasting else {}
    for rung, (sample, beta) in enumerate(zip(samples, betas, strict=True)):
        both = sample if rung or also_cover is None else concatenate([sample, also_cover])
        heights = both.log_prior + beta * both.log_likelihood
        outlying = len(heights) - len(sample.points)
        fitted.append(
            mixture.fit(both.points, n_components, rng, heights=heights, outlying=outlying, **care)
        )
    return Proposals(np.array([each.points[:_ARCHIVE] for each in samples]), mixture.stack(fitted))


@helper
def _pick(rng: Generator, probabilities: Array, row: int) -> int:
    left = rng.random()
    for k in range(probabilities.shape[1] - 1):
        left -= probabilities[row, k]
        if left < 0:
            return k
    return probabilities.shape[1] - 1


@helper
def _differential(
    rng: Generator, archive: Array, rung: int, subspace: bool, points: Array, row: int
) -> None:
    """Add a scaled difference of two archived points, in all coordinates or in about two.

    Sizes range from the optimum for a normal target down to a tenth of it, which suits ridges.
    """
    n, p = archive.shape[1:]
    a = int(rng.random() * n)
    b = (a + 1 + int(rng.random() * (n - 1))) % n
    size = 2.38 / math.sqrt(2 if subspace else 2 * p) * math.exp(rng.random() * math.log(_SHORTEST))
    if not subspace and rng.random() < _FULL_JUMPS:
        size = 1.0
    always = int(rng.random() * p)
    for j in range(p):
        if not subspace or j == always or rng.random() * p < 1:
            jitter = 1 + _JITTER * (rng.random() - 0.5)
            points[row, j] += size * jitter * (archive[rung, a, j] - archive[rung, b, j])


@helper
def _within_component(
    rng: Generator,
    mixtures: Mixtures,
    rung: int,
    k: int,
    keep: float,
    noise: float,
    points: Array,
    row: int,
) -> None:
    """Keep a share of the point's offset from component k's centre, and add noise of its shape."""
    p = points.shape[1]
    for i in range(p):
        points[row, i] = mixtures.centre[rung, i, k] + keep * (
            points[row, i] - mixtures.centre[rung, i, k]
        )
    for j in range(p):
        white = noise * rng.standard_normal()
        for i in range(j, p):
            points[row, i] += mixtures.cholesky[rung, k, i, j] * white


@kernel
def propose(
    rng: Generator, points: Array, proposals: Proposals, weights: Array, made: Array
) -> tuple[Array, Array]:
    """A proposal for each row of `points`, which go rung by rung.

    `weights`, (1, moves), are the chances of each move, and `made` receives each row's move.
    Returns the proposals and the thresholds for `metropolis.accept`.
    """
    n, p = points.shape
    archive, mixtures = proposals
    proposed, threshold = points.copy(), np.empty(n)
    found = np.empty((2, mixtures.weight.shape[1]))
    for row in range(n):
        rung = row // (n // len(archive))
        move = made[row] = _pick(rng, weights, np.intp(0))
        threshold[row] = -rng.standard_exponential()
        if move < MIXTURE:
            _differential(rng, archive, rung, move == SUBSPACE, proposed, row)
            continue
        # Both of the other moves leave the mixture q invariant, so their factor is q(old) / q(new).
        threshold[row] -= membership(mixtures, rung, points, row, found)
        if move == MIXTURE:
            k, keep = _pick(rng, mixtures.weight, rung), 0.0
            variance = DOF / (2 * rng.standard_gamma(DOF / 2))
        else:
            # Draw the point's component and its t scale, then take an autoregressive step.
            k, renewed = _pick(rng, found, np.intp(0)), (0.3 + 0.6 * rng.random()) ** 2
            keep = math.sqrt(1 - renewed)
            variance = renewed * (DOF + found[1, k]) / (2 * rng.standard_gamma((DOF + p) / 2))
        _within_component(rng, mixtures, rung, k, keep, math.sqrt(variance), proposed, row)
        threshold[row] += membership(mixtures, rung, proposed, row, found)
    return proposed, threshold
