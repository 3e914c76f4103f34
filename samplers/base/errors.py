"""The errors that a user can mend."""

import difflib
import os
import re
import shlex
from collections.abc import Iterable


class InputError(ValueError):
    """Something given by the user cannot be used. The message says what, and what to do."""


class SamplingError(RuntimeError):
    """The sampler cannot start or go on with this target."""


def quoted(text: str) -> str:
    """An argument of an advised command, ready to be pasted into bash, cmd or PowerShell."""
    if re.fullmatch(r"[\w+=:,./-]+", text):
        return text
    if os.name != "nt" and re.search(r'["$`\\]|!(?!=)', text):  # Double quotes let these act.
        return shlex.quote(text)
    return '"' + text.replace('"', '""') + '"'


def require_one_of(what: str, given: str, known: Iterable[str]) -> None:
    """Raise an `InputError` that lists the options, unless `given` is one of them."""
    options = list(known)
    if given in options:
        return
    close = difflib.get_close_matches(str(given), options, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    listed = ", ".join(options[:20]) + (", ..." if len(options) > 20 else "")
    raise InputError(f"Unknown {what} {given!r}.{hint} Expected one of: {listed}.")


def require_count(what: str, given: object, least: int) -> None:
    """Raise an `InputError` unless `given` is a whole number of at least `least`."""
    if isinstance(given, bool) or not hasattr(given, "__index__") or given.__index__() < least:
        raise InputError(f"{what} must be a whole number of at least {least}, not {given!r}.")


def require_kind(what: str, given: object, kind: type, example: str) -> None:
    """Raise an `InputError` that shows what to pass, unless `given` is of this kind."""
    if not isinstance(given, kind):
        raise InputError(f"{what} must be like {example}, not {given!r:.60}.")
