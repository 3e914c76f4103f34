"""One ensemble: eight chains that share what was learned in warm-up, and their sweeps."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from samplers.base.target import Array
from samplers.compute.lanes import WIDTH
from samplers.hierarchy import joint_moves, person_moves, population_moves, transport
from samplers.hierarchy.conditional import Normal
from samplers.hierarchy.joint_moves import Proposals
from samplers.hierarchy.person_moves import People
from samplers.hierarchy.surrogates import Surrogates
from samplers.hierarchy.target import Hierarchy

CHAINS = WIDTH
_ACCEPTANCE = 0.3  # What the size of a joint move is tuned to.
_LARGEST_STEP = 2.5


class Ensemble(NamedTuple):
    """Everything that carries forward."""

    free: Array  # (chains, G)
    people: People
    surrogates: Surrogates
    approximations: Surrogates
    steps: Array  # (people,) in each sweep
    fewest_steps: Array  # (people,) since a short window of tuning can miss a long wait
    proposals: Proposals
    joint: int  # Joint moves in each sweep.
    evaluations: int
    n_nan: int


class Record(NamedTuple):
    """What the chains did during some sweeps."""

    free: Array  # (chains, draws, G)
    log_likelihood: Array  # (chains, draws)
    vectors: Array  # (chains, fewer draws, people, Q)
    waiting: Array  # (chains, people) the mean number of steps since a jump
    acceptance: Array  # (chains,) of joint moves


class Schedule(NamedTuple):
    """The sweeps from `first` up to `last`, of which multiples of a thinning are recorded."""

    first: int
    last: int
    thin: int
    thin_people: int
    adapt: bool = False
    """Tune the size of joint moves on the way, which only warm-up may do."""


def offer(
    hierarchy: Hierarchy, ensemble: Ensemble, block: int, rng: Generator
) -> tuple[Array, Normal, Array, Array]:
    """Proposed free forms, their normal and log prior, and the log of the Hastings ratio.

    A chain whose proposal is outside the prior is offered its own place, at a ratio of zero.
    """
    proposed, log_ratio = joint_moves.propose(ensemble.proposals, block, ensemble.free, rng)
    normal, log_prior = population_moves.normal_of(hierarchy.layout, proposed)
    outside = ~np.isfinite(log_prior)
    if outside.any():
        proposed[outside], log_ratio[outside] = ensemble.free[outside], -np.inf
        normal, log_prior = population_moves.normal_of(hierarchy.layout, proposed)
    return proposed, normal, log_prior, log_ratio


def _drift(
    hierarchy: Hierarchy, direction: Array, free: Array, log_prior: Array, rng: Generator
) -> Array:
    """A Metropolis step, in place, where only the prior objects. Returns the new log prior."""
    proposed = free + 2.4 * rng.standard_normal((CHAINS, 1)) * direction
    other = population_moves.normal_of(hierarchy.layout, proposed)[1]
    moved = other - log_prior > -rng.standard_exponential(CHAINS)
    free[moved] = proposed[moved]
    return np.where(moved, other, log_prior)


def advance(
    hierarchy: Hierarchy, ensemble: Ensemble, schedule: Schedule, rng: Generator, threads: int = 1
) -> tuple[Ensemble, Record]:
    """A sweep moves each person, then the population given the people, then both together."""
    layout, likelihoods, surrogates = hierarchy.layout, hierarchy.likelihoods, ensemble.surrogates
    free, people = ensemble.free.copy(), People(*(part.copy() for part in ensemble.people))
    proposals = ensemble.proposals._replace(size=ensemble.proposals.size.copy())
    ensemble = ensemble._replace(free=free, people=people, proposals=proposals)
    sweeps = range(schedule.first, schedule.last)
    chosen = rng.choice(len(proposals.chance), (len(sweeps), ensemble.joint), p=proposals.chance)
    waited, accepted, n_nan = np.zeros(people.waiting.shape), np.zeros(CHAINS), 0
    tried = np.zeros(len(proposals.chance))
    spent = CHAINS * len(sweeps) * int(ensemble.steps.sum())
    kept, totals, vectors = [], [], []

    normal, log_prior = population_moves.normal_of(layout, free)
    for sweep, blocks in zip(sweeps, chosen.tolist(), strict=True):
        for direction in hierarchy.idle:
            log_prior = _drift(hierarchy, direction, free, log_prior, rng)
        if hierarchy.sd_of:
            n_nan += person_moves.move(
                likelihoods, people, normal, surrogates, ensemble.steps, rng, threads=threads
            )
            waited += people.waiting
            population_moves.move(layout, free, people.vectors, normal, rng)
            normal, log_prior = population_moves.normal_of(layout, free)
        for block in blocks:
            proposed, other, other_prior, margin = offer(hierarchy, ensemble, block, rng)
            carried, evaluations = transport.carry(
                likelihoods,
                people,
                normal,
                other,
                ensemble.approximations,
                proposals.follows[block],
                surrogates,
                rng,
                threads,
            )
            margin += other_prior - log_prior + rng.standard_exponential(CHAINS)
            moved, nans = joint_moves.accept(free, people, proposed, carried, margin)
            if moved.any():
                normal, log_prior = population_moves.normal_of(layout, free)
            accepted, n_nan = accepted + moved, n_nan + nans
            spent += evaluations
            if schedule.adapt:
                tried[block] += 1
                change = np.exp(3 * (moved.mean() - _ACCEPTANCE) / (2 + tried[block]) ** 0.6)
                proposals.size[block] = min(proposals.size[block] * change, _LARGEST_STEP)
        if sweep % schedule.thin == 0:
            kept.append(free.copy())
            totals.append(people.log_likelihood.sum(axis=0))
        if sweep % schedule.thin_people == 0:
            vectors.append(people.vectors.astype(np.float32))

    record = Record(
        np.reshape(kept, (-1, *free.shape)).swapaxes(0, 1),
        np.reshape(totals, (-1, CHAINS)).T,
        np.moveaxis(np.array(vectors, np.float32).reshape(-1, *people.vectors.shape), 3, 0),
        waited.T / len(sweeps),
        accepted / chosen.size,
    )
    return ensemble._replace(
        evaluations=ensemble.evaluations + spent,
        n_nan=ensemble.n_nan + n_nan,
    ), record
