"""The hierarchical model of a group, for any `Model`. See docs/group-sampler.md."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model, require_model
from bayes_aarm.core.parameters import Values
from bayes_aarm.pooling import quantities
from bayes_aarm.pooling.effects import Effects, design, split_people
from bayes_aarm.pooling.likelihoods import GroupLikelihoods
from bayes_aarm.pooling.placement import place
from bayes_aarm.pooling.quantities import Quantity, coordinates
from bayes_aarm.pooling.scales import common_scales
from samplers.base.errors import InputError, require_kind, require_one_of
from samplers.base.target import Array
from samplers.hierarchy import Hierarchy


class GroupModel:
    """People whose unconstrained parameters are drawn from a normal, with effects on its mean.

    A *group* is an array whose last axis follows `names`. A person's *vector* follows
    `dimensions`, and a sequence's *point* follows `space.names`.

    Args:
        effects: A formula for each parameter that has effects, such as `{"gamma0": "C(type)"}`.
        shared: Parameters with one value for everyone, or `"all"`.
        correlated: Blocks of parameters that may correlate across people, or `"all"`.
        hyperpriors: Replacements, such as `{"sd": "halfcauchy(1)", "mean[eta]": "normal(0, 2)"}`.
    """

    def __init__(
        self,
        model: Model[Any],
        people: Mapping[str, Dataset],
        *,
        effects: Mapping[str, str] | None = None,
        shared: str | Iterable[str] | None = (),
        correlated: str | Iterable[Any] | None = (),
        hyperpriors: Mapping[str, str] | None = None,
    ) -> None:
        require_model(model)
        _require_people(people)
        formulas = {} if effects is None else effects
        require_kind("effects", formulas, Mapping, "{'gamma0': 'C(type)'}")
        for formula in formulas.values():
            require_kind("A formula", formula, str, "'C(type)'")
        self.model, self.people = model, split_people(model, people, formulas.values())
        self.subjects = tuple(self.people)
        self.left_out: tuple[str, ...] = ()
        self.sequences = [part for data in self.people.values() for part in data.sequences()]
        counts = [len(data.sequence_rows) for data in self.people.values()]
        self.person_of = np.repeat(np.arange(len(counts)), counts)
        self.space, self._spaces, self.moments, self.notes = common_scales(model, self.people)
        if not self.space.names:
            raise InputError(f"{model.label} has no free parameter, so there is nothing to fit.")
        self.shared = self._chosen(shared, "shared parameter")
        if len(self.subjects) < 2 and self.shared != self.space.names:
            raise InputError("A group needs two people or more. Use fit for one person.")
        self.correlated = self._blocks(correlated)
        self.effects = self._effects(formulas)
        self.quantities = quantities.with_hyperpriors(
            self._quantities(), {} if hyperpriors is None else hyperpriors, self.space
        )
        self.names = tuple(quantity.name for quantity in self.quantities)
        self._hyperpriors = {str(key): str(text) for key, text in (hyperpriors or {}).items()}
        self._assemble(np.column_stack([np.cumsum(counts) - counts, np.cumsum(counts)]))

    def _chosen(self, names: str | Iterable[str] | None, role: str) -> tuple[str, ...]:
        """Coordinates, in the order of the space."""
        require_kind(f"{role.capitalize()}s", names or (), Iterable, "['gamma0', 'theta']")
        listed = [names] if isinstance(names, str) else list(names or ())
        if listed == ["all"]:
            return self.space.names
        chosen = {c for name in listed for c in coordinates(self.space, name, role)}
        return tuple(name for name in self.space.names if name in chosen)

    def _blocks(self, given: str | Iterable[Any] | None) -> list[tuple[str, ...]]:
        require_kind("correlated", given or (), Iterable, "[['gamma0', 'theta']]")
        listed: list[Any] = [given] if isinstance(given, str) else list(given or ())
        if listed in (["all"], [["all"]]):
            listed = [[name for name in self.space.names if name not in self.shared]]
        elif listed and all(isinstance(each, str) for each in listed):
            listed = [listed]
        blocks = [self._chosen(names, "correlated parameter") for names in listed]
        members = [name for block in blocks for name in block]
        for name in members:
            if name in self.shared:
                raise InputError(f"{name} is shared, so it cannot correlate across people.")
            if members.count(name) > 1:
                raise InputError(f"{name} is in two correlated blocks. Join them into one.")
        if any(len(block) < 2 for block in blocks):
            raise InputError("A correlated block needs two parameters or more that are not shared.")
        return sorted(blocks)

    def _effects(self, formulas: Mapping[str, str]) -> dict[str, Effects]:
        designs = {formula: design(formula, self.people) for formula in formulas.values()}
        effects = {}
        for name, formula in formulas.items():
            for each in coordinates(self.space, name, "parameter with an effect"):
                if each in effects:
                    raise InputError(f"{each} has two formulas. Join them with +.")
                effects[each] = designs[formula]
        return {name: effects[name] for name in self.space.names if name in effects}

    def _quantities(self) -> list[Quantity]:
        width = {name: self.moments[name][1] for name in self.space.names}
        found = [quantities.mean(name, *self.moments[name]) for name in self.space.names]
        taus = {}
        for name, own in self.effects.items():
            for k, (term, column) in enumerate(zip(own.terms, own.names, strict=True)):
                found.append(
                    quantities.effect(name, term, column, float(own.scale[k]) * width[name])
                )
                if own.within[k] and name not in self.shared:
                    taus[name, term] = quantities.tau(name, term, width[name])
        found += [quantities.sd(name, width[name]) for name in width if name not in self.shared]
        found += taus.values()
        return found + [
            quantities.correlation(first, second, len(block))
            for block in self.correlated
            for k, second in enumerate(block)
            for first in block[:k]
        ]

    def _assemble(self, ranges: Array) -> None:
        coefficients = [q for q in self.quantities if q.statistic in ("mean", "effect")]
        rows = [slice(*pair) for pair in ranges.tolist()]
        dimensions, matrix = place(coefficients, self.effects, self.shared, rows)
        self.dimensions = tuple(each.name for each in dimensions)
        self._loadings = np.zeros((len(self.sequences), len(self.space.names), len(dimensions)))
        for j, each in enumerate(dimensions):
            self._loadings[:, self.space.names.index(each.parameter), j] = each.column
        self._columns = [[self.space.names.index(c) for c in own.names] for own in self._spaces]
        loadings = [whole[own] for whole, own in zip(self._loadings, self._columns, strict=True)]
        self.likelihoods = GroupLikelihoods(
            self.model, self.sequences, self._spaces, loadings, ranges
        )
        self.hierarchy = Hierarchy(
            self.names,
            tuple(quantity.prior for quantity in self.quantities),
            matrix,
            tuple(self.names.index(each.sd) for each in dimensions if each.sd),
            self.likelihoods,
            tuple(tuple(map(self.dimensions.index, block)) for block in self.correlated),
        )

    def options(self) -> dict[str, Any]:
        """The keyword arguments that make this model again, as JSON values."""
        return {
            "effects": {name: own.formula for name, own in self.effects.items()},
            "shared": list(self.shared),
            "correlated": [list(block) for block in self.correlated],
            "hyperpriors": self._hyperpriors,
        }

    def describe(self) -> list[str]:
        """The prior of each quantity."""
        return [f"{quantity.name} ~ {quantity.prior}" for quantity in self.quantities]

    def without(self, subject: str) -> "GroupModel":
        """With the same quantities, priors and people, but blind to this person's data."""
        require_one_of("subject", subject, self.subjects)
        other = copy.copy(self)
        other.left_out = tuple(s for s in self.subjects if s in (*self.left_out, subject))
        ranges = self.likelihoods.ranges.copy()
        ranges[[self.subjects.index(each) for each in other.left_out]] = 0
        blind = replace(self.likelihoods, ranges=ranges)
        other.hierarchy = replace(self.hierarchy, likelihoods=blind)
        return other

    def sample_prior(self, rng: np.random.Generator, n: int) -> Array:
        """Groups, (n, G)."""
        return self.hierarchy.to_group(self.hierarchy.sample_free(rng, n))

    def sample_people(self, group: Array, rng: np.random.Generator) -> Array:
        """The vectors of new people with these people's predictors, (n, G) -> (n, people, Q)."""
        return self.hierarchy.sample_people(group, rng)

    def points(self, vectors: Array, sequence: int | None = None) -> Array:
        """(n, people, Q) -> (n, S, p), or (n, p) for one sequence."""
        if sequence is not None:
            return np.asarray(vectors[:, self.person_of[sequence]] @ self._loadings[sequence].T)
        return np.asarray(
            (vectors.swapaxes(0, 1)[self.person_of] @ self._loadings.mT).swapaxes(0, 1)
        )

    def values(self, sequence: int, points: Array) -> Values:
        """What the model's methods take along with `sequences[sequence]`, from points, (n, p)."""
        return self._spaces[sequence].constrain(points[:, self._columns[sequence]])


def _require_people(people: Mapping[str, Dataset]) -> None:
    members: Sequence[Any] = list(people.values()) if isinstance(people, Mapping) else ()
    if not members or not all(isinstance(data, Dataset) for data in members):
        raise InputError(
            "A group takes each person's data by id, as read_trials and read_choices give them."
        )
    for subject in people:
        require_kind("A subject's id", subject, str, "'s1'")
