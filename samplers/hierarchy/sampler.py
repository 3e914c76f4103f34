"""The hierarchical sampler's settings, and when a run stops."""

from collections import deque
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from samplers.analysis.diagnostics import MIN_ESS, Diagnosis, diagnose
from samplers.base.draws import Draws
from samplers.base.errors import require_count
from samplers.base.target import Array
from samplers.hierarchy.sites import Sites
from samplers.hierarchy.target import Hierarchy
from samplers.run import Snapshot

if TYPE_CHECKING:
    from samplers.hierarchy.rounds import Map


@dataclass(frozen=True, kw_only=True)
class Hierarchical:
    """Metropolis within Gibbs, with proposals learned for each person. It needs no tuning.

    Args:
        budget: The likelihood evaluations for each person, on average, after which to stop,
            converged or not. A run takes about 25,000 at the least.
        min_ess: The bulk and tail effective sample size to reach for every group quantity.
        ensembles: How many, at least 2, each of 8 chains. They share nothing, so their agreement
            is evidence.
    """

    budget: int = 10_000_000
    min_ess: int = MIN_ESS
    ensembles: int = 2

    name: ClassVar = "hierarchical"
    limits: ClassVar = ("budget", "min_ess")
    """The settings that say when to stop. A stored run can be resumed with others."""
    remedy: ClassVar = (
        "The budget is spent. Run the same command with a larger --budget to go on from here. If "
        "that fails too, share the parameters that mix worst, or try a simpler model."
    )

    def __post_init__(self) -> None:
        for name, least in {"budget": 1, "min_ess": MIN_ESS, "ensembles": 2}.items():
            require_count(name, getattr(self, name), least)

    def describe(self) -> str:
        """For a methods section, to follow "sampled with"."""
        return (
            "Metropolis-within-Gibbs MCMC, with mixture proposals for each person that were "
            "learned in warm-up, and joint moves of the group and its people, in "
            f"{self.ensembles} independent ensembles of 8 chains that were run to convergence or "
            f"{self.budget:,} likelihood evaluations a person"
        )

    def settings(self) -> dict[str, Any]:
        return {"name": self.name, **asdict(self)}

    def diagnose(self, hierarchy: Hierarchy, draws: Draws, threads: int = 1) -> Diagnosis:
        """Diagnostics of the group's quantities."""
        columns = np.moveaxis(hierarchy.to_group(draws.points), 2, 0)
        return diagnose(
            dict(zip(hierarchy.names, columns, strict=True)),
            draws.ensemble,
            independent=True,
            min_ess=self.min_ess,
            threads=threads,
        )

    def snapshots(
        self,
        hierarchy: Hierarchy,
        seed: int,
        *,
        resume: Snapshot | None = None,
        threads: int = 1,
        map: "Map | None" = None,
    ) -> Iterator[Snapshot]:
        """Run, yielding at least the finished snapshot. Its draws are in the free form.

        `map(function, items)` may run each ensemble's next piece of work in another process, on
        `threads` threads. The draws depend on neither.
        """
        from samplers.hierarchy.rounds import Run  # Loads Numba.

        run = Run(hierarchy, self.ensembles, seed, threads, map, resume)
        budget = self.budget * hierarchy.n_people

        def snapshot(draws: Draws, activity: str, final: Diagnosis | None = None) -> Snapshot:
            names = ("round", "sweeps", "thin", "thin_people")
            return Snapshot(
                draws,
                run.evaluations,
                sum(each.n_nan for each in run.ensembles),
                final is not None,
                run.state(),
                {name: getattr(run.clock, name) for name in names},
                activity,
                diagnosis=final,
            )

        if resume is not None and resume.finished:
            stored = self.diagnose(hierarchy, resume.draws, threads)
            if stored.converged or run.evaluations >= budget:
                yield replace(resume, diagnosis=stored)
                return
        while True:
            while not run.warm:
                run.warm_up()
                yield snapshot(run.draws(), "warming up")
            run.keep_block(self.min_ess)
            draws, diagnosis, spent = run.draws(), None, run.evaluations >= budget
            if run.clock.sweeps >= run.clock.next_check:
                if (shortfall := run.shortfall()) < 1:
                    diagnosis = self.diagnose(hierarchy, draws, threads)
                run.plan(shortfall, diagnosis is not None and diagnosis.mixed, budget)
            if spent or (diagnosis and diagnosis.converged):
                yield snapshot(draws, "done", diagnosis or self.diagnose(hierarchy, draws, threads))
                return
            yield snapshot(draws, f"round {run.clock.round}")

    def sample(self, hierarchy: Hierarchy, seed: int = 0, *, threads: int = 1) -> Snapshot:
        """Run to the end."""
        return deque(self.snapshots(hierarchy, seed, threads=threads), maxlen=1)[0]


def people_draws(snapshot: Snapshot) -> tuple[Array, Array]:
    """Everyone's vectors, (chains, n, people, Q), and which of the group's draws they go with."""
    vectors, facts = snapshot.state["people"], snapshot.facts
    return vectors, np.arange(vectors.shape[1]) * (facts["thin_people"] // facts["thin"])


def site_of(snapshot: Snapshot, person: int) -> Sites:
    """The sum of the sites that the ensembles learned for one person."""
    parts = []
    for n in np.unique(snapshot.draws.ensemble).tolist():
        count, *others = (snapshot.state[f"{n}.sites.{name}"][person] for name in Sites._fields)
        parts.append([part[:count] for part in others])
    joined = [np.concatenate(each)[None] for each in zip(*parts, strict=True)]
    return Sites(np.array([joined[0].shape[1]]), *joined)
