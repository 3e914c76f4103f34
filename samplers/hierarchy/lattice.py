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

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import linalg

from samplers.base.target import Array
from samplers.compute.jit import helper, kernel
from samplers.compute.lane_math import exp, log
from samplers.compute.lanes import WIDTH, Lanes, filled, if_less, maximum
from samplers.hierarchy.conditional import Normal, get, put
from samplers.hierarchy.person_moves import People, bound
from samplers.hierarchy.population_moves import log_hyperprior, normal_of
from samplers.hierarchy.sharing import share_out
from samplers.hierarchy.target import IMPOSSIBLE, Hierarchy, Layout, floored, log_likelihood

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
    layout = hierarchy.layout
    shift = hierarchy.shifting[:, : len(direction)] @ direction
    shift[layout.reaches_shared] = 0
    return shift, np.unique(layout.sd_of[direction != 0])


class _Along(NamedTuple):
    """The people's normal density as the means shift and the sds grow, from sums taken once.

    A person's gap from their mean, with the growth divided out, is a weighted sum of four fixed
    vectors: the gap and the shift, each in the dimensions that grow and in the others.
    """

    sd: Array  # (WIDTH,) along the line
    z: Array  # (people, 4, WIDTH) each vector's part in the person's z on their line
    squares: Array  # (4, 4, WIDTH) their products, summed over the members
    growing: Array  # (WIDTH,) how many of the members' values have an sd that grows
    members: Array  # (people, WIDTH)


def _along(
    normal: Normal, direction: Array, gaps: Array, shifts: Array, grows: Array, members: Array
) -> _Along:
    both = gaps.transpose(2, 0, 1), np.broadcast_to(-shifts, (WIDTH, *shifts.shape))
    parts = np.stack([each * mask for each in both for mask in (grows, ~grows)], axis=1)
    pulls = parts @ normal.precision.T[:, None]
    sd = (direction @ normal.precision.T @ direction) ** -0.5
    z = pulls @ direction * sd[:, None, None]
    pulls *= members.T[:, None, :, None]
    squares = pulls.reshape(WIDTH, 4, -1) @ parts.reshape(WIDTH, 4, -1).mT
    sums = sd, z.T, squares.T, members.sum(axis=0) * np.count_nonzero(grows), members
    return _Along(*(np.array(each, float, order="C") for each in sums))


class _Walk(NamedTuple):
    """Metropolis steps in the shift and the log growth. The last axis has a value for each lane."""

    steps: Array  # (steps, 2, WIDTH)
    thresholds: Array  # (steps, WIDTH)
    anchor: Array  # (2, WIDTH)
    reach: Array  # (2, WIDTH) the anchor's sds


@helper
def _summed(
    along: _Along, change: Array, heights: Array, offsets: Array, room: Array, out: Array
) -> Lanes:
    """The members' log density, each summed over their places. `out` gets each place's term."""
    n, shift, growth = len(along.z), get(change, 0), get(change, 1)
    shrink, total = exp(-growth), -get(along.growing, 0) * growth
    for a, weight in enumerate((shrink, filled(1.0), shift * shrink, shift)):
        put(room, a, weight)
    for a in range(4):
        for b in range(4):
            total -= 0.5 * get(room, a) * get(room, b) * get(along.squares, 4 * a + b)
    scale = shrink / get(along.sd, 0)
    for person in range(n):
        z = top = summed = filled(0.0)
        for a in range(4):
            z += get(room, a) * get(along.z, 4 * person + a)
        for at in range(person, PLACES * n, n):
            far = get(offsets, at) * scale
            put(out, at, get(heights, at) - far * (z + 0.5 * far))
            top = maximum(top, get(out, at))
        for at in range(person, PLACES * n, n):
            summed += exp(get(out, at) - top)
        total += get(along.members, person) * (top + log(summed))
    return total


