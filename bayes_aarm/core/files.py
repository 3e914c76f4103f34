"""Writing results so that users' text stays text: in file names, and in spreadsheets."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from samplers.base.errors import InputError
from samplers.store import write_atomically

_RESERVED = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)
_FORMULA = re.compile(r"(?![+-]?\d+\.?\d*$)[=+\-@\t\r]")


def hashed_stem(name: str) -> str:
    """A file name that is safe, and that no other text gets."""
    readable = re.sub(r"[^A-Za-z0-9]+", "_", name)[:40].strip("_") or "id"
    return f"{readable}+{hashlib.sha256(name.encode()).hexdigest()[:10]}"


def file_stems(ids: Collection[str]) -> dict[str, str]:
    """A file name for each id: itself if it is plain, and distinct even where case is ignored."""
    alike = Counter(name.casefold() for name in ids)

    def is_plain(name: str) -> bool:
        safe = re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,79}", name) and not _RESERVED.fullmatch(
            name
        )
        return bool(safe) and alike[name.casefold()] == 1

    return {name: name if is_plain(name) else hashed_stem(name) for name in ids}


def natural_order(text: str) -> list[str | int]:
    """Sorts subject 2 before subject 10."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", text))]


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
