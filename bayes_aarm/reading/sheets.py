"""Files, folders and DataFrames as tables of text, with the place that each row came from."""

import csv
import io
import os
import re
import zipfile
from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeAlias

import charset_normalizer
import pandas as pd

from bayes_aarm.core.files import natural_order
from samplers.base.errors import InputError

MAX_FILE_BYTES = 250 * 2**20
_EXCEL = (".xlsx", ".xlsm")
_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".parquet", *_EXCEL)
_UNREADABLE = (".xls", ".ods", ".numbers", ".sav", ".mat", ".rds")
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_TITLE_ROWS = 50

Source: TypeAlias = str | Path | pd.DataFrame


@dataclass(frozen=True)
class Sheet:
    """One table. Cells are stripped text, and the index is the row number that a user sees."""

    origin: str
    cells: pd.DataFrame
    stem: str
    """Names the subject of a table without a subject column."""
    separator: str = ""
    """Between the cells of a text file."""


def key(header: object) -> str:
    """What two spellings of one column name have in common."""
    return re.sub(r"[\s_.-]+", "", str(header)).casefold()


def read_sheets(source: Source, expected: Collection[str]) -> list[Sheet]:
    """The tables of a source. A header is recognised by the `expected` column names in it."""
    if isinstance(source, pd.DataFrame):
        return [_from_frame(source, "the table", "1")]
    if not isinstance(source, str | Path):
        raise InputError(f"Expected a path or a DataFrame, not {type(source).__name__}.")
    path, wanted = Path(os.path.expanduser(source)), {key(name) for name in expected}
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if not path.is_dir():
        return _read_file(path, wanted)
    return [sheet for file in _data_files(path) for sheet in _read_file(file, wanted)]


def _data_files(folder: Path) -> list[Path]:
    """In natural order, which puts a subject's block 2 before block 10."""
    listed = sorted(
        (f for f in folder.iterdir() if not re.match(r"[.~]|readme\b", f.name, re.IGNORECASE)),
        key=lambda file: natural_order(file.name),
    )
    files = [file for file in listed if file.suffix.lower() in _SUFFIXES]
    if not files:
        raise InputError(f"{folder} holds no file that ends in {', '.join(_SUFFIXES)}.")
    stems = {file.stem for file in files}
    if lost := [f.name for f in listed if f.suffix.lower() in _UNREADABLE and f.stem not in stems]:
        raise InputError(
            f"{folder} holds files that cannot be read: {', '.join(lost)}. Save each as .xlsx or "
            "CSV under the same name, or move it out of the folder."
        )
    return files


def _read_file(path: Path, wanted: set[str]) -> list[Sheet]:
    suffix = path.suffix.lower()
    if suffix in _UNREADABLE:
        raise InputError(f"{path}: {suffix} files cannot be read. Save it as .xlsx or CSV.")
    try:
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise InputError(
                f"{path} is {size / 2**20:.0f} MB, and the limit is {MAX_FILE_BYTES // 2**20} MB. "
                "Drop unused columns, or split it into a folder of files."
            )
        if suffix == ".parquet":
            return [_from_frame(pd.read_parquet(path), str(path), path.stem)]
        if suffix in _EXCEL:
            return _read_workbook(path, wanted)
        return [_read_text(path, wanted)]
    except InputError:
        raise
    except (OSError, ValueError, KeyError, SyntaxError, csv.Error, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read: {error}") from error


def _read_text(path: Path, wanted: set[str]) -> Sheet:
    decoded = charset_normalizer.from_path(path, cp_isolation=_ENCODINGS, threshold=1.0).best()
    text = "" if decoded is None else str(decoded)
    if decoded is None or "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as CSV, in UTF-8.")

    def split(content: str, separator: str) -> Any:
        return csv.reader(
            io.StringIO(content, newline=None), delimiter=separator, skipinitialspace=True
        )

    separator = max(
        ",;\t| ", key=lambda each: _find_header(list(split(text[:20_000], each)), wanted)[1]
    )
    rows, reader = {}, split(text, separator)
    line = 1
    for row in reader:
        if any("\n" in cell and cell.count(separator) >= 3 * cell.count("\n") for cell in row):
            raise InputError(
                f"{path}, row {line}: a quotation mark opens here and swallows the rows below."
            )
        rows[line], line = row, reader.line_num + 1
    return _from_rows(rows, wanted, str(path), path.stem, separator)


def _read_workbook(path: Path, wanted: set[str]) -> list[Sheet]:
    """Every sheet that has a header. Notes and codebooks have none."""
    from openpyxl import load_workbook  # pandas would turn an error such as #REF! into a blank.

    tables = {}
    with closing(load_workbook(path, read_only=True, data_only=True)) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs record them wrongly.
            frame = pd.DataFrame(zip_longest(*sheet.values), dtype=object).T
            tables[sheet.title] = dict(enumerate(_as_text(frame).to_numpy().tolist(), 1))
    headed = [
        name for name, rows in tables.items() if _find_header(list(rows.values()), wanted)[1] >= 2
    ]
    names = headed or list(tables)[:1]
    return [
        _from_rows(
            tables[name], wanted, f"{path}, sheet {name}", name if len(names) > 1 else path.stem
        )
        for name in names
    ]


def _find_header(rows: list[list[str]], wanted: set[str]) -> tuple[int, int]:
    """The first of the top rows with the most expected names, and how many it has."""
    scores = [len(wanted & set(map(key, row))) for row in rows[:_TITLE_ROWS]] or [0]
    return scores.index(max(scores)), max(scores)


def _from_rows(
    rows: dict[int, list[str]], wanted: set[str], origin: str, stem: str, separator: str = ""
) -> Sheet:
    rows = {
        line: cells for line, row in rows.items() if any(cells := [cell.strip() for cell in row])
    }
    top, _ = _find_header(list(rows.values()), wanted)
    if len(rows) <= top + 1:
        raise InputError(f"{origin} has no rows of data.")
    header = list(rows.values())[top]
    # Files that were joined end to end repeat their header.
    body = {line: row for line, row in list(rows.items())[top + 1 :] if row != header}
    if (
        body
        and all(len(row) == len(header) + 1 for row in body.values())
        and any(row[-1] for row in body.values())
    ):
        header = ["", *header]  # R's write.table gives row names no heading.
    named = max(place for place, name in enumerate(header, 1) if name)
    for line, row in body.items():
        if len(row) < named or any(row[len(header) :]):
            raise InputError(
                f"{origin}, row {line} has {len(row)} cells, but the header has {len(header)}. "
                f"Look for a missing or stray {separator!r}, such as a decimal comma, or a "
                "cut-off line."
            )
    cells = pd.DataFrame(
        [row[:named] for row in body.values()],
        index=list(body),
        columns=header[:named],
        dtype=object,
    )
    return Sheet(origin, cells, stem, separator)


def _from_frame(frame: pd.DataFrame, origin: str, stem: str) -> Sheet:
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    cells = _as_text(frame.reset_index(levels) if levels else frame)
    cells.index = pd.RangeIndex(1, len(cells) + 1)
    cells.columns = [str(name).strip() for name in cells.columns]
    return Sheet(origin, cells[(cells != "").any(axis=1)], stem)


def _as_text(frame: pd.DataFrame) -> pd.DataFrame:
    def text(value: object) -> str:
        return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()

    return frame.astype(object).where(frame.notna(), "").map(text).astype(object)
