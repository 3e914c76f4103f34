"""Fitting many subjects into a folder, and rebuilding a folder's report."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from bayes_aarm import catalog
from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.core.seeds import task_seed
from bayes_aarm.core.subjects import Subjects, some
from bayes_aarm.inference.arguments import sampler_or_default
from bayes_aarm.inference.fitting import fit, load_fit, stored_identity
from bayes_aarm.inference.posterior import Fit
from bayes_aarm.inference.soundness import ModelCrashed, require_sound
from bayes_aarm.io.identity import Identity, names_in
from bayes_aarm.reports import findings
from bayes_aarm.reports.group import Group
from bayes_aarm.reports.results import Results
from bayes_aarm.reports.subject import SubjectReport, report_subject
from bayes_aarm.studies import request
from bayes_aarm.studies.jobs import Job, Workplace
from bayes_aarm.studies.runner import NOT_FINISHED, UNFINISHED, Study
from bayes_aarm.studies.stored import DrawsFile
from bayes_aarm.studies.workers import Workers, reporters
from samplers import store
from samplers.base.errors import InputError, require_one_of
from samplers.run import Sampler

_FIGURES = ("all", "group", "none")


def fit_all(
    model: Model[Any],
    subjects: Mapping[str, Dataset],
    out: str | Path | None = None,
    *,
    seed: int = 0,
    sampler: Sampler | None = None,
    overwrite: bool = False,
    workers: Workers | None = None,
    figures: str = "all",
) -> Results:
    """Fit each subject, and write draws, tables, figures and `report.html` under `out`.

    Stored runs are resumed and finished ones are not sampled again. The report also covers any
    other subjects of the same source whose draws of the same model and data are in the folder.

    Args:
        figures: `all`, only those of the `group`, or `none`. `report` can draw them later.
    """
    require_one_of("choice of figures", figures, _FIGURES)
    sampler = sampler_or_default(sampler)
    subjects = check_subjects(subjects, [model])
    task_seed(seed)
    stems, notes = subjects.file_stems(), [*subjects.warnings, *subjects.notes]
    for data in subjects.values():
        sampler.check(len(model.space(data).names))
    if not any(model.space(data).names for data in subjects.values()):
        model.target(data)  # Says that there is nothing to estimate.
    asked = {"model": model, "subjects": list(subjects), "seed": seed, "sampler": sampler}
    with Study("fit", out, workers, overwrite, **asked, notes=notes) as study:
        own = {stems[name] for name in subjects}
        others, left_out = _stored_subjects(study.folder, model, own, subjects.source)
        others = {name: stem for name, stem in others.items() if name not in subjects}
        width = _picture_width(len(subjects) + len(others), figures)
        runs = {name: Identity(model, data, seed, sampler) for name, data in subjects.items()}
        jobs = [
            subject_job(run, stems[name], partial(report_subject, width=width))
            for name, run in runs.items()
        ]
        jobs += [_loading_job(*each, model, width, redraw=False) for each in others.items()]
        return _report(study, jobs, model, [*notes, *left_out], figures)


def report(
    out: str | Path,
    *,
    model: Model[Any] | None = None,
    workers: Workers | None = None,
    figures: str = "all",
) -> Results:
    """Rebuild the tables, figures and `report.html` of `fit_all` from the draws in a folder."""
    return report_fits(Path(out), [model] if model else [], workers, figures)


def report_fits(
    folder: Path, own: Sequence[request.OwnModel], workers: Workers | None, figures: str
) -> Results:
    require_one_of("choice of figures", figures, _FIGURES)
    paths = sorted(folder.glob("draws/*.h5"))
    if not paths:
        raise InputError(
            f"There are no draws in {folder / 'draws'}. Name the folder that `aarm fit` wrote."
        )
    with Study("fit", folder, reporters(workers)) as study:
        model = own[0] if own and isinstance(own[0], Model) else _latest_model(paths, own)
        stored, notes = _stored_subjects(folder, model, set())
        if (asked := request.read(folder)) and asked.kind != "fit":
            notes.append("These draws belong to a study, whose own report `aarm report` rebuilds.")
        elif asked:
            notes = [*asked.stored["notes"], *notes]
            if (folder / UNFINISHED).exists():
                missing = [name for name in asked.stored["subjects"] if name not in stored]
                study.failed |= dict.fromkeys(missing, NOT_FINISHED)
        width = _picture_width(len(stored), figures)
        jobs = [_loading_job(*each, model, width, redraw=True) for each in stored.items()]
        return _report(study, jobs, model, notes, figures)


def check_subjects(subjects: Mapping[str, Dataset], models: list[Model[Any]]) -> Subjects[Any]:
    """Stop before any work starts if a model cannot take a subject's data."""
    if not isinstance(subjects, Mapping) or not subjects:
        raise InputError(
            "Expected subjects by id, as the readers give them, with at least one subject."
        )
    for model in models:
        crashes = []
        for data in subjects.values():
            try:
                require_sound(model, data)
            except ModelCrashed as error:  # That subject's job fails, and the others go on.
                crashes.append(error)
        if len(crashes) == len(subjects):
            raise crashes[0]
    if isinstance(subjects, Subjects):
        return subjects
    return Subjects({str(name): data.renamed(str(name)) for name, data in subjects.items()})


