"""A task that is described by its options and columns: its reader and its designs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from bayes_aarm.core.data import BLANK
from bayes_aarm.core.subjects import Subjects
from bayes_aarm.core.task import Task
from bayes_aarm.io import rules
from bayes_aarm.io.order import split_subjects
from bayes_aarm.io.roles import Columns, Roles
from bayes_aarm.io.sheets import Source
from bayes_aarm.io.study_file import takes_study
from bayes_aarm.io.times import add_times
from bayes_aarm.tasks.generic.decisions import Decisions
from samplers.base.errors import InputError

Builder = Callable[[int, Generator], Mapping[str, Any]]


def choice_task(
    options: Sequence[str],
    columns: Sequence[str],
    designs: Mapping[str, tuple[Builder, int]] | None = None,
) -> Task:
    """A task in which people choose one of the same options on every trial.

    Args:
        options: As the file's `choice` column names them.
        columns: The columns of numbers that describe a trial, in the order that `learn` gets them.
        designs: By name, a function of a number of trials and a generator that gives each of the
            `columns`, and the usual number of trials.

    `task.read(source)` gives each subject's `Decisions`, from a file with `subject`, `trial`,
    `choice` and those columns. A simulated learner may choose otherwise than the person, so the
    file must say what every option would have paid. For trials of another shape, give a `Model` a
    `Task` with your own dataset class and reader.
    """
    labels = {"categories": tuple(map(str, options)), "feature_names": tuple(columns)}
    if isinstance(options, str) or isinstance(columns, str) or len({*options}) < 2 or not columns:
        raise InputError("A task needs a list of two options or more, and a list of columns.")
    built = {name: (partial(_design, labels, f), n) for name, (f, n) in (designs or {}).items()}
    return Task(Decisions, takes_study(partial(_read, labels)), built)


def _design(labels: Mapping[str, Any], build: Builder, n: int, rng: Generator) -> Decisions:
    made = build(n, rng)
    if missing := [name for name in labels["feature_names"] if np.shape(made.get(name, 0)) != (n,)]:
        raise InputError(f"A design must give {n} values of the column {missing[0]}.")
    return Decisions(
        subject="simulated",
        trial=np.arange(1, n + 1),
        features=np.column_stack([made[name] for name in labels["feature_names"]]).astype(float),
        feedback=np.full(n, BLANK),
        choice=np.zeros(n, int),
        **labels,
    )


def _read(
    labels: Mapping[str, Any],
    source: Source,
    *,
    columns: Columns | None = None,
    deadline: float | None = None,
    no_response: Collection[str] = (),
    recode: rules.Renames | None = None,
    exclude: Collection[str] = (),
    missing: Any = (),
    predictors: Sequence[str] = (),
    participants: Source | None = None,
    from_path: str | None = None,
    keep: str | None = None,
    other_choices: str | None = None,
    measures: Sequence[str] = (),
    where: rules.Conditions | None = None,
    names: Sequence[str] | None = None,
) -> Subjects[Decisions]:
    """Each subject's choices by id. The arguments are as in `read_trials`."""
    own, options = [*labels["feature_names"], "choice"], labels["categories"]
    renames, no_response = rules.renames(recode), rules.words(no_response)
    kept: dict[str, Any] = {"predictors": predictors, "measures": measures}
    kept |= {"participants": participants, "from_path": from_path}
    roles = Roles.read(source, own, columns, **kept, where=where, names=names, renames=renames)
    roles.require(*own)
    described = [roles[role] for role in own]
    roles.keep_trials(
        described, missing=missing, exclude=exclude, no_response=no_response, keep=keep
    )
    table, chosen = roles.table, described.pop()
    rules.recode(table, [chosen], renames, no_response)
    rules.blank_others(table, chosen, options, other_choices)
    choice = np.select(
        [table.holds(chosen, [name]) for name in options], range(len(options)), BLANK
    )
    table.complain(
        (choice == BLANK) & ~table.missing(chosen),
        chosen,
        f"Expected one of {', '.join(options)}. Use --recode OLD=NEW, --no-response WORD or "
        "--other-choices blank.",
    )
    features = np.column_stack([table.numbers(name, "Expected a number.") for name in described])
    people = split_subjects(roles, choice != BLANK, learns=True)
    add_times(roles, people, choice != BLANK, deadline)
    table.check()
    feedback = np.full(len(table), BLANK)
    return roles.finish(
        Decisions(
            features=features[rows], feedback=feedback[rows], choice=choice[rows], **given, **labels
        )
        for rows, given in people
    )
