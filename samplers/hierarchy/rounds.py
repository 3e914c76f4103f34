"""The ensembles of a run, in step with each other.

A round learns the moves, freezes them, and keeps what follows, so its draws are an ordinary Markov
chain. If a round is far from converging, it becomes warm-up for one that learns more.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from threadpoolctl import threadpool_limits

from samplers.analysis.diagnostics import MAX_R_HAT, quick_r_hat
from samplers.base.draws import Draws
from samplers.base.records import flatten, unflatten
from samplers.base.target import Array, stream
from samplers.compute import parallel
from samplers.hierarchy import warm_up
from samplers.hierarchy.ensemble import CHAINS, Ensemble, Record, Schedule, advance
from samplers.hierarchy.target import Hierarchy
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


def _begin(hierarchy: Hierarchy, _: None, rng: Generator, threads: int) -> Ensemble:
    return warm_up.begin(hierarchy, rng, threads)


def _window(
    level: int, last: bool, hierarchy: Hierarchy, ensemble: Ensemble, rng: Generator, threads: int
) -> Ensemble:
    length = _WINDOW * min(2**level, 16)
    schedule = Schedule(0, length, 1, max(length // 32, 1), adapt=True)
    ensemble, past = advance(hierarchy, ensemble, schedule, rng, threads)
    ensemble = warm_up.tune(hierarchy, ensemble, past, level)
    if last and level == 0:
        return warm_up.relearn(hierarchy, ensemble, past, rng, threads)
    if last:
        trials = max(length * ensemble.joint // 3, _TRIALS if level > 1 else 0)
        ensemble = warm_up.choose_approximations(hierarchy, ensemble, trials, level, rng, threads)
        schedule = Schedule(0, length // 2, length, length, adapt=True)
        ensemble = advance(hierarchy, ensemble, schedule, rng, threads)[0]
        warm_up.require_possible(ensemble)
    return ensemble


def _block(
    schedule: Schedule, hierarchy: Hierarchy, ensemble: Ensemble, rng: Generator, threads: int
) -> tuple[Ensemble, Record]:
    return advance(hierarchy, ensemble, schedule, rng, threads)


def _elsewhere(work: Callable[..., Any], task: tuple[Any, ...]) -> Any:
    with threadpool_limits(1):
        return work(*task)


class Run:
    """All that it remembers is in its snapshots."""

    def __init__(
        self,
        hierarchy: Hierarchy,
        n_ensembles: int,
        seed: int,
        threads: int,
        map: Map | None,
        resume: Snapshot | None,
    ) -> None:
        self.hierarchy, self.seed, self.threads, self.map = hierarchy, seed, threads, map
        self.labels = np.repeat(np.arange(n_ensembles), CHAINS)
        self.counters = Counters()
        self._forget()
        if resume is None:
            self.ensembles = self._each(_begin, [None] * n_ensembles)
            return
        state, draws = resume.state, resume.draws
        self.counters = unflatten(Counters, "counters", state, {})
        self.ensembles = [unflatten(Ensemble, str(n), state, {}) for n in range(n_ensembles)]
        self.kept = Record(
            draws.points, draws.log_likelihood, state["people"], state["waiting"], draws.acceptance
        )

    @property
    def evaluations(self) -> int:
        return sum(each.evaluations for each in self.ensembles)

    @property
    def _windows(self) -> int:
        """More where the chains have far to go: at first, and without people's own moves."""
        return (
            _WINDOWS * (2 if self.counters.round == 0 else 1) * (1 if self.hierarchy.sd_of else 2)
        )

    @property
    def warm(self) -> bool:
        return self.counters.windows >= self._windows and not self.counters.give_up

    def _forget(self) -> None:
        chains, (n, d, _) = len(self.labels), self.hierarchy.design.shape
        self.kept = Record(
            np.empty((chains, 0, len(self.hierarchy.names))),
            np.empty((chains, 0)),
            np.empty((chains, 0, n, d), np.float32),
            np.zeros((chains, n)),
            np.zeros(chains),
        )

    def _each(self, work: Callable[..., Any], items: list[Any]) -> list[Any]:
        tick = self.counters.tick
        self.counters = self.counters._replace(tick=tick + 1)
        threads = self.threads if self.map else max(self.threads // len(items), 1)
        tasks = [(item, stream(self.seed, n, tick), threads) for n, item in enumerate(items)]
        work = partial(work, self.hierarchy)
        if self.map:
            return list(self.map(partial(_elsewhere, work), tasks))
        return parallel.run(lambda task: work(*task), tasks, self.threads)

    def warm_up(self) -> None:
        """The next piece of learning or tuning."""
        level = self.counters.round
        if self.counters.give_up:
            if self.hierarchy.sd_of:
                self._search(level + 1)
            self.counters = Counters(self.counters.tick, level + 1)
            self._forget()
            return
        last = self.counters.windows + 1 == self._windows
        self.ensembles = self._each(partial(_window, level, last), self.ensembles)
        if last and level == 0:
            self.counters = Counters(self.counters.tick, 1)
        else:
            self.counters = self.counters._replace(
                windows=self.counters.windows + 1, spent_before=self.evaluations
            )

    def _search(self, level: int) -> None:
        """Each ensemble learns some of the people, and all of them take what was learned."""
        n, k = self.hierarchy.n_people, len(self.ensembles)
        work = partial(warm_up.search, self.ensembles, self.kept, level)
        parts = self._each(work, [range(first, n, k) for first in range(k)])
        learned = [parts[person % k][person // k] for person in range(n)]
        spent = [sum(each.evaluations for each in part) for part in parts]
        self.ensembles = [
            warm_up.adopt(self.hierarchy, ensemble, self.kept, level, learned, own)
            for ensemble, own in zip(self.ensembles, spent, strict=True)
        ]

    def keep_block(self, min_ess: int) -> None:
        counters, costs = self.counters, self.hierarchy.likelihoods.costs
        sweep = CHAINS * max((each.steps + each.joint) @ costs for each in self.ensembles)
        length = int(min(max(counters.sweeps // 4, _FIRST_BLOCK), max(_LONGEST_BLOCK / sweep, 16)))
        schedule = Schedule(
            counters.sweeps, counters.sweeps + length, counters.thin, counters.thin_people
        )
        results = self._each(partial(_block, schedule), self.ensembles)
        self.ensembles, records = [each for each, _ in results], [each for _, each in results]
        new, old = Record(*map(np.concatenate, zip(*records, strict=True))), self.kept
        free, totals, vectors = (np.hstack(pair) for pair in zip(old[:3], new[:3], strict=True))
        thin, thin_people, weight = counters.thin, counters.thin_people, length / schedule.last
        while free.shape[1] > max(_MOST_DRAWS, 4 * min_ess / len(free)):
            free, totals, thin = free[:, ::2], totals[:, ::2], 2 * thin
        while vectors.shape[1] > _MOST_DRAWS_OF_PEOPLE or thin_people < thin:
            vectors, thin_people = vectors[:, ::2].copy(), 2 * thin_people
        self.kept = Record(
            free,
            totals,
            vectors,
            old.waiting + weight * (new.waiting - old.waiting),
            old.acceptance + weight * (new.acceptance - old.acceptance),
        )
        self.counters = self.counters._replace(
            sweeps=schedule.last, thin=thin, thin_people=thin_people
        )

    def shortfall(self) -> float:
        """How many times its length the round needs: R-hat² - 1 falls as one over the length."""
        return (quick_r_hat(self.kept.free) ** 2 - 1) / (MAX_R_HAT**2 - 1)

    @property
    def _longest_wait(self) -> float:
        """The most sweeps that anyone waits for a jump, on average."""
        steps = np.maximum([each.steps for each in self.ensembles], 1)
        return float(np.max(self.kept.waiting.reshape(len(steps), CHAINS, -1).mean(axis=1) / steps))

    def plan(self, shortfall: float, only_short: bool, budget: int) -> None:
        """Set the next check, and decide whether to give this round up."""
        patience = self.evaluations / self.counters.spent_before - 1
        hopeless = (patience >= 1 and shortfall > _HOPELESS) or (
            patience >= 2 * _HOPELESS and shortfall > 1.5
        )
        hopeless |= patience >= 8 * _HOPELESS or (patience >= 0.25 and shortfall > 8 * _HOPELESS)
        # While someone sticks, R-hat falls more slowly than that, and learning more is cheaper.
        # Each search leaves less to learn.
        dear = (shortfall - 1) * patience > 2 * self.counters.round - 1
        hopeless |= patience >= 0.4 and dear and self._longest_wait > _STUCK
        self.counters = self.counters._replace(
            next_check=math.ceil(self.counters.sweeps * 1.1),
            give_up=hopeless and not only_short and 3 * self.evaluations < budget,
        )

    def draws(self) -> Draws:
        free, totals, _, _, acceptance = self.kept
        return Draws(free, self.hierarchy.log_prior(free), totals, self.labels, acceptance)

    def state(self) -> dict[str, Array]:
        state = flatten(self.counters, "counters", {})
        for n, each in enumerate(self.ensembles):
            state |= flatten(each, str(n), {})
        return state | {"people": self.kept.vectors, "waiting": self.kept.waiting}
