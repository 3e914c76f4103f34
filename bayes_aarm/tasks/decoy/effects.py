"""Decoy effects for the design that a study has. See `ba.decoy_map`.

An effect is always A's share with a kind of decoy aimed at A, less its share with that kind aimed
at B. Designs differ in what keeps a difference between the options themselves from passing for one.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.special import stdtr, stdtrit

from bayes_aarm.core.data import Counts
from bayes_aarm.core.subjects import counted
from bayes_aarm.tasks.decoy import influence
from bayes_aarm.tasks.decoy.choices import A, B, Choices, D
from bayes_aarm.tasks.decoy.influence import ALIKE, BOXES
from samplers.base.target import Array

GRID, WITHIN, BASELINE, BETWEEN = "grid", "within people", "binary baseline", "between people"
DESIGNS = {
    GRID: "the paper's grid, whose boxes define the effects",
    WITHIN: "both targets within a person, compared on trials with like A and B",
    BASELINE: "a binary baseline: each share is less the person's own for that pair with no decoy",
    BETWEEN: "targets between people, compared on the pairs that were shown with both",
}
_MOST = 0.5
_SAME_MIX = 0.05  # The share of trials by which two groups' pairs may differ.
_EXACT = 1e-9
_JITTER = (0.005, 0.02)
"""A mean gap in an attribute under the first is harmless, and over the second is never jitter."""


class Estimate(NamedTuple):
    mean: float
    error: float
    df: float
    n_subjects: int
    n_trials: int
    by_subject: Array | None = None

    def row(self) -> dict[str, Any]:
        with np.errstate(all="ignore"):
            t, reach = np.divide(self.mean, self.error), self.error * stdtrit(self.df, 0.975)
        return {
            "mean": self.mean,
            "t": t,
            "df": self.df,
            "p": 2 * stdtr(self.df, -abs(t)),
            "low": self.mean - reach,
            "high": self.mean + reach,
            "n_subjects": self.n_subjects,
            "n_trials": self.n_trials,
        }


def over_people(values: Array, n_trials: float) -> Estimate | None:
    """The one-sample t test of each person's own effect, which is NaN for those without one."""
    known = pd.Series(values).dropna()
    if known.empty:
        return None
    return Estimate(known.mean(), known.sem(), len(known) - 1, len(known), int(n_trials), values)


def _pair_numbers(places: Array, reach: float) -> Array:
    """A number for each trial, shared only by trials whose places are less than `reach` apart."""
    distinct, which = np.unique(places, axis=0, return_inverse=True)
    numbers, tree = np.full(len(distinct), -1), KDTree(distinct)
    for leader in range(len(distinct)):
        if numbers[leader] < 0:
            near = np.array(tree.query_ball_point(distinct[leader], reach / 2, p=np.inf))
            numbers[near[numbers[near] < 0]] = leader
    return np.unique(numbers, return_inverse=True)[1][which.ravel()]


class _Pairs(NamedTuple):
    """Which trials count as showing the same A and B."""

    reach: float
    number: Array
    own: Array
    """A number for each person's each pair."""
    has_baseline: bool


