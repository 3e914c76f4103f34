"""The one loop: draw a truth, simulate, fit and score, for each replicate. Then report."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_aarm.core.model import Model
from bayes_aarm.core.subjects import some
from bayes_aarm.inference.fitting import current_versions
from bayes_aarm.pooling.joint import Joint
from bayes_aarm.reports import methods
from bayes_aarm.reports.page import Section, Verdict
from bayes_aarm.reports.results import Results, failure_lines
from bayes_aarm.studies.jobs import Job, Workplace
from bayes_aarm.studies.runner import Study
from samplers.base.errors import require_count


class Replicate(NamedTuple):
    number: int
    name: str
    joint: Any
    """The model with the simulated data, pooled as they are to be fitted."""
    truth: Any


@dataclass(frozen=True)
class Source(ABC):
    """One kind of replicate: where its truth comes from, and how it is fitted and scored."""

    model: Model[Any]
    sampler: Any
    seed: int

    @abstractmethod
    def name(self, number: int) -> str: ...

    @abstractmethod
    def jobs(self, n: int) -> list[Job]:
        """Each with the file that keeps it. Whatever would stop all of them is refused here."""

    @abstractmethod
    def simulate(self, number: int) -> Replicate: ...

    @abstractmethod
    def fit(self, replicate: Replicate, place: Workplace) -> Any: ...

    @abstractmethod
    def score(self, fit: Any, replicate: Replicate, place: Workplace) -> Any:
        """What is kept of a fit: a few kilobytes, whatever its draws weigh."""

    def tables(self, name: str, score: Any) -> dict[str, Any]:
        """A replicate's rows of each table. One of the tables is called `scores`."""
        return dict(score)

    def run(self, number: int, place: Workplace) -> Any:
        replicate = self.simulate(number)
        return self.score(self.fit(replicate, place), replicate, place)

    def job(self, number: int, **files: Any) -> Job:
        return Job(self.name(number), partial(self.run, number), **files)


class Scored(NamedTuple):
    """All the replicates of a study."""

    sources: Sequence[Any]
    n: int
    """Of each source."""
    replicates: dict[str, dict[str, Any]]
    """The tables of each one that did not fail, by name."""
    failed: dict[str, str]
    folder: Path

    def table(self, name: str) -> pd.DataFrame:
        return pd.concat([each[name] for each in self.replicates.values()], ignore_index=True)

    @property
    def unsettled(self) -> list[str]:
        scores = {name: each["scores"] for name, each in self.replicates.items()}
        return [name for name, rows in scores.items() if not np.all(rows.get("converged", True))]

    def census(self) -> list[str]:
        """Sentences that count the replicates which were not typical. None is left out."""
        unsettled, n = self.unsettled, len(self.replicates)
        said = [f"{n - len(unsettled)} of {n + len(self.failed)} fits converged."]
        if unsettled:
            said[0] += f" NOT CONVERGED, but counted in the results: {some(unsettled)}."
        for flag, meaning in self.sources[0].model.flag_meanings.items():
            if raised := sum(np.any(t["scores"].get(flag)) for t in self.replicates.values()):
                said.append(f"In {raised} of the simulated subjects, {meaning}.")
        return [*said, *self.sources[0].notes]

    def methods(self, sources: Sequence[Any]) -> str:
        """How the replicates of these sources were simulated and fitted."""
        richest: Joint = max((each.example for each in sources), key=lambda j: len(j.names))
        simulated = "; ".join(f"{self.n} {each.describe()}" for each in sources)
        return (
            f"We simulated {simulated}. True values were {sources[0].describe_truths()}. "
            f"{methods.model_sentences(richest)} {methods.sampler_sentences(sources[0].sampler)}"
        )


class Findings(NamedTuple):
    """What a study makes of its scores."""

    verdict: Verdict
    tables: dict[str, pd.DataFrame]
    highlights: pd.DataFrame | None
    sections: list[Section]
    methods: str = ""
    passed: bool = True
    """If not, the results count as those of fits that did not converge."""


class Loop(Study):
    """A study whose jobs are replicates."""

    def replicate(
        self, title: str, sources: Sequence[Source], n: int, judge: Callable[[Scored], Findings]
    ) -> Results:
        """Run n replicates of each source, in turn, and report what `judge` finds."""
        require_count("The number of replicates", n, 1)
        rounds = zip(*(source.jobs(n) for source in sources), strict=True)
        jobs = [pair for each in rounds for pair in zip(sources, each, strict=True)]
        with self:
            found = dict(self.run(job for _, job in jobs))
            done = {j.name: s.tables(j.name, found[j.name]) for s, j in jobs if j.name in found}
            scored = Scored(sources, n, done, self.failed, self.folder)
            nothing = Findings(Verdict(False, "Every fit failed."), {}, None, [], passed=False)
            return self._write(title, scored, judge(scored) if done else nothing)

    def _write(self, title: str, scored: Scored, findings: Findings) -> Results:
        verdict, tables, highlights, sections, paragraph, passed = findings
        details = [*verdict.details, *failure_lines(self.failed, "The fit of")]
        verdict = verdict._replace(good=verdict.good and not self.failed, details=details)
        if paragraph:
            software = methods.software_sentence(current_versions(), scored.sources[0].seed)
            sections.append(Section("Methods", [f"{paragraph} {software}"]))
        results = Results(verdict, tables, self.failed, passed and not scored.unsettled, highlights)
        return results.write(self.folder, self._kind.removesuffix("-many"), title, sections)
