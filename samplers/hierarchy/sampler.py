"""The hierarchical sampler's settings, and when a run stops."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from samplers.analysis.diagnostics import MIN_ESS, Diagnosis
from samplers.base.draws import Draws
from samplers.base.errors import require_count
from samplers.base.target import Array
from samplers.hierarchy.classes import Classes, stored_name
from samplers.hierarchy.surrogates import Surrogates
from samplers.run import Judge, Sampler, Snapshot

if TYPE_CHECKING:
    from samplers.hierarchy.rounds import Map


@dataclass(frozen=True, kw_only=True)
class Hierarchical(Sampler):
    """Metropolis within Gibbs, with proposals learned for each person. It needs no tuning.

    Args:
        budget: The likelihood evaluations for each person, on average, after which to stop,
            converged or not. A run takes about 25,000 at the least.
        min_ess: The bulk and tail effective sample size to reach for every population quantity.
        ensembles: How many, at least 2, each of 8 chains. They start apart and move
            independently, so their agreement is evidence.
    """

    budget: int = 10_000_000
    min_ess: int = MIN_ESS
    ensembles: int = 2

    name: ClassVar = "hierarchical"
    limits: ClassVar = ("budget", "min_ess")
    independent_chains: ClassVar = True
    remedy: ClassVar = (
        "The budget is spent. Run the same command with a larger --budget to go on from here. If "
        "that fails too, share the parameters that mix worst, or try a simpler model."
    )

    def __post_init__(self) -> None:
        for name, least in {"budget": 1, "min_ess": MIN_ESS, "ensembles": 2}.items():
            require_count(name, getattr(self, name), least)

    def describe(self) -> str:
        return (
            "Metropolis-within-Gibbs MCMC, with mixture proposals for each person that were "
            "learned in warm-up, and joint moves of the population and its people, in "
            f"{self.ensembles} independent ensembles of 8 chains that were run to convergence or "
            f"{self.budget:,} likelihood evaluations a person"
        )

    def snapshots(
        self,
        target: Any,
        seed: int,
        *,
        resume: Snapshot | None = None,
        judge: Judge | None = None,
        threads: int = 1,
        map: "Map | None" = None,
    ) -> Iterator[Snapshot]:
        """The target is a `Hierarchy` or some `Classes`, and the draws are in its free form.

        `map(function, items)` may run each ensemble's next piece of work in another process, on
        `threads` threads. The draws depend on neither.
        """
        from samplers.hierarchy.rounds import Run  # Loads Numba.

        judge = judge or (lambda draws: self.diagnose(target.columns(draws), draws, threads))
        classes = target if isinstance(target, Classes) else Classes((target,))
        run = Run(classes, self.ensembles, seed, threads, map, resume)
        budget = self.budget * target.n_people

        def snapshot(draws: Draws, activity: str, final: Diagnosis | None = None) -> Snapshot:
            names = ("round", "sweeps", "thin", "thin_people")
            return Snapshot(
                draws,
                run.evaluations,
                sum(each.n_nan for each in run.ensembles),
                final is not None,
                run.state(),
                {name: getattr(run.counters, name) for name in names},
                activity,
                diagnosis=final,
            )

        if resume is not None and resume.finished:
            stored = judge(resume.draws)
            if stored.converged or run.evaluations >= budget:
                yield replace(resume, diagnosis=stored)
                return
        while True:
            while not run.warm:
                run.warm_up()
                yield snapshot(run.draws(), "warming up")
            run.keep_block(self.min_ess)
            draws, diagnosis, spent = run.draws(), None, run.evaluations >= budget
            if run.counters.sweeps >= run.counters.next_check:
                if (shortfall := run.shortfall()) < 1:
                    diagnosis = judge(draws)
                run.plan(shortfall, diagnosis is not None and diagnosis.mixed, budget)
            if spent or (diagnosis and diagnosis.converged):
                yield snapshot(draws, "done", diagnosis or judge(draws))
                return
            after = "searching for modes after " * run.counters.give_up
            yield snapshot(draws, f"{after}round {run.counters.round}")


def people_draws(snapshot: Snapshot, part: int = 0) -> tuple[Array, Array]:
    """Everyone's vectors, (chains, n, people, Q), and which population draws they go with."""
    vectors, facts = snapshot.state[stored_name("people", part)], snapshot.facts
    return vectors, np.arange(vectors.shape[1]) * (facts["thin_people"] // facts["thin"])


def surrogate_of(snapshot: Snapshot, person: int, part: int = 0) -> Surrogates:
    """The sum of the surrogates that the ensembles learned for one person."""
    parts = []
    for n in np.unique(snapshot.draws.ensemble).tolist():
        prefix = stored_name(str(n), part)
        count, *others = (
            snapshot.state[f"{prefix}.surrogates.{name}"][person] for name in Surrogates._fields
        )
        parts.append([each[:count] for each in others])
    joined = [np.concatenate(each)[None] for each in zip(*parts, strict=True)]
    return Surrogates(np.array([joined[0].shape[1]]), *joined)
