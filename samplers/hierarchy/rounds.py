"""The ensembles of a run, in step with each other.

A round learns the moves, freezes them, and keeps what follows, so its draws are an ordinary Markov
chain. If a round is far from converging, it becomes warm-up for one that learns more.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from threadpoolctl import threadpool_limits

from samplers.analysis.diagnostics import MAX_R_HAT, quick_r_hat
from samplers.base.draws import Draws
from samplers.base.records import flatten, unflatten
from samplers.base.target import Array, stream
from samplers.compute import parallel
from samplers.hierarchy import effort, search, warm_up
from samplers.hierarchy.classes import Classes, stored_name
from samplers.hierarchy.ensemble import CHAINS, Ensemble, Record, Schedule, State, advance
from samplers.hierarchy.marginal import weigh_outsiders
from samplers.hierarchy.surrogates import row_of
from samplers.run import Snapshot

Map = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]

_WINDOW = 20  # Sweeps between one tuning and the next in round 0. Later rounds take more.
_WINDOWS = 3
_TRIALS = 120  # The fewest joint moves on which to choose approximations after a search.
_FIRST_BLOCK = 128  # Sweeps. A later block adds a quarter to its round,
_LONGEST_BLOCK = 5e6  # unless that would take more than about these microseconds.
_MOST_DRAWS, _MOST_DRAWS_OF_PEOPLE = 1024, 128  # For each chain. Beyond, every other is dropped.
_HOPELESS = 4.0  # How many times its length a round may still need.
_STUCK = 30.0  # Sweeps.
_STRANDED = 500  # Steps without a jump, after which a person's surrogate is learned again.
_DECISIVE = 0.2  # The influence beyond which a person of a slow group is learned again.
_MOST_TO_REGROUP = 16  # People. Among more, an extreme person is seldom in doubt.
_DOUBTFUL = 0.002  # An error in the probability of being an outlier that is worth lowering.


class Counters(NamedTuple):
    tick: int = 0  # Numbers the pieces of work, each of which has its own random stream.
    round: int = 0
    windows: int = 0  # Of tuning, done in this round.
    sweeps: int = 0  # Kept in this round.
    thin: int = 1
    thin_people: int = 1
    next_check: int = 0
    spent_before: int = 0  # Evaluations before this round began to keep draws.
    give_up: bool = False


def begin(target: Classes, _: None, rng: Generator, threads: int) -> State:
    parts, n = [warm_up.begin(part, rng, threads) for part in target.parts], target.n_people
    return State(
        parts, np.zeros((n, CHAINS), int), np.zeros((len(target.weights) - len(parts), n, 2))
    )


def _window(
    level: int, last: bool, target: Classes, state: State, rng: Generator, threads: int
) -> tuple[State, Array]:
    """And the share of the time that each person was in the last class."""
    length = _WINDOW * min(2**level, 16)
    schedule = Schedule(0, length, 1, max(length // 32, 1), adapt=True, sort=level > 0)
    state, (*records, classes) = advance(target, state, schedule, rng, threads)
    for k, (part, past) in enumerate(zip(target.parts, records, strict=True)):
        ensemble = warm_up.tune(part, state.parts[k], past, level)
        if last and level == 0:
            ensemble = warm_up.relearn(part, ensemble, past, rng, threads)
        elif last:
            trials = max(length * ensemble.joint // 3, _TRIALS if level > 1 else 0)
            ensemble = warm_up.choose_approximations(part, ensemble, trials, rng, threads)
        state.parts[k] = ensemble
    if last and level > 0:
        schedule = Schedule(0, length // 2, length, length, adapt=True)
        state = advance(target, state, schedule, rng, threads)[0]
        for k, ensemble in enumerate(state.parts):
            warm_up.require_possible(ensemble, state.classes == k)
    return state, np.mean(classes.vectors == len(target.weights) - 1, axis=(0, 1, 3))


def _in_part(k: int, work: Callable[..., Any], target: Classes, *rest: Any) -> Any:
    return work(target.parts[k], *rest)


def _weigh(
    state: State, size: int, target: Classes, people: Array, rng: Generator, threads: int
) -> list[tuple[Array, int]]:
    streams = rng.spawn(target.n_people)

    def weigh(person: int) -> tuple[Array, int]:
        known = [row_of(part.surrogates, person) for part in state.parts]
        return weigh_outsiders(target, person, known, size, streams[person])

    return parallel.run(weigh, people.tolist(), threads)


def _block(
    schedule: Schedule, target: Classes, state: State, rng: Generator, threads: int
) -> tuple[State, list[Record]]:
    return advance(target, state, schedule, rng, threads)


def _elsewhere(work: Callable[..., Any], task: tuple[Any, ...]) -> Any:
    with threadpool_limits(1):
        return work(*task)


class Run:
    """All that it remembers is in its snapshots."""

    kept: list[Record]
    """Of each part, and last of the classes."""

    def __init__(
        self,
        target: Classes,
        n_ensembles: int,
        seed: int,
        threads: int,
        map: Map | None,
        resume: Snapshot | None,
    ) -> None:
        self.target, self.seed, self.threads, self.map = target, seed, threads, map
        self.labels = np.repeat(np.arange(n_ensembles), CHAINS)
        self.counters = Counters()
        self._forget()
        if resume is None:
            self.states: list[State] = self._each(begin, [None] * n_ensembles)
            return
        state, draws, parts = resume.state, resume.draws, range(len(target.parts))
        self.counters = unflatten(Counters, "counters", state)
        self.states = [
            State(
                [unflatten(Ensemble, stored_name(str(n), k), state) for k in parts],
                state[f"{n}.classes"],
                state["outsiders"],
            )
            for n in range(n_ensembles)
        ]
        vectors = [*(state[stored_name("people", k)] for k in parts), state["classes"]]
        waiting = [*(state[stored_name("waiting", k)] for k in parts), self.kept[-1].waiting]
        self.kept = [
            Record(draws.points[..., place], draws.log_likelihood, own, waits, draws.acceptance)
            for place, own, waits in zip(target.places, vectors, waiting, strict=True)
        ]

    @property
    def ensembles(self) -> list[Ensemble]:
        return [part for state in self.states for part in state.parts]

    @property
    def evaluations(self) -> int:
        return sum(each.evaluations for each in self.ensembles)

    @property
    def _windows(self) -> int:
        """More where the chains have far to go: at first, and without people's own moves."""
        own_moves = all(part.sd_of for part in self.target.parts)
        return _WINDOWS * (2 if self.counters.round == 0 else 1) * (1 if own_moves else 2)

    @property
    def warm(self) -> bool:
        return self.counters.windows >= self._windows and not self.counters.give_up

    def _forget(self) -> None:
        chains, n = len(self.labels), self.target.n_people
        sizes = [*(part.design.shape[1] for part in self.target.parts), 1]
        self.kept = [
            Record(
                np.empty((chains, 0, place.stop - place.start)),
                np.empty((chains, 0)),
                np.empty((chains, 0, n, size), np.float32),
                np.zeros((chains, n)),
                np.zeros(chains),
            )
            for place, size in zip(self.target.places, sizes, strict=True)
        ]

    def _each(self, work: Callable[..., Any], items: list[Any], apart: bool = True) -> list[Any]:
        """Each item has its own random stream, unless they are not `apart`."""
        tick = self.counters.tick
        self.counters = self.counters._replace(tick=tick + 1)
        threads = self.threads if self.map else max(self.threads // len(items), 1)
        tasks = [
            (item, stream(self.seed, n * apart, tick), threads) for n, item in enumerate(items)
        ]
        work = partial(work, self.target)
        if self.map:
            return list(self.map(partial(_elsewhere, work), tasks))
        return parallel.run(lambda task: work(*task), tasks, self.threads)

    def _shared_out(self, work: Callable[..., Any], people: Array) -> list[Any]:
        """The results in the people's order. `work` must spawn a stream for each of the group."""
        k = len(self.states) if self.map else 1
        results = self._each(work, [people[first::k] for first in range(k)], apart=False)
        return [results[place % k][place // k] for place in range(len(people))]

    def warm_up(self) -> None:
        """The next piece of learning or tuning."""
        level = self.counters.round
        if self.counters.give_up:
            for k, part in enumerate(self.target.parts):
                if part.sd_of:
                    self._search(k, level + 1)
            self.counters = Counters(self.counters.tick, level + 1)
            self._forget()
            return
        last = self.counters.windows + 1 == self._windows
        states, outlying = zip(*self._each(partial(_window, level, last), self.states), strict=True)
        self.states = list(states)
        if last and level == 0:
            self._weigh_outsiders(np.arange(self.target.n_people), 1)
            self.counters = Counters(self.counters.tick, 1)
            return
        if level and self.counters.windows == 0 and self.target.wide:
            chance = np.mean(outlying, axis=0)
            doubt = chance * (1 - chance) * self.states[0].outsiders[-1, :, 1]
            self._weigh_outsiders(np.flatnonzero(doubt > _DOUBTFUL), 4 * min(level, 4))
        self.counters = self.counters._replace(
            windows=self.counters.windows + 1, spent_before=self.evaluations
        )

    def _weigh_outsiders(self, people: Array, size: int) -> None:
        """Every ensemble takes the same evidence, so that they have one target."""
        first, outsiders = self.states[0], self.states[0].outsiders.copy()
        if not (len(outsiders) and len(people)):
            return
        rows, spent = zip(*self._shared_out(partial(_weigh, first, size), people), strict=True)
        outsiders[:, people] = np.stack(rows, axis=1)
        first.parts[0] = first.parts[0]._replace(
            evaluations=first.parts[0].evaluations + sum(spent)
        )
        self.states = [state._replace(outsiders=outsiders) for state in self.states]

    def _learn(
        self, k: int, past: Record, people: Array, learn: Callable[..., Any], *given: Any
    ) -> list[search.Learned]:
        """Learn these people once, for every ensemble to take."""
        ensembles = [state.parts[k] for state in self.states]
        work = partial(_in_part, k, partial(learn, ensembles, past, *given))
        learned = self._shared_out(work, people)
        for n, (state, own) in enumerate(zip(self.states, ensembles, strict=True)):
            spent = sum(each.evaluations for each in learned[n :: len(ensembles)])
            state.parts[k] = own._replace(evaluations=own.evaluations + spent)
        return learned

    def _search(self, k: int, level: int) -> None:
        part, past = self.target.parts[k], self.kept[k]
        learned = self._learn(k, past, np.arange(part.n_people), search.search, level)
        for state in self.states:
            state.parts[k] = warm_up.adopt(part, state.parts[k], past, level, learned)

    def _repair(self, k: int, past: Record, decisive: Array) -> None:
        """A chain may find a narrow ridge that the search missed, and then hardly leaves it.

        A surrogate leaves the posterior as it is. Each repair of a person needs twice the wait of
        the last, or for the `decisive` twice the draws, so repairs die out.
        """
        repairs = self.states[0].parts[k].repairs
        waits = np.hstack([s.parts[k].people.waiting * (s.classes == k) for s in self.states])
        stuck = np.where(waits.max(axis=1) > _STRANDED * 2.0**repairs, waits.argmax(axis=1), -1)
        if (people := np.flatnonzero((stuck >= 0) | decisive)).size:
            found = self._learn(k, past, people, search.repair, stuck)
            learned = dict(zip(people.tolist(), found, strict=True))
            for state in self.states:
                state.parts[k] = warm_up.with_repairs(state.parts[k], learned)

    def _adapt(self, k: int, length: int) -> None:
        """After a block of this length, mend surrogates and share out the next one's work."""
        part, kept, counters = self.target.parts[k], self.kept[k], self.counters
        slowness, sweeps = effort.slowness_of(kept.free, counters.thin), counters.sweeps
        lines = self.states[0].parts[k].lines
        if doubled := sweeps.bit_length() > (sweeps - length).bit_length():
            lines = effort.lines_anew(part, lines, kept)
        lines = effort.lines_for(part, lines, slowness, length / sweeps)
        paired = kept._replace(free=kept.free[:, :: counters.thin_people // counters.thin])
        influence = effort.influence_of(part, paired, self.kept[-1].vectors[..., 0] == k, slowness)
        self._repair(k, paired, (influence > _DECISIVE) & (doubled and slowness.max() > 2 * _STUCK))
        needs = influence, kept.waiting.mean(axis=0), slowness.max()
        for state in self.states:
            own = state.parts[k]._replace(lines=lines)
            steps = effort.steps_for(part.likelihoods.costs + 0.1, own, *needs)
            state.parts[k] = own._replace(steps=steps)

    def _anchors(self) -> list[Array]:
        """The means of the kept draws, with wider sds. They settle as the draws add up."""
        counters = self.counters
        if counters.round < 2 or not counters.sweeps or self.target.n_people > _MOST_TO_REGROUP:
            return []
        anchors = [kept.free.mean(axis=(0, 1)) for kept in self.kept[:-1]]
        for anchor, part, kept in zip(anchors, self.target.parts, self.kept, strict=False):
            anchor[[*part.sd_of]] += kept.free[..., [*part.sd_of]].std(axis=(0, 1))
        return anchors

    def keep_block(self, min_ess: int) -> None:
        counters, costs = self.counters, cycle(part.likelihoods.costs for part in self.target.parts)
        sweep = sum((each.steps + each.joint) @ next(costs) for each in self.ensembles)
        longest = max(_LONGEST_BLOCK * len(self.states) / (CHAINS * sweep), 16)
        length = int(min(max(counters.sweeps // 4, _FIRST_BLOCK), longest))
        sweeps = counters.sweeps, counters.sweeps + length
        schedule = Schedule(*sweeps, counters.thin, counters.thin_people, anchors=self._anchors())
        states, records = zip(*self._each(partial(_block, schedule), self.states), strict=True)
        self.states = [*states]
        for k, (old, *own) in enumerate(zip(self.kept, *records, strict=True)):
            new = Record(*map(np.concatenate, zip(*own, strict=True)))
            free, totals, vectors = map(np.hstack, zip(old[:3], new[:3], strict=True))
            thin, thin_people, weight = counters.thin, counters.thin_people, length / schedule.last
            while free.shape[1] > max(_MOST_DRAWS, 4 * min_ess / len(free)):
                free, totals, thin = free[:, ::2], totals[:, ::2], 2 * thin
            while vectors.shape[1] > _MOST_DRAWS_OF_PEOPLE or thin_people < thin:
                vectors, thin_people = vectors[:, ::2].copy(), 2 * thin_people
            self.kept[k] = Record(
                free,
                totals,
                vectors,
                old.waiting + weight * (new.waiting - old.waiting),
                old.acceptance + weight * (new.acceptance - old.acceptance),
            )
        self.counters = self.counters._replace(
            sweeps=schedule.last, thin=thin, thin_people=thin_people
        )
        for k, part in enumerate(self.target.parts):
            if counters.round > 1 and part.sd_of:
                self._adapt(k, length)

    @property
    def _points(self) -> Array:
        return np.concatenate([each.free for each in self.kept], axis=2)

    def shortfall(self) -> float:
        """How many times its length the round needs: R-hat² - 1 falls as one over the length."""
        return (quick_r_hat(self._points) ** 2 - 1) / (MAX_R_HAT**2 - 1)

    @property
    def _longest_wait(self) -> float:
        """The most sweeps that anyone waits for a jump, on average."""
        steps = np.array([[part.steps for part in state.parts] for state in self.states])
        waiting = np.stack([each.waiting for each in self.kept[:-1]], axis=1)
        waiting = waiting.reshape(len(steps), CHAINS, *steps.shape[1:]).mean(axis=1)
        return float(np.max(waiting / np.maximum(steps, 1)))

    def plan(self, shortfall: float, only_short: bool, budget: int) -> None:
        """Set the next check, and decide whether to give this round up."""
        patience = self.evaluations / self.counters.spent_before - 1
        # Each search leaves less to learn.
        hopeless = (patience >= 1 and shortfall > _HOPELESS * self.counters.round) or (
            patience >= 2 * _HOPELESS and shortfall > 1.5
        )
        hopeless |= patience >= 8 * _HOPELESS or (patience >= 0.25 and shortfall > 8 * _HOPELESS)
        # While someone sticks, R-hat falls more slowly than that, and learning more is cheaper.
        # After the first search, repairs do that without giving up the draws.
        dear = (shortfall - 1) * patience > 1 and self.counters.round == 1
        hopeless |= patience >= 0.4 and dear and self._longest_wait > _STUCK
        self.counters = self.counters._replace(
            next_check=math.ceil(self.counters.sweeps * 1.1),
            give_up=hopeless and not only_short and 3 * self.evaluations < budget,
        )

    def draws(self) -> Draws:
        points, (_, totals, _, _, acceptance) = self._points, self.kept[-1]
        return Draws(points, self.target.log_prior(points), totals, self.labels, acceptance)

    def state(self) -> dict[str, Array]:
        state = flatten(self.counters, "counters")
        for n, each in enumerate(self.states):
            state[f"{n}.classes"] = each.classes
            for k, part in enumerate(each.parts):
                state |= flatten(part, stored_name(str(n), k))
        for k, kept in enumerate(self.kept[:-1]):
            state |= {
                stored_name("people", k): kept.vectors,
                stored_name("waiting", k): kept.waiting,
            }
        return state | {"classes": self.kept[-1].vectors, "outsiders": self.states[0].outsiders}
