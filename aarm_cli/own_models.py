"""The class in a user's file that `--model my_file.py:MyModel` names."""

import importlib.util
import sys
import traceback
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import bayes_aarm as ba


def is_own(name: str) -> bool:
    return ".py:" in name.lower() or name.lower().endswith(".py")


@cache
def _run_file(path: Path, content: bytes) -> ModuleType:
    import cloudpickle

    name = f"own_model_{_run_file.cache_info().currsize}"
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location(name, path))  # type: ignore[arg-type]
    sys.modules[name] = module
    sys.path.append(str(path.parent))  # The file may import its neighbours.
    cloudpickle.register_pickle_by_value(module)  # Workers do not have the file.
    try:
        exec(compile(content, path, "exec"), vars(module))
    except Exception as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)
        ]
        line = lines[-1] if lines else getattr(error, "lineno", "?")
        raise ba.InputError(f"{path.name}, line {line}: {type(error).__name__}: {error}") from error
    return module


def load(name: str) -> "type[ba.Model[Any]]":
    file, _, wanted = (name, "", "") if name.lower().endswith(".py") else name.rpartition(":")
    path = Path(file).resolve()
    if not path.is_file():
        raise ba.InputError(f"--model {name}: the file {file} does not exist.")
    module = _run_file(path, path.read_bytes())
    models = {
        key: kind
        for key, kind in vars(module).items()
        if isinstance(kind, type) and issubclass(kind, ba.Model)
    }
    if wanted not in models:
        own = [f"{file}:{k}" for k, kind in models.items() if kind.__module__ == module.__name__]
        offer = f"Name one of: {', '.join(own)}." if own else "It defines no subclass of ba.Model."
        raise ba.InputError(f"--model {name} names no model class in that file. {offer}")
    if missing := sorted(models[wanted].__abstractmethods__):
        raise ba.InputError(f"{wanted} in {file} must define {' and '.join(missing)}.")
    return models[wanted]


def classes(names: list[str | None]) -> list[Any]:
    """Of those names that are a user's."""
    return [load(name) for name in names if name and is_own(name)]
