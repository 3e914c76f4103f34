"""Columns of numbers and labels from sheets of text, with a list of all that is wrong in them."""

import difflib
import logging
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from bayes_aarm.data import Dataset
from bayes_aarm.files import file_stems
from bayes_aarm.reading.sheets import Source, key, read_sheets
from samplers.errors import InputError, require_one_of
from samplers.target import Array

logger = logging.getLogger(__name__)
Data = TypeVar("Data", bound=Dataset)

MAX_TRIALS = 50_000
_MISSING = ("", "na", "nan", "n/a", "#n/a", "<na>", "null", ".")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,]\d{3})+")
_SHOWN = 5


class MissingColumns(InputError):
    """The source is not laid out for this reader."""


class Subjects(dict[str, Data]):
    """Each subject's data by id, with what the reader has to say of the source."""

    def __init__(
        self, subjects: Mapping[str, Data], notes: Sequence[str] = (), warnings: Sequence[str] = ()
    ) -> None:
        super().__init__(subjects)
        self.notes, self.warnings = list(notes), list(warnings)
        self._all_ids = list(subjects)

    def file_stems(self) -> dict[str, str]:
        """Made from the ids of the whole source, so that they do not depend on the selection."""
        return file_stems({*self._all_ids, *self})

    def select(self, ids: Sequence[str]) -> "Subjects[Data]":
        """The named subjects, or all of them if none is named."""
        for subject in ids:
            require_one_of("subject", subject, self)
        chosen = Subjects(
            {subject: self[subject] for subject in ids or self}, self.notes, self.warnings
        )
        chosen._all_ids = self._all_ids
        return chosen


