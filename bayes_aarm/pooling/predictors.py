"""A group's predictors: one value for each sequence, coded as columns of a design matrix."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.files import natural_order
from bayes_aarm.core.model import Model
from bayes_aarm.io.sheets import key
from bayes_aarm.pooling.formulas import Mention, predictors_in
from samplers.base.errors import InputError, quoted
from samplers.base.target import Array

MOST_LEVELS = 24
MOST_SEQUENCES = 200
_FEW_VALUES = 6


class Predictor(NamedTuple):
    """A factor if it has `levels`, and otherwise a covariate. S counts everyone's sequences."""

    mention: Mention
    columns: Array
    """(S, c). A factor's sum to zero over its levels, and any two levels are 1 apart."""
    within: bool
    """Whether it differs between the sequences of any person."""
    levels: tuple[str, ...] = ()
    codes: Array = np.empty(0, int)
    """(S,) an index into `levels`."""
    centre: float = 0.0
    unit: float = 1.0

    @property
    def name(self) -> str:
        return self.mention.name

    @property
    def splits(self) -> bool:
        """Whether predictive checks have a row for each of its values."""
        return bool(self.levels) or len(np.unique(self.columns)) <= 4

    @property
    def values(self) -> Array:
        """(S,) of a covariate, in its own units."""
        return self.centre + self.unit * self.columns[:, 0]

    def comparisons(self) -> list[tuple[str, Array, tuple[int, ...]]]:
        """Each pair of levels, or the slope: its label, its two ends on the columns, and levels."""
        if not self.levels:
            return [("slope", np.array([[-0.5], [0.5]]), ())]
        coding = level_coding(len(self.levels))
        return [
            (f"{self.levels[b]} - {self.levels[a]}", coding[[a, b]], (a, b))
            for a, b in combinations(range(len(self.levels)), 2)
        ]

    def describe(self) -> str:
        where = "within people" if self.within else "between people"
        if self.levels:
            return f"{self.name} is a factor {where}, with the levels {', '.join(self.levels)}."
        return (
            f"{self.name} is a covariate {where}, from {self.values.min():.4g} to "
            f"{self.values.max():.4g}, with mean {self.centre:.4g}. Its slope is for one sd, "
            f"which is {self.unit:.4g}."
        )


def level_coding(n_levels: int) -> Array:
    """(levels, levels - 1) orthonormal contrasts, scaled so that any two rows are 1 apart.

    With two levels, the one coefficient is the second level less the first.
    """
    return np.asarray(-helmert(n_levels).T / np.sqrt(2))


def values_of(data: Dataset, name: str) -> Array:
    """One predictor on each of a person's trials."""
    found = [column for own, column in data.predictors.items() if key(own) == key(name)]
    if not found:
        has = f" It has {', '.join(data.predictors)}." if data.predictors else ""
        raise InputError(
            f"Subject {data.subject} has no predictor {name!r}.{has} Read the data with "
            f"predictors=[{name!r}]."
        )
    values = np.asarray(data.predictors.get(name, found[0]))
    blank = ~np.isfinite(values) if values.dtype.kind == "f" else pd.isna(values) | (values == "")
    if blank.any():
        raise InputError(
            f"Subject {data.subject} has no value of {name} on trial {data.trial[blank][0]}. "
            "Fill it in, or leave that subject out."
        )
    return values


def as_labels(values: Array) -> Array:
    numeric = values.dtype.kind in "fiu"
    return np.char.mod("%.15g", values + 0.0) if numeric else values.astype(str)


def split_people(
    model: Model[Any], people: Mapping[str, Dataset], formulas: Iterable[str]
) -> dict[str, Dataset]:
    """The people, with sequences inside which no predictor of these formulas changes."""
    names, split = predictors_in(formulas), dict(people)
    for subject, data in people.items():
        changing = [name for name in names if _first_change(data, name) is not None]
        if not changing:
            continue
        if model.learns:
            _refuse_change(data, changing[0])
        parts = [np.char.add(f"{n} = ", as_labels(values_of(data, n))) for n in changing]
        if data.sequence is not None:
            parts.insert(0, data.sequence)
        labels = np.array([", ".join(each) for each in zip(*parts, strict=True)])
        if (n_sequences := len(set(labels))) > MOST_SEQUENCES:
            raise InputError(
                f"Subject {subject} has {n_sequences} different values of "
                f"{' and '.join(changing)}, and the limit is {MOST_SEQUENCES}. Round or bin them."
            )
        split[subject] = replace(data, sequence=labels)
    return split