class AllTrials:
    """Everybody's trials, end to end, and the design that each effect has in them."""

    def __init__(self, people: Sequence[Choices]) -> None:
        turned, swapped = zip(*map(influence.oriented, people), strict=True)
        self.people: list[Choices] = list(turned)
        self.swapped = np.concatenate(swapped)
        self.ends = np.cumsum([len(data) for data in people])
        self.person = np.repeat(np.arange(len(people)), np.diff(self.ends, prepend=0))
        options, products = self._joined("options"), self._joined("product", "")
        self.has_decoy = ~np.isnan(options[:, D, 0])
        product = np.unique(products.astype(str), return_inverse=True)[1]
        self.places = np.column_stack([options[:, :D].reshape(-1, 4), product])
        self.observed = [data.a_above_b for data in self.people]
        exact, near = self._pairs(_EXACT), self._pairs(ALIKE)
        self._mapped = exact if exact.has_baseline else near

        names, target = self._joined("effect", "").astype(str), self._joined("target", -1)
        aimed = self.has_decoy & (target >= 0) & (names != "")
        self.labelled = bool(aimed.any())
        self.aims: dict[str, Array]
        """For each effect, 1 on the trials with such a decoy aimed at A, -1 at B, and else 0."""
        if self.labelled:
            sign = np.where(target == A, 1, -1) * aimed
            self.aims = {str(name): sign * (names == name) for name in np.unique(names[aimed])}
        else:
            a, b, decoy = options[:, A], options[:, B], options[:, D]
            for_a, for_b = influence.decoy_kinds(a, b, decoy), influence.decoy_kinds(b, a, decoy)
            self.aims = {name: 1 * for_a[name] - for_b[name] for name in BOXES}

        self.confounded: list[str] = []
        """The effects for which pairs that are nearly the same differ with the decoy's target."""
        self._matching = {name: self._choose(name, exact, near) for name in self.aims}
        if self.confounded:
            self._mapped = exact
        self.has_baseline = self._mapped.has_baseline

    def _pairs(self, reach: float) -> _Pairs:
        number = _pair_numbers(self.places, reach)
        own = np.unique(self.person * len(number) + number, return_inverse=True)[1]
        covered = np.bincount(own, self._flat(self.observed)[1] * ~self.has_decoy)[own] > 0
        return _Pairs(reach, number, own, bool(covered[self.has_decoy].mean() >= _MOST))

    def _choose(self, effect: str, exact: _Pairs, near: _Pairs) -> _Pairs:
        """Exact pairs, unless they lose most trials and the near ones differ by jitter alone."""
        (kind, strict), (design, loose) = (self._design(effect, pairs) for pairs in (exact, near))
        if not (design and loose):
            return self._mapped
        if strict and kind == design and strict.n_trials >= _MOST * loose.n_trials:
            return exact
        # If the decoy seems to move the attributes themselves, unlike pairs are being compared.
        told = self._flat(self.observed)[1]
        for values in self.places[:, :4].T:
            if gap := self._contrast(effect, design, near, values * told, told):
                chance = np.nan_to_num(gap.error * stdtrit(gap.df, 0.9995), nan=1)
                if abs(gap.mean) > np.clip(chance, *_JITTER):
                    self.confounded.append(effect)
                    return exact
        return near

    def _joined(self, field: str, absent: Any = None) -> Array:
        parts = [(getattr(data, field), len(data)) for data in self.people]
        return np.concatenate([np.full(n, absent) if part is None else part for part, n in parts])

    @staticmethod
    def _flat(counts: Sequence[Counts]) -> Array:
        return np.hstack([np.array(each, float) for each in counts])

    def adjusted(self, counts: Sequence[Counts]) -> list[Counts]:
        """Less the person's share for the same pair with no decoy, if there is a baseline."""
        hits, told = self._less_baseline(self._mapped, *self._flat(counts))
        return list(map(Counts, np.split(hits, self.ends[:-1]), np.split(told, self.ends[:-1])))

    def _less_baseline(self, pairs: _Pairs, hits: Array, told: Array) -> tuple[Array, Array]:
        if not pairs.has_baseline:
            return hits, told
        won, seen = (np.bincount(pairs.own, x * ~self.has_decoy)[pairs.own] for x in (hits, told))
        told = told * (seen > 0) * self.has_decoy
        return np.where(told > 0, hits - told * won / np.maximum(seen, 1), 0.0), told

    def design_of(self, effect: str) -> str | None:
        return self._design(effect, self._matching[effect])[0]

    def _design(self, effect: str, pairs: _Pairs) -> tuple[str | None, Estimate | None]:
        """Within people unless a contrast between people would use over twice the trials."""
        counts, own = self._flat(self.observed), BASELINE if pairs.has_baseline else WITHIN
        within, between = (self._contrast(effect, d, pairs, *counts) for d in (own, BETWEEN))
        if within and (not between or within.n_trials >= _MOST * between.n_trials):
            return own, within
        return BETWEEN if between else None, between

    def estimate(self, effect: str, design: str, counts: Sequence[Counts]) -> Estimate | None:
        return self._contrast(effect, design, self._matching[effect], *self._flat(counts))

    def _contrast(
        self, effect: str, design: str, pairs: _Pairs, hits: Array, told: Array
    ) -> Estimate | None:
        aim, (hits, told) = self.aims[effect], self._less_baseline(pairs, hits, told)
        if design == BASELINE:
            return self._against_baseline(aim, hits, told)
        return (self._matched if design == WITHIN else self._between)(pairs, aim, hits, told)

    def lacking(self, effect: str) -> str:
        """Why no design gives this effect."""
        if effect in self.confounded:
            return (
                "A and B are not quite the same when such a decoy is aimed at each, and that "
                "difference would pass for an effect"
            )
        aim = self.aims[effect]
        hits, told = self._flat(self.adjusted(self.observed))
        sides = [name for name, sign in (("A", 1), ("B", -1)) if told[aim == sign].any()]
        if not sides:
            return "no trial has such a decoy and an order between A and B"
        if len(sides) == 2:
            return "no pair of options is shown with such a decoy aimed at each of the two"
        said = f"such decoys are only ever aimed at {sides[0]}"
        shift = over_people(self._means(aim * hits, told * (aim != 0)), told[aim != 0].sum())
        if self.has_baseline and shift:
            said += f", whose share they move by {describe(shift.row())} from the baseline"
        return said

    def _means(self, hits: Array, told: Array) -> Array:
        sums = [
            np.bincount(self.person, part * (told > 0), len(self.ends)) for part in (hits, told)
        ]
        return np.divide(sums[0], sums[1], out=np.full(len(self.ends), np.nan), where=sums[1] > 0)

    def _against_baseline(self, aim: Array, hits: Array, told: Array) -> Estimate | None:
        effects = self._means(hits, told * (aim > 0)) - self._means(hits, told * (aim < 0))
        return over_people(effects, told[(aim != 0) & ~np.isnan(effects)[self.person]].sum())

    def _matched(self, pairs: _Pairs, aim: Array, hits: Array, told: Array) -> Estimate | None:
        """Each person's average over their pairs of trials with the same A and B."""
        effects, n_trials = np.full(len(self.ends), np.nan), 0.0
        for person, rows in enumerate(np.split(np.arange(len(aim)), self.ends[:-1])):
            left, right = (rows[(aim[rows] == sign) & (told[rows] > 0)] for sign in (1, -1))
            if not (len(left) and len(right)):
                continue
            ours, theirs = KDTree(self.places[left]), KDTree(self.places[right])
            summed = partial(ours.count_neighbors, theirs, pairs.reach, p=np.inf)
            for_left, for_right, matches = (
                float(summed(weights=(x[left], y[right])))
                for x, y in [(hits, told), (told, hits), (told, told)]
            )
            if matches:
                effects[person] = (for_left - for_right) / matches
                for own, other in [(left, theirs), (right, ours)]:
                    gaps = other.query(self.places[own], p=np.inf)[0]
                    n_trials += told[own][gaps <= pairs.reach].sum()
        return over_people(effects, n_trials)

    def _between(self, pairs: _Pairs, aim: Array, hits: Array, told: Array) -> Estimate | None:
        shown = [np.bincount(pairs.number, told * (aim == sign)) > 0 for sign in (1, -1)]
        aim = aim * (shown[0] & shown[1])[pairs.number]
        told = told * (aim != 0)
        if not told.any():
            return None
        # Towards the target, from even odds or the baseline. That holds whichever is called A.
        towards = aim * (hits - (0 if pairs.has_baseline else told / 2)) * (told > 0)
        scores, n_trials = self._means(towards, told), int(told.sum())
        for sides in (np.where(self.swapped, -aim, aim), aim):
            side = self._means(sides, np.abs(sides))
            mixes = [np.bincount(pairs.number, sides == sign) for sign in (1, -1)]
            apart = np.abs(mixes[0] / mixes[0].sum() - mixes[1] / mixes[1].sum()).sum() / 2
            if np.all(np.abs(side[~np.isnan(side)]) == 1) and apart < _SAME_MIX:
                return _welch([pd.Series(scores[side == s]).dropna() for s in (1, -1)], n_trials)
        return self._pair_by_pair(pairs, aim, towards, told)

    def _pair_by_pair(self, pairs: _Pairs, aim: Array, towards: Array, told: Array) -> Estimate:
        """For counterbalanced targets, or groups with other pairs. The error is by jackknife."""
        cell = 2 * pairs.number + (aim > 0)

        def sums(rows: Array | slice) -> Array:
            size = 2 * pairs.number.max() + 2
            return np.array([np.bincount(cell[rows], part[rows], size) for part in (towards, told)])

        def effect(totals: Array) -> float:
            moved, n = totals.reshape(2, -1, 2)
            both = np.all(n > 1e-9, axis=1)
            weights = n[both].prod(axis=1) / n[both].sum(axis=1)
            shifts = np.sum(moved[both] / n[both], axis=1)
            return float(weights @ shifts / weights.sum()) if both.any() else np.nan

        whole, used = sums(slice(None)), np.unique(self.person[told > 0])
        starts = np.append(0, self.ends)
        without = np.array([effect(whole - sums(slice(*starts[p : p + 2]))) for p in used])
        error = np.sqrt((len(used) - 1) * without.var())
        return Estimate(effect(whole), error, len(used) - 1, len(used), int(told.sum()))


def _welch(groups: list["pd.Series[float]"], n_trials: int) -> Estimate:
    sizes = np.array([len(group) for group in groups])
    variances = np.array([group.var() for group in groups]) / sizes
    with np.errstate(all="ignore"):
        df = variances.sum() ** 2 / np.sum(variances**2 / (sizes - 1))
    mean = sum(group.mean() for group in groups)
    return Estimate(mean, np.sqrt(variances.sum()), df, int(sizes.sum()), n_trials)


def describe(row: Any) -> str:
    """An effect with its 95% interval, and the people and trials that it rests on."""
    interval = f"{row['low']:+.3f} to {row['high']:+.3f}; " if np.isfinite(row["low"]) else ""
    basis = f"{counted(row['n_subjects'], 'subject')}, {counted(row['n_trials'], 'trial')}"
    return f"{row['mean']:+.3f} ({interval}{basis})"