@dataclass
class Table:
    """All rows of a source. Methods record problems and go on; `check` raises them together."""

    name: str
    cells: pd.DataFrame  # Columns go by `key`.
    headers: dict[str, str]  # As the user wrote them.
    origins: Array
    lines: Array
    stems: Array
    separators: Array
    repeated: set[str]
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, source: Source, expected: Collection[str]) -> "Table":
        sheets = read_sheets(source, expected)
        headers: dict[str, str] = {}
        frames, repeated = [], set()
        for sheet in sheets:
            frame = sheet.cells.rename(columns=key)
            headers |= {key(header): header for header in sheet.cells.columns if key(header)}
            repeated |= set(frame.columns[frame.columns.duplicated()])
            frames.append(frame.loc[:, ~frame.columns.duplicated()])
        sizes = [len(frame) for frame in frames]
        name = sheets[0].origin if len(sheets) == 1 else str(source)
        if not sum(sizes):
            raise InputError(f"{name} has no rows of data.")
        return cls(
            name=name,
            cells=pd.concat(frames, ignore_index=True),
            headers=headers,
            origins=np.repeat(np.array([sheet.origin for sheet in sheets], object), sizes),
            lines=np.concatenate([frame.index for frame in frames]),
            stems=np.repeat(np.array([sheet.stem for sheet in sheets], object), sizes),
            separators=np.repeat([sheet.separator for sheet in sheets], sizes),
            repeated=repeated,
        )

    def __len__(self) -> int:
        return len(self.cells)

    def has(self, column: str) -> bool:
        return key(column) in self.headers

    def require(self, columns: Mapping[str, str]) -> None:
        """Stop unless every column is there. `columns` gives the option that names another."""
        for column, option in columns.items():
            if key(column) in self.repeated:
                self.problems.append(f"{self.name} has two columns called {column!r}. Rename one.")
            elif not self.has(column):
                close = difflib.get_close_matches(key(column), self.headers, n=1)
                hint = f" Is it {self.headers[close[0]]!r}?" if close else ""
                self.problems.append(
                    f"{self.name} has no column {column!r}.{hint} Name yours with {option}."
                )
            elif (absent := self.cells[key(column)].isna().to_numpy()).any():
                self.problems.append(
                    f"{self.origins[absent][0]} has no column {column!r}, unlike the rest."
                )
        if self.problems:
            self.problems.append(f"Its columns are: {', '.join(list(self.headers.values())[:40])}.")
            raise MissingColumns("\n".join(self.problems))

    def complain(self, rows: Array, column: str, expected: str) -> None:
        """Record that the cells of a column in `rows`, a mask, are not as expected."""
        found = np.flatnonzero(rows)
        header, text = self.headers[key(column)], self.text(column)
        for row in found[:_SHOWN]:
            cell = repr(text[row][:60]) if text[row] else "an empty cell"
            self.problems.append(
                f"{self.origins[row]}, row {self.lines[row]}, column {header}: found {cell}. "
                f"{expected}"
            )
        if len(found) > _SHOWN:
            self.problems.append(
                f"... and {len(found) - _SHOWN} more like that in column {header}."
            )

    def check(self) -> None:
        if self.problems:
            raise InputError("\n".join(self.problems))

    def finish(self, subjects: Iterable[Data]) -> Subjects[Data]:
        for warning in self.warnings:
            logger.warning(warning)
        return Subjects({data.subject: data for data in subjects}, self.notes, self.warnings)

    def text(self, column: str) -> Array:
        return self.cells[key(column)].to_numpy(dtype=object)

    def missing(self, column: str) -> Array:
        return _each(self.text(column), lambda cell: cell.casefold() in _MISSING, bool)

    def parse(self, column: str) -> Array:
        """The column as numbers, NaN where a cell is anything else."""
        return _each(self.text(column), _number, float)

    def numbers(
        self, column: str, expected: str, *, optional: Array | bool = False, whole: bool = False
    ) -> Array:
        """Finite numbers, or counts if `whole`. A missing cell is NaN in the `optional` rows."""
        values, text = self.parse(column), self.text(column)
        bad = ~np.isfinite(values)
        if whole:
            bad |= (values < 0) | (values != np.round(values))
        self.complain(bad & ~(self.missing(column) & optional), column, expected)

        # 1,250 is a thousand and more in some countries, and one and a quarter in others.
        grouped = _each(text, lambda cell: bool(_GROUPED.fullmatch(cell)), bool) & ~bad
        comma, point = (_each(text, lambda cell, m=mark: m in cell, bool) & ~bad for mark in ",.")
        european = self.separators == ";"
        if comma.any() and point.any():
            odd = comma if comma.sum() <= point.sum() else point
            self.complain(
                odd,
                column,
                "The column mixes ',' and '.'. Use one decimal mark and no thousands separator.",
            )
        elif not (comma & ~grouped).any() and not (point & ~grouped).any() and not whole:
            doubtful = comma & ~european | point & european & self._uses_decimal_comma()
            self.complain(
                doubtful,
                column,
                "Is that a decimal mark or a thousands separator? Save numbers like 1250.5.",
            )
        elif whole:
            self.complain(
                grouped, column, "Write whole numbers without a separator or three decimals."
            )
        return values

    def _uses_decimal_comma(self) -> bool:
        return any(
            re.fullmatch(r"[+-]?\d+,\d+", str(cell))
            for cell in self.cells.head(200).to_numpy().ravel()
        )

    def labels(self, *columns: str, blank: Collection[str] = ()) -> tuple[list[Array], list[str]]:
        """Codes for columns that share labels, -1 for a blank, and the labels in order.

        Letter case and the way that a number is written do not tell labels apart.
        """
        blanks = {*_MISSING, *map(_label_key, [blank] if isinstance(blank, str) else blank)}
        names: dict[str, str] = {}
        for column in columns:
            for cell in self.cells[key(column)].value_counts().index:
                if (label := _label_key(cell)) not in blanks:
                    names.setdefault(label, label if np.isfinite(_number(cell)) else cell)
        order = sorted(names, key=lambda label: (np.nan_to_num(_number(label), nan=np.inf), label))
        codes = {label: code for code, label in enumerate(order)}
        coded = [
            _each(self.text(c), lambda cell: codes.get(_label_key(cell), -1), int) for c in columns
        ]
        return coded, [names[label] for label in order]

    def subjects(
        self, column: str | None, order: Sequence[str]
    ) -> Iterator[tuple[str, Array, Array]]:
        """Each subject's id, rows in order, and trial numbers."""
        ids = self.stems
        if column:
            self.complain(
                _each(self.text(column), lambda c: c in ("", "NA", "NaN"), bool),
                column,
                "Every row needs a subject.",
            )
            ids = _each(
                self.text(column), lambda cell: re.sub(r"^(\d+)[.,]0$", r"\1", cell), object
            )
        elif len(set(ids)) == 1:
            self.notes.append(
                f"There is no subject column, so all rows are one subject, {ids[0]!r}."
            )
        places = pd.DataFrame(
            {
                n: self.numbers(c, "Expected a number that orders the trials.")
                for n, c in enumerate(order)
            },
            index=self.cells.index,
        )
        if order:
            again = (
                places.assign(id=ids).duplicated().to_numpy()
                & places.notna().all(axis=1).to_numpy()
            )
            remedy = (
                "If numbers restart in each block, name the block's column with --column "
                "block=NAME."
            )
            self.complain(
                again,
                order[-1],
                f"This subject already has that trial. Remove the duplicate. {remedy}",
            )
        groups = pd.Series(np.arange(len(self))).groupby(ids, sort=False).indices
        spellings = (
            pd.Series(list(groups)).groupby(lambda n: _label_key(str(list(groups)[n]))).agg(list)
        )
        for alike in spellings[spellings.map(len) > 1]:
            self.warnings.append(
                f"{' and '.join(map(repr, alike))} are taken to be different subjects."
            )
        for subject, rows in groups.items():
            if len(rows) > MAX_TRIALS:
                self.problems.append(
                    f"Subject {subject} has {len(rows):,} trials; the limit is {MAX_TRIALS:,}."
                )
            if order:
                rows = rows[np.lexsort(places.to_numpy()[rows].T[::-1])]
            numbers = places[0].to_numpy()[rows] if len(order) == 1 else np.arange(1, len(rows) + 1)
            whole = np.all(np.abs(numbers) < 2**53) and np.all(numbers == np.round(numbers))
            yield str(subject), rows, numbers.astype(int) if whole else numbers


