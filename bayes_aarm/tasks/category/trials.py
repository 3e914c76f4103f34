"""One subject's trials in a category-learning task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any, ClassVar, Self

import numpy as np

from bayes_aarm.core.data import BLANK, Counts
from bayes_aarm.tasks.generic.decisions import Decisions
from samplers.base.errors import InputError, require_one_of
from samplers.base.target import Array

FEEDBACK = ("label", "right-wrong")


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Trials(Decisions):
    """Stimuli, feedback, choices and fixation counts, as `read_trials` gives them.

    `feedback` is -1 on a transfer trial, and `categories` are those that it ever gives.
    """

    fixations: Array | None = None
    """(T, D) counts."""
    dwell: Array | None = None
    """(T, D) times in any one unit, in place of `fixations`."""
    false_feedback: Array | None = None
    """(T,) where people are only told right or wrong: 1 if that is false, 0 if it is true, and -1
    if they are not told. None where they are shown the label."""
    levels: Sequence[Sequence[str]] = ()
    """If any feature is nominal, the values of each such one, which `features` numbers from 0."""

    dimensions: ClassVar = {
        **Decisions.dimensions,
        **dict.fromkeys(("fixations", "dwell"), ("trial", "feature")),
        "false_feedback": ("trial",),
    }
    responses: ClassVar = ("choice", "fixations", "dwell")
    usual_fixation_rate: ClassVar = 20.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if set(self.feedback.tolist()) - {BLANK} != set(range(len(self.categories))):
            raise InputError("The trials must give every category as feedback.")
        if self.fixations is not None and self.dwell is not None:
            raise InputError("The trials may have fixation counts or dwell times, but not both.")
        if self.right_wrong and not np.isin(self.false_feedback, (BLANK, 0, 1)).all():  # type: ignore[arg-type]
            raise InputError("false_feedback must be 0, 1, or -1 where there is no feedback.")
        if self.gaze is not None and not 0 <= self.gaze.min() <= self.gaze.max() < np.inf:
            raise InputError("Fixation counts and dwell times must be finite, and not negative.")

    @property
    def right_wrong(self) -> bool:
        return self.false_feedback is not None

    def with_feedback(self, kind: str) -> Self:
        require_one_of("kind of feedback", kind, FEEDBACK)
        if self.right_wrong == (kind == "right-wrong"):
            return self
        truthful = np.where(self.feedback == BLANK, BLANK, 0)
        return replace(self, false_feedback=None if self.right_wrong else truthful)

    @property
    def transfer(self) -> Array:
        """(T,) the trials that have no feedback."""
        shown = self.feedback if self.false_feedback is None else self.false_feedback
        return np.asarray(shown == BLANK)

    @property
    def told_right(self) -> Array:
        """(T,) whether an answer was called right, on the trials that have both."""
        return np.asarray((self.choice == self.feedback) != (self.false_feedback == 1))

    @cached_property
    def target(self) -> Array:
        """(T, K) 1/n for each of the n categories that the feedback leaves possible, and else 0.

        A missed trial teaches nothing, unless its category is one of two.
        """
        label, chosen = (
            a[:, None] == np.arange(len(self.categories)) for a in (self.feedback, self.choice)
        )
        if self.false_feedback is None:
            return 1.0 * label
        possible = (chosen == self.told_right[:, None]) & (self.choice != BLANK)[:, None]
        if len(self.categories) == 2:
            labelled = self.feedback != BLANK
            possible[labelled] = (label != self.false_feedback[:, None])[labelled]
        possible[self.transfer] = False
        return possible / np.maximum(possible.sum(axis=1, keepdims=True), 1)

    @property
    def follows_choices(self) -> bool:
        unlabelled = np.any((self.feedback == BLANK) & ~self.transfer)
        return self.right_wrong and bool(len(self.categories) > 2 or unlabelled)

    @property
    def needs_target(self) -> bool:
        return self.follows_choices or not np.array_equal(self.taught, self.feedback)

    @property
    def gaze(self) -> Array | None:
        """The fixation counts or the dwell times, whichever there are."""
        return self.fixations if self.dwell is None else self.dwell

    @property
    def reach(self) -> Array:
        """(D,) the largest distance on each feature: 1 if it is nominal, and else infinite."""
        nominal = [bool(own) for own in self.levels] or [False] * len(self.feature_names)
        return np.where(nominal, 1.0, np.inf)

    def fingerprint(self) -> str:
        nominal = np.flatnonzero(self.reach == 1).tolist()
        return super().fingerprint() + "".join(f"-{j}" for j in nominal)

    def feature_columns(self) -> list[Array]:
        """As a file has them."""
        pairs = zip_longest(self.features.T, self.levels)
        return [np.array(own)[x.astype(int)] if own else x for x, own in pairs]

    @property
    def spread(self) -> float:
        """Twice the features' standard deviation, averaged over those that vary: 1 for 0/1."""
        deviations = np.where(self.reach == 1, 0.5, self.features.std(axis=0))
        deviations = deviations[np.ptp(self.features, axis=0) > 0]
        return float(2 * deviations.mean()) if len(deviations) else 1.0

    def tracked(self, rate: float, rng: np.random.Generator) -> Self:
        counts = rng.poisson(rate / len(self.feature_names), self.features.shape)
        return replace(self, fixations=counts if rate else None, dwell=None)

    def _columns(self) -> dict[str, Any]:
        columns: dict[str, Any] = {
            f"x{j}": values for j, values in enumerate(self.feature_columns(), 1)
        }
        columns |= {"category": self._labels(self.feedback), "choice": self._labels(self.choice)}
        if self.right_wrong:
            told = np.where(self.choice == BLANK, 0, self.told_right).astype(object)
            columns["correct"] = np.where(self.transfer, None, told)  # type: ignore[call-overload]
        if self.fixations is not None:
            columns |= {f"fix{j}": n.astype(int) for j, n in enumerate(self.fixations.T, 1)}
        if self.dwell is not None:
            columns |= {f"dwell{j}": times for j, times in enumerate(self.dwell.T, 1)}
        return columns

    def take(self, rows: Array) -> Self:
        """These trials alone, with only the categories that are taught in them."""
        cut = self.fields_at(rows)
        taught = np.setdiff1d(cut["feedback"], BLANK)
        if len(taught) < 2 or len(np.setdiff1d(cut["choice"], [*taught, BLANK])):
            raise InputError(
                f"Each sequence of subject {self.subject} must give two categories or more as "
                "feedback, and have no other choice."
            )
        recode = np.full(len(self.categories) + 1, BLANK)
        recode[taught] = np.arange(len(taught))
        cut |= {name: recode[cut[name]] for name in ("feedback", "choice")}
        return replace(self, **cut, categories=tuple(self.categories[code] for code in taught))

    def joined(self, parts: Sequence[Self]) -> dict[str, Any]:
        choice = np.empty_like(self.choice)
        for rows, part in zip(self.sequence_rows, parts, strict=True):
            choice[rows] = np.array([*map(self.categories.index, part.categories), BLANK])[
                part.choice
            ]
        return super().joined(parts) | {"feedback": self.feedback, "choice": choice}

    def proportions(self) -> dict[str, dict[str, Counts]]:
        scored = (self.choice != BLANK) & (self.feedback != BLANK)
        return {"Accuracy": {"correct": Counts(scored & (self.choice == self.feedback), scored)}}

    def outcomes(self) -> dict[str, Array]:
        known, right = self.feedback != BLANK, self.choice == self.feedback
        return {"right answers": known & right, "wrong answers": known & ~right, "transfer": ~known}

    def stimuli(self) -> tuple[dict[str, Array], Array]:
        groups = np.array([*(f"category {name}" for name in self.categories), "no feedback"])
        return dict(zip(self.feature_names, self.features.T, strict=True)), groups[self.feedback]

    def layout(self) -> list[str]:
        return [f"{len(self.feature_names)} features: {', '.join(self.feature_names)}."]

    def overview(self) -> dict[str, Any]:
        hits, scored = self.proportions()["Accuracy"]["correct"]
        facts = {
            "trials": len(self),
            "stimuli": len(np.unique(self.features, axis=0)),
            "categories": ", ".join(self.categories),
            "blank choices": int(np.sum(self.choice == BLANK)),
            "transfer trials": int(self.transfer.sum()),
            "accuracy": hits.sum() / scored.sum() if scored.any() else np.nan,
        }
        if self.right_wrong:
            facts["false feedback"] = int(np.sum(self.false_feedback == 1))
        if self.fixations is not None:
            facts["fixations a trial"] = self.fixations.sum() / len(self)
        if self.dwell is not None:
            facts["dwell a trial"] = self.dwell.sum() / len(self)
        return facts
