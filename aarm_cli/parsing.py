"""Declaring options, and reading the lists and NAME=VALUE pairs that they take."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Annotated, Any

import typer

import bayes_aarm as ba


def option(text: str, metavar: str = "", *, default: Any = None, panel: str | None = None) -> Any:
    """Declares an argument of a command, or a field of a group, whose `panel` is the default."""
    about = {"help": text, "metavar": metavar, "rich_help_panel": panel}
    return dataclasses.field(default=default, metadata=about)


def _for_typer(name: str, kind: Any, declared: Any, panel: str | None) -> inspect.Parameter:
    if isinstance(declared, dataclasses.Field):
        about = dict(declared.metadata)
        about["help"] += " Repeatable." if str(kind).startswith("list[") else ""
        about["rich_help_panel"] = about["rich_help_panel"] or panel
        flag = typer.Option(f"--{name.replace('_', '-')}", show_default=False, **about)
        kind, declared = Annotated[kind, flag], declared.default
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=declared, annotation=kind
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

    parameters = [_for_typer("context", typer.Context, inspect.Parameter.empty, None)]
    for name, p in own.items():
        if name in groups:
            fields = dataclasses.fields(p.annotation)
            parameters += [_for_typer(f.name, f.type, f, p.annotation.panel) for f in fields]
        elif name != "context":
            parameters.append(_for_typer(name, p.annotation, p.default, None))
    vars(expanded)["__signature__"] = inspect.Signature(parameters)
    expanded.__annotations__ = {p.name: p.annotation for p in parameters}
    return expanded


def given(**options: Any) -> dict[str, Any]:
    """Those that are not None, so that the library's defaults hold for the others."""
    return {name: value for name, value in options.items() if value is not None}


def assignments(flag: str, items: Sequence[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for item in items or ():
        name, equals, value = (part.strip() for part in item.partition("="))
        if not (name and equals and value):
            raise ba.InputError(f"{flag} takes NAME=VALUE, not {item!r}.")
        if name in found:
            raise ba.InputError(f"{flag} gives {name} twice.")
        found[name] = value
    return found


def numbers(flag: str, text: str, separator: str = ",") -> list[float]:
    try:
        return [float(part) for part in text.strip("[]() ").split(separator)]
    except ValueError:
        raise ba.InputError(
            f"{flag} takes numbers with a decimal point, separated by {separator!r}, not {text!r}."
        ) from None


def counts(flag: str, items: Sequence[str] | None) -> list[Any]:
    """Whole numbers. Any other is left for the library to refuse."""
    return [int(n) if n.is_integer() else n for item in items or () for n in numbers(flag, item)]


def values(flag: str, items: Sequence[str] | None) -> dict[str, Any]:
    """NAME=0.5, or NAME=0.2,0.3,0.5 for a vector."""
    parsed = {name: numbers(flag, text) for name, text in assignments(flag, items).items()}
    return {name: each[0] if len(each) == 1 else each for name, each in parsed.items()}


def names(items: Sequence[str] | None) -> list[str]:
    """An option that may be repeated, or given as a list with commas. A tuple is already split."""
    if isinstance(items, tuple):
        return list(items)
    return [name.strip() for item in items or () for name in item.split(",")]
