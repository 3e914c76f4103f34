"""Columns of numbers and labels from sheets of text, with a list of all that is wrong in them."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_aarm.reading.sheets import Source, key, read_sheets
from samplers.base.errors import InputError
from samplers.base.target import Array

_MISSING = ("", "na", "nan", "n/a", "#n/a", "<na>", "null", ".")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,]\d{3})+")
_SPREADSHEET_ERROR = re.compile(r"#(REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|CALC!)")
_SHOWN = 5


class MissingColumns(InputError):
    """The source is not laid out for this reader."""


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

    def refuse_formula_errors(self, column: str) -> None:
        broken = each_cell(self.text(column), lambda c: bool(_SPREADSHEET_ERROR.fullmatch(c)), bool)
        self.complain(broken, column, "That is a spreadsheet's error. Mend its formula.")

    def only(self, rows: Array) -> "Table":
        """The rows in a mask."""
        arrays = ("cells", "origins", "lines", "stems", "separators")
        return replace(self, **{name: getattr(self, name)[rows] for name in arrays})

    def check(self) -> None:
        if self.problems:
            raise InputError("\n".join(self.problems))

    def text(self, column: str) -> Array:
        return self.cells[key(column)].to_numpy(dtype=object)

    def missing(self, column: str) -> Array:
        return each_cell(self.text(column), lambda cell: cell.casefold() in _MISSING, bool)

    def parse(self, column: str) -> Array:
        """The column as numbers, NaN where a cell is anything else."""
        return each_cell(self.cells[key(column)].fillna("").to_numpy(object), _number, float)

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
        grouped = each_cell(text, lambda cell: bool(_GROUPED.fullmatch(cell)), bool) & ~bad
        comma, point = (
            each_cell(text, lambda cell, m=mark: m in cell, bool) & ~bad for mark in ",."
        )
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
        blanks = {*_MISSING, *map(label_key, [blank] if isinstance(blank, str) else blank)}
        names: dict[str, str] = {}
        for column in columns:
            self.refuse_formula_errors(column)
            for cell in self.cells[key(column)].value_counts().index:
                if (label := label_key(cell)) not in blanks:
                    names.setdefault(label, label if np.isfinite(_number(cell)) else cell)
        order = sorted(names, key=lambda label: (np.nan_to_num(_number(label), nan=np.inf), label))
        codes = {label: code for code, label in enumerate(order)}
        coded = [
            each_cell(self.text(c), lambda cell: codes.get(label_key(cell), -1), int)
            for c in columns
        ]
        return coded, [names[label] for label in order]


def each_cell(cells: Array, function: Any, dtype: type) -> Array:
    """`function` of each cell, computed once for each distinct cell."""
    codes, distinct = pd.factorize(cells)
    return np.array([function(cell) for cell in distinct], dtype=dtype)[codes]


def _number(cell: str) -> float:
    plain = cell.replace("−", "-").replace(",", ".")
    return float(plain) if _NUMBER.fullmatch(plain) else np.nan


def label_key(cell: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", str(cell)).casefold().split())
    number = _number(text)
    return f"{number + 0.0:.15g}" if np.isfinite(number) else text.rstrip(".") or text
