"""One ensemble: eight chains that share what was learned in warm-up, and their sweeps."""

from collections.abc import Sequence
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
from samplers.hierarchy.person_moves import Outcome, People
from samplers.hierarchy.surrogates import Surrogates
from samplers.hierarchy.target import Hierarchy, floored
from samplers.hierarchy.transport import Carried

CHAINS = WIDTH
_ACCEPTANCE = 0.3  # What the size of a joint move is tuned to.
_LARGEST_STEP = 2.5
_MOST_IN_A_LEAP = 64  # People's values. With more, the noise in their weights vetoes it.
_REGROUPINGS, _WIDER = 12, 2.5  # Steps for each block, and their reach in posterior sds.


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
    anchors: Sequence[Array] = ()
    """For each part, a free form that is wide enough for any that was seen, if it is to regroup."""


def offer(
    hierarchy: Hierarchy, proposals: Proposals, free: Array, block: int, rng: Generator
) -> tuple[Array, Normal, Array, Array]:
    """Proposed free forms, their normal and log prior, and the log of the Hastings ratio.

    A chain whose proposal is outside the prior is offered its own place, at a ratio of zero.
    """
    proposed, log_ratio = joint_moves.propose(proposals, block, free, rng)
    normal, log_prior = population_moves.normal_of(hierarchy.layout, proposed)
    outside = ~np.isfinite(log_prior)
    if outside.any():
        proposed[outside], log_ratio[outside] = free[outside], -np.inf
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


def _log_densities(normal: Normal, vectors: Array) -> Array:
    """(people, chains), less a constant."""
    gaps = (vectors - normal.means)[:, : len(normal.precision)].transpose(2, 0, 1)
    return np.asarray(normal.log_height - np.sum(gaps @ normal.precision.T * gaps, axis=2).T / 2)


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

    def _fresh_people(self, normal: Normal) -> Outcome:
        """An offer to everyone under this normal. Nobody moves."""
        people, q = People(*map(np.copy, self.people)), len(normal.precision)
        people.vectors[:, q:] = normal.means[:, q:]
        steps = np.ones(len(people.vectors), np.int64)
        self.spent += CHAINS * len(steps)
        given = self.hierarchy.likelihoods, people, normal, self.ensemble.surrogates, steps
        return person_moves.move(*given, self.rng, jumping=True, threads=self.threads)

    def leap(self, members: Array, log_weights: Array) -> None:
        """A fresh population with everyone drawn afresh, who may so change modes all at once."""
        if not 0 < self.hierarchy.n_people * len(self.hierarchy.sd_of) <= _MOST_IN_A_LEAP:
            return
        fresh = self.ensemble.proposals._replace(size=np.full(1, _LARGEST_STEP))
        proposed, other, other_prior, margin = offer(self.hierarchy, fresh, self.free, 0, self.rng)
        vectors, logs, weights, _ = self._fresh_people(other)
        ratio = floored(weights[:, 0]) - floored(logs) - log_weights + self.people.log_likelihood
        self._settle(proposed, Carried(vectors, logs, ratio), margin + other_prior, members, 0)

    def regroup(self, members: Array, elsewhere: Array, anchor: Array) -> Array:
        """Move the population with the classes summed out, and return what `move_people` does.

        Someone extreme is either an outlier, or a member of a population that is wider for it.
        Neither the class nor the sd can change first. `elsewhere` is the log weight that a person
        must pass to be likelier here than not. Offers are drawn under the `anchor`, which stays.
        """
        layout, proposals = self.hierarchy.layout, self.ensemble.proposals
        anchor, held = np.tile(anchor, (CHAINS, 1)), np.flatnonzero(layout.reaches_shared)
        anchor[:, held] = self.free[:, held]
        normal = population_moves.normal_of(layout, anchor)[0]
        self.outcome = offers = self._fresh_people(normal)
        vectors = np.where(members[:, None], self.people.vectors, offers.offer)
        heights = floored(np.where(members, offers.log_weights[:, 2], offers.log_weights[:, 0]))
        heights -= _log_densities(normal, vectors)

        def density(normal: Normal, log_prior: Array) -> Array:
            here = heights + _log_densities(normal, vectors)
            return np.asarray(log_prior + np.logaddexp(here, elsewhere).sum(axis=0))

        now, blocks = density(self.normal, self.log_prior), np.flatnonzero(~self.moves_shared)
        wide = proposals._replace(  # Warm-up may have seen only one of the explanations.
            whiten=proposals.whiten / _WIDER,
            root=proposals.root * _WIDER,
            size=np.ones(len(proposals.size)),
        )
        for block in np.tile(blocks, _REGROUPINGS):
            proposed, other, log_prior, margin = offer(
                self.hierarchy, wide, self.free, block, self.rng
            )
            then = density(other, log_prior)
            moved = then - now + margin > -self.rng.standard_exponential(CHAINS)
            self.free[moved], now[moved] = proposed[moved], then[moved]
        self._follow()
        return np.asarray(heights + _log_densities(self.normal, vectors))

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
            proposed, other, other_prior, margin = offer(
                self.hierarchy, proposals, self.free, block, rng
            )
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


def _sorted(
    parts: list[_Part],
    classes: Array,
    weights: Array,
    log_shares: Array,
    anchors: Sequence[Array],
    sweep: int,
) -> Array:
    """Everyone's new class. With `anchors`, the part whose turn it is regroups first."""
    odds, k = weights + log_shares, sweep // 2 % len(parts)
    if anchors and parts[k].hierarchy.sd_of:
        elsewhere = np.logaddexp.reduce(np.delete(odds, k, axis=0)) - log_shares[k]
        odds[k] = parts[k].regroup(classes == k, elsewhere, anchors[k]) + log_shares[k]
    new = np.argmax(odds + parts[0].rng.gumbel(size=odds.shape), axis=0)
    for k, part in enumerate(parts):
        part.admit((new == k) & (classes != k))
    return np.asarray(new)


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
            given = np.r_[weights, outsiders], target.log_shares(shares)
            classes = _sorted(parts, classes, *given, () if sweep % 2 else schedule.anchors, sweep)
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
