"""Fitting a group into a folder."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.core.seeds import task_seed
from bayes_aarm.inference import storage
from bayes_aarm.inference.result import GroupFit
from bayes_aarm.inference.sampling import sample_structure
from bayes_aarm.pooling.structure import GroupModel
from bayes_aarm.reports.group_fit import GroupResults, report_group
from bayes_aarm.reports.page import Verdict
from bayes_aarm.studies.cluster import map_on
from bayes_aarm.studies.fits import check_subjects
from bayes_aarm.studies.jobs import Job, Workplace
from bayes_aarm.studies.runner import Study
from bayes_aarm.studies.stored import DrawsFile
from bayes_aarm.studies.workers import Workers
from samplers.base.errors import require_kind
from samplers.hierarchy import Hierarchical

_DRAWS = "group.h5"


def fit_group(
    model: Model[Any],
    people: Mapping[str, Dataset],
    out: str | Path | None = None,
    *,
    effects: Mapping[str, str] | None = None,
    shared: str | Iterable[str] = (),
    correlated: str | Iterable[Any] = (),
    hyperpriors: Mapping[str, str] | None = None,
    seed: int = 0,
    sampler: Hierarchical | None = None,
    overwrite: bool = False,
    workers: Workers | None = None,
) -> GroupResults:
    """Fit everyone in one hierarchical model, and write draws, tables, figures and `report.html`.

    A stored run is resumed, and a finished one is not sampled again. The result's `fit` holds the
    draws.

    Args:
        effects: A formula for each parameter that has effects, such as `{"gamma0": "C(type)"}`.
            Read the data with those columns as `predictors`.
        shared: Parameters with one value for everyone, or `"all"`.
        correlated: Blocks of parameters that may correlate across people, such as
            `[["gamma0", "theta"]]`, or `"all"`.
        hyperpriors: Replacements, such as `{"sd": "halfcauchy(1)", "mean[eta]": "normal(0, 2)"}`.
        workers: With a dask client, each ensemble runs on a worker of its own.
    """
    people, sampler = check_subjects(people, [model]), group_sampler(sampler)
    structure = GroupModel(
        model,
        people,
        effects=effects,
        shared=shared,
        correlated=correlated,
        hyperpriors=hyperpriors,
    )
    task_seed(seed)
    client = None
    if isinstance(workers, Workers):  # The run is led from here, and only its ensembles travel.
        client, workers = workers.client, replace(workers, client=None)
    spread = None if client is None else map_on(client)
    job = Job(
        "the group",
        partial(sample_into, _DRAWS, structure, sampler, seed, spread=spread),
        draws_file(_DRAWS, structure, sampler, seed),
    )
    asked = {"model": model, "people": people, "seed": seed, "sampler": sampler}
    with Study("fit-group", out, workers, overwrite, **asked, **structure.options()) as study:
        if fit := dict(study.run([job])).get(job.name):
            return report_group(fit, [*people.warnings, *people.notes], study.folder)
        verdict = Verdict(False, f"FAILED. {study.failed[job.name]}")
        results = GroupResults(verdict, {}, study.failed, False)
        results.write(study.folder, "fit-group", f"Group fit of {model.label}", [])
        return results


def group_sampler(sampler: Hierarchical | None) -> Hierarchical:
    sampler = Hierarchical() if sampler is None else sampler
    require_kind("A group's sampler", sampler, Hierarchical, "ba.Hierarchical(budget=1_000_000)")
    return sampler


def draws_file(path: str, structure: GroupModel, sampler: Hierarchical, seed: int) -> DrawsFile:
    def require_same(file: Path) -> None:
        storage.resumable(file, structure, sampler, seed)

    return DrawsFile(path, require_same)


def sample_into(
    path: str,
    structure: GroupModel,
    sampler: Hierarchical,
    seed: int,
    place: Workplace,
    spread: Callable[..., Any] | None = None,
) -> GroupFit:
    return sample_structure(
        structure,
        seed=seed,
        sampler=sampler,
        path=place.folder / path,
        threads=1 if spread else place.threads,
        progress=place.progress,
        map=spread,
    )