@dataclass(frozen=True)
class Roles:
    """Which of the user's columns plays each part."""

    table: Table
    given: Mapping[str, str]

    @classmethod
    def read(
        cls,
        source: Source,
        roles: Collection[str],
        given: Mapping[str, str] | None,
        others: Collection[str] = (),
    ) -> "Roles":
        given = dict(given or {})
        known = ("subject", "trial", "block", "condition", *roles)
        if unknown := sorted(given.keys() - set(known)):
            raise MissingColumns(
                f"No column has the role {unknown[0]!r}. The roles are: {', '.join(known)}."
            )
        return cls(
            Table.read(source, ["subject", "trial", *roles, *given.values(), *others]), given
        )

    def __getitem__(self, role: str) -> str:
        return self.given.get(role, role)

    def present(self, role: str) -> bool:
        return role in self.given or self.table.has(role)

    def require(
        self, *roles: str, optional: Collection[str] = (), others: Mapping[str, str] | None = None
    ) -> None:
        used = [*roles, *filter(self.present, ("subject", "trial", *optional)), *self.given]
        if not self.present("subject"):
            # Pooling people who were meant to be apart would be a silent error.
            for header in self.table.headers.values():
                if re.fullmatch(
                    r"(sub(j|ject)?|participant|person|pp?)(id|nr|no|num|number)?|id|pid|sid",
                    key(header),
                ):
                    self.table.problems.append(
                        f"{self.table.name} has no column 'subject'. If it is {header!r}, say "
                        f"so with --column subject={header}."
                    )
        self.table.require(
            {self[role]: f"--column {role}=NAME" for role in used} | dict(others or {})
        )

    def subjects(self, responded: Array) -> list[tuple[Array, dict[str, Any]]]:
        """Each subject's rows in order, with the fields that every `Dataset` has.

        `responded` marks the rows that hold any response.
        """
        order = [self["trial"]] if self.present("trial") else []
        if "block" in self.given:
            if not order:
                raise InputError(
                    "A block column needs a trial column too. Name it with --column trial=NAME."
                )
            order.insert(0, self["block"])
        condition = None
        if "condition" in self.given:
            (codes,), names = self.table.labels(self["condition"])
            condition = np.array([*names, "(blank)"])[codes]
        groups = []
        for subject, rows, trial in self.table.subjects(
            self["subject"] if self.present("subject") else None, order
        ):
            if not responded[rows].any():
                place = f"{self.table.origins[rows[0]]}, row {self.table.lines[rows[0]]}"
                self.table.problems.append(
                    f"{place}: subject {subject!r} has no response at all. Remove those rows, "
                    "or any row of totals."
                )
            groups.append(
                (
                    rows,
                    {
                        "subject": subject,
                        "trial": trial,
                        "condition": None if condition is None else condition[rows],
                    },
                )
            )
        return groups


def _each(cells: Array, function: Any, dtype: type) -> Array:
    """`function` of each cell, computed once for each distinct cell."""
    codes, distinct = pd.factorize(cells)
    return np.array([function(cell) for cell in distinct], dtype=dtype)[codes]


def _number(cell: str) -> float:
    plain = cell.replace("−", "-").replace(",", ".")
    return float(plain) if _NUMBER.fullmatch(plain) else np.nan


def _label_key(cell: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", str(cell)).casefold().split())
    number = _number(text)
    return f"{number + 0.0:.15g}" if np.isfinite(number) else text.rstrip(".") or text
