"""Reads category-learning trials."""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayes_aarm.category.trials import Trials
from bayes_aarm.core.data import BLANK
from bayes_aarm.core.subjects import Subjects
from bayes_aarm.reading.roles import Roles
from bayes_aarm.reading.sheets import Source, key
from bayes_aarm.reading.table import Table
from samplers.base.errors import InputError
from samplers.base.target import Array

MAX_FEATURES = 64
MAX_CATEGORIES = 100
_MOST_FIXATIONS = 100
"""A median above this on one trial suggests milliseconds or eye-tracker samples."""


class _Gaze(NamedTuple):
    """How messages speak of a measure of gaze."""

    field: str
    noun: str
    prefix: str
    measured: str
    otherwise: str


_FIXATIONS = _Gaze(
    "fixations", "fixation", "fix", "Fixations are counted by", "pass --no-fixations"
)
_DWELL = _Gaze("dwell", "dwell", "dwell", "Dwell times are taken from", "leave it out")


def read_trials(
    source: Source,
    *,
    columns: Mapping[str, str] | None = None,
    features: Sequence[str] | None = None,
    fixations: Sequence[str] | None = None,
    dwell: Sequence[str] | None = None,
    no_response: Collection[str] = (),
    predictors: Sequence[str] = (),
) -> Subjects[Trials]:
    """Each subject's trials by id, from a file, a folder of files or a DataFrame.

    Args:
        source: CSV, TSV, Excel or Parquet, with a row for each trial.
        columns: Your names for `subject`, `trial`, `category` and `choice`. Add `block` if trial
            numbers restart in each block, `condition` to split the predictive checks, and
            `sequence` if people start learning afresh, as with each new problem.
        features: The feature columns, by default `x1`, `x2`, ...
        fixations: The columns of fixation counts in the features' order, by default `fix1`,
            `fix2`, ... An empty list ignores fixations.
        dwell: Columns of dwell times in the features' order, in any one unit. They are modelled
            in place of fixation counts.
        no_response: Words in the choice column, besides blanks and `NA`, that mean no response.
        predictors: Columns to keep for the effects in `fit_group`.

    Raises:
        InputError: With the row, column and remedy of each problem.
    """
    features, fixations, dwell = (
        [each] if isinstance(each, str) else each for each in (features, fixations, dwell)
    )
    if dwell and fixations:
        raise InputError("Dwell times replace fixation counts. Pass --dwell or --fixations.")
    gaze = _DWELL if dwell else _FIXATIONS
    named = dwell or fixations
    roles = Roles.read(
        source,
        ("category", "choice"),
        columns,
        [*(features or ["x1", "x2"]), *(named or [])],
        predictors=predictors,
    )
    table = roles.table
    feature_columns = list(features or _numbered(table, "x") or ["x1"])
    count_columns = list(_usual_counts(table, feature_columns) if named is None else named)
    if count_columns and len(count_columns) != len(feature_columns):
        table.problems.append(
            f"{table.name}: the {gaze.noun} columns ({', '.join(count_columns)}) do not match the "
            f"features ({', '.join(feature_columns)}). Name one for each feature with "
            f"--{gaze.field}, or {gaze.otherwise}."
        )
    elif count_columns and (features or named):
        _check_pairing(table, feature_columns, count_columns, gaze)
    if len({*map(key, feature_columns + count_columns)}) < len(feature_columns + count_columns):
        table.problems.append(f"A column is named twice among the features and {gaze.field}.")
    if len(feature_columns) > MAX_FEATURES:
        table.problems.append(
            f"{table.name} has {len(feature_columns)} features; the limit is {MAX_FEATURES}."
        )
    options = dict.fromkeys(feature_columns, "--features") | dict.fromkeys(
        count_columns, f"--{gaze.field}"
    )
    roles.require("category", "choice", others=options)

    stimuli = np.column_stack([_feature(table, column) for column in feature_columns])
    counts = (_times if dwell else _counts)(table, count_columns) if count_columns else None
    (feedback, choice), labels = table.labels(roles["category"], roles["choice"], blank=no_response)
    names = tuple(table.headers[key(column)] for column in feature_columns)
    groups = roles.subjects((choice != BLANK) | (counts is not None and counts.any(axis=1)))
    _check_categories(roles, groups, feedback, choice, labels)
    table.check()

    subjects = {}
    for rows, common in groups:
        taught = np.setdiff1d(feedback[rows], BLANK)
        recode = np.full(len(labels) + 1, BLANK)
        recode[taught] = np.arange(len(taught))
        looked = counts[rows] if counts is not None and counts[rows].any() else None
        subjects[common["subject"]] = Trials(
            **common,
            features=stimuli[rows],
            feedback=recode[feedback[rows]],
            choice=recode[choice[rows]],
            fixations=None if dwell else looked,
            dwell=looked if dwell else None,
            feature_names=names,
            categories=tuple(labels[code] for code in taught),
        )
    if counts is not None and (
        blind := [s for s, trials in subjects.items() if trials.gaze is None]
    ):
        table.notes.append(
            f"Only choices are modelled for those without any fixation: {', '.join(blind)}."
        )
    return roles.finish(subjects.values())


def _numbered(table: Table, prefix: str) -> list[str]:
    """`x1` up to the highest number in the table, so that a gap is reported as a missing column."""
    numbers = [
        int(match[1])
        for name in table.headers
        if (match := re.fullmatch(prefix + r"(0|[1-9]\d{0,2})", name))
    ]
    return [f"{prefix}{n}" for n in range(min(1, *numbers), max(numbers) + 1)] if numbers else []


