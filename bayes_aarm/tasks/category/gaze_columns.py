"""Reads fixation counts and dwell times, from a column for each feature or a row for each area."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_aarm.core.subjects import counted, some
from bayes_aarm.io.cells import flags
from bayes_aarm.io.doubts import doubt_codes
from bayes_aarm.io.roles import Roles
from bayes_aarm.io.sheets import key
from bayes_aarm.io.table import Table
from samplers.base.errors import InputError
from samplers.base.target import Array

_MOST_FIXATIONS = 100
"""A median above this on one trial suggests milliseconds or eye-tracker samples."""
_EXTREME = 20
"""So many times the typical trial's total, in one cell, is likely to be a fault."""
_UNTRACKED = "For a trial without tracking, leave them all blank."


class Gaze(NamedTuple):
    """A measure of gaze, and how messages speak of it."""

    field: str
    noun: str
    prefix: str
    measured: str
    otherwise: str
    expected: str


FIXATIONS = Gaze(
    "fixations",
    "fixation",
    "fix",
    "Fixations are counted by",
    "pass --no-fixations",
    f"Expected a count of fixations: 0, 1, 2, ... {_UNTRACKED}",
)
DWELL = Gaze(
    "dwell",
    "dwell",
    "dwell",
    "Dwell times are taken from",
    "leave it out",
    f"Expected a time of 0 or more, without its unit. {_UNTRACKED}",
)


def check_pairing(table: Table, features: list[str], counts: list[str], gaze: Gaze) -> None:
    """Show which counts go with which feature, and stop if their names say otherwise."""
    likely = [names[0] for f in features if len(names := _named_for(f, counts, gaze.prefix)) == 1]
    if sorted(likely) == sorted(counts) and likely != counts:
        table.problems.append(
            f"The {gaze.noun} columns must be in the features' order ({', '.join(features)}). By "
            f"their names, that is {flags(gaze.field, [','.join(likely)])}."
        )
    _note_pairs(table, features, counts, gaze)


def _named_for(feature: str, names: Sequence[str], prefix: str) -> list[str]:
    own = re.sub(r"^x(?=\d+$)", prefix, key(feature))
    return [name for name in names if re.search(rf"{re.escape(own)}(?!\d)", key(name))]


def _note_pairs(table: Table, features: list[str], names: Sequence[str], gaze: Gaze) -> None:
    pairs = (f"{name} on {feature}" for name, feature in zip(names, features, strict=True))
    table.notes.append(f"{gaze.measured} {', '.join(pairs)}.")


def _measure(table: Table, column: str, gaze: Gaze, untracked: Array) -> Array:
    whole = gaze is FIXATIONS
    return np.nan_to_num(
        table.numbers(column, gaze.expected, optional=untracked, whole=whole, signed=False)
    )


def from_columns(table: Table, columns: list[str], gaze: Gaze) -> Array:
    untracked = np.all([table.missing(column) for column in columns], axis=0)
    values = np.column_stack([_measure(table, column, gaze, untracked) for column in columns])
    _doubt(table, columns, values, values.sum(axis=1), gaze)
    return values


def from_areas(
    roles: Roles, features: list[str], column: str, areas: Sequence[str], gaze: Gaze
) -> Array:
    """Leaves `roles` with one row for each trial."""
    table, area = roles.table, roles["area"]
    (codes,), labels = table.labels(area)
    areas = areas or _match_areas(table, area, features, labels)
    known = {table.label(label): code for code, label in enumerate(labels)}
    own = [known.get(table.label(name)) for name in areas]
    if None in own or not len(set(own)) == len(own) == len(features):
        raise InputError(
            f"--areas must name a different area for each feature ({', '.join(features)}). The "
            f"column {table.header(area)} has {some(labels)}."
        )
    trials = roles.merge_areas([column])
    place = np.full(len(labels) + 1, -1)
    place[np.array(own)] = np.arange(len(own))
    wanted = place[codes] >= 0
    table, trials, places = table.only(wanted), trials[wanted], place[codes][wanted]
    untracked = pd.Series(table.missing(column)).groupby(trials).transform("all").to_numpy()
    measured = _measure(table, column, gaze, untracked)
    values = np.zeros((len(roles.table), len(features)))
    values[trials, places] = measured
    _note_pairs(table, features, [f"the area {name}" for name in areas], gaze)
    if others := [label for code, label in enumerate(labels) if code not in own]:
        table.notes.append(f"Areas that are no feature were left out: {some(others)}.")
    if absent := values.size - len(table):
        table.notes.append(
            f"An area with no row on a trial counts as 0: {counted(absent, 'case')}."
        )
    _doubt(table, [column], measured[:, None], values.sum(axis=1), gaze)
    return values


def _match_areas(table: Table, area: str, features: list[str], labels: list[str]) -> list[str]:
    """The area that has each feature's name, or else that holds its name or its number."""
    matches = [
        [label for label in labels if key(label) == key(feature)] or _named_for(feature, labels, "")
        for feature in features
    ]
    found = [each[0] for each in matches if len(each) == 1]
    if len(set(found)) < len(features):
        raise InputError(
            f"{table.name}: the names of the areas in {table.header(area)} ({some(labels)}) do not "
            f"say which belongs to each feature ({', '.join(features)}). List them in the "
            "features' order with --areas A,B,..."
        )
    return found


def _doubt(table: Table, columns: list[str], values: Array, totals: Array, gaze: Gaze) -> None:
    if table.problems or not totals.any() or doubt_codes(table, columns):
        return
    typical = np.median(totals[totals != 0])
    if gaze is FIXATIONS and typical > _MOST_FIXATIONS:
        table.warnings.append(
            f"A typical trial has {typical:.0f} fixations in {', '.join(columns)}. If these are "
            "milliseconds or samples, the posterior will be far too sure. Use counts of fixations, "
            "or name these columns with --dwell."
        )
    elif gaze is FIXATIONS:
        for column, own in zip(columns, values.T, strict=True):
            if (extreme := own > max(_MOST_FIXATIONS, _EXTREME * typical)).any():
                table.warnings.append(
                    f"{table.describe(extreme, column)} A typical trial has {typical:.0f} "
                    "fixations in all, so this outweighs many trials. If it is a fault, leave "
                    "that trial's counts blank."
                )