def _first_change(data: Dataset, name: str) -> int | None:
    """The first row on which a predictor differs from the start of its sequence."""
    values = values_of(data, name)
    changed = np.concatenate([rows[values[rows] != values[rows[0]]] for rows in data.sequence_rows])
    return int(changed.min()) if len(changed) else None


def _refuse_change(data: Dataset, name: str) -> None:
    row = _first_change(data, name)
    where = "" if data.sequence is None else f" of sequence {data.sequence[row]}"
    raise InputError(
        f"For subject {data.subject}, {name} changes on trial {data.trial[row]}{where}, but a "
        "learner keeps one parameter set through a sequence. If people start afresh there, name "
        f"the column that says so, as in --column {quoted(f'restart={name}')} (in Python, "
        f"columns={{'restart': {name!r}}}). Otherwise give each sequence one value."
    )


def code(
    mention: Mention, people: Mapping[str, Dataset], order: Sequence[str] = (), checked: bool = True
) -> Predictor:
    """Text, and anything in C(), is a factor. Other numbers are a standardised covariate.

    Unless predictors are `checked`, text is in alphabetical order and numbers are not questioned.
    """
    name, each = mention.name, []
    for data in people.values():
        if _first_change(data, name) is not None:
            _refuse_change(data, name)
        each.append(values_of(data, name)[[rows[0] for rows in data.sequence_rows]])
    within = any(len(set(own.tolist())) > 1 for own in each)
    labels = np.concatenate([as_labels(own) for own in each]).tolist()
    if len(set(labels)) < 2:
        raise InputError(f"{name} is {labels[0]} for everyone, so it can have no effect.")
    text = any(own.dtype.kind not in "fiu" for own in each)
    if (
        text
        and mention.call == "slope"
        and pd.to_numeric(pd.Series(labels), errors="coerce").notna().all()
    ):
        each, text = [own.astype(float) for own in each], False
    if mention.call == "C" or order or text:
        levels = _levels(mention, list(dict.fromkeys(labels)), order, checked)
        codes = np.array([levels.index(label) for label in labels])
        return Predictor(mention, level_coding(len(levels))[codes], within, tuple(levels), codes)
    values = np.concatenate(each).astype(float)
    if checked and not mention.call:
        _refuse_codes(mention, values)
    units = values if within else np.array([own[0] for own in each], float)
    size = 2.0 ** np.floor(np.log2(np.abs(units).max()))  # Keeps the squares within range.
    centre, unit = float(size * (units / size).mean()), float(size * (units / size).std(ddof=1))
    return Predictor(mention, ((values - centre) / unit)[:, None], within, centre=centre, unit=unit)


def _refuse_codes(mention: Mention, values: Array) -> None:
    """A few numbers that recur may as well name conditions as measure anything."""
    distinct = np.unique(values)
    counted_off = distinct[0] in (0, 1) and np.all(np.diff(distinct) == 1)
    numbered = counted_off and len(distinct) <= min(MOST_LEVELS, len(values) / 2)
    if numbered or len(distinct) <= min(_FEW_VALUES, len(values) - 1):
        raise InputError(
            f"{mention.name} has only the values {', '.join(as_labels(distinct))}. If they name "
            f"conditions, write C({mention}) in the formula. If they are amounts with one "
            f"straight-line effect, write slope({mention})."
        )


def _levels(mention: Mention, found: list[str], order: Sequence[str], checked: bool) -> list[str]:
    """In the user's order, or else in that of numbers, or as they first appear."""
    name, text = mention.name, pd.Series(found)
    numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
    amounts = text.str.fullmatch(r"[-+]?\d[\d.,]*\s*\D*").all() and len(found) > _FEW_VALUES
    doubtful = mention.call == "slope" or 0 < numbers.count() < len(found) or (amounts and checked)
    if mention.call != "C" and doubtful and numbers.isna().any():
        raise InputError(
            f"{name} should hold numbers alone, but has {text[numbers.isna()].iloc[0]!r}. Mend "
            f"that, leaving out any unit, or write C({mention}) to take each value as a level."
        )
    if len(found) > MOST_LEVELS:
        raise InputError(
            f"The factor {name} has {len(found)} levels, and the limit is {MOST_LEVELS}. For "
            "the slope of a column of numbers, leave out C()."
        )
    if order:
        if sorted(order) != sorted(found) or mention.call == "slope":
            raise InputError(
                f"The levels of {name} must be those of a factor, each once: {', '.join(found)}."
            )
        return list(order)
    if checked and numbers.isna().any():
        return found
    rank = dict(zip(found, numbers.fillna(np.inf), strict=True))
    return sorted(found, key=lambda level: (rank[level], natural_order(level.casefold())))