def _usual_counts(table: Table, features: list[str]) -> list[str]:
    """`fix1`, `fix2`, ... If the features are numbered too, each takes its own number."""
    found, numbers = _numbered(table, "fix"), [re.fullmatch(r"x(\d+)", key(f)) for f in features]
    own = [f"fix{match[1]}" for match in numbers if match]
    return own if sorted(own) == sorted(found) else found


def _check_pairing(table: Table, features: list[str], counts: list[str], gaze: _Gaze) -> None:
    """Show which counts go with which feature, and stop if their names say otherwise."""

    def named_for(feature: str) -> list[str]:
        own = re.sub(r"^x(?=\d+$)", gaze.prefix, key(feature))
        return [count for count in counts if re.search(rf"{re.escape(own)}(?!\d)", key(count))]

    matches = [named_for(feature) for feature in features]
    likely = [names[0] for names in matches if len(names) == 1]
    if sorted(likely) == sorted(counts) and likely != counts:
        table.problems.append(
            f"The {gaze.noun} columns must be in the features' order ({', '.join(features)}). By "
            f"their names, that is --{gaze.field} {shlex.quote(','.join(likely))}."
        )
    pairs = (f"{count} on {feature}" for count, feature in zip(counts, features, strict=True))
    table.notes.append(f"{gaze.measured} {', '.join(pairs)}.")


def _feature(table: Table, column: str) -> Array:
    if np.isnan(table.parse(column)).all():
        (codes,), labels = table.labels(column)
        if 1 <= len(labels) <= 2:
            table.complain(codes == BLANK, column, "Every trial needs a value for each feature.")
            coding = ", ".join(f"{label} = {code}" for code, label in enumerate(labels))
            table.notes.append(f"{table.headers[key(column)]} is coded as {coding}.")
            return codes.astype(float)
    expected = (
        "Expected a finite number, without units or thousands separators. A feature may also "
        "be text with exactly two values."
    )
    return table.numbers(column, expected)


def _counts(table: Table, columns: list[str]) -> Array:
    untracked = np.all([table.missing(column) for column in columns], axis=0)
    expected = (
        "Expected a count of fixations: 0, 1, 2, ... For a trial without tracking, leave them "
        "all blank."
    )
    counts = np.nan_to_num(
        np.column_stack(
            [table.numbers(c, expected, optional=untracked, whole=True) for c in columns]
        )
    )
    totals = counts.sum(axis=1)
    if totals.any() and (typical := np.median(totals[totals != 0])) > _MOST_FIXATIONS:
        table.warnings.append(
            f"A typical trial has {typical:.0f} fixations in {', '.join(columns)}. If these are "
            "milliseconds or samples, the posterior will be far too sure. Use counts of fixations, "
            "or name these columns with --dwell."
        )
    return counts


def _times(table: Table, columns: list[str]) -> Array:
    untracked = np.all([table.missing(column) for column in columns], axis=0)
    expected = (
        "Expected a time of 0 or more, without its unit. For a trial without tracking, leave them "
        "all blank."
    )
    times = np.column_stack([table.numbers(c, expected, optional=untracked) for c in columns])
    for column, own in zip(columns, times.T, strict=True):
        table.complain(own < 0, column, expected)
    return np.nan_to_num(times)


def _learning_runs(groups: list[tuple[Array, dict[str, Any]]]) -> Iterator[tuple[Array, str]]:
    """The rows that one learner sees, with their name in messages."""
    for rows, common in groups:
        whose, sequence = f"subject {common['subject']}", common["sequence"]
        if sequence is None:
            yield rows, whose
        else:
            for label in np.unique(sequence):
                yield rows[sequence == label], f"sequence {label} of {whose}"


def _check_categories(
    roles: Roles,
    groups: list[tuple[Array, dict[str, Any]]],
    feedback: Array,
    choice: Array,
    labels: list[str],
) -> None:
    table = roles.table
    # A mistyped category would quietly change every choice probability.
    for code in np.setdiff1d(feedback, np.append(choice, BLANK)):
        rows = np.flatnonzero(feedback == code)
        where = "only here" if len(rows) == 1 else f"{len(rows):,} times"
        table.warnings.append(
            f"{table.origins[rows[0]]}, row {table.lines[rows[0]]}: the category "
            f"{labels[code]!r} appears {where}, and is never chosen. Check that it is not a typing "
            "error. On a trial without feedback, leave it blank."
        )
    strays: dict[str, Array] = {}
    for rows, whose in _learning_runs(groups):
        taught = np.setdiff1d(feedback[rows], BLANK)
        if not 2 <= len(taught) <= MAX_CATEGORIES:
            table.problems.append(
                f"{table.name}, column {roles['category']}: {whose} gets {len(taught)} "
                f"different categories as feedback. Expected 2 to {MAX_CATEGORIES}."
            )
            continue
        mask = strays.setdefault(
            ", ".join(labels[code] for code in taught), np.zeros(len(table), bool)
        )
        mask[rows] = ~np.isin(choice[rows], [*taught, BLANK])
    for listed, mask in strays.items():
        table.complain(
            mask,
            roles["choice"],
            f"Expected one of this subject's categories ({listed}). Code choices as the categories "
            "are coded, or declare a word for no response with --no-response.",
        )
