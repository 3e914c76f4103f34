"""Small results, stored as JSON with what they were computed from. See docs/reference/files.md."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from samplers.base.errors import InputError
from samplers.store import write_atomically

FORMAT_VERSION = 2


class Damaged(InputError):
    """A stored file cannot be read."""


class Record(NamedTuple):
    result: Any
    identity: dict[str, Any] = {}  # noqa: RUF012
    limits: dict[str, Any] = {}  # noqa: RUF012
    version: int = FORMAT_VERSION


_KEYS = ("result", "identity", "limits", "format_version")


def read_record(file: Path) -> Record | None:
    try:
        stored = json.loads(file.read_bytes())
        newer = stored["format_version"] > FORMAT_VERSION
        record = None if newer else Record(*(stored[key] for key in _KEYS))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, KeyError, TypeError) as error:
        raise Damaged(f"{file} is damaged.") from error
    if newer:
        raise InputError(f"{file} has a newer format. Upgrade bayes-aarm to read it.")
    return record


def write_record(file: Path, record: Record) -> None:
    stored = dict(zip(_KEYS, record, strict=True))
    write_atomically(file, json.dumps(stored, indent=1, default=int).encode())
