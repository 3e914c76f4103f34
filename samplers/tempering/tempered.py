"""The default sampler: independent tempered ensembles that run until they agree.

Each ensemble anneals from the prior, and is told of any mode that it missed. Then come rounds. A
round tunes the ladder and the moves, freezes them, discards one block and keeps what follows, so
its draws are an ordinary Markov chain. If a round is far from converging, it becomes warm-up for a
longer one, which learns from where the chains stuck. From the third on, each is also hotter.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from samplers.analysis.diagnostics import MAX_R_HAT, MIN_ESS, Diagnosis, quick_r_hat
from samplers.base.draws import Draws
from samplers.base.errors import require_count
from samplers.base.records import flatten, unflatten
from samplers.base.target import State, Target, Uncompiled, stream
from samplers.compute import parallel
from samplers.run import Judge, Sampler, Snapshot

if TYPE_CHECKING:
    from samplers.tempering.ensemble import Ensemble

_FIRST_CHECK = 4  # Blocks.
_FIRST_ROUND = 8  # Blocks before a round can be given up. Each round is allowed twice the last.
_CHECK_GROWTH = 1.2
_HEATING = 3.0  # How much hotter each round's ladder reaches.
_MOST_DRAWS = 512  # For each chain. Beyond it, every other draw is dropped.
_CUT_SHORT = "The budget cut the warm-up short, so the chains may have missed a mode."
_ANNEALING = 0.8  # The share of the budget at which annealing jumps to the posterior.
_SURVEY = 0.2  # The share of the remaining budget that the search for missed modes is allowed.
_BUSY_ENOUGH = 0.8  # Splitting each batch across threads wastes about the rest.


class _Progress(NamedTuple):
    piece: int = 0  # Numbers the pieces of work, each of which has its own random stream.
    round: int = 0  # 0 while annealing.
    blocks: int = 0  # Kept in this round.
    thin: int = 1
    next_check: int = 0
    give_up: bool = False
    cut_short_at: int = 0  # The budget, if it cut the annealing short.


@dataclass(frozen=True, kw_only=True)
class Tempered(Sampler):
    """Differential evolution with parallel tempering and learned proposals. It needs no tuning.

    Args:
        budget: The likelihood evaluations after which to stop, converged or not. It can be
            exceeded by one block of steps, and a run takes about 40,000 at the least.
        min_ess: The bulk and tail effective sample size to reach for every parameter.
        ensembles: How many, at least 2. They sample apart, so their agreement is evidence.
        chains: In each ensemble, at each temperature.
    """

    budget: int = 20_000_000
    min_ess: int = MIN_ESS
    ensembles: int = 2
    chains: int = 16

    name: ClassVar = "tempered"
    limits: ClassVar = ("budget", "min_ess")
    independent_chains: ClassVar = True
    remedy: ClassVar = (
        "The budget is spent. Run the same command with a larger --budget to go on from here. If "
        "that fails too, look at the traces, then try narrower priors or a simpler model."
    )

    def __post_init__(self) -> None:
        for name, least in {"budget": 1, "min_ess": MIN_ESS, "ensembles": 2, "chains": 4}.items():
            require_count(name, getattr(self, name), least)

    def describe(self) -> str:
        return (
            "differential-evolution MCMC (ter Braak 2006; ter Braak & Vrugt 2008), with proposals "
            "learned in warm-up and parallel tempering where needed (Syed, Bouchard-Côté, "
            "Deligiannidis "
            f"& Doucet 2022), in {self.ensembles} independent ensembles of {self.chains} chains "
            "that "
            f"were annealed from the prior and run to convergence or {self.budget:,} likelihood "
            "evaluations"
        )

    def snapshots(
        self,
        target: Target,
        seed: int,
        *,
        resume: Snapshot | None = None,
        judge: Judge | None = None,
        threads: int = 1,
    ) -> Iterator[Snapshot]:
        def judge_points(draws: Draws) -> Diagnosis:
            return self.diagnose(
                dict(zip(target.names, np.moveaxis(draws.points, 2, 0), strict=True)),
                draws,
                threads,
            )

        if resume is not None and 0 < resume.state["progress.cut_short_at"] < self.budget:
            resume = None  # A warm-up that was cut short is nothing to build on.
        run = _Run(self, target, seed, threads, judge or judge_points, resume)
        if resume is not None and resume.finished:
            diagnosis = run.verdict()
            if diagnosis.converged or run.evaluations >= self.budget:
                yield replace(resume, diagnosis=diagnosis)
                return
        while True:
            snapshot = run.advance()
            yield snapshot
            if snapshot.finished:
                return


class _Run:
    """The ensembles in step with each other. All that it remembers is in its snapshots."""

    def __init__(
        self,
        settings: Tempered,
        target: Target,
        seed: int,
        threads: int,
        judge: Judge,
        resume: Snapshot | None,
    ) -> None:
        from samplers.tempering import (
            annealing,
            ensemble,  # Loads Numba.
        )

        self.settings, self.whole_target, self.judge = settings, target, judge
        self.seed, self.threads = seed, threads
        self.annealing, self.steps = annealing, ensemble
        self.ensembles: list[Any] = [None] * settings.ensembles
        self.no_draws = Draws.empty(
            np.repeat(np.arange(settings.ensembles), settings.chains), len(target.names)
        )
        if resume is None:
            self.progress, self.draws = _Progress(), self.no_draws
            self.ensembles = self._each(lambda _, rng: annealing.begin(target, rng))
        else:
            self.progress = unflatten(_Progress, "progress", resume.state)
            self.draws = resume.draws
            self.ensembles = [
                ensemble.unpacked(unflatten(ensemble.Ensemble, str(n), resume.state))
                for n in range(settings.ensembles)
            ]

    @property
    def target(self) -> Target:
        """Compiled steps take a thread for each ensemble, which may leave others idle.

        With a slow target, only a long run repays compiling them.
        """
        loads = [len(each.chains.points) for each in self.ensembles]
        idle = sum(loads) / (max(loads) * self.threads) < _BUSY_ENOUGH
        if (idle or self.progress.round < 3) and getattr(self.whole_target, "slow", False):
            return Uncompiled(self.whole_target)
        return self.whole_target

    @property
    def evaluations(self) -> int:
        return sum(each.evaluations for each in self.ensembles)

    @property
    def problems(self) -> list[str]:
        return [_CUT_SHORT] if self.progress.cut_short_at else []

    def verdict(self) -> Diagnosis:
        return self.judge(self.draws).with_problems(self.problems)

    def _each(self, work: Callable[["Ensemble", np.random.Generator], Any]) -> list[Any]:
        piece = self.progress.piece
        self.progress = self.progress._replace(piece=piece + 1)
        return parallel.run(
            lambda n: work(self.ensembles[n], stream(self.seed, n, piece)),
            range(len(self.ensembles)),
            self.threads,
        )

    def advance(self) -> Snapshot:
        if any(each.betas[0] < 1 for each in self.ensembles):
            cost = len(self.ensembles) * self.annealing.STAGE_COST
            cut_short = self.evaluations + cost > _ANNEALING * self.settings.budget
            self.progress = self.progress._replace(cut_short_at=self.settings.budget * cut_short)
            self.ensembles = self._each(
                lambda each, rng: (
                    self.annealing.anneal(each, self.target, rng, cut_short)
                    if each.betas[0] < 1
                    else each
                )
            )
            return self._snapshot("warming up")
        if self.progress.round == 0 and not self.progress.cut_short_at:
            self._survey()
        if self.progress.round == 0 or self.progress.give_up:
            self._begin_round()
        self._keep_block()
        spent = self.evaluations >= self.settings.budget
        diagnosis = self._check() if self.progress.blocks >= self.progress.next_check else None
        if spent or (diagnosis and diagnosis.converged):
            return self._snapshot("done", diagnosis or self.verdict())
        return self._snapshot(f"round {self.progress.round}")

    def _survey(self) -> None:
        """Tell each ensemble of the modes that a search or another ensemble has found."""
        from samplers.tempering import survey

        first, rng = self.ensembles[0], stream(self.seed, len(self.ensembles), self.progress.piece)
        allowance = _SURVEY * (self.settings.budget - self.evaluations)
        found = survey.survey(self.target, self.ensembles, allowance, rng)
        self.ensembles[0] = first._replace(
            evaluations=first.evaluations + found.evaluations, n_nan=first.n_nan + found.n_nan
        )
        samples = [*found.samples, *(each.chains for each in self.ensembles)]
        self.ensembles = self._each(lambda each, rng: survey.adopt(each, self.target, samples, rng))

    def _begin_round(self) -> None:
        heatings, turns = max(self.progress.round - 1, 0), min(2 * self.progress.round, 6)
        parts = self.draws.points, self.draws.log_prior, self.draws.log_likelihood
        seen = State(*map(np.concatenate, parts))

        def prepare(each: "Ensemble", rng: np.random.Generator) -> "Ensemble":
            if turns:
                each = self.annealing.patch(each, self.target, seen, turns, rng)
            hottest = each.hottest / _HEATING**heatings
            return self.steps.tune(each, self.target, self.settings.chains, hottest, rng)

        self.ensembles, self.draws = self._each(prepare), self.no_draws
        self.progress = self.progress._replace(
            round=self.progress.round + 1,
            blocks=0,
            thin=1,
            next_check=_FIRST_CHECK * 2**heatings,
            give_up=False,
        )

    def _keep_block(self) -> None:
        results = self._each(lambda each, rng: self.steps.advance(each, self.target, rng))
        self.ensembles = [each for each, _ in results]
        blocks, thin = self.progress.blocks, self.progress.thin
        kept = slice(-blocks * self.steps.BLOCK % thin, None, thin)
        history = State(
            *(
                np.concatenate(parts, axis=1)
                for parts in zip(*(b.history.take(kept) for _, b in results), strict=True)
            )
        )
        acceptance = np.concatenate([block.acceptance for _, block in results])
        draws = self.draws.extended(history)._replace(
            acceptance=(blocks * self.draws.acceptance + acceptance) / (blocks + 1)
        )
        if draws.points.shape[1] > max(_MOST_DRAWS, 4 * self.settings.min_ess / len(acceptance)):
            draws, thin = draws.halved(), 2 * thin
        self.draws, self.progress = draws, self.progress._replace(blocks=blocks + 1, thin=thin)

    def _check(self) -> Diagnosis | None:
        """Judge the draws if they may pass, and decide whether to give this round up."""
        blocks = self.progress.blocks
        # R-hat² - 1 falls as one over the length of the run.
        shortfall = (quick_r_hat(self.draws.points) ** 2 - 1) / (MAX_R_HAT**2 - 1)
        diagnosis = self.verdict() if shortfall < 1 else None
        only_short = diagnosis is not None and diagnosis.mixed
        age = blocks / (_FIRST_ROUND * 2 ** (self.progress.round - 1))
        hopeless = not only_short and (age >= 3 or (age >= 1 and shortfall > 2))
        cost = blocks * self.steps.BLOCK * sum(len(each.chains.points) for each in self.ensembles)
        affordable = self.evaluations + 3 * cost < self.settings.budget
        self.progress = self.progress._replace(
            next_check=math.ceil(blocks * _CHECK_GROWTH), give_up=hopeless and affordable
        )
        return diagnosis

    def _snapshot(self, activity: str, final: Diagnosis | None = None) -> Snapshot:
        state = flatten(self.progress, "progress")
        for n, each in enumerate(self.ensembles):
            state |= flatten(self.steps.packed(each) if final and final.converged else each, str(n))
        facts = {
            "round": self.progress.round,
            "iterations": self.progress.blocks * self.steps.BLOCK,
            "thin": self.progress.thin,
            "problems": self.problems,
            "ladders": [each.betas.tolist() for each in self.ensembles],
        }
        n_nan = sum(each.n_nan for each in self.ensembles)
        return Snapshot(
            self.draws,
            self.evaluations,
            n_nan,
            final is not None,
            state,
            facts,
            activity,
            diagnosis=final,
        )
