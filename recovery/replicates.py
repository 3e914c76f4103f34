"""Simulating and fitting many subjects. Recovery studies and calibration both rest on this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_aarm.core.files import natural_order
from bayes_aarm.core.model import Model
from bayes_aarm.core.seeds import generator
from bayes_aarm.core.subjects import some
from bayes_aarm.inference.fitting import current_versions, load_fit
from bayes_aarm.inference.posterior import Fit
from bayes_aarm.inference.soundness import require_sound
from bayes_aarm.io.identity import Identity
from bayes_aarm.reports import methods
from bayes_aarm.reports.page import Verdict
from bayes_aarm.reports.results import Results, failure_lines
from bayes_aarm.simulation import Design, Simulation, respond
from bayes_aarm.studies.fits import fit_in
from bayes_aarm.studies.jobs import Job, Workplace
from bayes_aarm.studies.runner import Study
from bayes_aarm.studies.stored import DrawsFile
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
class Simulations:
    """n subjects on each design."""

    model: Model[Any]
    designs: Sequence[Design]
    plan: Plan
    n: int
    sampler: Sampler
    seed: int

    def cells(self) -> Iterator[tuple[Design, int, str]]:
        for replicate in range(1, self.n + 1):
            for design in self.designs:
                yield design, replicate, f"{design.tag}replicate-{replicate}"

    def run(self, study: Study) -> "Replicates":
        require_count("The number of replicates", self.n, 1)
        for cell in islice(self.cells(), len(self.designs)):
            data = self._simulate(*cell).data
            require_sound(self.model, data)
            self.sampler.check(len(self.model.target(data).names))
        jobs = (
            Job(
                cell[2],
                partial(self._fit, *cell),
                DrawsFile.of(f"draws/{cell[2]}.h5", partial(self._identity, *cell)),
            )
            for cell in self.cells()
        )
        scores, ranks, summary = [], [], []
        correlation, fitted = pd.DataFrame(), pd.DataFrame()
        for _, result in study.run(jobs):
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
            study.failed,
        )

    def _simulate(self, design: Design, replicate: int, name: str) -> Simulation:
        return simulate_replicate(self.model, design, self.plan, self.seed, replicate, name)

    def _identity(self, design: Design, replicate: int, name: str) -> Identity:
        data = self._simulate(design, replicate, name).data
        return Identity(self.model, data, self.seed, self.sampler)

    def _fit(self, design: Design, replicate: int, name: str, place: Workplace) -> Replicate:
        simulation = self._simulate(design, replicate, name)
        run = Identity(self.model, simulation.data, self.seed, self.sampler)
        result = fit_in(place, run, f"draws/{name}.h5")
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
    study: Simulations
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
