"""A study's influence maps and effects, for all of its trials or for some."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_aarm.core.data import Counts
from bayes_aarm.tasks.decoy import influence
from bayes_aarm.tasks.decoy.choices import Choices, D
from bayes_aarm.tasks.decoy.effects import GRID, AllTrials, Estimate, over_people
from samplers.base.errors import InputError
from samplers.base.target import Array


class View(NamedTuple):
    """Maps and effects of some of the trials, observed or predicted."""

    raw: Array
    maps: Array
    effects: dict[str, Estimate]

    def table(self) -> pd.DataFrame:
        rows = [{"effect": name, **found.row()} for name, found in self.effects.items()]
        return pd.DataFrame(rows, columns=["effect", *Estimate(0, 1, 1, 0, 0).row()])

    def by_subject(self) -> pd.DataFrame:
        """Blank for an effect between people, which nobody has alone."""
        blank = np.full(len(self.raw), np.nan)
        own = {n: blank if e.by_subject is None else e.by_subject for n, e in self.effects.items()}
        return pd.DataFrame(own, index=range(len(blank)))


class Analysis:
    """What a study's design allows, decided once from the observed choices."""

    def __init__(self, people: Sequence[Choices]) -> None:
        if not any(data.a_above_b.out_of[data.has_decoy].any() for data in people):
            raise InputError(
                "No trial has both a decoy and an order between A and B: there is nothing to map."
            )
        self.trials = trials = AllTrials(people)
        self._placed = trials.people
        self.obstacle = influence.fits_the_grid(trials.people, self._maps(trials.observed))
        self.on_grid = self.obstacle is None
        self.relative = not self.on_grid and influence.pairs_vary(trials.people)
        if self.relative:
            self._placed = [influence.relative_to_pair(data) for data in trials.people]
        self.unplaced = int(trials.has_decoy.sum() - sum(d.has_decoy.sum() for d in self._placed))
        self.targets = np.median(np.concatenate([d.options[:, :D] for d in self._placed]), axis=0)
        self.subtracts = trials.has_baseline and not self.on_grid
        boxed = self.on_grid and not trials.labelled
        self.designs = {name: GRID if boxed else trials.design_of(name) for name in trials.aims}
        """None for an effect that cannot be computed."""

    def _maps(self, counts: Sequence[Counts]) -> Array:
        return np.array(list(map(influence.cell_shares, self._placed, counts)))

    def view(self, counts: Sequence[Counts]) -> View:
        raw = self._maps(self.trials.adjusted(counts) if self.subtracts else counts)
        maps = influence.smoothed(raw) if self.on_grid else raw
        found = {}
        for name, design in self.designs.items():
            if design == GRID:
                found[name] = over_people(
                    influence.box_effects(maps)[name].to_numpy(), self._boxed(name, counts)
                )
            elif design:
                found[name] = self.trials.estimate(name, design, counts)
        return View(raw, maps, {name: each for name, each in found.items() if each})

    def _boxed(self, effect: str, counts: Sequence[Counts]) -> float:
        """The trials in the effect's box and in the transposed one."""
        told = np.sum(
            [influence.cell_sums(d, c.out_of) for d, c in zip(self._placed, counts, strict=True)],
            axis=0,
        )
        return float((told + told.T)[influence.BOXES[effect]].sum())
