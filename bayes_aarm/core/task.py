"""What a trial shows and records."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from numpy.random import Generator

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.subjects import Subjects


@dataclass(frozen=True, eq=False)
class Task:
    """A kind of experiment. A model names its own as `task`, and commands find the rest there."""

    data: type[Dataset]
    """The class of one subject's data."""
    read: Callable[..., Subjects[Any]]
    """Takes a source and the options for reading, and gives each subject's data."""
    designs: Mapping[str, tuple[Callable[[int, Generator], Any], int]]
    """By name, what builds so many trials, and their usual number. The first is the default."""
