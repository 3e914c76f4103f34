"""The options that keep, blank or rename cells, in each form that a user may give them."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from bayes_aarm.core.subjects import counted, some
from bayes_aarm.io.cells import each_cell, flags, number
from bayes_aarm.io.table import Table
from samplers.base.errors import InputError
from samplers.base.target import Array

Conditions: TypeAlias = str | Sequence[str] | Mapping[str, Any]
"""`"phase=a,b"`, `"phase!=c"`, a list of those, or `{"phase": ["a", "b"]}`."""
Renames: TypeAlias = str | Sequence[str] | Mapping[Any, Any]
"""`{"C": "d"}`, or `["C=d"]`."""


def words(given: Any) -> list[str]:
    """One value, or any number of them, as text."""
    if given is None:
        return []
    many = isinstance(given, Iterable) and not isinstance(given, str)
    return ["" if each is None else str(each).strip() for each in (given if many else [given])]


@dataclass(frozen=True)
class Condition:
    option: str
    column: str
    values: Sequence[str]
    negated: bool = False

    def __str__(self) -> str:
        sign = "!=" if self.negated else "="
        return flags(self.option, [f"{self.column}{sign}{','.join(self.values)}"])

    def rows(self, table: Table) -> Array:
        """The rows that meet it. A value that no row has is likely to be mistyped."""
        values, counts = self.values, Counter(table.text(self.column))
        if len(values) > 1 and ",".join(values) in counts:  # The comma is part of the value.
            values = [",".join(values)]
        present = set(map(table.label, counts))
        absent = [value for value in values if table.label(value) not in present]
        if absent and (any(absent) or not self.negated):
            held = some([f"{cell[:60]!r} ({n:,})" for cell, n in counts.most_common()])
            said = (
                f"{self}: no row has {' or '.join(map(repr, absent))} in the column "
                f"{table.header(self.column)}. Its values are {held}."
            )
            hopeless = len(absent) == len(values) and not self.negated
            (table.problems if hopeless else table.warnings).append(said)
        return table.holds(self.column, values) != self.negated


def conditions(option: str, given: Conditions | None) -> list[Condition]:
    if isinstance(given, Mapping):
        return [Condition(option, str(c), words(values) or [""]) for c, values in given.items()]
    found = []
    for text in words(given):
        if not (match := re.fullmatch(r"([^=]+?)\s*(!=|==?)(.*)", text, re.DOTALL)) or (
            match[1][-1] in "<>"
        ):
            raise InputError(
                f"--{option} takes COLUMN=VALUE, COLUMN=V1,V2 or COLUMN!=VALUE, not {text!r}."
            )
        found.append(Condition(option, match[1], words(match[3].split(",")), match[2] == "!="))
    return found


def renames(given: Renames | None) -> list[tuple[str, str]]:
    if isinstance(given, Mapping):
        return list(zip(words(given.keys()), words(given.values()), strict=True))
    pairs = []
    for text in words(given):
        if not (match := re.fullmatch(r"(.+?)\s*=\s*(.*)", text)):
            raise InputError(f"--recode takes OLD=NEW, not {text!r}.")
        pairs.append((match[1], match[2]))
    return pairs


def blank_codes(
    table: Table, codes: Sequence[str], columns: Iterable[str], counters: Collection[str]
) -> None:
    """Blank the `codes`. In the `counters`, a number such as 99 is that trial or subject."""
    blanked = []
    for column in columns:
        own = [code for code in codes if column not in counters or not number(code) >= 0]
        text = table.text(column)
        if own and (rows := table.holds(column, own) & (text != "")).any():
            table.put(column, np.where(rows, "", text))
            blanked.append(f"{rows.sum():,} in {table.header(column)}")
    if codes:
        table.notes.append(f"{flags('missing', codes)} blanked {some(blanked) or 'no'} cells.")


def recode(
    table: Table,
    columns: Sequence[str],
    pairs: Sequence[tuple[str, str]],
    no_response: Sequence[str],
    unchosen: Sequence[str] = (),
) -> None:
    """Blank the words for no response and rename the rest, all at once.

    The `unchosen` columns name options too, but hold no response.
    """
    changes: dict[str, str] = {}
    for old, new in [*pairs, *((word, "") for word in no_response)]:
        if changes.setdefault(table.label(old), new) != new:
            raise InputError(f"--recode and --no-response give {old!r} two meanings. Keep one.")
    for old, new in pairs:
        n = sum(table.holds(column, [old]).sum() for column in (*columns, *unchosen))
        said = f"{flags('recode', [f'{old}={new}'])} renamed {counted(n, 'choice')}."
        (table.notes if n else table.warnings).append(said)
    for column in columns if changes else ():
        text = table.text(column)
        table.put(column, each_cell(text, lambda c: changes.get(table.label(c), c), object))
    for column in unchosen if changes else ():
        text = table.text(column)
        table.put(column, each_cell(text, lambda c: changes.get(table.label(c)) or c, object))
