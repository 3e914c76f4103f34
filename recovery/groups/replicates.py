"""Simulating and fitting many groups. Only a small record of each is kept, and not its draws."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.core.seeds import generator, task_seed
from bayes_aarm.core.subjects import some
from bayes_aarm.inference import estimates, layout
from bayes_aarm.inference.fitting import current_versions, fit
from bayes_aarm.inference.result import GroupFit
from bayes_aarm.inference.sampling import sample_structure
from bayes_aarm.io.identity import Identity
from bayes_aarm.pooling.structure import GroupModel
from bayes_aarm.reports import group_methods, methods
from bayes_aarm.reports.page import Verdict
from bayes_aarm.reports.results import Results, failure_lines
from bayes_aarm.studies.jobs import Job, Workplace
from bayes_aarm.studies.runner import Study
from bayes_aarm.studies.stored import ScoresFile
from recovery.groups.experiment import PREDICTOR, Experiment, draw_people
from recovery.groups.population import Population
from recovery.replicates import LOG_LIKELIHOOD, RANKED_DRAWS
from samplers.base.errors import InputError, require_count
from samplers.base.target import Array
from samplers.hierarchy import Hierarchical


@dataclass(frozen=True)
class Simulations:
    """One experiment, run many times."""

    model: Model[Any]
    experiment: Experiment
    population: Population | None
    """None draws each group from the prior."""
    effects: Sequence[str]
    """The parameters that the conditions may differ in."""
    options: Mapping[str, Any]
    """For `GroupModel`, in simulating and in fitting alike."""
    sampler: Hierarchical
    seed: int
    separate: bool = False
    """Whether to fit each person alone too."""

    def structure(self, people: Mapping[str, Dataset]) -> GroupModel:
        effects = dict.fromkeys(self.effects, PREDICTOR)
        return GroupModel(self.model, people, effects=effects, **self.options)

    def example(self) -> GroupModel:
        return self.structure(
            self.experiment.templates(self.model, generator(self.seed, "example"))
        )

    def jobs(self, n: int) -> list[Job]:
        """Anything that would stop every replicate is refused here."""
        require_count("The number of replicates", n, 1)
        example = self.example()
        if self.separate and len(example.sequences) > len(example.subjects) and self.effects:
            raise InputError(
                "A separate fit has one parameter set for a person, so it cannot be set against "
                "an effect within people."
            )
        truth = None if self.population is None else self.population.group(example).round(9)
        stored = layout.identity(example, self.sampler, self.seed)
        settings = {
            "true values": None if truth is None else truth.tolist(),
            "design": stored["data_hash"][:12],
            "criterion": self.experiment.criterion,
            "ensembles": self.sampler.ensembles,
            **{part: json.loads(stored[part]) for part in ("group", "hyperpriors")},
        }
        run = {
            self.model.label: Identity(self.model, example.people["s1"], self.seed, None, settings)
        }
        limits = {name: getattr(self.sampler, name) for name in self.sampler.limits}
        names = (f"{self.tag}replicate-{k + 1}" for k in range(n))
        return [
            Job(
                name,
                partial(self._replicate, name),
                scores=ScoresFile(
                    f"groups/{name}.json", run.copy, limits | {"separate": self.separate}
                ),
            )
            for name in names
        ]

    @property
    def tag(self) -> str:
        return f"{self.experiment.people}-people_{self.experiment.designs[0].tag}"

    def _replicate(self, name: str, place: Workplace) -> dict[str, Any]:
        rng, seed = generator(self.seed, "group", name), task_seed(self.seed, "fit group", name)
        planned = self.structure(self.experiment.templates(self.model, rng))
        fixed = None if self.population is None else self.population.group(planned)
        truth, vectors = draw_people(planned, fixed, rng)
        structure = self.structure(self.experiment.respond(planned, vectors, rng))
        result = sample_structure(
            structure,
            seed=seed,
            sampler=self.sampler,
            threads=place.threads,
            progress=place.progress,
        )
        points = planned.points(vectors[None])[0]
        errors = {"hierarchical": result.points().mean(axis=0) - points}
        record = {
            "converged": result.converged,
            "trials": float(np.mean([len(data) for data in structure.sequences])),
            "quantities": _quantities(result, truth, rng),
            "ranks": _ranks_of_people(result, points, rng),
        }
        if self.separate:
            alone, record["separate_converged"] = _separate_means(structure, seed, place)
            errors["separate"] = alone - points
        names = structure.space.names
        record["squared_errors"] = {
            method: dict(zip(names, np.nanmean(error**2, axis=0).tolist(), strict=True))
            for method, error in errors.items()
        }
        return record

    def methods(self, n: int) -> str:
        example, rng = self.example(), generator(self.seed, "example")
        truths = "drawn from the prior"
        if self.population is not None:
            pairs = zip(example.names, self.population.group(example), strict=True)
            truths = ", ".join(f"{name} = {value:.3g}" for name, value in pairs)
        return " ".join(
            [
                f"We simulated {n} groups of {self.experiment.describe(self.model, rng)}.",
                f"On the unconstrained scale, the true values were {truths}.",
                group_methods.model_sentences(example),
                group_methods.sampler_sentences(self.sampler),
                methods.software_sentence(current_versions(), self.seed),
            ]
        )


def _rank(draws: Array, truth: float, rng: Generator) -> int:
    return int(np.sum(draws < truth) + rng.integers(np.sum(draws == truth) + 1))


def _quantities(result: GroupFit, truth: Array, rng: Generator) -> list[dict[str, Any]]:
    summary, draws = result.summary(), result.group(RANKED_DRAWS)
    table = summary[["quantity", "parameter", "statistic", "mean", "sd", "hdi_low", "hdi_high"]]
    factors = estimates.contrast_table(result).set_index("parameter")["log_bayes_factor"]
    table = table.assign(
        contraction=summary["contraction"],
        truth=truth,
        rank=[_rank(own, value, rng) for own, value in zip(draws.T, truth, strict=True)],
        log_bayes_factor=table["parameter"].map(factors).where(table["statistic"] == "effect"),
    )
    return list(table.to_dict("records"))


def _ranks_of_people(result: GroupFit, points: Array, rng: Generator) -> dict[str, int]:
    """Of the first person's values, and of the log-likelihood, which tests all people at once."""
    structure = result.structure
    every = np.concatenate([points[None], result.points(RANKED_DRAWS)])
    total = np.zeros(len(every))
    for s, data in enumerate(structure.sequences):
        parts = structure.model.pointwise(structure.values(s, every[:, s]), data)
        total += np.nansum(list(parts.values()), axis=(0, 2))
    own = {f"first person's {n}": every[:, 0, k] for k, n in enumerate(structure.space.names)}
    return {n: _rank(v[1:], v[0], rng) for n, v in (own | {LOG_LIKELIHOOD: total}).items()}


