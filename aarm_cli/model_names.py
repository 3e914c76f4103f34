"""What `--model` names: a built-in model, or a class in a user's file, as `my_file.py:MyModel`."""

import importlib.util
import inspect
import sys
import traceback
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from aarm_cli.parsing import fail

if TYPE_CHECKING:
    from bayes_aarm.core.model import Model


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
        raise fail(f"{path.name}, line {line}: {type(error).__name__}: {error}") from error
    return module


def load(name: str) -> "type[Model[Any]]":
    from bayes_aarm.core.model import Model

    file, _, wanted = (name, "", "") if name.lower().endswith(".py") else name.rpartition(":")
    path = Path(file).resolve()
    if not path.is_file():
        raise fail(f"--model {name}: the file {file} does not exist.")
    module = _run_file(path, path.read_bytes())
    models = {
        key: kind
        for key, kind in vars(module).items()
        if isinstance(kind, type) and issubclass(kind, Model)
    }
    if wanted not in models:
        own = [f"{file}:{k}" for k, kind in models.items() if kind.__module__ == module.__name__]
        offer = f"Name one of: {', '.join(own)}." if own else "It defines no subclass of ba.Model."
        raise fail(f"--model {name} names no model class in that file. {offer}")
    if missing := sorted(models[wanted].__abstractmethods__):
        raise fail(f"{wanted} in {file} must define {' and '.join(missing)}.")
    return models[wanted]


def like(name: str | None) -> str | None:
    """A built-in model of the same task, or None if only the data can tell the task."""
    from bayes_aarm.catalog import TASKS

    if name is None or not is_own(name):
        return name
    return next((task.default for task in TASKS if issubclass(load(name), task.base)), None)


def options_of(name: str) -> Mapping[str, Any]:
    """The arguments of the model's constructor."""
    from bayes_aarm import catalog
    from bayes_aarm.core.model import Model

    kind = load(name) if is_own(name) else catalog.task_of(name).models[name]
    found = dict(inspect.signature(kind).parameters)
    if any(p.kind is p.VAR_KEYWORD for p in found.values()):
        found |= inspect.signature(Model).parameters
    return found


def make(name: str, **options: Any) -> "Model[Any]":
    """Options that are None or empty are left out."""
    from bayes_aarm import catalog
    from bayes_aarm.core.model import require_model

    given = {key: value for key, value in options.items() if value not in (None, {}, [])}
    if not is_own(name):
        return catalog.make_model(name, **given)
    if unknown := [key for key in given if key not in options_of(name)]:
        raise fail(f"The constructor of {name} takes no {unknown[0]}, so that option cannot apply.")
    try:
        model = load(name)(**given)
    except TypeError as error:
        raise fail(f"--model {name} could not be made: {error}") from error
    require_model(model)
    return model
