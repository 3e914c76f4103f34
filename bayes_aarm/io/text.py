"""Text files as rows of cells."""

import csv
import io
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import chardet

from samplers.base.errors import InputError

TITLE_ROWS = 50
"""A header is looked for in this many rows."""
Rows = dict[int, list[str]]
"""By the number of the line on which each begins."""

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


def read_text(path: Path) -> str:
    content = path.read_bytes()
    found = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content) + 1)
    if found["encoding"] is None or "\0" in (text := content.decode(found["encoding"])):
        raise InputError(f"{path} is not a text file. Save it as CSV, in UTF-8.")
    return text


def read_rows(
    path: Path, merit: Callable[[list[list[str]]], Any], spaces: bool
) -> tuple[Rows, str]:
    """The rows, and the separator: the one with which the top rows have the most `merit`.

    With `spaces`, a cell of one space is kept, unless the file pads its separators with spaces.
    """
    lines = io.StringIO(read_text(path), newline=None).readlines()
    csv.field_size_limit(2**31 - 1)

    def split(part: list[str], separator: str, padded: bool = True) -> Any:
        return csv.reader(part, delimiter=separator, skipinitialspace=padded)

    top = lines[: 20 * TITLE_ROWS]
    separator = max(",;\t| ", key=lambda each: merit(list(islice(split(top, each), TITLE_ROWS))))
    padded = (
        not spaces
        or separator == " "
        or any(line.count(separator) == line.count(f"{separator} ") > 1 for line in top)
    )
    rows, reader, done = {}, split(lines, separator, padded), 0
    for row in reader:
        if reader.line_num > done + 1 and _swallows(lines[done : reader.line_num], row, separator):
            raise InputError(
                f"{path}, row {done + 1}: a quotation mark opens here and swallows the rows below."
            )
        rows[done + 1], done = row, reader.line_num
    return rows, separator


def _swallows(lines: list[str], row: list[str], separator: str) -> bool:
    """Whether the lines of one record are rows of their own, rather than a cell of many lines."""
    lines = [line for line in lines if line.strip()]
    if len(lines) < 2:
        return False
    if sum(line.count('"') for line in lines) % 2:
        return True
    first, *rest = (len(line.split(separator.strip(" ") or None)) for line in lines)
    return first >= max(len(row), 3) and 2 * rest.count(first) > len(rest)
