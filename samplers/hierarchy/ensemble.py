"""One ensemble: eight chains that share what was learned in warm-up, and their sweeps."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from samplers.base.target import Array
from samplers.compute.lanes import WIDTH
from samplers.hierarchy import joint_moves, lattice, person_moves, population_moves, transport
from samplers.hierarchy.classes import Classes
from samplers.hierarchy.conditional import Normal
from samplers.hierarchy.joint_moves import Proposals
from samplers.hierarchy.lattice import Lines
from samplers.hierarchy.person_moves import People
from samplers.hierarchy.surrogates import Surrogates
from samplers.hierarchy.target import Hierarchy, floored
from samplers.hierarchy.transport import Carried

CHAINS = WIDTH
_ACCEPTANCE = 0.3  # What the size of a joint move is tuned to.
_LARGEST_STEP = 2.5
_MOST_IN_A_LEAP = 64  # People's values. With more, the noise in their weights vetoes it.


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
    lines: Lines
    repairs: Array  # (people,) how often each surrogate was learned again while draws were kept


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
    sort: bool = True
    """Whether people have classes. At first, each part learns from everyone."""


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


class State(NamedTuple):
    """One ensemble of every part of a `Classes`."""

    parts: list[Ensemble]
    classes: Array  # (people, chains)
    outsiders: Array  # (classes of outsider, people, 2) the log evidence and its error


def _with_others_redrawn(vectors: Array, members: Array, normal: Normal, rng: Generator) -> Array:
    """Those who are no members are drawn from the normal, as people without data would be."""
    rows, lanes = np.nonzero(~members)
    vectors, q = vectors.copy(), len(normal.precision)
    roots = np.linalg.cholesky(normal.precision.T).mT[lanes]
    noise = np.linalg.solve(roots, rng.standard_normal((len(rows), q, 1)))[..., 0]
    vectors[rows, :q, lanes] = normal.means[rows, :q, lanes] + noise
    return vectors


class _Part:
    """One hierarchy's chains while they move. `members` is (people, chains)."""

    def __init__(
        self, hierarchy: Hierarchy, ensemble: Ensemble, rng: Generator, threads: int
    ) -> None:
        self.hierarchy, self.rng, self.threads = hierarchy, rng, threads
        self.free, self.people = ensemble.free.copy(), People(*map(np.copy, ensemble.people))
        proposals = ensemble.proposals._replace(size=ensemble.proposals.size.copy())
        self.ensemble = ensemble._replace(free=self.free, people=self.people, proposals=proposals)
        self.waited, self.accepted = np.zeros(self.people.waiting.shape), np.zeros(CHAINS)
        self.tried = np.zeros(len(proposals.chance))
        self.moves_shared = (
            proposals.member[:, : hierarchy.n_coefficients] @ hierarchy.layout.reaches_shared
        )
        self.spent = self.n_nan = 0
        self._follow()

    def _follow(self) -> None:
        self.normal, self.log_prior = population_moves.normal_of(self.hierarchy.layout, self.free)

    def move_people(self, members: Array) -> Array:
        """Returns the log weight of each member's vector, and of an offer to each of the others."""
        if not self.hierarchy.sd_of:
            return self.people.log_likelihood
        self.outcome = outcome = person_moves.move(
            self.hierarchy.likelihoods,
            self.people,
            self.normal,
            self.ensemble.surrogates,
            self.ensemble.steps,
            self.rng,
            jumping=~members,
            threads=self.threads,
        )
        self.waited += self.people.waiting * members
        self.spent += CHAINS * int(self.ensemble.steps.sum())
        self.n_nan += int(outcome.n_nan.sum())
        return floored(np.where(members, outcome.log_weights[:, 1], outcome.log_weights[:, 0]))

    def admit(self, joining: Array) -> None:
        if self.hierarchy.sd_of:
            np.copyto(self.people.vectors, self.outcome.offer, where=joining[:, None])
            self.people.log_likelihood[joining] = floored(self.outcome.log_likelihood[joining])
            self.people.waiting[joining] = 0

    def leap(self, members: Array, log_weights: Array) -> None:
        """A fresh population with everyone drawn afresh, who may so change modes all at once."""
        (n, _, _), q, rng = self.people.vectors.shape, len(self.hierarchy.sd_of), self.rng
        if not 0 < n * q <= _MOST_IN_A_LEAP:
            return
        fresh = self.ensemble.proposals._replace(size=np.full(1, _LARGEST_STEP))
        proposed, other, other_prior, margin = offer(
            self.hierarchy, self.ensemble._replace(proposals=fresh), 0, rng
        )
        people = People(*map(np.copy, self.people))
        people.vectors[:, q:] = other.means[:, q:]
        likelihoods, surrogates = self.hierarchy.likelihoods, self.ensemble.surrogates
        vectors, logs, weights, _ = person_moves.move(
            likelihoods, people, other, surrogates, np.ones(n, np.int64), rng, jumping=True
        )
        ratio = floored(weights[:, 0]) - floored(logs) - log_weights + self.people.log_likelihood
        self._settle(proposed, Carried(vectors, logs, ratio), margin + other_prior, members, 0)
        self.spent += CHAINS * n

    def _settle(
        self, proposed: Array, carried: Carried, margin: Array, members: Array, block: int
    ) -> Array:
        """The Metropolis test of a joint move. Returns which chains moved."""
        margin = margin - self.log_prior + self.rng.standard_exponential(CHAINS)
        taken = members | self.moves_shared[block]
        moved, n_nan = joint_moves.accept(
            self.free, self.people, proposed, carried, margin, members, taken
        )
        self.n_nan += n_nan
        if moved.any():
            self._follow()
        return moved

    def move_population(self, members: Array, sweep: int) -> None:
        """Given the people, and then given lines through them, each at even intervals."""
        hierarchy, lines, rng = self.hierarchy, self.ensemble.lines, self.rng
        for direction in hierarchy.idle:  # Only the prior can object.
            proposed = self.free + 2.4 * rng.standard_normal((CHAINS, 1)) * direction
            gain = population_moves.normal_of(hierarchy.layout, proposed)[1] - self.log_prior
            moved = gain > -rng.standard_exponential(CHAINS)
            self.free[moved] = proposed[moved]
            self._follow()
        if not hierarchy.sd_of:
            return
        vectors = self.people.vectors
        if not members.all():
            vectors = _with_others_redrawn(vectors, members, self.normal, rng)
        population_moves.move(hierarchy.layout, self.free, vectors, self.normal, rng)
        before, after = np.outer([sweep, sweep + 1], lines.rate).astype(int)
        for direction in lines.directions[after > before]:
            self.n_nan += lattice.move(
                hierarchy, direction, self.free, self.people, members, rng, self.threads
            )
            self.spent += CHAINS * (lattice.PLACES - 1) * hierarchy.n_people
        self._follow()

    def move_both(self, members: Array, adapt: bool) -> None:
        ensemble, proposals, rng = self.ensemble, self.ensemble.proposals, self.rng
        blocks = np.searchsorted(proposals.chance[:-1].cumsum(), rng.random(ensemble.joint))
        for block in blocks.tolist():
            proposed, other, other_prior, margin = offer(self.hierarchy, ensemble, block, rng)
            carried = transport.carry(
                self.hierarchy.likelihoods,
                self.people,
                self.normal,
                other,
                ensemble.approximations,
                proposals.follows[block],
                self.threads,
            )
            moved = self._settle(proposed, carried, margin + other_prior, members, block)
            self.accepted += moved
            self.spent += CHAINS * int(np.count_nonzero(proposals.follows[block] != transport.STAY))
            self.tried[block] += 1
            if adapt:
                change = np.exp(3 * (moved.mean() - _ACCEPTANCE) / (2 + self.tried[block]) ** 0.6)
                proposals.size[block] = min(proposals.size[block] * change, _LARGEST_STEP)

    def moved(self) -> Ensemble:
        return self.ensemble._replace(
            evaluations=self.ensemble.evaluations + self.spent,
            n_nan=self.ensemble.n_nan + self.n_nan,
        )


