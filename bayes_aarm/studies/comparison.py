"""Comparing models across subjects, with every score stored as soon as it is known."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.files import file_stems, hashed_stem
from bayes_aarm.core.model import Model, is_own_code, require_model
from bayes_aarm.inference import chance
from bayes_aarm.inference.scoring import Record, Scorer, with_search_gap
from bayes_aarm.io.identity import Identity
from bayes_aarm.reports.comparison import Baseline, report_comparison
from bayes_aarm.reports.results import Results
from bayes_aarm.studies.fits import check_subjects
from bayes_aarm.studies.jobs import Job, Workplace
from bayes_aarm.studies.runner import Study
from bayes_aarm.studies.stored import DrawsFile, ScoresFile
from bayes_aarm.studies.workers import Workers
from samplers import InputError, store
from samplers.base.errors import require_kind
from samplers.run import Sampler

Models = Sequence[Model[Any]] | Mapping[str, Model[Any]]
_BASELINE = "guessing"


def labelled(models: Models) -> dict[str, Model[Any]]:
    require_kind("models", models, Collection, "[ba.AARM('lasso'), ba.AARM('ridge')]")
    for model in models.values() if isinstance(models, Mapping) else models:
        require_model(model)
    found = (
        dict(models) if isinstance(models, Mapping) else {model.label: model for model in models}
    )
    if not found or len(found) < len(models):
        raise InputError(
            "Give each model once. To compare versions of one model, pass a dict that names them."
        )
    return chance.with_same_terms(found)


def compare(
    models: Models,
    subjects: Mapping[str, Dataset],
    out: str | Path | None = None,
    *,
    method: str = "aic",
    observed: str = "both",
    searches: int = Scorer.searches,
    seed: int = 0,
    sampler: Sampler | None = None,
    overwrite: bool = False,
    workers: Workers | None = None,
) -> Results:
    """Score every model for every subject, and rank the models. Stored scores are reused.

    Args:
        models: A list, or a dict that names them. They may be of different classes. An
            observation term that is free in one is freed in all, except where it is fixed.
        method: `aic` (with BIC), `evidence`, `loo` or `cv`.
        observed: For `loo`: `choices`, `fixations` or `both`.
        searches: For `aic` and `cv`: how many local searches each maximisation starts with.
        sampler: For `evidence` and `loo`.
    """
    scorer, named = Scorer(method, seed, sampler, searches, observed), labelled(models)
    subjects = check_subjects(subjects, list(named.values()))
    for data in subjects.values():
        scorer.check(named, data)
    stems = subjects.file_stems()
    guessing: Model[Any] | None = chance.baseline(named, subjects.values())
    listed = next((label for label, model in named.items() if type(model) is type(guessing)), None)
    with Study(
        "compare", out, workers, overwrite, models=named, subjects=subjects, **vars(scorer)
    ) as study:
        jobs = {
            (name, label): _scoring_job(scorer, label, model, data, stems[name])
            for name, data in subjects.items()
            for label, model in named.items()
        }
        guesses = {
            name: _scoring_job(scorer, _BASELINE, guessing, data, stems[name])
            for name, data in subjects.items()
            if guessing and not listed and guessing.space(data).names
        }
        found = dict(study.run([*jobs.values(), *guesses.values()]))
        records: dict[str, dict[str, Record]] = defaultdict(dict)
        for (name, label), job in jobs.items():
            if job.name in found:
                records[name][label] = found[job.name]
        guessed = {name: found[job.name] for name, job in guesses.items() if job.name in found}
        searched = records
        if method == "aic" and len(named) > 1:
            polishing = {
                name: _polishing_job(scorer, named, subjects[name], each, stems[name])
                for name, each in records.items()
            }
            found = dict(study.run(polishing.values()))
            records = {
                name: found[job.name] for name, job in polishing.items() if job.name in found
            }
        if method == "aic":
            records = {
                name: {k: with_search_gap(searched[name][k], v) for k, v in each.items()}
                for name, each in records.items()
            }
        if listed:
            guessing = named[listed]
            guessed = {name: each[listed] for name, each in records.items() if listed in each}
        elif guessing:
            rest = [name for name in subjects if name not in guesses]  # They have nothing to fit.
            guessed |= {name: scorer.score(guessing, subjects[name]) for name in rest}
        return report_comparison(
            scorer,
            named,
            subjects,
            records,
            Baseline(guessing, guessed),
            study.failed,
            study.folder,
        )


def _scoring_job(scorer: Scorer, label: str, model: Model[Any], data: Dataset, stem: str) -> Job:
    name, plain = f"{label} for subject {data.subject}", label.replace("/", "_")
    own = file_stems([plain])[plain] if plain.islower() and "_" not in label else hashed_stem(label)
    # Adding a model can free a term in the others, whose earlier scores then stay as they are.
    own = "+".join([own, *getattr(model, "free_terms", ())])
    run, path = scorer.identity(model, data), f"models/{own}/draws/{stem}.h5"
    work = partial(_score, scorer, model, data, path)
    return Job(
        name,
        work,
        DrawsFile.of(path, lambda: run) if run.sampler else None,
        ScoresFile(
            f"models/{own}/{scorer.method}/{stem}.json",
            lambda: {label: run},
            is_right=partial(_stands, scorer.method, run, path),
        ),
    )


def _score(scorer: Scorer, model: Model[Any], data: Dataset, path: str, place: Workplace) -> Record:
    return scorer.score(
        model, data, place.folder / path, threads=place.threads, progress=place.progress
    )


def _stands(method: str, run: Identity, draws: str, record: Record, folder: Path) -> bool:
    """Whether a score of the first release escaped its faults. If not, it is computed again."""
    space = run.model.space(run.data)
    if method == "aic":  # It kept old labels, and never searched a parameter that a prior freed.
        return list(record["estimates"]) == [name for p in space.free for name in p.columns]
    if method == "cv":
        return not run.model.priors
    if not (folder / draws).exists():
        return True
    if is_own_code(run.model):  # Only the draws say which priors it had.
        return False
    versions = json.loads(store.read_attributes(folder / draws)["versions"])
    return method != "loo" or versions["arviz"].startswith("0.")  # 1.x mishandled tied tails.


def _polishing_job(
    scorer: Scorer, models: Any, data: Dataset, records: Mapping[str, Record], stem: str
) -> Job:
    """It is done again when any of the subject's scores is new."""
    scores = json.dumps([data.fingerprint(), records], sort_keys=True).encode()
    file = ScoresFile(
        f"polished/{stem}.json", inputs={"scores": hashlib.sha256(scores).hexdigest()}
    )
    work = partial(_polish, scorer, models, data, records)
    return Job(f"the polish of {data.subject}'s maxima", work, scores=file)


def _polish(scorer: Scorer, models: Any, data: Dataset, records: Any, _: Workplace) -> Any:
    return scorer.reconcile(models, data, records)
