"""Which tables and figures in a folder are ours, so that a rerun leaves no stale one behind."""

import hashlib
import logging
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from bayes_aarm.io.records import Record, read_record, write_record
from samplers.base.errors import InputError

logger = logging.getLogger(__name__)

TABLES = frozenset(
    (
        *("summary", "convergence", "predictions", "adequacy"),
        *("parameters", "curves", "predictive"),
        *("recovery", "recovery_trials", "recovery_summary", "trade_offs", "ranks", "calibration"),
        *("comparison", "ranking", "families", "estimates", "confusion"),
        *("effects", "subject_effects", "correlations", "maps", "svd"),
        *("group", "contrasts", "conditions", "quantities", "checks", "power", "recovery_people"),
    )
)
"""Every table that a command can write, without `.csv`."""
_LIST = ".outputs.json"


def require_apart(source: Path, out: Path) -> None:
    """Refuse an output folder in which results would replace the data, or be read as data."""
    source, out = source.resolve(), out.resolve()
    taken = source.parent == out and source.name.lower() in {f"{name}.csv" for name in TABLES}
    if taken or (source == out and out.is_dir()):
        raise InputError(f"Results would be mixed up with the data in {source}. Use another --out.")


def _digest(file: Path) -> str | None:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None


def _listed(folder: Path) -> Any:
    with suppress(InputError):  # Without the list, nothing is removed.
        return (record := read_record(folder / _LIST)) and record.result
    return None


def register(folder: Path, command: str, written: Iterable[Path]) -> None:
    """Remove what the last run of this command wrote and this one did not, unless it was edited."""
    before = _listed(folder) or {"latest": command, "files": {}}
    if before["latest"] != command:
        logger.warning(
            f"This replaced the report of `aarm {before['latest']}` in {folder}, and any table of "
            "the same name. Run that command again to rebuild them, or give each its own --out."
        )
    files = {file.relative_to(folder).as_posix(): _digest(file) for file in written}
    for name, digest in before["files"].get(command, {}).items():
        file = folder / name
        inside = file.resolve().is_relative_to(folder.resolve())
        if name not in files and inside and digest and _digest(file) == digest:
            file.unlink()
    listed = {"latest": command, "files": before["files"] | {command: files}}
    write_record(folder / _LIST, Record(listed))
