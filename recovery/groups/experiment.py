"""A simulated experiment with two conditions, A and B, between people or within them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.pooling.structure import GroupModel
from bayes_aarm.simulation import Design
from samplers.base.errors import InputError, require_count
from samplers.base.target import Array

PREDICTOR, CONDITIONS = "condition", ("A", "B")
_ATTEMPTS = 1000


@dataclass(frozen=True)
class Experiment:
    designs: tuple[Design, Design]
    """For A and for B."""
    people: int
    """In all. Between people, they take turns in A and B."""
    within: bool
    criterion: int | None
    """A learner stops after this many correct choices in a row."""

    def __post_init__(self) -> None:
        require_count("The number of people", self.people, 2 if self.within else 3)
        if self.criterion is not None:
            require_count("The criterion", self.criterion, 2)

    @classmethod
    def of(cls, design: Any, people: int, within: bool, criterion: int | None) -> Self:
        """`design` is one for both conditions, or a pair."""
        pair = design if isinstance(design, list | tuple) else [design, design]
        if len(pair) != len(CONDITIONS):
            raise InputError("Give one design, or a pair: one for condition A and one for B.")
        return cls((Design.of(pair[0]), Design.of(pair[1])), people, bool(within), criterion)

    def arguments(self) -> dict[str, Any]:
        """What `of` takes to make this again."""
        own = {name: getattr(self, name) for name in ("people", "within", "criterion")}
        return own | {"design": list(self.designs)}

    def with_trials(self, trials: int) -> Self:
        first, second = (replace(design, trials=trials) for design in self.designs)
        return replace(self, designs=(first, second))

    def templates(self, model: Model[Any], rng: Generator) -> dict[str, Dataset]:
        """Everyone's trials, before they respond."""
        people = {}
        for k in range(self.people):
            parts = [
                _in_condition(self.designs[c].template(model, rng), CONDITIONS[c])
                for c in ((0, 1) if self.within else (k % 2,))
            ]
            if self.criterion and "Accuracy" not in parts[0].proportions():
                raise InputError("A criterion needs a task in which a choice can be correct.")
            people[f"s{k + 1}"] = _in_turn(parts).renamed(f"s{k + 1}")
        return people

    def respond(self, structure: GroupModel, vectors: Array, rng: Generator) -> dict[str, Dataset]:
        """The data of people with these vectors, (people, Q), on the trials of `structure`."""
        people, model = {}, structure.model
        for person, (subject, data) in enumerate(structure.people.items()):
            parts = [
                model.respond(_values(structure, vectors, s), structure.sequences[s], rng)[0]
                for s in np.flatnonzero(structure.person_of == person).tolist()
            ]
            people[subject] = data.with_responses(parts)
            if self.criterion:
                ends = [trials_to_criterion(part, self.criterion) for part in parts]
                kept = [rows[:end] for rows, end in zip(data.sequence_rows, ends, strict=True)]
                people[subject] = people[subject].take(np.sort(np.concatenate(kept)))
        return people

    def describe(self, model: Model[Any], rng: Generator) -> str:
        first, second = (design.describe(design.template(model, rng)) for design in self.designs)
        trials = first if first == second else f"{first} in A and {second} in B"
        split = "each in both conditions" if self.within else "split between conditions A and B"
        stop = f", stopping after {self.criterion} correct in a row" if self.criterion else ""
        return f"{self.people} people, {split}, on {trials}{stop}"


def _in_condition(data: Dataset, condition: str) -> Dataset:
    return replace(data, predictors={PREDICTOR: np.full(len(data), condition)}, condition=None)


def _in_turn(parts: Sequence[Dataset]) -> Dataset:
    """One person who goes through each part, starting afresh."""
    if len(parts) == 1:
        return parts[0]
    first, second = (part.to_xarray() for part in parts)
    if first.attrs != second.attrs or set(first) != set(second):
        raise InputError("Within people, both designs need the same features and categories.")
    own = [part.fields_at(np.arange(len(part))) for part in parts]
    arrays = {n: np.concatenate([each[n] for each in own]) for n in own[0] if n != "predictors"}
    conditions = np.concatenate([part.predictors[PREDICTOR] for part in parts])
    joined: dict[str, Any] = arrays | {
        "sequence": np.char.add(conditions, arrays.get("sequence", "")),
        "predictors": {PREDICTOR: conditions},
    }
    return replace(parts[0], **joined)


def trials_to_criterion(data: Dataset, criterion: int) -> int:
    """How many trials a learner takes. Nobody stops before seeing every category."""
    correct = data.proportions()["Accuracy"]["correct"].hits.astype(int)
    streaks = np.convolve(correct, np.ones(criterion, int))[: len(data)]
    earliest = np.unique(getattr(data, "feedback", 0), return_index=True)[1].max()
    reached = np.flatnonzero(streaks[earliest:] == criterion)
    return int(earliest + reached[0] + 1) if len(reached) else len(data)


def _values(structure: GroupModel, vectors: Array, sequence: int) -> Any:
    return structure.values(sequence, structure.points(vectors[None], sequence))


def draw_people(structure: GroupModel, group: Array | None, rng: Generator) -> tuple[Array, Array]:
    """A group, (G,), and its people's vectors, (people, Q), at which the model is defined.

    Without a `group`, it comes from the prior. It is then drawn again along with everyone if
    anyone is undefined, since that is the prior which a fit has.
    """
    vectors = np.zeros((len(structure.subjects), len(structure.dimensions)))
    wanted = np.ones(len(vectors), bool)
    for _ in range(_ATTEMPTS):
        truth = structure.sample_prior(rng, 1)[0] if group is None else group
        vectors[wanted] = structure.sample_people(truth[None], rng)[0, wanted]
        undefined = [
            person
            for s, person in enumerate(structure.person_of)
            if not structure.model.defined(_values(structure, vectors, s), structure.sequences[s])[
                0
            ]
        ]
        if not undefined:
            return truth, vectors
        if group is not None:
            wanted = np.isin(np.arange(len(vectors)), undefined)
    raise InputError(
        f"{structure.model.label} is not defined for some person in each of {_ATTEMPTS} simulated "
        "groups. Narrow the priors or the sds."
    )
