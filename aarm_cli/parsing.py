"""Declaring options, and reading the lists and NAME=VALUE pairs that they take."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import typer


def option(text: str, panel: str | None = None, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(
        *names, help=text, rich_help_panel=panel, metavar=metavar, show_default=False
    )


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass argument as options of their own.

    If `file` or `design` is a study file, it gives the data and the options that were not typed.
    """
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in own.items() if dataclasses.is_dataclass(p.annotation)
    }

    @wraps(command)
    def expanded(context: typer.Context, **given: Any) -> None:
        slot = "file" if "file" in given else "design"
        if str(given.get(slot)).lower().endswith(".toml"):
            from aarm_cli import study_options

            given = study_options.filled(given, slot, context)
        if "context" in own:
            given["context"] = context
        made = {
            name: kind(**{f.name: given.pop(f.name) for f in dataclasses.fields(kind)})
            for name, kind in groups.items()
        }
        command(**given, **made)

    parameters = [
        inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)
    ]
    parameters += [p for name, p in own.items() if name not in (*groups, "context")]
    parameters += [
        p for kind in groups.values() for p in inspect.signature(kind).parameters.values()
    ]
    keywords = [p.replace(kind=p.KEYWORD_ONLY) for p in parameters]
    vars(expanded)["__signature__"] = inspect.Signature(keywords)
    expanded.__annotations__ = {p.name: p.annotation for p in parameters}
    return expanded


def fail(message: str) -> Exception:
    from samplers.base.errors import InputError

    return InputError(message)


def assignments(flag: str, items: Sequence[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for item in items or ():
        name, equals, value = (part.strip() for part in item.partition("="))
        if not (name and equals and value):
            raise fail(f"{flag} takes NAME=VALUE, not {item!r}.")
        if name in found:
            raise fail(f"{flag} gives {name} twice.")
        found[name] = value
    return found


def numbers(flag: str, text: str, separator: str = ",") -> list[float]:
    try:
        return [float(part) for part in text.strip("[]() ").split(separator)]
    except ValueError:
        raise fail(
            f"{flag} takes numbers with a decimal point, separated by {separator!r}, not {text!r}."
        ) from None


def values(flag: str, items: Sequence[str] | None) -> dict[str, Any]:
    """NAME=0.5, or NAME=0.2,0.3,0.5 for a vector."""
    parsed = {name: numbers(flag, text) for name, text in assignments(flag, items).items()}
    return {name: each[0] if len(each) == 1 else each for name, each in parsed.items()}


def names(items: Sequence[str] | None) -> list[str] | None:
    """An option that may be repeated, or given as a list with commas. A tuple is already split."""
    if isinstance(items, tuple):
        return list(items) or None
    return [name.strip() for item in items for name in item.split(",")] if items else None
