"""Fitting many subjects into a folder, and rebuilding a folder's report."""

import json
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from bayes_aarm import catalog
from bayes_aarm.core.arguments import require_model, sampler_or_default
from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model, model_settings
from bayes_aarm.core.seeds import task_seed
from bayes_aarm.core.subjects import Subjects
from bayes_aarm.inference.fitting import fit, load_fit, require_same
from bayes_aarm.inference.posterior import identity
from bayes_aarm.reports.group import Group, Results, some
from bayes_aarm.reports.subject import SubjectReport, report_subject
from bayes_aarm.studies.workers import Task, Workers, Workplace, output_folder, workers_or_default
from samplers import store
from samplers.base.errors import InputError
from samplers.run import Sampler


def fit_all(
    model: Model[Any],
    subjects: Mapping[str, Dataset],
    out: str | Path | None = None,
    *,
    seed: int = 0,
    sampler: Sampler | None = None,
    overwrite: bool = False,
    workers: Workers | None = None,
) -> Results:
    """Fit each subject, and write draws, tables, figures and `report.html` under `out`.

    Stored runs are resumed and finished ones are not sampled again. The report also covers any
    other subjects of the same source whose draws of the same model and data are in the folder.
    """
    sampler = sampler_or_default(sampler)
    subjects = check_subjects(subjects, [model])
    task_seed(seed)
    stems = subjects.file_stems()
    for data in subjects.values():
        sampler.check(len(model.space(data).names))
    with output_folder(out) as folder:
        files = {name: folder / "draws" / f"{stems[name]}.h5" for name in subjects}
        for name, path in files.items():
            if path.exists() and not overwrite:
                require_same(path, identity(model, subjects[name], sampler, seed))
        others, left_out = _stored_subjects(folder, model, set(files.values()), subjects.source)
        others = {name: stem for name, stem in others.items() if name not in subjects}
        width = _picture_width(len(subjects) + len(others))
        fitting = partial(
            _fit_subject, model=model, sampler=sampler, seed=seed, overwrite=overwrite, width=width
        )
        tasks = [
            _task(name, stems[name], partial(fitting, data=data)) for name, data in subjects.items()
        ]
        tasks += [
            _task(name, stem, partial(_load_subject, model=model, width=width, redraw=False))
            for name, stem in others.items()
        ]
        return _report(
            tasks, folder, model.label, [*subjects.warnings, *subjects.notes, *left_out], workers
        )


def report(
    out: str | Path, *, model: Model[Any] | None = None, workers: Workers | None = None
) -> Results:
    """Rebuild the tables, figures and `report.html` of `fit_all` from the draws in a folder."""
    paths = sorted(Path(out).glob("draws/*.h5"))
    if not paths:
        raise InputError(
            f"There are no draws in {Path(out) / 'draws'}. Name the folder that `aarm fit` wrote."
        )
    with output_folder(out) as folder:
        model = model or _latest_model(paths)
        stored, left_out = _stored_subjects(folder, model, set())
        loading = partial(
            _load_subject, model=model, width=_picture_width(len(stored)), redraw=True
        )
        return _report(
            [_task(name, stem, loading) for name, stem in stored.items()],
            folder,
            model.label,
            left_out,
            workers,
        )


def check_subjects(subjects: Mapping[str, Dataset], models: list[Model[Any]]) -> Subjects[Any]:
    """Stop before any work starts if a model cannot take a subject's data."""
    if not isinstance(subjects, Mapping) or not subjects:
        raise InputError(
            "Expected subjects by id, as the readers give them, with at least one subject."
        )
    for model in models:
        require_model(model)
        for data in subjects.values():
            model.target(data)
    if isinstance(subjects, Subjects):
        return subjects
    return Subjects({str(name): data.renamed(str(name)) for name, data in subjects.items()})


def _latest_model(paths: list[Path]) -> Model[Any]:
    for path in sorted(paths, key=lambda path: -path.stat().st_mtime):
        try:
            settings = json.loads(store.read_attributes(path)["model"])
        except InputError as error:
            problem = error
        else:
            return catalog.restore_model(settings)
    raise InputError(f"{problem} Run `aarm fit` again with --overwrite.")


def _stored_subjects(
    folder: Path, model: Model[Any], skip: set[Path], source: Mapping[str, Dataset] | None = None
) -> tuple[dict[str, str], list[str]]:
    """The file stem of each subject with draws of this model, and notes on any other files.

    With a `source`, the draws must be of that subject's data in it.
    """
    stems: dict[str, str] = {}
    others = defaultdict(list)
    for path in sorted(set(folder.glob("draws/*.h5")) - skip):
        try:
            stored = store.read_attributes(path)
        except InputError:
            others["damaged (fit them again with --overwrite)"].append(path.name)
            continue
        name = stored["subject"]
        if json.loads(stored["model"]) != json.loads(json.dumps(model_settings(model))):
            others["of another model"].append(path.name)
        elif source is not None and name not in source:
            others["not in these data (`aarm report` takes them in)"].append(path.name)
        elif source is not None and source[name].fingerprint() != stored["data_hash"]:
            others["of data that have changed, or were read differently"].append(path.name)
        else:
            stems[name] = path.stem
    return stems, [f"Draws left out, as {why}: {some(names)}." for why, names in others.items()]


def _picture_width(n_subjects: int) -> int:
    """Keeps the report of a large study small enough to send."""
    return 1300 if n_subjects <= 20 else 900 if n_subjects <= 80 else 720


def _task(subject: str, stem: str, work: Any) -> Task:
    return Task(subject, partial(work, stem=stem), (f"draws/{stem}.h5", f"figures/{stem}/*"))


def _fit_subject(place: Workplace, *, stem: str, width: int, **arguments: Any) -> SubjectReport:
    path = place.folder / "draws" / f"{stem}.h5"
    result = fit(**arguments, path=path, threads=place.threads, progress=place.progress)
    return report_subject(result, place.folder / "figures" / stem, width=width)


def _load_subject(
    place: Workplace, *, stem: str, model: Model[Any], width: int, redraw: bool
) -> SubjectReport:
    result = load_fit(place.folder / "draws" / f"{stem}.h5", model=model)
    if not len(result.points()):
        raise InputError(
            "Its run stopped during warm-up. Run the same `aarm fit` again to resume it."
        )
    return report_subject(result, place.folder / "figures" / stem, width=width, redraw=redraw)


def _report(
    tasks: list[Task], folder: Path, label: str, notes: list[str], workers: Workers | None
) -> Results:
    group = Group(workers_or_default(workers).run(tasks, len(tasks), folder))
    results = group.results(notes)
    return results.write(folder, "fit", f"Fit of {label}", group.sections(results, folder))