def _separate_means(structure: GroupModel, seed: int, place: Workplace) -> tuple[Array, int]:
    """Each sequence's posterior mean from `fit`, on the group's scale, and how many converged."""
    means = np.full((len(structure.subjects), len(structure.space.names)), np.nan)
    converged = 0
    for person, data in enumerate(structure.people.values()):
        alone = fit(structure.model, data, seed=seed, threads=place.threads)
        converged += alone.converged
        values = alone.values(2000)
        for p in structure.space.free:
            if p.name in values:
                natural = values[p.name].reshape(-1, p.size)
                own = p.scale.unconstrain(natural).mean(axis=0)
                means[person, structure.space.coordinates[p.name]] = own
    return means[structure.person_of], converged


class Replicates(NamedTuple):
    records: dict[str, dict[str, Any]]
    """By name, in the order of their numbers."""
    failed: dict[str, str]

    @classmethod
    def run(cls, study: Study, jobs: Sequence[Job]) -> "Replicates":
        found = dict(study.run(jobs))
        return cls({job.name: found[job.name] for job in jobs if job.name in found}, study.failed)

    @property
    def converged(self) -> bool:
        return all(record["converged"] for record in self.records.values())

    def quantities(self) -> pd.DataFrame:
        """A row for each replicate and group quantity."""
        table = pd.DataFrame(
            {"replicate": name, **row, "trials": record["trials"], "converged": record["converged"]}
            for name, record in self.records.items()
            for row in record["quantities"]
        )
        return table.assign(covered=table["truth"].between(table["hdi_low"], table["hdi_high"]))

    def census(self) -> list[str]:
        unsettled = [name for name, record in self.records.items() if not record["converged"]]
        n = len(self.records)
        said = f"{n - len(unsettled)} of {n + len(self.failed)} fits converged."
        if unsettled:
            said += f" NOT CONVERGED, but counted in the results: {some(unsettled)}."
        return [said, *failure_lines(self.failed, "The fit of")]

    def nothing(self, study: Study, command: str) -> Results:
        verdict = Verdict(False, "Every fit failed.", self.census())
        return Results(verdict, {}, self.failed, False).write(study.folder, command, "Study", [])
