"""Writing results so that users' text stays text: in file names, and in spreadsheets."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from samplers.errors import InputError
from samplers.store import write_atomically

_RESERVED = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)
_FORMULA = re.compile(r"(?![+-]?\d+\.?\d*$)[=+\-@\t\r]")


def file_stems(ids: Iterable[str]) -> dict[str, str]:
    """A file name for each id that is safe, and distinct even where letter case is ignored.

    An id of plain letters and digits is its own name. Any other gets a hash of the whole id.
    """
    ids = list(ids)
    alike = Counter(name.casefold() for name in ids)
    stems = {}
    for name in ids:
        plain = re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,79}", name) and not _RESERVED.fullmatch(
            name
        )
        readable = re.sub(r"[^A-Za-z0-9]+", "_", name)[:40].strip("_") or "id"
        digest = hashlib.sha256(name.encode()).hexdigest()[:10]
        stems[name] = name if plain and alike[name.casefold()] == 1 else f"{readable}+{digest}"
    return stems


def make_folder(path: str | Path) -> Path:
    folder = Path(path)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot use {folder} as the output folder: {error.strerror}.") from error
    return folder


def write_csv(table: pd.DataFrame, path: Path) -> None:
    write_atomically(path, csv_bytes(table))


def csv_bytes(table: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def guard(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    text = {
        name: table[name].map(guard)
        for name in table
        if not pd.api.types.is_numeric_dtype(table[name])
    }
    guarded = table.assign(**text).rename(columns=guard)
    return guarded.to_csv(index=False, lineterminator="\n").encode()