@kernel
def _walked(
    walk: _Walk,
    along: _Along,
    layout: Layout,
    free: Array,
    shift: Array,
    scaled: Array,
    heights: Array,
    offsets: Array,
    weights: Array,
) -> Array:
    """Where the walk ends, (2, WIDTH). `weights` gets the places' terms at its last proposal."""
    change, proposed, room = np.zeros((2, WIDTH)), np.empty((2, WIDTH)), np.empty((4, WIDTH))
    density = filled(-np.inf)
    for k in range(len(walk.steps)):
        for i in range(2):
            put(proposed, i, get(change, i) + get(walk.steps, 2 * k + i))
        for lane in range(WIDTH):
            log_prior, growth = 0.0, proposed[1, lane] / 2  # The free forms are roots of sds.
            for place in range(len(shift)):
                moved = free[lane, place] + proposed[0, lane] * shift[place]
                log_prior += log_hyperprior(layout, place, moved)
            for place in scaled:
                log_prior += log_hyperprior(layout, place, free[lane, place] * math.exp(growth))
            room[0, lane] = log_prior + len(scaled) * growth
        other = get(room, 0)
        other += _summed(along, proposed, heights, offsets, room, weights)
        for i in range(2):
            far = (get(proposed, i) - get(walk.anchor, i)) / get(walk.reach, i)
            other -= 0.5 * far * far
        needed = density + get(walk.thresholds, k)
        for i in range(2):
            put(change, i, if_less(needed, other, get(proposed, i), get(change, i)))
        density = if_less(needed, other, other, density)
    return change


def _evaluate(likelihoods: Any, first: int, last: int, places: Array, logs: Array) -> None:
    for person in range(first, last):
        found = log_likelihood(likelihoods, person, places[person])
        for k in range(len(found)):
            logs[1 + k // WIDTH, person, k % WIDTH] = found[k]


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
    step, (shift, scaled) = np.append(direction, np.zeros(d - q)), moved_by(hierarchy, direction)
    normal, grows = normal_of(layout, free)[0], (layout.sd_of[:, None] == scaled).any(axis=1)
    gaps, shifts = (people.vectors - normal.means)[:, :q], hierarchy.design[:, :q] @ shift
    along = _along(normal, direction, gaps, shifts, grows, members)
    anchor = _ANCHOR[:, None] * rng.standard_normal((2, WIDTH))
    unit, shrink = along.sd * np.exp(anchor[1]), np.exp(-anchor[1])
    anchor[0] *= unit
    reach = _ANCHOR[:, None] * [unit, np.ones(WIDTH)]

    # Each person's own place comes first. Someone beyond the last place has no other.
    z = along.z[:, :2] + anchor[0] * along.z[:, 2:]
    own = np.floor((shrink * z[:, 0] + z[:, 1]) / _SPACING + PLACES / 2)
    offsets = (own + np.arange(PLACES)[:, None, None]) % PLACES - own
    offsets = np.ascontiguousarray(offsets * _SPACING * unit * ((own >= 0) & (own < PLACES)))
    logs = np.empty(offsets.shape)
    logs[0] = people.log_likelihood
    places = people.vectors.mT[:, None] + offsets[1:].swapaxes(0, 1)[..., None] * step
    places = np.ascontiguousarray(places.reshape(n, -1, d))
    loop, data = bound(_evaluate, hierarchy.likelihoods)
    costs = (PLACES - 1) * hierarchy.likelihoods.costs
    share_out(lambda first, last: loop(data, first, last, places, logs), costs, threads)
    n_nan, logs = int(np.sum(~(logs < np.inf))), floored(logs)
    possible = (logs > IMPOSSIBLE) & (offsets != 0)
    possible[0] = True
    heights = np.ascontiguousarray(np.where(possible, logs - logs[0], -np.inf))

    # The first step finds the density where the walk starts, and the last the weights at its end.
    steps, weights = np.zeros((_STEPS + 2, 2, WIDTH)), np.empty(logs.shape)
    sizes = 2 * reach * _SMALLEST_STEP ** rng.random((_STEPS, 1, WIDTH))
    steps[1:-1] = sizes * rng.standard_normal(sizes.shape)
    walk = _Walk(steps, -rng.standard_exponential((len(steps), WIDTH)), anchor, reach)
    change = _walked(walk, along, layout, free, shift, scaled, heights, offsets, weights)

    chosen = np.argmax(weights + rng.gumbel(size=logs.shape), axis=0)[None]
    free[:, :m] += change[0][:, None] * shift
    free[:, scaled] *= np.exp(change[1] / 2)[:, None]
    people.vectors[:] += np.take_along_axis(offsets, chosen, 0)[0][:, None] * step[:, None]
    people.log_likelihood[:] = np.take_along_axis(logs, chosen, 0)[0]
    return n_nan
