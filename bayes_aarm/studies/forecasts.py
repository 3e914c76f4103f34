"""The study behind `aarm predict`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from bayes_aarm.catalog import OwnModel
from bayes_aarm.core.model import Model, require_model
from bayes_aarm.core.seeds import generator
from bayes_aarm.inference.forecast import Forecast, forecast, require_predictable
from bayes_aarm.inference.posterior import Fit
from bayes_aarm.io.rules import entries
from bayes_aarm.reports.forecast import ForecastReport
from bayes_aarm.reports.results import Results
from bayes_aarm.simulation import Design, named_designs
from bayes_aarm.studies.fitted import draws_files, latest_model, stored_fits
from bayes_aarm.studies.jobs import Job, Workplace
from bayes_aarm.studies.runner import Study
from bayes_aarm.studies.truths import Fitted, Plan, Truths, fitted_truths
from bayes_aarm.studies.workers import Workers
from samplers.base.errors import InputError, require_count


class FitsIn(NamedTuple):
    """A folder of draws, with any models of the user's own that it needs."""

    folder: Path
    own: Sequence[OwnModel] = ()

    def model(self) -> Model[Any]:
        return latest_model(draws_files(self.folder), self.own)


def predict(
    models: Any,
    designs: Any = None,
    out: str | Path | None = None,
    *,
    truths: Truths | Mapping[str, Truths] | None = None,
    learners: int = 1000,
    seed: int = 0,
    workers: Workers | None = None,
) -> Results:
    """Learning curves, gaze and transfer choices with their bands, and where models disagree.

    Args:
        models: One or several, and a dict names them. A model predicts from its priors. A `Fit`,
            or the folder of `fit_all` or `fit_group`, predicts from its posterior: for the people
            who were fitted alone, or for new people from a group.
        designs: One or several, each a `Design`, a built-in name or a file. A dict names them.
        truths: Values that take the place of those. Each model uses the ones for its own
            parameters. A dict gives them by the name of each model.
        learners: How many to simulate for each model and design.

    Bands are the spread of probabilities over learners and orders of trials, so one person's
    observed proportions scatter more. Response times are not drawn. From separate fits, only the
    people who converged are used. New people from a group are drawn over all of its conditions, and
    none is a guesser or an outlier. Fitted values suit only a design with as many features in the
    same unit, and the verdict warns if their spread differs by a factor of two. In
    `disagreements.csv`, `d` is the largest gap between two models' means, in standard deviations of
    one person's observed score.
    """
    require_count("The number of learners", learners, 20)
    given = named_designs(designs)
    named, sources = _sources(models, truths, learners, seed)
    examples = {
        (label, name): design.template(model, generator(seed, "example"))
        for label, model in named.items()
        for name, design in given.items()
    }
    plans, used = {}, set[str]()
    for (label, name), example in examples.items():
        own = named[label].space(example).parameters
        plans[label, name] = sources[label].only(own).plan(named[label], example, seed)
        require_predictable(named[label], example, learners)
        used |= own.keys()
    stated = {name for each in sources.values() for name in (*each.values, *each.ranges)}
    if unknown := stated - used:
        raise InputError(f"None of the models has a parameter {min(unknown)!r}.")
    asked = {"models": named, "designs": given, "truths": sources, "learners": learners}
    with Study("predict", out, workers, **asked, seed=seed) as study:
        jobs = {
            key: Job(
                f"{key[0]} on {key[1]}",
                partial(_forecast, named[key[0]], given[key[1]], plan, learners, seed),
            )
            for key, plan in plans.items()
        }
        done = dict(study.run(jobs.values()))
        found = {key: done[job.name] for key, job in jobs.items() if job.name in done}
        report = ForecastReport(named, given, examples, found, study.failed)
        origins = {label: plan.description for (label, _), plan in plans.items()}
        notes = [f"{label}: {note}" for (label, _), plan in plans.items() for note in plan.notes]
        doubts = [
            f"{label} on {name}: {doubt}"
            for (label, name), example in examples.items()
            for doubt in sources[label].doubts(example)
        ]
        return report.write(study.folder, origins, [*dict.fromkeys(notes)], doubts, learners, seed)


def _forecast(
    model: Model[Any], design: Design, plan: Plan, learners: int, seed: int, place: Workplace
) -> Forecast:
    return forecast(model, design, plan.sample, learners, seed)


def _sources(
    models: Any, truths: Any, learners: int, seed: int
) -> tuple[dict[str, Model[Any]], dict[str, Truths]]:
    """Each model, and where its values come from, by name."""
    listed = models.items() if isinstance(models, Mapping) else [("", m) for m in entries(models)]
    named, sources = {}, {}
    for name, each in listed:
        for label, model, fitted in _models_in(each, learners, seed):
            if (label := name or label) in named:
                raise InputError(
                    f"{label} is given twice. To predict for versions of one model, pass a dict "
                    "that names them."
                )
            own = Truths.of(truths.get(label) if isinstance(truths, Mapping) else truths)
            named[label] = model
            sources[label] = (
                replace(fitted, values=own.values, ranges=own.ranges) if fitted else own.anchored()
            )
    if not named or (isinstance(truths, Mapping) and truths.keys() - named.keys()):
        raise InputError("Give models, and truths such as ba.Truths(values={'gamma0': 0.5}).")
    return named, sources


def _models_in(given: Any, n: int, seed: int) -> Iterator[tuple[str, Model[Any], Fitted | None]]:
    given = FitsIn(Path(given)) if isinstance(given, str | Path) else given
    if not isinstance(given, FitsIn | Fit):
        require_model(given)
        yield given.label, given, None
        return
    name = "the fit" if isinstance(given, Fit) else given.folder.resolve().name
    fits = [given] if isinstance(given, Fit) else (fit for _, fit in stored_fits(*given))
    for model, truths in fitted_truths(fits, name, n, seed):
        yield f"{model.label} ({name})", model, truths
