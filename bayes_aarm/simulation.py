"""Designs, and the subjects who are simulated on them."""

import inspect
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from bayes_aarm import catalog
from bayes_aarm.core.data import MAX_TRIALS, Dataset
from bayes_aarm.core.files import csv_bytes, make_folder, write_csv
from bayes_aarm.core.model import Model, require_model
from bayes_aarm.core.parameters import Space
from bayes_aarm.core.seeds import generator
from bayes_aarm.core.subjects import some
from bayes_aarm.io.sheets import Source
from bayes_aarm.io.study_file import is_study
from bayes_aarm.io.times import require_deadline
from bayes_aarm.tasks.category.design_file import read_schedule
from bayes_aarm.tasks.category.schedule import Schedule
from bayes_aarm.tasks.category.task import CATEGORY
from bayes_aarm.tasks.category.trials import Trials
from samplers.base.errors import InputError, require_count, require_one_of


@dataclass(frozen=True)
class Design:
    """An experiment to simulate.

    Args:
        source: The name of a built-in design, a design file, or one subject's data, whose stimuli
            and feedback are used in their order. By default, the first design of the model's task.
        trials: How many in all. A list of trials is cut short or repeated.
        fixation_rate: The mean of the Poisson number of fixations on a trial, or 0 for no eye
            tracking. By default 20, or a subject's own totals.
        feedback: `label` or `right-wrong`. By default the label, or the source's own kind.
        transfer: How many trials the transfer phases have. A design without one gains it at the
            end, with every combination of its features' values.
        deadline: The time allowed, for a model of response times. A built-in design is in seconds.

    **Built-in designs**, with their usual number of trials. The AARM paper's supplement specifies
    only `paper` and the two switches, and the coordinates of the others are ours.

    - `paper` and `rule-2` (400) are two unit Gaussians in three features, 5 apart on the second.
    - `rule-4` (400) has four, on a square in the first two features.
    - `integration-2` and `integration-4` (400) differ along a diagonal of the first two features.
    - `shepard-1` to `shepard-6` (128) are Shepard's six types, in shuffled blocks of eight.
    - `mack-6-1-2` and `mack-6-2-1` (384) put the same eight stimuli under three rules in turn.
    - `five-four` (144) has the nine training stimuli of Medin & Schaffer (1978).
    - `filtration` and `condensation` (64) are eight points of a 4 × 4 grid, split by one feature or
      by the difference of the two.
    - `dip-switch` (60) and `hierarchical-switch` (200) are the supplement's Tables 1 and 2.
    - `decoy-grid` and `decoy-grid-first-choices` (1,000) are the decoy paper's grid.

    When `trials` is given, transfer phases keep their length, and the others share the rest as
    before. To simulate dwell times, the source must be a subject who has them.
    """

    source: Any = None
    trials: int | None = None
    fixation_rate: float | None = None
    feedback: str | None = None
    transfer: int | None = None
    deadline: float | None = None

    def __post_init__(self) -> None:
        source = self.source
        if isinstance(source, Path | pd.DataFrame) or (
            isinstance(source, str) and source not in catalog.DESIGNS and os.path.isfile(source)
        ):
            object.__setattr__(self, "source", read_design(source).source)
        elif not isinstance(source, str | Dataset | Schedule | None):
            raise InputError(
                f"A design is a name, a file or one subject's data, not {source!r:.60}."
            )
        for name, n, least in [("trials", self.trials, 4), ("transfer trials", self.transfer, 0)]:
            if n is not None:
                require_count(f"The number of {name}", n, least)
                if n > MAX_TRIALS:
                    raise InputError(
                        f"The limit is {MAX_TRIALS:,} trials for a subject, not {n:,}."
                    )
        require_deadline(self.deadline)
        if self.fixation_rate is not None and not 0 <= self.fixation_rate <= 1e4:
            raise InputError(
                f"The fixation rate must be from 0 to 10,000, not {self.fixation_rate}."
            )

    @classmethod
    def of(cls, given: Any) -> "Design":
        return given if isinstance(given, Design) else cls(given)

    @property
    def name(self) -> str:
        if isinstance(self.source, Dataset):
            return f"subject {self.source.subject}"
        return self.source.name if isinstance(self.source, Schedule) else self.source or "default"

    @property
    def recorded(self) -> bool:
        """Whether its trials are a subject's, with their own numbers of fixations."""
        return isinstance(self.source, Dataset) or getattr(self.source, "recorded", False)

    @property
    def notes(self) -> list[str]:
        """How a design file was read."""
        if not isinstance(self.source, Schedule):
            return []
        phases = self.source.resized(self.trials, self.transfer).describe()
        return [f"The design {self.name} has these phases: {phases}.", *self.source.notes]

    @property
    def tag(self) -> str:
        """Starts the file names of this design's replicates, to tell them apart in a sweep."""
        rate = "" if self.fixation_rate is None else f"{self.fixation_rate:g}-fixations_"
        return ("" if self.trials is None else f"{self.trials}-trials_") + rate

    def template(self, model: Model[Any], rng: Generator) -> Dataset:
        """The trials that a simulated subject is to respond to."""
        require_model(model)
        if isinstance(self.source, Schedule) or self.transfer is not None:
            schedule = self.schedule(model, rng)
            return self.measured(schedule.trials(schedule.order(rng)), model, rng)
        return self.measured(self._listed(model, self.trials, rng), model, rng)

    def schedule(self, model: Model[Any], rng: Generator) -> Schedule:
        """Its phases. Those of a built-in design have one learner's order."""
        if isinstance(self.source, Schedule):
            told = replace(self.source, listed=self._told(self.source.listed))
            return told.resized(self.trials, self.transfer)
        own = isinstance(self.source, Dataset)
        training = None if own else self.trials and max(self.trials - (self.transfer or 0), 4)
        if not isinstance(listed := self._listed(model, training, rng), Trials):
            raise InputError("--transfer and --search are for designs of category learning.")
        return Schedule.of(self.name, listed, own).resized(self.trials, self.transfer)

    def _listed(self, model: Model[Any], trials: int | None, rng: Generator) -> Dataset:
        if isinstance(self.source, Dataset):
            return self._told(self.source.resized(trials or len(self.source)))
        own = model.task.designs if model.task else None
        known = {n: t.designs[n] for n, t in catalog.DESIGNS.items()} if own is None else own
        if not known:
            raise InputError("This task has no design. Name a file of trials with --design.")
        name = self.source or next(iter(known))
        require_one_of("design or file", name, known)
        build, usual = known[name]
        return self._told(build(trials or usual, rng))

    def _told(self, data: Any) -> Any:
        return data.with_feedback(self.feedback) if self.feedback else data

    def measured(self, template: Dataset, model: Model[Any], rng: Generator) -> Dataset:
        """With a place for each response that is to be recorded."""
        rate = self.fixation_rate
        if rate is None and not self.recorded:
            rate = template.usual_fixation_rate
        template = template.timed(bool(model.times), self.deadline)
        unmeasured = {name: np.zeros(len(template)) for name in model.measures()}
        template = template.with_arrays(unmeasured | dict(template.measures))
        return template if rate is None else template.tracked(rate, rng)

    def describe(self, template: Dataset) -> str:
        own = isinstance(self.source, Dataset)
        rate = "" if self.fixation_rate is None else f", {self.fixation_rate:g} fixations a trial"
        named = f"the trials of {self.name}" if own else f"the {self.name} design"
        told = ", right/wrong feedback" * getattr(template, "right_wrong", False)
        return f"{named} ({len(template)} trials{rate}{told})"


