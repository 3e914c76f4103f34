"""`command.json`: the command line that filled a folder. Only the first release's are run again."""

import re
import sys
from pathlib import Path

_FILE = "command.json"
_WHERE = ("--scheduler", "--jobs", "--out")
_STUDIES = ("compare", "decoy-map", "recover", "calibrate", "recover-models")


def remember(folder: Path) -> None:
    """Keep this command line, less the options that say how and where it ran."""
    from bayes_aarm.io.records import Record, write_record

    kept, words = [], iter(sys.argv[1:])
    for word in words:
        if word in _WHERE:
            next(words)
        elif word.split("=")[0] not in (*_WHERE, "--overwrite", "--strict"):
            kept.append(word)
    write_record(folder / _FILE, Record({"arguments": kept, "directory": str(Path.cwd())}))


def recall(folder: Path) -> tuple[list[str], Path] | None:
    """The arguments of the study in a folder, and where its paths start. None for a plain fit."""
    from bayes_aarm.io.records import read_record
    from samplers.base.errors import InputError

    record = read_record(folder / _FILE)
    if record is None or record.result["arguments"][0] == "fit":
        return None
    arguments, directory = record.result["arguments"], Path(record.result["directory"])
    # The first release wrote nothing else, and a folder from elsewhere must not run code.
    if arguments[0] not in _STUDIES or any(
        re.search(r"\.py\b", word, re.IGNORECASE) or word.split("=")[0] in (*_WHERE, "--overwrite")
        for word in arguments
    ):
        raise InputError(f"{folder} has no study.json. Run the study's own command again.")
    return arguments, directory if directory.is_dir() else Path.cwd()
