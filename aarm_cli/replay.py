"""The command that filled a folder, so that `aarm report` can rebuild any kind of report."""

import sys
from pathlib import Path

from bayes_aarm.core.records import RecordFile

_SLOT = RecordFile("command.json", {}, {})


def remember(folder: Path) -> None:
    """Keep this command line, less the options that say how and where it ran."""
    kept, words = [], iter(sys.argv[1:])
    for word in words:
        if word in ("--scheduler", "--jobs", "--out"):
            next(words)
        elif word.split("=")[0] not in (
            "--scheduler",
            "--jobs",
            "--out",
            "--overwrite",
            "--strict",
        ):
            kept.append(word)
    _SLOT.write(folder, {"arguments": kept, "directory": str(Path.cwd())})


def recall(folder: Path) -> tuple[list[str], Path] | None:
    """The arguments of the study in a folder, and where its paths start. None for a plain fit."""
    stored = _SLOT.read(folder) if folder.is_dir() else None
    if stored is None or stored["arguments"][0] == "fit":
        return None
    directory = Path(stored["directory"])
    return stored["arguments"], directory if directory.is_dir() else Path.cwd()