def _by_chain(kept: list[Array], like: Array) -> Array:
    return np.array(kept, like.dtype).reshape(len(kept), *like.shape).swapaxes(0, 1)


def advance(
    target: Classes, state: State, schedule: Schedule, rng: Generator, threads: int = 1
) -> tuple[State, list[Record]]:
    """A sweep moves each person and their class, then each population, then both together.

    There is a record for each part, and a last one in which the shares take the place of the free
    form, and a person's class that of their vector. Its log-likelihood is that of all the data.
    """
    parts = [_Part(*pair, rng, threads) for pair in zip(target.parts, state.parts, strict=True)]
    classes, sorting = state.classes, schedule.sort and len(target.weights) > 1
    outsiders = np.broadcast_to(state.outsiders[..., :1], (*state.outsiders.shape[:2], CHAINS))
    kept: list[tuple[list[Array], ...]] = [([], [], []) for _ in range(len(parts) + 1)]

    def members(k: int) -> Array:
        return np.asarray((classes == k) | (not sorting))

    for sweep in range(schedule.first, schedule.last):
        weights = [part.move_people(members(k)) for k, part in enumerate(parts)]
        shares = target.draw_shares(classes, rng)
        if sorting:
            old, classes = classes, target.draw_classes(np.r_[weights, outsiders], shares, rng)
            for k, part in enumerate(parts):
                part.admit(members(k) & (old != k))
        for k, part in enumerate(parts):
            if sweep % 2 and not schedule.adapt:
                part.leap(members(k), weights[k])
            part.move_population(members(k), sweep)
            part.move_both(members(k), schedule.adapt)
        logs = [part.people.log_likelihood for part in parts]
        logs.append(np.take_along_axis(np.r_[logs, outsiders], classes[None], 0)[0])
        free = [*(part.free for part in parts), shares.reshape(CHAINS, -1)]
        vectors = [*(part.people.vectors for part in parts), classes[:, None]]
        for k, lists in enumerate(kept):
            if sweep % schedule.thin == 0:
                lists[0].append(free[k].copy())
                lists[1].append(logs[k].sum(axis=0))
            if sweep % schedule.thin_people == 0:
                lists[2].append(np.moveaxis(vectors[k], 2, 0).astype(np.float32))

    length = schedule.last - schedule.first
    waiting = [*(part.waited.T / length for part in parts), np.zeros(classes.T.shape)]
    accepted = [part.accepted / max(part.tried.sum(), 1) for part in parts]
    records = [
        Record(
            _by_chain(lists[0], free[k]),
            _by_chain(lists[1], np.zeros(CHAINS)),
            _by_chain(lists[2], np.moveaxis(vectors[k], 2, 0).astype(np.float32)),
            waiting[k],
            [*accepted, np.mean(accepted, axis=0)][k],
        )
        for k, lists in enumerate(kept)
    ]
    return State([part.moved() for part in parts], classes, state.outsiders), records
