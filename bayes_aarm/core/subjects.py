"""The subjects of one source."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.files import file_stems
from samplers.base.errors import require_one_of

Data = TypeVar("Data", bound=Dataset)


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}" if n == 1 else f"{n:,} {noun}s"


def some(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


class Subjects(dict[str, Data]):
    """Each subject's data by id, with what the reader has to say of the source."""

    def __init__(
        self, subjects: Mapping[str, Data], notes: Sequence[str] = (), warnings: Sequence[str] = ()
    ) -> None:
        super().__init__(subjects)
        self.notes, self.warnings = list(notes), list(warnings)
        self.source = dict(subjects)
        """Everyone who was read, whatever the selection."""

    def file_stems(self) -> dict[str, str]:
        """Made from the ids of the whole source, so that they do not depend on the selection."""
        return file_stems({*self.source, *self})

    def select(self, ids: Sequence[str]) -> "Subjects[Data]":
        """The named subjects, or all of them if none is named."""
        for subject in ids:
            require_one_of("subject", subject, self)
        chosen = Subjects(
            {subject: self[subject] for subject in ids or self}, self.notes, self.warnings
        )
        chosen.source = self.source
        return chosen
