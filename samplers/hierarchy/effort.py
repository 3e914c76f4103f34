"""Spending a sweep's evaluations on what has held the population back.

Each choice follows all the kept draws. So the changes die out as the draws add up, and the
posterior stays the target (Łatuszyński et al. 2013).
"""

import numpy as np

from samplers.base.target import Array
from samplers.hierarchy import lattice
from samplers.hierarchy.ensemble import Ensemble, Record
from samplers.hierarchy.lattice import SLOW, Lines
from samplers.hierarchy.target import Hierarchy

_BATCHES = 4  # Of each chain's draws.
_LEAST_RATE, _MOST_IN_ALL = 0.02, 2.0  # Lattice moves in a sweep.
_DELAY = 4.0  # Steps of autocorrelation for each step that a person waits for a jump.
_SHARE = 0.4
_OVERHEAD = 800.0  # What a sweep costs besides the likelihoods, in the units of their costs.


def slowness_of(free: Array, thin: int) -> Array:
    """(G,) the autocorrelation time in sweeps, by batch means."""
    chains, length = len(free), free.shape[1] // _BATCHES
    batches = free[:, -length * _BATCHES :].reshape(chains * _BATCHES, length, -1)
    spread = batches.mean(axis=1).var(axis=0) / (free.var(axis=(0, 1)) + 1e-300)
    return np.asarray(thin * length * spread)


def lines_anew(hierarchy: Hierarchy, lines: Lines, past: Record) -> Lines:
    """From the kept draws, since the failed round before them had seen too little of the posterior.

    A line that moves the same parameters as an earlier one takes over its record of rates.
    """
    new = lattice.lines_from(hierarchy, hierarchy.to_population(np.concatenate(past.free)))
    earlier = {(own != 0).tobytes(): k for k, own in enumerate(lines.directions)}
    for line, direction in enumerate(new.directions):
        if (k := earlier.get((direction != 0).tobytes())) is not None:
            new.rate[line], new.usual[line] = lines.rate[k], lines.usual[k]
    return new


def lines_for(hierarchy: Hierarchy, lines: Lines, slowness: Array, latest: float) -> Lines:
    """With the rates at which each line keeps up with the slowest quantity that cannot be hastened.

    The present rates made the share `latest` of the draws. A line that is much slower than it
    would be unaided is held back by something else, such as a second mode, and gets few moves.
    """
    moves = np.zeros((len(lines.rate), len(slowness)), bool)
    for own, direction in zip(moves, lines.directions, strict=True):
        shift, scaled = lattice.moved_by(hierarchy, direction)
        own[np.r_[np.flatnonzero(np.abs(shift) > 1e-9 * np.abs(shift).max()), scaled]] = True
    usual, slowest = lines.usual + latest * (lines.rate - lines.usual), np.max(moves * slowness, 1)
    most = (lines.unaided - SLOW) / SLOW**2 / np.maximum(slowest / lines.unaided / 2, 1)
    most = np.clip(most, _LEAST_RATE, 1)
    at_best = np.r_[SLOW, slowness[~moves.any(axis=0)], slowest * np.minimum(usual / most, 1)]
    rate = np.clip(usual * slowest / at_best.max(), _LEAST_RATE, most)
    return lines._replace(rate=rate / max(rate.sum() / _MOST_IN_ALL, 1), usual=usual)


def _standardised(draws: Array) -> Array:
    centred = draws - draws.mean(axis=0)
    return np.asarray(centred / (np.linalg.norm(centred, axis=0) + 1e-30))


def influence_of(hierarchy: Hierarchy, past: Record, members: Array, slowness: Array) -> Array:
    """(people,) how much of a slow quantity's variance goes with one of the person's values.

    With weak data a value merely follows the population, and with strong data its z merely mirrors
    it, so the lesser of their two shares counts. `past.free` has the draws that go with
    `past.vectors`, and `members` is (chains, draws, people).
    """
    free, q = past.free.reshape(-1, past.free.shape[2]), len(hierarchy.sd_of)
    population = hierarchy.to_population(free)
    quantities = (_standardised(free) * np.sqrt(slowness / max(slowness.max(), 1e-9))).T
    coefficients, sds = population[:, : hierarchy.n_coefficients], population[:, [*hierarchy.sd_of]]
    shares = np.empty(hierarchy.n_people)
    for person, design in enumerate(hierarchy.design):
        values, inside = past.vectors[:, :, person, :q].reshape(-1, q), members[:, :, person]
        z = (values - coefficients @ design[:q].T) / sds * inside.reshape(-1, 1)
        both = [(quantities @ _standardised(each)) ** 2 for each in (values, z)]
        shares[person] = np.minimum(*both).max()
    return shares


def steps_for(
    costs: Array, ensemble: Ensemble, influence: Array, waiting: Array, slowest: float
) -> Array:
    """The steps that about minimise a sweep's cost times the population's autocorrelation time.

    A person adds to that time in proportion to their influence and their wait for a jump. One of
    great influence may also jump often and yet seldom change modes, so they get a share of the
    sweep regardless. Together, people's steps cost no more than the rest of the sweep.
    """
    moves = 1 + ensemble.joint + (lattice.PLACES - 1) * ensemble.lines.rate.sum()
    rest = _OVERHEAD + moves * costs.sum()
    delay = _DELAY * np.maximum(influence, 1 / len(costs)) * (0.5 + waiting)
    steps = np.sqrt(delay * rest / costs / max(slowest, 1))
    steps += _SHARE * influence**2 * rest / costs
    return np.maximum(np.round(steps / max(steps @ costs / rest, 1)), 1).astype(np.int64)
