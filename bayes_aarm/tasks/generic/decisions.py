"""One subject's choices among options that are the same on every trial."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bayes_aarm.core.data import BLANK, Counts, Dataset
from samplers.base.errors import InputError
from samplers.base.target import Array

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Decisions(Dataset):
    """The numbers that describe each trial, and what was chosen."""

    features: Array
    """(T, D) the numbers that describe each trial."""
    feedback: Array
    """(T,) the right answer, as an index into `categories`, or -1 where there is none."""
    choice: Array
    """(T,) an index into `categories`, or -1 for no response."""
    feature_names: tuple[str, ...]
    """One for each column of `features`."""
    categories: tuple[str, ...]
    """The options."""

    dimensions: ClassVar = {
        "features": ("trial", "feature"),
        "feedback": ("trial",),
        "choice": ("trial",),
    }
    learning_curves: ClassVar = True

    def __post_init__(self) -> None:
        self.check_shapes({"feature": len(self.feature_names)})
        if {*self.choice.tolist(), *self.feedback.tolist()} - {BLANK, *range(len(self.categories))}:
            raise InputError("The trials must have no other choice or answer than their options.")

    @property
    def names(self) -> list[str]:
        return [*self.feature_names, *self.categories]

    @cached_property
    def target(self) -> Array:
        """(T, K) 1/n for each of the n categories that the feedback leaves possible, else 0."""
        return 1.0 * (self.feedback[:, None] == np.arange(len(self.categories)))

    @property
    def taught(self) -> Array:
        """(T,) the category, where the feedback leaves only one possible, and else -1."""
        target = self.target
        return np.where(target.max(axis=1) == 1, target.argmax(axis=1), BLANK).astype(np.int64)

    @property
    def follows_choices(self) -> bool:
        """Whether the `target` depends on what was chosen."""
        return False

    def to_frame(self) -> "pd.DataFrame":
        return self.with_labels({"subject": self.subject, "trial": self.trial, **self._columns()})

    def _columns(self) -> dict[str, Any]:
        columns = dict(zip(self.feature_names, self.features.T, strict=True))
        return columns | {"choice": self._labels(self.choice)}

    def _labels(self, codes: Array) -> Array:
        return np.array([*self.categories, None], dtype=object)[codes]

    def proportions(self) -> dict[str, dict[str, Counts]]:
        answered = self.choice != BLANK
        shares = {
            name: Counts(self.choice == c, answered) for c, name in enumerate(self.categories)
        }
        return {"Choice share": shares}

    def guessed(self) -> float:
        return float(-np.log(len(self.categories)) * np.sum(self.choice != BLANK))

    def layout(self) -> list[str]:
        return [f"Options: {', '.join(self.categories)}. Columns: {', '.join(self.feature_names)}."]

    def overview(self) -> dict[str, Any]:
        counts = {
            f"chose {n}": int(np.sum(self.choice == c)) for c, n in enumerate(self.categories)
        }
        return {"trials": len(self), "blank choices": int(np.sum(self.choice == BLANK)), **counts}
