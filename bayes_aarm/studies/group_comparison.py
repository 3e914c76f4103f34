"""Comparing groups' models, and sets of effects, by leaving out one person at a time."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.files import hashed_stem
from bayes_aarm.core.seeds import task_seed
from bayes_aarm.core.subjects import Subjects
from bayes_aarm.inference import layout, left_out
from bayes_aarm.inference.scoring import Scorer
from bayes_aarm.io.identity import Identity
from bayes_aarm.pooling.candidates import candidates
from bayes_aarm.pooling.structure import GroupModel
from bayes_aarm.reports.group_comparison import report_group_comparison
from bayes_aarm.reports.results import Results
from bayes_aarm.studies.comparison import Models, labelled
from bayes_aarm.studies.fits import check_subjects
from bayes_aarm.studies.group_fit import draws_file, group_sampler, sample_into
from bayes_aarm.studies.jobs import Job, Workplace
from bayes_aarm.studies.runner import Study
from bayes_aarm.studies.stored import ScoresFile
from bayes_aarm.studies.workers import Workers
from samplers.analysis.pareto import MAX_PARETO_K
from samplers.base.errors import require_count
from samplers.hierarchy import Hierarchical


def compare_groups(
    models: Models,
    people: Mapping[str, Dataset],
    out: str | Path | None = None,
    *,
    effects: Sequence[Mapping[str, str]] = ({},),
    shared: str | Iterable[str] = (),
    correlated: str | Iterable[Any] = (),
    hyperpriors: Mapping[str, str] | None = None,
    max_refits: int | None = None,
    seed: int = 0,
    sampler: Hierarchical | None = None,
    overwrite: bool = False,
    workers: Workers | None = None,
) -> Results:
    """Rank each model with each set of effects by how well it predicts a person whom it left out.

    Each model takes the parts of `effects`, `shared`, `correlated` and `hyperpriors` that name
    its own parameters. They are written as for `fit_group`.

    Args:
        models: A list, or a dict that names them.
        effects: The sets to compare, such as `[{}, {"gamma0": "C(type)"}]`.
        max_refits: For each candidate, the most people to refit without, of those whose Pareto k
            is over 0.7. By default, all of them.
    """
    named, sampler = labelled(models), group_sampler(sampler)
    people = check_subjects(people, list(named.values()))
    task_seed(seed)
    if max_refits is not None:
        require_count("max_refits", max_refits, 0)
    for data in people.values():
        Scorer().check(named, data)
    options = {
        "effects": effects,
        "shared": shared,
        "correlated": correlated,
        "hyperpriors": hyperpriors,
    }
    structures = candidates(named, people, **options)
    asked = {"models": named, "people": people, "max_refits": max_refits, **options}
    with Study(
        "compare-groups", out, workers, overwrite, **asked, seed=seed, sampler=sampler
    ) as study:
        job = partial(_job, people, sampler, seed)
        found = dict(study.run(job(label, each) for label, each in structures.items()))
        records = {label: found[label] for label in structures if label in found}
        refits = {
            (label, subject): job(label, structures[label].without(subject))
            for label, record in records.items()
            for subject in _unreliable(record["people"])[:max_refits]
        }
        found = dict(study.run(refits.values()))
        for (label, subject), refit in refits.items():
            if refit.name in found:
                records[label]["people"][subject] |= found[refit.name] | {"refitted": True}
        notes = [*people.warnings, *people.notes]
        return report_group_comparison(
            structures, records, study.failed, notes, sampler, seed, study.folder
        )


def _unreliable(scores: Mapping[str, Mapping[str, float]]) -> list[str]:
    """The worst comes first."""
    high = [subject for subject, own in scores.items() if not own["pareto_k"] <= MAX_PARETO_K]
    return sorted(high, key=lambda subject: -scores[subject]["pareto_k"])


def _job(
    people: Subjects[Any], sampler: Hierarchical, seed: int, label: str, structure: GroupModel
) -> Job:
    # Adding a model can free a term in the others, whose earlier fits then stay as they are.
    own = "+".join([hashed_stem(label), *getattr(structure.model, "free_terms", ())])
    name, stem = label, f"models/{own}/group"
    for subject in structure.left_out:
        name = f"{label} without subject {subject}"
        stem = f"models/{own}/without/{people.file_stems()[subject]}"
    run = {label: Identity(structure.model, next(iter(people.values())), seed)}
    return Job(
        name,
        partial(_score, f"{stem}.h5", structure, sampler, seed),
        draws_file(f"{stem}.h5", structure, sampler, seed),
        ScoresFile(f"{stem}.json", run.copy, layout.identity(structure, sampler, seed)),
    )


def _score(
    path: str, structure: GroupModel, sampler: Hierarchical, seed: int, place: Workplace
) -> dict[str, Any]:
    fit = sample_into(path, structure, sampler, seed, place)
    if structure.left_out:
        return left_out.score_unseen(fit) | {"converged": fit.converged}
    scores = left_out.leave_each_out(fit, place.threads)
    return {
        "converged": fit.converged,
        "cautions": fit.cautions(),
        "people": {
            subject: own | {"refitted": False, "converged": fit.converged}
            for subject, own in scores.items()
        },
    }