def named_designs(given: Any) -> dict[str, Design]:
    """One design, several or a dict of them, by names that tell them apart."""
    if isinstance(given, Mapping) and given:
        return {str(name): Design.of(each) for name, each in given.items()}
    designs = [*map(Design.of, given if isinstance(given, list | tuple) else [given])]
    names, found = [each.name for each in designs], {}
    for each in designs:
        sizes = each.tag.replace("-", " ").split("_")[:-1] if names.count(each.name) > 1 else []
        found[f"{each.name} ({', '.join(sizes)})" if sizes else each.name] = each
    if not found or len(found) < len(designs):
        raise InputError(
            "Give each design once, and files different names. In Python, a dict can name them."
        )
    return found


def assumptions(designs: Mapping[str, Design], examples: Mapping[str, Dataset]) -> list[str]:
    """What a reader must know of these designs, given a template of each."""
    said = [note for design in designs.values() for note in design.notes]
    unasked = (n for n, d in designs.items() if d.fixation_rate is None and not d.recorded)
    if tracked := [name for name in unasked if getattr(examples[name], "gaze", None) is not None]:
        said.append(
            f"Eye tracking is assumed for {some(tracked)}, with {Trials.usual_fixation_rate:g} "
            "fixations a trial. Without an eye tracker, pass --fixation-rate 0."
        )
    return list(dict.fromkeys(said))


