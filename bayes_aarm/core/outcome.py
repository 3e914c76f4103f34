"""How one job of a study ended."""

from typing import Any, NamedTuple


class Outcome(NamedTuple):
    name: str
    result: Any
    error: str | None = None
