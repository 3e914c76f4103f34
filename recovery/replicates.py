"""Simulating and fitting many subjects. Recovery studies and calibration both rest on this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_aarm.core.files import natural_order
from bayes_aarm.core.model import Model
from bayes_aarm.core.seeds import generator
from bayes_aarm.inference.fitting import current_versions, fit, load_fit, require_same
from bayes_aarm.inference.posterior import Fit, identity
from bayes_aarm.reports import methods
from bayes_aarm.reports.group import Results, failure_lines, some
from bayes_aarm.reports.page import Verdict
from bayes_aarm.simulation import Design, Simulation, respond
from bayes_aarm.studies.workers import Task, Workers, Workplace
from recovery.scores import score
from recovery.truths import Plan
from samplers.base.errors import require_count
from samplers.run import Sampler

RANKED_DRAWS = 255
"""Few enough, against thousands of effective draws, to be nearly independent."""
LOG_LIKELIHOOD = "log_likelihood"


def simulate_replicate(
    model: Model[Any], design: Design, plan: Plan, seed: int, replicate: int, name: str
) -> Simulation:
    rng = generator(seed, "replicate", name)
    template = design.template(model, rng).renamed(name)
    return respond(model, plan.draw(model, template, seed, replicate), template, rng)


class Replicate(NamedTuple):
    """What is kept of one fit: a few kilobytes, whatever its draws weigh."""

    scores: list[dict[str, Any]]
    ranks: list[dict[str, Any]]
    summary: list[dict[str, Any]]
    correlation: pd.DataFrame


@dataclass(frozen=True)
class Study:
    model: Model[Any]
    designs: Sequence[Design]
    plan: Plan
    n: int
    sampler: Sampler
    seed: int
    overwrite: bool

    def cells(self) -> Iterator[tuple[Design, int, str]]:
        for replicate in range(1, self.n + 1):
            for design in self.designs:
                yield design, replicate, f"{design.tag}replicate-{replicate}"

    def run(self, folder: Path, workers: Workers) -> "Replicates":
        require_count("The number of replicates", self.n, 1)
        for design, replicate, name in self.cells():
            path = folder / "draws" / f"{name}.h5"
            if replicate == 1 or (path.exists() and not self.overwrite):
                data = simulate_replicate(
                    self.model, design, self.plan, self.seed, replicate, name
                ).data
                self.sampler.check(len(self.model.target(data).names))
                if path.exists() and not self.overwrite:
                    require_same(path, identity(self.model, data, self.sampler, self.seed))
        tasks = (
            Task(cell[2], partial(self._fit, *cell), (f"draws/{cell[2]}.h5",))
            for cell in self.cells()
        )
        scores, ranks, summary, failed = [], [], [], {}
        correlation, fitted = pd.DataFrame(), pd.DataFrame()
        for name, result, error in workers.run(tasks, self.n * len(self.designs), folder):
            if error is not None:
                failed[name] = error
                continue
            scores += result.scores
            ranks += result.ranks
            summary += result.summary
            correlation = correlation.add(result.correlation, fill_value=0)
            fitted = fitted.add(result.correlation.notna().astype(int), fill_value=0)
        summary.sort(key=lambda row: natural_order(row["subject"]))
        return Replicates(
            self,
            _in_order(scores),
            _in_order(ranks),
            pd.DataFrame(summary),
            correlation / fitted,
            failed,
        )

    def _fit(self, design: Design, replicate: int, name: str, place: Workplace) -> Replicate:
        simulation = simulate_replicate(self.model, design, self.plan, self.seed, replicate, name)
        result = fit(
            self.model,
            simulation.data,
            seed=self.seed,
            sampler=self.sampler,
            overwrite=self.overwrite,
            path=place.folder / "draws" / f"{name}.h5",
            threads=place.threads,
            progress=place.progress,
        )
        space, rng = result.space, generator(self.seed, "ties", name)
        rate = design.fixation_rate if design.fixation_rate is not None else np.nan
        about = {
            "converged": result.converged,
            **simulation.flags,
            "trials": len(simulation.data),
            "fixation_rate": rate,
        }

        likelihood = self.model.likelihood(simulation.data, space)
        true, drawn = (
            space.columns(values) | {LOG_LIKELIHOOD: likelihood(values)}
            for values in (
                space.values(simulation.parameters),
                result.values(RANKED_DRAWS),
            )
        )
        ranks = [
            {
                "replicate": replicate,
                "parameter": quantity,
                "rank": int(
                    np.sum(draws < true[quantity])
                    + rng.integers(np.sum(draws == true[quantity]) + 1)
                ),
                "n_draws": len(draws),
                **about,
            }
            for quantity, draws in drawn.items()
        ]
        scores = score(result, simulation.parameters, replicate).assign(**about).to_dict("records")
        return Replicate(
            scores,
            ranks,
            result.summary().to_dict("records"),
            pd.DataFrame(result.unbounded).corr(),
        )


def _in_order(rows: list[dict[str, Any]]) -> pd.DataFrame:
    if not rows:
        return pd.DataFrame(
            columns=["replicate", "parameter", "converged", "trials", "fixation_rate"]
        )
    return pd.DataFrame(rows).sort_values(
        ["trials", "fixation_rate", "replicate"], kind="stable", ignore_index=True
    )


class Replicates(NamedTuple):
    study: Study
    scores: pd.DataFrame
    ranks: pd.DataFrame
    summary: pd.DataFrame
    correlation: pd.DataFrame
    """Between parameters within a posterior, averaged over replicates."""
    failed: dict[str, str]

    @property
    def converged(self) -> bool:
        return bool(self.scores["converged"].all())

    def census(self) -> list[str]:
        """Sentences that count the replicates which were not typical. None is left out."""
        fits = self.scores.drop_duplicates(["replicate", "trials", "fixation_rate"])
        said = [f"{int(fits['converged'].sum())} of {len(fits) + len(self.failed)} fits converged."]
        if not self.converged:
            unsettled = self.summary["subject"][~self.summary["converged"]].unique()
            said[0] += f" NOT CONVERGED, but counted in the results: {some(list(unsettled))}."
        for flag, meaning in self.study.model.flag_meanings.items():
            if flag in fits and fits[flag].any():
                said.append(f"In {int(fits[flag].sum())} of the simulated subjects, {meaning}.")
        return [*said, *self.study.plan.notes, *failure_lines(self.failed, "The fit of")]

    def example(self, folder: Path) -> tuple[Fit, dict[str, Any]]:
        """The first replicate that was fitted, with its true values."""
        study = self.study
        design, replicate, name = next(cell for cell in study.cells() if cell[2] not in self.failed)
        truth = simulate_replicate(
            study.model, design, study.plan, study.seed, replicate, name
        ).parameters
        return load_fit(folder / "draws" / f"{name}.h5", model=study.model), truth

    def nothing(self, folder: Path, command: str) -> Results:
        """The results when every fit failed."""
        return Results(Verdict(False, "Every fit failed.", self.census()), {}, self.failed).write(
            folder, command, "Study", []
        )

    def methods(self) -> str:
        study = self.study
        templates = [
            design.template(study.model, generator(study.seed, "example"))
            for design in study.designs
        ]
        designs = "; ".join(
            design.describe(each) for design, each in zip(study.designs, templates, strict=True)
        )
        return " ".join(
            [
                f"We simulated {study.n} subjects on {designs}. True values were "
                f"{study.plan.description}.",
                methods.model_sentences(
                    study.model, max(templates, key=lambda t: len(study.model.space(t).names))
                ),
                methods.sampler_sentences(study.sampler),
                methods.software_sentence(current_versions(), study.seed),
            ]
        )
