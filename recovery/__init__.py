"""Studies of the method itself. docs/api.md describes every name here."""

from recovery.single import recover

__all__ = ["recover"]
