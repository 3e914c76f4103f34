"""A simulated experiment with two conditions, A and B, between people or within them."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.simulation import Design
from samplers.base.errors import InputError, require_count

PREDICTOR, CONDITIONS = "condition", ("A", "B")


@dataclass(frozen=True)
class Experiment:
    """Its fields are the arguments of the same names in `power`."""

    design: list[Design]
    """For A and for B."""
    people: int
    """In all. Between people, they take turns in A and B."""
    within: bool
    criterion: int | None

    @classmethod
    def of(cls, design: Any, people: int, within: bool, criterion: int | None) -> Self:
        """`design` is one for both conditions, or a pair."""
        pair = design if isinstance(design, list | tuple) else [design, design]
        if len(pair) != len(CONDITIONS):
            raise InputError("Give one design, or a pair: one for condition A and one for B.")
        require_count("The number of people", people, 2 if within else 3)
        if criterion is not None:
            require_count("The criterion", criterion, 2)
        return cls([Design.of(each) for each in pair], people, bool(within), criterion)

    def with_trials(self, trials: int) -> Self:
        return replace(self, design=[replace(each, trials=trials) for each in self.design])

    def templates(self, model: Model[Any], rng: Generator) -> dict[str, Dataset]:
        """Everyone's trials, before they respond."""
        people = {}
        for k in range(self.people):
            parts = [self._trials(model, c, rng) for c in ((0, 1) if self.within else (k % 2,))]
            people[f"s{k + 1}"] = reduce(_in_turn, parts).renamed(f"s{k + 1}")
        return people

    def _trials(self, model: Model[Any], condition: int, rng: Generator) -> Dataset:
        data = self.design[condition].template(model, rng)
        if self.criterion and "Accuracy" not in data.proportions():
            raise InputError("A criterion needs a task in which a choice can be correct.")
        labels = np.full(len(data), CONDITIONS[condition])
        return replace(data, predictors={PREDICTOR: labels}, condition=None)

    def stopped(self, data: Dataset) -> Dataset:
        """Without the trials of each sequence that come after the criterion was met."""
        if not self.criterion:
            return data
        ends = [trials_to_criterion(part, self.criterion) for part in data.sequences()]
        kept = [rows[:end] for rows, end in zip(data.sequence_rows, ends, strict=True)]
        return data.take(np.sort(np.concatenate(kept)))

    def describe(self, model: Model[Any], rng: Generator) -> str:
        first, second = (each.describe(each.template(model, rng)) for each in self.design)
        trials = first if first == second else f"{first} in A and {second} in B"
        split = "each in both conditions" if self.within else "split between conditions A and B"
        stop = f", stopping after {self.criterion} correct in a row" if self.criterion else ""
        return f"{self.people} people, {split}, on {trials}{stop}"


def _in_turn(first: Dataset, second: Dataset) -> Dataset:
    """One person who goes through both, starting afresh."""
    stored = first.to_xarray(), second.to_xarray()
    if stored[0].attrs != stored[1].attrs or set(stored[0]) != set(stored[1]):
        raise InputError("Within people, both designs need the same features and categories.")
    fields = _end_to_end(*(part.fields_at(np.arange(len(part))) for part in (first, second)))
    fields["sequence"] = np.char.add(fields["predictors"][PREDICTOR], fields.get("sequence", ""))
    return replace(first, **fields)


def _end_to_end(first: Any, second: Any) -> Any:
    if isinstance(first, dict):
        return {name: _end_to_end(first[name], second[name]) for name in first}
    return np.concatenate([first, second])


def trials_to_criterion(data: Dataset, criterion: int) -> int:
    """How many trials a learner takes. Nobody stops before seeing every category."""
    correct = data.proportions()["Accuracy"]["correct"].hits.astype(int)
    streaks = np.convolve(correct, np.ones(criterion, int))[: len(data)]
    earliest = np.unique(getattr(data, "feedback", 0), return_index=True)[1].max()
    reached = np.flatnonzero(streaks[earliest:] == criterion)
    return int(earliest + reached[0] + 1) if len(reached) else len(data)