def _latest_model(paths: list[Path], own: Sequence[request.OwnModel]) -> Model[Any]:
    for path in sorted(paths, key=lambda path: -path.stat().st_mtime):
        try:
            settings = stored_identity(store.read_attributes(path))["model"]
        except InputError as error:
            problem = error
        else:
            return request.restore_model(settings, own)
    raise InputError(f"{problem} Run `aarm fit` again with --overwrite.")


def _stored_subjects(
    folder: Path, model: Model[Any], skip: set[str], source: Mapping[str, Dataset] | None = None
) -> tuple[dict[str, str], list[str]]:
    """The file stem of each subject with draws of this model, and notes on any other files.

    With a `source`, the draws must be of that subject's data in it.
    """
    stems: dict[str, str] = {}
    others = defaultdict(list)
    for path in sorted(path for path in folder.glob("draws/*.h5") if path.stem not in skip):
        try:
            stored = stored_identity(store.read_attributes(path))
            observed = store.read_group(path, "observed_data")
        except InputError:
            others["damaged (fit them again with --overwrite)"].append(path.name)
            continue
        data = catalog.data_class(observed.attrs["kind"]).from_xarray(observed)
        if Identity(model, data, 0).model_differences(stored):
            others["of another model"].append(path.name)
        elif source is not None and data.subject not in source:
            others["not in these data (`aarm report` takes them in)"].append(path.name)
        elif source is not None and not _is_same_data(data, source[data.subject]):
            others["of data that have changed, or were read differently"].append(path.name)
        else:
            stems[data.subject] = path.stem
    return stems, [f"Draws left out, as {why}: {some(names)}." for why, names in others.items()]


def _is_same_data(stored: Dataset, read: Dataset) -> bool:
    return stored.fingerprint() == read.fingerprint() and names_in(stored) == names_in(read)


def _picture_width(n_subjects: int, figures: str) -> int | None:
    """Of each subject's figures. It keeps the report of a large study small enough to send."""
    if figures != "all":
        return None
    return 1300 if n_subjects <= 20 else 900 if n_subjects <= 80 else 720


def subject_job(run: Identity, stem: str, work: Any) -> Job:
    """A job that fits one subject, and then calls `work(fit, folder for figures)`."""
    draws = DrawsFile.of(f"draws/{stem}.h5", lambda: run)
    fitting = partial(_fit_then, run, stem, work)
    return Job(run.data.subject, fitting, draws, files=(f"figures/{stem}/*",))


def _fit_then(run: Identity, stem: str, work: Any, place: Workplace) -> Any:
    return work(fit_in(place, run, f"draws/{stem}.h5"), place.folder / "figures" / stem)


def fit_in(place: Workplace, run: Identity, path: str) -> Fit:
    return fit(
        run.model,
        run.data,
        seed=run.seed,
        sampler=run.sampler,
        path=place.folder / path,
        threads=place.threads,
        progress=place.progress,
    )


def _loading_job(
    subject: str, stem: str, model: Model[Any], width: int | None, redraw: bool
) -> Job:
    work = partial(_load, stem, model, width, redraw)
    return Job(subject, work, files=(f"draws/{stem}.h5", f"figures/{stem}/*"))


def _load(
    stem: str, model: Model[Any], width: int | None, redraw: bool, place: Workplace
) -> SubjectReport:
    result = load_fit(place.folder / "draws" / f"{stem}.h5", model=model)
    if not result.has_draws:
        raise InputError(
            "Its run stopped during warm-up. Run the same `aarm fit` again to resume it."
        )
    return report_subject(result, place.folder / "figures" / stem, width=width, redraw=redraw)


def _report(
    study: Study, jobs: list[Job], model: Model[Any], notes: list[str], figures: str
) -> Results:
    group = Group(study.run(jobs), study.failed)
    results, folder = group.results(notes), study.folder
    sections = group.sections(results, folder, notes, drawn=figures != "none")
    found = findings.of_fits(model.label, results.tables)
    return results.write(folder, "fit", f"Fit of {model.label}", sections, found)
