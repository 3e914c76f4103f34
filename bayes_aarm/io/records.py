"""Small results, stored as JSON with what they were computed from. See docs/files.md."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from samplers.base.errors import InputError
from samplers.store import write_atomically

FORMAT_VERSION = 1


class Damaged(InputError):
    """A stored file cannot be read."""


class Record(NamedTuple):
    result: Any
    identity: dict[str, Any] = {}  # noqa: RUF012
    limits: dict[str, Any] = {}  # noqa: RUF012


def read_record(file: Path) -> Record | None:
    try:
        stored = json.loads(file.read_bytes())
        newer = stored["format_version"] > FORMAT_VERSION
        record = None if newer else Record(*(stored[key] for key in Record._fields))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, KeyError, TypeError) as error:
        raise Damaged(f"{file} is damaged.") from error
    if newer:
        raise InputError(f"{file} has a newer format. Upgrade bayes-aarm to read it.")
    return record


def write_record(file: Path, record: Record) -> None:
    stored = {"format_version": FORMAT_VERSION, **record._asdict()}
    write_atomically(file, json.dumps(stored, indent=1, default=int).encode())
