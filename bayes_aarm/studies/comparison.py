"""Comparing models across subjects, with every score stored as soon as it is known."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bayes_aarm.core.arguments import require_model
from bayes_aarm.core.data import Dataset
from bayes_aarm.core.files import file_stems, hashed_stem
from bayes_aarm.core.model import Model, model_settings
from bayes_aarm.core.records import RecordFile
from bayes_aarm.inference.fitting import require_same
from bayes_aarm.inference.posterior import identity
from bayes_aarm.inference.scoring import METHODS, Record, Scorer
from bayes_aarm.reports.comparison import report_comparison
from bayes_aarm.reports.group import Results
from bayes_aarm.studies.fits import check_subjects
from bayes_aarm.studies.workers import Task, Workers, Workplace, output_folder, workers_or_default
from samplers import InputError, Tempered
from samplers.base.errors import require_kind
from samplers.run import Sampler

Models = Sequence[Model[Any]] | Mapping[str, Model[Any]]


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
    return found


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
        models: A list, or a dict that names them.
        method: `aic` (with BIC), `evidence`, `loo` or `cv`.
        observed: For `loo`: `choices`, `fixations` or `both`.
        searches: For `aic` and `cv`: how many local searches each maximisation starts with.
        sampler: For `evidence` and `loo`.
    """
    scorer, named, workers = (
        Scorer(method, seed, sampler, searches, observed),
        labelled(models),
        workers_or_default(workers),
    )
    subjects = check_subjects(subjects, list(named.values()))
    for data in subjects.values():
        scorer.check(named, data)
    stems = subjects.file_stems()
    with output_folder(out) as folder:
        pairs = {
            f"{label} for subject {name}": _Pair(scorer, label, model, data, stems[name], overwrite)
            for name, data in subjects.items()
            for label, model in named.items()
        }
        found = {name: None if overwrite else pair.stored(folder) for name, pair in pairs.items()}
        tasks = [
            Task(name, pair.work, (pair.slot.path, pair.draws))
            for name, pair in pairs.items()
            if not found[name]
        ]
        failed = {}
        for name, record, error in workers.run(tasks, len(tasks), folder):
            found[name] = record
            if error is not None:
                failed[name] = error
        records: dict[str, dict[str, Record]] = defaultdict(dict)
        for name, pair in pairs.items():
            if record := found[name]:
                records[pair.data.subject][pair.label] = record
        if method == "aic" and len(named) > 1:
            files = {name: f"polished/{stems[name]}.json" for name in records}
            tasks = [
                Task(
                    name,
                    partial(_reconcile, scorer, named, subjects[name], each, files[name]),
                    (files[name],),
                )
                for name, each in records.items()
            ]
            for name, polished, error in workers.run(tasks, len(tasks), folder):
                if error is None:
                    records[name] = polished
                else:
                    failed[f"the polish for subject {name}"] = error
                    del records[name]
        return report_comparison(scorer, named, subjects, records, failed, folder)


def _reconcile(
    scorer: Scorer, models: Any, data: Dataset, records: Any, path: str, place: Workplace
) -> dict[str, Record]:
    """Stored too, and done again when any of the subject's scores is new."""
    scores = hashlib.sha256(
        json.dumps([data.fingerprint(), records], sort_keys=True).encode()
    ).hexdigest()
    slot = RecordFile(path, {}, {"scores": scores})
    return slot.read(place.folder) or slot.write(
        place.folder, scorer.reconcile(models, data, records)
    )


@dataclass(frozen=True)
class _Pair:
    """One model for one subject, and the files that hold its result."""

    scorer: Scorer
    label: str
    model: Model[Any]
    data: Dataset
    stem: str
    overwrite: bool

    @property
    def _model_stem(self) -> str:
        plain = self.label.replace("/", "_")
        return (
            file_stems([plain])[plain]
            if plain.islower() and "_" not in self.label
            else hashed_stem(self.label)
        )

    @property
    def draws(self) -> str:
        return f"models/{self._model_stem}/draws/{self.stem}.h5"

    @property
    def slot(self) -> RecordFile:
        settings = self.scorer.settings()
        limits = (
            (self.scorer.sampler or Tempered()).limits
            if METHODS[self.scorer.method].samples
            else ()
        )
        return RecordFile(
            f"models/{self._model_stem}/{self.scorer.method}/{self.stem}.json",
            {
                "subject": self.data.subject,
                "data": self.data.fingerprint(),
                "model": model_settings(self.model),
                "seed": self.scorer.seed,
                "settings": {name: value for name, value in settings.items() if name not in limits},
            },
            {name: settings[name] for name in limits},
        )

    def stored(self, folder: Path) -> Record | None:
        record = self.slot.read(folder)
        if (
            record is None
            and METHODS[self.scorer.method].samples
            and (folder / self.draws).exists()
        ):
            wanted = identity(
                self.model, self.data, self.scorer.sampler or Tempered(), self.scorer.seed
            )
            require_same(folder / self.draws, wanted)
        return record

    def work(self, place: Workplace) -> Record:
        running = {
            "threads": place.threads,
            "progress": place.progress,
            "overwrite": self.overwrite,
        }
        return self.slot.write(
            place.folder,
            self.scorer.score(self.model, self.data, place.folder / self.draws, **running),
        )
