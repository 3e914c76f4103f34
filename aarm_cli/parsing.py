"""Declaring options, and reading the lists and NAME=VALUE pairs that they take."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import bayes_aarm as ba


def option(text: str, metavar: str = "", *, default: Any = None, panel: str | None = None) -> Any:
    """Declares an argument of a command, or a field of a group, whose `panel` is the default."""
    about = {"help": text, "metavar": metavar, "rich_help_panel": panel}
    return dataclasses.field(default=default, metadata=about)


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
