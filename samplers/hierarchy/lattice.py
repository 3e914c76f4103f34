"""Moves of the population in which each person is summed over a row of places.

Where most people's data say little about a parameter, its mean and sd are far less certain than
they seem given the people, so moving the two in turn is slow. Carrying the people along fails too
if a few of them then cross a cliff in their likelihood.

So each person's likelihood is evaluated at evenly spaced places on a line through their vector.
The population moves given those lines, which needs no more evaluations, and each person then takes
a place on theirs. Even spacing makes each sum a quadrature, so
it is nearly as if that direction were integrated out, and no person can veto a move.

The places are laid out under an *anchor*: a population drawn near the current one, whose density
is part of the target, so that the layout does not depend on where the chain was.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import linalg

from samplers.base.target import Array
from samplers.compute.jit import kernel
from samplers.compute.lane_math import exp, log
from samplers.compute.lanes import WIDTH, filled, maximum
from samplers.hierarchy.conditional import Normal, get, put
from samplers.hierarchy.person_moves import People
from samplers.hierarchy.population_moves import normal_of
from samplers.hierarchy.sharing import share_out
from samplers.hierarchy.target import IMPOSSIBLE, Hierarchy, floored, log_likelihood

PLACES = 7
_SPACING = 1.35  # In the anchor's sds.
_ANCHOR = np.array([0.7, 0.3])  # The sd of its shift, in its own sds, and of its log scale.
_STEPS = 24
_SMALLEST_STEP = 0.1  # Of those sds.
SLOW = 6.0  # Sweeps.
_SLIGHT = 0.3  # A loading on a direction, relative to the largest, that is left out.


class Lines(NamedTuple):
    directions: Array  # (lines, q)
    rate: Array  # (lines,) each one's moves in a sweep, up to 1
    usual: Array  # (lines,) its average rate while the kept draws were made
    unaided: Array  # (lines,) about how many sweeps it would take without these moves


def lines_from(hierarchy: Hierarchy, population: Array) -> Lines:
    """The directions in which these draws of the population, (n, G), are slow to move otherwise.

    The sweeps that one takes are about its posterior variance over its variance given the people.
    The candidates are the axes, and principal components of the means that join several of them.
    """
    n, q, m = hierarchy.n_people, len(hierarchy.sd_of), hierarchy.n_coefficients
    sds = population[:, list(hierarchy.sd_of)]
    typical = np.median(sds, axis=0)
    means = population[:, :m] @ hierarchy.design[:, :q].mean(axis=0).T / typical
    covariance = n * np.atleast_2d(np.cov(means.T))
    axes = np.maximum(np.diag(covariance), 2 * n * np.log(sds).var(axis=0))
    sweeps, components = linalg.eigh(covariance)
    components = components.T * (np.abs(components) > _SLIGHT * np.abs(components).max(axis=0)).T
    joined = np.count_nonzero(components, axis=1) > 1
    joined &= sweeps > 1.3 * np.max((components != 0) * np.diag(covariance), axis=1)
    directions = np.vstack([np.eye(q), components[joined]]) * typical
    sweeps = np.r_[axes, sweeps[joined]]
    directions, sweeps = directions[sweeps > SLOW], sweeps[sweeps > SLOW]
    rate = 1 / SLOW - 1 / sweeps
    return Lines(directions, rate, rate.copy(), sweeps)


def moved_by(hierarchy: Hierarchy, direction: Array) -> tuple[Array, Array]:
    """The change in the coefficients for a step along a line, and the places of its sds."""
    layout, (n, d, m) = hierarchy.layout, hierarchy.design.shape
    step = np.pad(direction, (0, d - len(direction)))
    shift = np.linalg.lstsq(hierarchy.design.reshape(-1, m), np.tile(step, n))[0]
    shift[layout.reaches_shared] = 0
    return shift, np.unique(layout.sd_of[direction != 0])


class _Along:
    """The people's normal density as the means shift and the sds grow, from sums taken once.

    A person's gap from their mean, with the growth divided out, is a weighted sum of four fixed
    vectors: the gap and the shift, each in the dimensions that grow and in the others.
    """

    def __init__(
        self,
        normal: Normal,
        direction: Array,
        gaps: Array,
        shifts: Array,
        grows: Array,
        members: Array,
    ) -> None:
        both = gaps.transpose(2, 0, 1), np.broadcast_to(-shifts, (WIDTH, *shifts.shape))
        parts = np.stack([each * mask for each in both for mask in (grows, ~grows)], axis=1)
        pulls = parts @ normal.precision.T[:, None]
        self.sd = (direction @ normal.precision.T @ direction) ** -0.5
        self._z = pulls @ direction * self.sd[:, None, None]
        pulls *= members.T[:, None, :, None]
        self._squares = pulls.reshape(WIDTH, 4, -1) @ parts.reshape(WIDTH, 4, -1).mT
        self._growing = members.sum(axis=0) * np.count_nonzero(grows)

    def __call__(self, change: Array) -> tuple[Array, Array]:
        """The members' log density less a constant, and everyone's z on their line."""
        shift, shrink = change[0], np.exp(-change[1])
        weights = np.array([shrink, np.ones(WIDTH), shift * shrink, shift]).T[:, None]
        squares = (weights @ self._squares @ weights.mT)[:, 0, 0]
        return -squares / 2 - self._growing * change[1], (weights @ self._z)[:, 0].T


@kernel
def _summed(
    heights: Array, offsets: Array, z: Array, scale: Array, counted: Array, out: Array
) -> Array:
    """Over the people who are counted, the log of the sum over their places.

    `out` gets each place's log weight. `scale` is one over the sd along the line.
    """
    n, total = len(z), filled(0.0)
    for person in range(n):
        top, summed = filled(0.0), filled(0.0)
        for at in range(person, PLACES * n, n):
            far = get(offsets, at) * get(scale, 0)
            put(out, at, get(heights, at) - far * (get(z, person) + 0.5 * far))
            top = maximum(top, get(out, at))
        for at in range(person, PLACES * n, n):
            summed += exp(get(out, at) - top)
        total += get(counted, person) * (top + log(summed))
    result = np.empty(WIDTH)
    put(result, 0, total)
    return result


def _log_anchor(distances: Array) -> Array:
    return np.asarray(-np.sum(distances**2, axis=0) / 2)


def move(
    hierarchy: Hierarchy,
    direction: Array,
    free: Array,
    people: People,
    members: Array,
    rng: Generator,
    threads: int = 1,
) -> int:
    """Shift the means along `direction` and scale its sds, in place. Returns the NaNs met."""
    layout, (n, d, m), q = hierarchy.layout, hierarchy.design.shape, len(direction)
    step, (shift, scaled) = np.pad(direction, (0, d - q)), moved_by(hierarchy, direction)

    def population(change: Array) -> Array:
        moved = free.copy()
        moved[:, :m] += change[0][:, None] * shift
        moved[:, scaled] *= np.exp(change[1] / 2)[:, None]  # They are the roots of the sds.
        return moved

    normal, nobody = normal_of(layout, free)[0], layout._replace(design=layout.design[:0])
    gaps, shifts = (people.vectors - normal.means)[:, :q], hierarchy.design[:, :q] @ shift
    along = _Along(normal, direction, gaps, shifts, np.isin(layout.sd_of, scaled), members)
    anchor = _ANCHOR[:, None] * rng.standard_normal((2, WIDTH))
    unit = along.sd * np.exp(anchor[1])
    anchor[0] *= unit
    reach = _ANCHOR[:, None] * [unit, np.ones(WIDTH)]

    # Each person's own place comes first. Someone beyond the last place has no other.
    own = np.floor(along(anchor)[1] / _SPACING + PLACES / 2)
    offsets = (own + np.arange(PLACES)[:, None, None]) % PLACES - own
    offsets = np.ascontiguousarray(offsets * _SPACING * unit * ((own >= 0) & (own < PLACES)))
    logs = np.empty(offsets.shape)
    logs[0] = people.log_likelihood
    places = people.vectors.mT[:, None] + offsets[1:].swapaxes(0, 1)[..., None] * step
    places = places.reshape(n, -1, d)

    def evaluate(first: int, last: int) -> None:
        for i in range(first, last):
            logs[1:, i] = log_likelihood(hierarchy.likelihoods, i, places[i]).reshape(-1, WIDTH)

    share_out(evaluate, (PLACES - 1) * hierarchy.likelihoods.costs, threads)
    n_nan, logs = int(np.sum(~(logs < np.inf))), floored(logs)
    possible = (logs > IMPOSSIBLE) & (offsets != 0)
    possible[0] = True
    heights = np.ascontiguousarray(np.where(possible, logs - logs[0], -np.inf))
    weights, counted = np.empty(logs.shape), np.array(members, float, order="C")

    def weigh(change: Array) -> Array:
        total, z = along(change)
        total += normal_of(nobody, population(change))[1] + len(scaled) * change[1] / 2
        total += _summed(
            heights, offsets, z.copy(), np.exp(-change[1]) / along.sd, counted, weights
        )
        return total + _log_anchor((change - anchor) / reach)

    change = np.zeros((2, WIDTH))
    density = weigh(change)
    for _ in range(_STEPS):
        size = 2 * reach * _SMALLEST_STEP ** rng.random(WIDTH)
        proposed = change + size * rng.standard_normal((2, WIDTH))
        other = weigh(proposed)
        moved = other - density > -rng.standard_exponential(WIDTH)
        change, density = np.where(moved, proposed, change), np.where(moved, other, density)

    weigh(change)
    chosen = np.argmax(weights + rng.gumbel(size=logs.shape), axis=0)[None]
    free[:] = population(change)
    people.vectors[:] += np.take_along_axis(offsets, chosen, 0)[0][:, None] * step[:, None]
    people.log_likelihood[:] = np.take_along_axis(logs, chosen, 0)[0]
    return n_nan