def read_design(
    source: Source, *, subject: str | None = None, model: Any = None, **options: Any
) -> Design:
    """The design in a design file, or the trials of one subject in a file of data.

    Args:
        subject: Whose trials to use, if not the first subject's.
        model: Read the file for the task of this model or class.
        options: Those of `read_trials`, such as `columns`, `features` and `stimuli`.

    **A design file** is for category learning. It has a row for each stimulus or trial, and no
    column `choice`. Columns other than these, such as a picture's name, are carried along.

    - `x1`, `x2`, ... are the features.
    - `category` is the right answer. A blank makes a transfer trial.
    - `phase` (optional) joins neighbouring rows with one name. Without it, transfer trials at the
      end are a phase of their own. For a rule switch, list the stimuli again in a second phase.
    - `repeats` (optional) is how often the phase goes through its rows, shuffled afresh each time.
      Without it, the rows are a fixed list of trials. For unequal frequencies or probabilistic
      feedback, give a stimulus several rows.
    - `shuffle` (optional) is `no` to keep the order of repeated rows, or `yes` to shuffle a phase
      that is shown once. With this or `repeats`, each `block` is a phase too.
    - `feedback` (optional) is `label`, `right-wrong` or `none`. The first two cannot be mixed.
    - `trial`, `block`, `condition` and `sequence` (optional) are as in a file of data.
    """
    answered = is_study(source) or "choice" in (options.get("columns") or ())
    if not answered and (not model or model.task in (None, CATEGORY)):
        accepted = inspect.signature(read_schedule).parameters
        own = {name: value for name, value in options.items() if name in accepted}
        if schedule := read_schedule(source, subject=subject, **own):
            return Design(schedule)
    subjects = catalog.read(source, model, options)[0].select([subject] if subject else ())
    return Design(next(iter(subjects.values())))


@dataclass(frozen=True)
class Simulation:
    """One simulated subject."""

    data: Any
    """The trials with their responses, ready for `fit`."""
    parameters: dict[str, Any]
    """The true values, by name."""
    latent: pd.DataFrame
    """The model's trial-by-trial predictions and hidden states, such as `attention[x1]`."""
    flags: dict[str, bool]
    """Such as whether attention ran away."""
    warnings: tuple[str, ...]
    """What to know about this simulation, such as that a flag was raised."""


def simulate(
    model: Model[Any],
    parameters: Mapping[str, Any] | None = None,
    design: Any = None,
    *,
    seed: int = 0,
    subject: str = "simulated",
) -> Simulation:
    """Simulate one subject. Parameters that are left out take the model's `example` values."""
    rng = generator(seed, "simulate", subject)
    return respond(
        model, parameters or {}, Design.of(design).template(model, rng).renamed(subject), rng
    )


def overruled(space: Space, truth: Mapping[str, Any]) -> list[str]:
    """A sentence for each true value that differs from the one that the model fixes."""
    return [
        f"The true {name} is {truth[name]}, although the model fixes {p.describe()}."
        for name, p in space.parameters.items()
        if p.fixed and name in truth and not np.allclose(p.checked(truth[name]), p.fixed)
    ]


def respond(
    model: Model[Any], parameters: Mapping[str, Any], template: Dataset, rng: Generator
) -> Simulation:
    """A simulated subject who sees the trials of `template`."""
    space = model.space(template)
    example = {} if all(p.name in parameters for p in space.free) else model.example(template)
    values = space.values(example | dict(parameters))
    data = model.respond(values, template, rng)[0]
    flags = {name: bool(raised[0]) for name, raised in model.flags(values, data).items()}
    latent = {name: series[0] for name, series in model.predictions(values, data).items()}
    said = [
        f"In simulated subject {data.subject}, {model.flag_meanings[name]}."
        for name in flags
        if flags[name]
    ]
    index = pd.Index(np.asarray(data.trial), name="trial")
    return Simulation(
        data,
        space.row(values),
        pd.DataFrame(latent, index=index),
        flags,
        (*said[:1], *overruled(space, parameters)),
    )


def simulate_to_file(
    model: Model[Any],
    people: Mapping[str, Mapping[str, Any]],
    design: Design,
    path: Path,
    seed: int,
    overwrite: bool,
) -> list[str]:
    """Write the trials, true values and hidden states of people with these parameters, by id.

    Returns what to tell the user.
    """
    runs = {
        name: simulate(model, parameters, design, seed=seed, subject=name)
        for name, parameters in people.items()
    }
    truths = []
    for name, run in runs.items():
        space = model.space(run.data)
        columns = space.columns(space.values(run.parameters))
        truths.append(
            {
                "subject": name,
                **{column: value[0] for column, value in columns.items()},
                **run.flags,
            }
        )
    tables = {
        path: pd.concat([run.data.to_frame() for run in runs.values()]),
        path.with_suffix(".truth.csv"): pd.DataFrame(truths),
        path.with_suffix(".latent.csv"): pd.concat(
            {name: run.latent for name, run in runs.items()}, names=["subject"]
        ).reset_index(),
    }
    make_folder(path.parent)
    for file in [path] if path.exists() else tables:
        if file.exists() and not overwrite and file.read_bytes() != csv_bytes(tables[file]):
            raise InputError(
                f"{file} holds something else. Pass --overwrite to replace it, or write elsewhere."
            )
    for file, table in tables.items():
        write_csv(table, file)
    return [
        *dict.fromkeys(line for run in runs.values() for line in run.warnings),
        f"Wrote {', '.join(map(str, tables))}.",
    ]
