"""Fitting people into a folder, alone or as a group, and rebuilding a folder's report."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from bayes_aarm import catalog
from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.core.seeds import task_seed
from bayes_aarm.core.subjects import Subjects
from bayes_aarm.inference.fitting import load, sample
from bayes_aarm.inference.soundness import ModelCrashed, require_sound
from bayes_aarm.pooling.joint import Joint, sampler_for
from bayes_aarm.pooling.kinds import NoPooling, PartialPooling, Pooling
from bayes_aarm.reports import findings
from bayes_aarm.reports.fit import FitReport
from bayes_aarm.reports.group_fit import GroupReport, simulate
from bayes_aarm.reports.page import Verdict
from bayes_aarm.reports.results import Results, write_tables
from bayes_aarm.reports.subject import SubjectReport, report_subject
from bayes_aarm.studies import request
from bayes_aarm.studies.cluster import map_on
from bayes_aarm.studies.fitted import latest_model, stored_subjects
from bayes_aarm.studies.jobs import Job, Workplace
from bayes_aarm.studies.models import Models, as_stored, labelled
from bayes_aarm.studies.runner import NOT_FINISHED, Study
from bayes_aarm.studies.stored import DrawsFile
from bayes_aarm.studies.workers import Workers, reporters
from samplers.base.errors import InputError, require_one_of
from samplers.run import Sampler

_GROUP_DRAWS = "group.h5"
_WORTH_A_PROCESS = 20_000  # Trials whose checks repay the start of worker processes.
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
    model, subjects, sampler, joints = _joined(
        NoPooling(), model, subjects, out, seed, sampler, overwrite
    )
    for joint in joints.values():
        sampler.check(len(joint.names))
    if not any(joint.names for joint in joints.values()):
        joint.target(1)  # Says that there is nothing to estimate.
    stems = subjects.file_stems()
    asked = {"model": model, "subjects": list(subjects), "seed": seed, "sampler": sampler}
    asked |= {"notes": subjects.notes, "warnings": subjects.warnings}
    with Study("fit", out, workers, overwrite, **asked) as study:
        own = {stems[name] for name in subjects}
        others, left_out = stored_subjects(study.folder, model, own, subjects.source)
        others = {name: stem for name, stem in others.items() if name not in subjects}
        width = _picture_width(len(subjects) + len(others), figures)
        work = partial(report_subject, width=width)
        jobs = [subject_job(j, sampler, seed, stems[name], work) for name, j in joints.items()]
        jobs += [_loading_job(*each, model, width, redraw=False) for each in others.items()]
        return _report(study, jobs, model, subjects.notes, [*subjects.warnings, *left_out], figures)


def fit_group(
    model: Model[Any] | Models,
    people: Mapping[str, Dataset],
    out: str | Path | None = None,
    *,
    effects: Mapping[str, str] | None = None,
    shared: str | Iterable[str] = (),
    correlated: str | Iterable[Any] = (),
    hyperpriors: Mapping[str, str] | None = None,
    levels: Mapping[str, Sequence[Any]] | None = None,
    outsiders: bool | None = None,
    seed: int = 0,
    sampler: Sampler | None = None,
    overwrite: bool = False,
    workers: Workers | None = None,
) -> Results:
    """Fit everyone in one hierarchical model, and write draws, tables, figures and `report.html`.

    A stored run is resumed, and a finished one is not sampled again. The result's `fit` holds the
    draws.

    Args:
        model: Or several, as a list or a dict that names them. Each person then follows one of
            them, and each takes the options that name its own parameters.
        effects: A formula for each parameter that has effects, such as `{"gamma0": "C(type)"}`.
            Read the data with those columns as `predictors`.
        shared: Parameters with one value for everyone, or `"all"`.
        correlated: Blocks of parameters that may correlate across people, such as
            `[["gamma0", "theta"]]`, or `"all"`.
        hyperpriors: Replacements, such as `{"sd": "halfcauchy(1)", "mean[eta]": "normal(0, 2)"}`.
        levels: The order of a factor's levels, such as `{"phase": ["pre", "post"]}`.
        outsiders: Whether a person may be a guesser or an outlier. By default they may, unless
            every parameter is shared.
        workers: With a dask client, each ensemble runs on a worker of its own.

    **Formulas** hold only columns, `C()`, `slope()`, brackets and `+ - * : **`, with an odd name in
    backticks. They never run code, so compute a logarithm or a square as a column.

    - A covariate is standardised over people, or over sequences if it varies within them. A column
      with only a few distinct numbers needs `C()` or `slope()`.
    - Levels go in numerical order, and words in the order of their first appearance.
    - Each value of a vector has its own effect. A shared parameter can still have effects.
    - Decoy models do not learn, so a predictor may change on any trial, up to 200 values a person.
    - These are refused: a missing or constant predictor, an empty cell, an interaction without its
      parts, terms that are confounded with each other or with the people, over 24 levels, a
      predictor that changes inside a learning sequence, numbers with a unit such as `25 y`, and a
      formula that would lose a term, such as `age + age^2`.

    **Hyperpriors.** The most specific key wins, of `sd`, `sd[alpha0]` and `sd[alpha0[x1]]`. The
    others are like `mean[gamma0]`, `effect[gamma0, C(type)]`, `tau[gamma0, C(rule)]` and
    `correlation[theta, gamma0]`. The families are `normal`, `cauchy`,
    `studentt(df, location, scale)`, `uniform`, `halfnormal`, `halfcauchy`,
    `halfstudentt(df, scale)`, `positivet(df, location, scale)`, which is cut at 0,
    `exponential(scale)`, `gamma(shape, scale)`, `lognormal` and `lkj`.

    **One scale for everyone.** The mean and sd of the single-subject prior are averaged over
    people, with a caution if they lie over half an sd apart, and a bound is the widest of anyone's.
    A prior that is not normal gives only its mean and sd on the unconstrained scale. People must
    have the same features, which are matched by name. Someone without fixations says nothing of
    `theta`. Where a likelihood is zero or undefined, the normal is not renormalised, and the report
    warns if over 1% of the population lies there.

    **Shares of attention** are the softmax of one normal number for each feature, so the order of
    the columns does not matter. A contrast is of a share's own logarithm: -0.69 halves it. Read
    those in `contrasts.csv`, since the coefficients in `quantities.csv` also hold a common part
    that means nothing.

    **Bayes factors** are Savage-Dickey ratios, and within people they test the average effect.
    Where 0 lies beyond the draws, they are lower bounds. Those for a halved and a doubled prior
    come from reweighting, and are blank where that is unreliable: then refit with `hyperpriors`.

    **Cautions.**

    - DOUBTFUL names a contrast of whose least-squares variance one person holds over half, or two
      hold over 80%. It is also given if over half of the people are probable outsiders.
    - "Little more than the prior" names a quantity whose variance fell by under a quarter.
    - "Rests on subject" names one or two people, of eight or more, who hold 80% of the information
      on a parameter or of its spread. It is a rule of thumb, so check by leaving them out.
    """
    pooling = PartialPooling(effects, shared, correlated, hyperpriors, levels, outsiders)
    if (
        not isinstance(model, Model)
        and isinstance(model, Collection)
        and not isinstance(model, str)
    ):
        named = labelled(model, out, overwrite)
        model = named if len(named) > 1 else next(iter(named.values()))
    model, people, sampler, joints = _joined(pooling, model, people, out, seed, sampler, overwrite)
    ((name, joint),), spread = joints.items(), dict[str, Any]()
    if isinstance(workers, Workers) and workers.client:  # Only the run's ensembles travel.
        spread = {"map": map_on(workers.client), "threads": 1}
        workers = replace(workers, client=None)
    work = partial(fit_in, joint=joint, sampler=sampler, seed=seed, path=_GROUP_DRAWS, **spread)
    job = Job(name, work, DrawsFile(_GROUP_DRAWS, lambda: joint.identity(sampler, seed)))
    asked = {"model": model, "people": people, "seed": seed, "sampler": sampler}
    with Study("fit-group", out, workers, overwrite, **asked, **vars(pooling)) as study:
        fit, file = dict(study.run([job])).get(name), study.folder / _GROUP_DRAWS
        if study.failed.get(name) == NOT_FINISHED and file.exists():
            fit = load(file, joint.models)
        if fit and fit.has_draws:
            return _report_group(study, GroupReport(fit, study.failed), people)
        said = f"{fit.verdict()} It has no draws yet." if fit else f"FAILED. {study.failed[name]}"
        results = Results(Verdict(False, said), {}, study.failed, False, fit=fit)
        return results.write(study.folder, "fit-group", f"Group fit of {joint.label}", [])


def _joined(
    pooling: Pooling,
    model: Any,
    people: Mapping[str, Dataset],
    out: str | Path | None,
    seed: int,
    sampler: Sampler | None,
    overwrite: bool,
) -> tuple[Any, Subjects[Any], Sampler, Mapping[str, Any]]:
    """The checked arguments, and the runs that they ask for."""
    task_seed(seed)
    model, sampler = as_stored(model, out, overwrite), sampler_for(pooling.pooled, sampler)
    people = check_subjects(people, list(model.values()) if isinstance(model, dict) else [model])
    return model, people, sampler, pooling.join(model, people)


def _report_group(study: Study, report: GroupReport, people: Subjects[Any]) -> Results:
    write_tables(report.estimates, study.folder, "fit-group")
    study.workers.progress.phase("checking the fit to each person")
    if sum(map(len, people.values())) < _WORTH_A_PROCESS:
        study.workers = replace(study.workers, jobs=1)
    jobs = (
        Job(f"the check of subject {p.data.subject}", partial(_simulate, p, new))
        for p, new in report.people()
    )
    for _, simulated in study.run(jobs):
        report.add(simulated)
    study.workers.progress.phase("drawing the figures")
    results = report.results(people.notes, people.warnings)
    title = f"Group fit of {report.fit.heading}"
    sections = report.sections(study.folder, people.notes)
    return results.write(study.folder, "fit-group", title, sections, report.found())


def _simulate(person: Any, new: Any, _: Workplace) -> Any:
    return simulate(person, new)


def report(
    out: str | Path,
    *,
    model: Model[Any] | None = None,
    workers: Workers | None = None,
    figures: str = "all",
) -> Results:
    """Rebuild the tables, figures and `report.html` of `fit_all` from the draws in a folder.

    It samples nothing, and covers all draws of the latest model. A folder never runs code, so pass
    a model of your own again. For the other kinds of study, use `aarm report`.
    """
    return report_fits(Path(out), [model] if model else [], workers, figures)


def report_fits(
    folder: Path, own: Sequence[catalog.OwnModel], workers: Workers | None, figures: str
) -> Results:
    require_one_of("choice of figures", figures, _FIGURES)
    paths = sorted(folder.glob("draws/*.h5"))
    if not paths:
        raise InputError(
            f"There are no draws in {folder / 'draws'}. Name the folder that `aarm fit` wrote."
        )
    with Study("fit", folder, reporters(workers)) as study:
        model = latest_model(paths, own)
        stored, left_out = stored_subjects(folder, model, set())
        asked = found.stored if (found := request.read(folder)) else {}
        missing = [name for name in asked.get("subjects", ()) if name not in stored]
        study.failed |= dict.fromkeys(missing, NOT_FINISHED)
        width = _picture_width(len(stored), figures)
        jobs = [_loading_job(*each, model, width, redraw=True) for each in stored.items()]
        warnings = [*asked.get("warnings", ()), *left_out]
        return _report(study, jobs, model, asked.get("notes", ()), warnings, figures)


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


def _picture_width(n_subjects: int, figures: str) -> int | None:
    """Of each subject's figures. It keeps the report of a large study small enough to send."""
    if figures != "all":
        return None
    return 1300 if n_subjects <= 20 else 900 if n_subjects <= 80 else 720


