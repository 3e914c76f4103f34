"""Small results, stored as JSON with what they were computed from. See docs/files.md."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from samplers.base.errors import InputError
from samplers.store import write_atomically

FORMAT_VERSION = 1


def _as_json(value: Any) -> Any:
    return json.loads(json.dumps(value, default=int))


class RecordFile(NamedTuple):
    """The place of one result."""

    path: str
    """Relative to the output folder."""
    identity: dict[str, Any]
    """A stored result that differs in any of these is refused."""
    limits: dict[str, Any]
    """A stored result that differs in any of these is computed again."""

    def read(self, folder: Path) -> Any:
        """The stored result, or None if it has to be computed."""
        file = folder / self.path
        remedy = "Pass --overwrite (overwrite=True) to replace it, or write elsewhere."
        try:
            stored = json.loads(file.read_bytes())
            version, identity, limits, result = (
                stored[key] for key in ("format_version", "identity", "limits", "result")
            )
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{file} is damaged. {remedy}") from error
        if version > FORMAT_VERSION:
            raise InputError(f"{file} has format version {version}. Upgrade bayes-aarm to read it.")
        if differences := [
            name for name, value in _as_json(self.identity).items() if identity.get(name) != value
        ]:
            raise InputError(
                f"{file} holds a result that differs in its {' and '.join(differences)}. {remedy}"
            )
        return result if limits == _as_json(self.limits) else None

    def write(self, folder: Path, result: Any) -> Any:
        stored = {
            "format_version": FORMAT_VERSION,
            "identity": self.identity,
            "limits": self.limits,
            "result": result,
        }
        write_atomically(folder / self.path, json.dumps(stored, indent=1, default=int).encode())
        return result
