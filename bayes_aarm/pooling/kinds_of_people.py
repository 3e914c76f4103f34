"""The classes of a group: the people who follow each model, guessers and outliers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from bayes_aarm.pooling import guessing
from bayes_aarm.pooling.effects import cell_label
from samplers.base.errors import InputError
from samplers.hierarchy import Classes
from samplers.hierarchy.surrogates import Reference

GUESSING, OUTLIER = "guessing", "outlier"
LEARNERS, OUTSIDERS = 8.0, {GUESSING: 1.0, OUTLIER: 0.5}
"""The weights of the shares' Dirichlet prior. The models divide the first evenly."""
WIDENING = 2.0
"""An outlier's sd, over that of one person's prior."""


class Kinds:
    """`strategies` has the `GroupModel` of the same people under each model, by its label."""

    def __init__(self, strategies: Mapping[str, Any], outsiders: bool) -> None:
        self.strategies, (first, *_) = dict(strategies), strategies.values()
        self._first = first
        kept = dict(OUTSIDERS) if outsiders else {}
        if taken := sorted(kept.keys() & strategies.keys()):
            raise InputError(
                f"By default, {taken[0]} is a class beside the models. Leave that model out, or "
                "use --no-outsiders (outsiders=False)."
            )
        self.notes = []
        if kept and any(guessing.guessable(first.model, d) is None for d in first.people.values()):
            del kept[GUESSING]
            self.notes.append(
                f"There is no class of guessers, since {first.model.label} scores a kind of "
                "observation that has no `guessed` method. Outliers are still allowed for."
            )
        self.outsiders = tuple(kept)
        weights = dict.fromkeys(strategies, LEARNERS / len(strategies)) | kept
        self.names, self.weights = tuple(weights), tuple(weights.values())

        every = {p.name: p for each in strategies.values() for p in each.predictors if p.levels}
        factors = [p for p in every.values() if not p.within]
        firsts = np.unique(first.person_of, return_index=True)[1]
        cells = [tuple(int(p.codes[s]) for p in factors) for s in firsts]
        numbers = {cell: number for number, cell in enumerate(sorted(set(cells)))}
        self.conditions = [cell_label(factors, cell) for cell in numbers]
        """Each combination of the factors between people has shares of its own."""
        self.condition = np.array([numbers[cell] for cell in cells])

    @property
    def shares(self) -> list[str]:
        """Their names, in the sampler's order."""
        labels = [f", {each}" * bool(each) for each in self.conditions] * (len(self.names) > 1)
        return [f"share[{name}{label}]" for label in labels for name in self.names]

    def target(self, blind: bool = True) -> Classes:
        """Unless `blind`, it sees the data of the people who are left out too."""
        groups = self.strategies.values()
        return Classes(
            tuple(each.hierarchy if blind else each.whole for each in groups),
            self.weights,
            self.condition,
            (self._blind_guess if blind else self._guess) if GUESSING in self.outsiders else None,
            tuple(_wide(each) for each in groups if OUTLIER in self.outsiders),
        )

    def _guess(self, person: int, rng: Generator) -> float:
        first = self._first
        return guessing.log_evidence(first.model, first.people[first.subjects[person]], rng)

    def _blind_guess(self, person: int, rng: Generator) -> float:
        seen = self._first.subjects[person] not in self._first.left_out
        return self._guess(person, rng) if seen else 0.0


def _wide(group: Any) -> Reference:
    """An outlier's own effects, like their values, have their parameter's prior sd, widened."""
    means = [group.moments.get(name, (0.0,))[0] for name in group.dimensions]
    sds = [group.moments[name][1] for name in group.parameter_of]
    return Reference(np.array(means), WIDENING * np.diag(sds))