def subject_job(joint: Joint, sampler: Sampler, seed: int, stem: str, work: Any) -> Job:
    """A job that fits one subject, and then calls `work(fit, folder for figures)`."""
    draws = DrawsFile(f"draws/{stem}.h5", lambda: joint.identity(sampler, seed))
    fitting = partial(_fit_then, joint, sampler, seed, stem, work)
    return Job(next(iter(joint.people)), fitting, draws, files=(f"figures/{stem}/*",))


def _fit_then(
    joint: Joint, sampler: Sampler, seed: int, stem: str, work: Any, place: Workplace
) -> Any:
    fit = fit_in(place, joint, sampler, seed, f"draws/{stem}.h5")
    return work(fit, place.folder / "figures" / stem)


def fit_in(
    place: Workplace, joint: Joint, sampler: Sampler, seed: int, path: str, **more: Any
) -> Any:
    """The `Fit`, resumed from any draws at that path in the study's folder."""
    running: Any = {"threads": place.threads, "progress": place.progress} | more
    return sample(joint, seed, sampler, place.folder / path, **running)


def _loading_job(
    subject: str, stem: str, model: Model[Any], width: int | None, redraw: bool
) -> Job:
    work = partial(_load, stem, model, width, redraw)
    return Job(subject, work, files=(f"draws/{stem}.h5", f"figures/{stem}/*"))


def _load(
    stem: str, model: Model[Any], width: int | None, redraw: bool, place: Workplace
) -> SubjectReport:
    result = load(place.folder / "draws" / f"{stem}.h5", [model])
    if not result.has_draws:
        raise InputError(
            "Its run stopped during warm-up. Run the same `aarm fit` again to resume it."
        )
    return report_subject(result, place.folder / "figures" / stem, width=width, redraw=redraw)


def _report(
    study: Study,
    jobs: list[Job],
    model: Model[Any],
    notes: Sequence[str],
    warnings: Sequence[str],
    figures: str,
) -> Results:
    report, folder = FitReport(study.failed), study.folder
    for _, each in study.run(jobs):
        report.add(each)
    study.workers.progress.phase("writing the report")
    results = report.results(notes, warnings)
    sections = report.sections(folder, notes, figures != "none")
    found = findings.of_fits(model.label, results.tables)
    return results.write(folder, "fit", f"Fit of {model.label}", sections, found)
