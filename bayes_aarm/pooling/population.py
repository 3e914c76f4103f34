"""The hierarchical model of a group, for any `Model`. See docs/models/groups.md."""

import copy
import hashlib
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model, require_model
from bayes_aarm.core.parameters import Values
from bayes_aarm.core.transforms import Softmax
from bayes_aarm.io import packing
from bayes_aarm.io.identity import Identity
from bayes_aarm.io.rules import words
from bayes_aarm.pooling import quantities
from bayes_aarm.pooling.effects import Effects, design
from bayes_aarm.pooling.joint import Joint
from bayes_aarm.pooling.kinds_of_people import Kinds
from bayes_aarm.pooling.likelihoods import GroupLikelihoods
from bayes_aarm.pooling.placement import centre, place
from bayes_aarm.pooling.predictors import Predictor, as_labels, split_people, values_of
from bayes_aarm.pooling.quantities import coordinates
from bayes_aarm.pooling.scales import common_scales
from samplers.base.draws import Draws
from samplers.base.errors import InputError, require_kind, require_one_of
from samplers.base.target import Array
from samplers.hierarchy import Classes, Hierarchy
from samplers.run import Sampler


class GroupModel(Joint):
    """People whose unconstrained parameters are drawn from a normal, with effects on its mean.

    A *population* is an array whose last axis follows `names`. A person's *vector* follows
    `dimensions`, and a sequence's *point* follows `space.names`. `fit_group` describes the options.
    It is one class of its `kinds`, which are sampled together.
    """

    pooled = True

    def __init__(
        self,
        model: Model[Any],
        people: Mapping[str, Dataset],
        *,
        effects: Mapping[str, str] | None = None,
        shared: Any = (),
        correlated: Any = (),
        hyperpriors: Mapping[str, str] | None = None,
        levels: Mapping[str, Sequence[Any]] | None = None,
        outsiders: bool | None = None,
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
        require_kind("levels", levels or {}, Mapping, "{'phase': ['pre', 'post']}")
        self._levels = {name: words(order) for name, order in (levels or {}).items()}
        self.formulas, self.effects = dict(formulas), self._effects(formulas)
        moments = {n: self.moments[n] for n in self.space.names}
        usual = quantities.listed(
            moments, self.effects, self.shared, self.correlated, model.defaults["population"]
        )
        self.quantities = quantities.with_hyperpriors(usual, hyperpriors or {}, self.space)
        self.names = tuple(quantity.name for quantity in self.quantities)
        self._hyperpriors = {str(key): str(text) for key, text in (hyperpriors or {}).items()}
        self._assemble(np.column_stack([np.cumsum(counts) - counts, np.cumsum(counts)]))
        require_kind("outsiders", outsiders or False, bool, "False")
        if outsiders is None:
            outsiders = (
                model.defaults["population"]["outsiders"] and self.shared != self.space.names
            )
        self.outsiders = bool(outsiders)
        self.strategies = {model.label: self}

    @cached_property
    def kinds(self) -> Kinds:
        return Kinds(self.strategies, self.outsiders)

    @staticmethod
    def mixed(strategies: Mapping[str, "GroupModel"]) -> "GroupModel":
        """The first of copies in which each person may follow any of these."""
        copies = {label: copy.copy(each) for label, each in strategies.items()}
        outsiders = any(each.outsiders for each in copies.values())
        kinds = Kinds(copies, outsiders)
        for each in copies.values():
            each.strategies, each.outsiders, each.kinds = copies, outsiders, kinds
        return next(iter(copies.values()))

    @property
    def part(self) -> int:
        """Its place among the strategies."""
        return list(self.strategies.values()).index(self)

    @property
    def models(self) -> list[Model[Any]]:
        return [each.model for each in self.strategies.values()]

    @property
    def label(self) -> str:
        return " + ".join(self.strategies)

    def _chosen(self, names: str | Iterable[str] | None, role: str) -> tuple[str, ...]:
        """Coordinates, in the order of the space."""
        listed = names_in(f"{role.capitalize()}s", names)
        if listed == ["all"]:
            return self.space.names
        chosen = {c for name in listed for c in coordinates(self.space, name, role)}
        return tuple(name for name in self.space.names if name in chosen)

    def _blocks(self, given: str | Iterable[Any] | None) -> list[tuple[str, ...]]:
        listed = blocks_in(given)
        if listed == [["all"]]:
            listed = [[name for name in self.space.names if name not in self.shared]]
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
        checked = self.model.defaults["population"]["predictors"] == "checked"
        designs = {f: design(f, self.people, self._levels, checked) for f in formulas.values()}
        for name in self._levels:
            values_of(next(iter(self.people.values())), name)  # Refuses an unknown predictor.
        effects = {}
        for name, formula in formulas.items():
            for each in coordinates(self.space, name, "parameter with an effect"):
                if each in effects:
                    raise InputError(f"{each} has two formulas. Join them with +.")
                effects[each] = designs[formula]
        for p in self.space.free if checked else ():
            if p.is_shares and len({effects[c].formula for c in p.columns if c in effects}) > 1:
                raise InputError(
                    f"The values of {p.name} sum to one, so an effect on one moves them all. Give "
                    f"{p.name} one formula that has every predictor."
                )
        return {name: effects[name] for name in self.space.names if name in effects}

    def _assemble(self, ranges: Array) -> None:
        coefficients = [q for q in self.quantities if q.statistic in ("mean", "effect")]
        rows = [slice(*pair) for pair in ranges.tolist()]
        dimensions, matrix = placement = place(coefficients, self.effects, self.shared, rows)
        for parameter in self.space.free:
            if isinstance(parameter.scale, Softmax):
                centre(placement, parameter.columns)
        self.dimensions = tuple(each.name for each in dimensions)
        self.parameter_of = tuple(each.parameter for each in dimensions)
        self._loadings = np.zeros((len(self.sequences), len(self.space.names), len(dimensions)))
        for j, each in enumerate(dimensions):
            self._loadings[:, self.space.names.index(each.parameter), j] = each.column
        self._columns = [[self.space.names.index(c) for c in own.names] for own in self._spaces]
        loadings = [whole[own] for whole, own in zip(self._loadings, self._columns, strict=True)]
        self.likelihoods = GroupLikelihoods(
            self.model, self.sequences, self._spaces, loadings, ranges
        )
        self.hierarchy = self.whole = Hierarchy(
            self.names,
            tuple(quantity.prior for quantity in self.quantities),
            matrix,
            tuple(self.names.index(each.sd) for each in dimensions if each.sd),
            self.likelihoods,
            tuple(tuple(map(self.dimensions.index, block)) for block in self.correlated),
        )

    @property
    def stream(self) -> tuple[str, ...]:
        return "fit group", *self.left_out

    @property
    def predictors(self) -> list[Predictor]:
        every = (p for own in self.effects.values() for p in own.predictors)
        return list({(p.name, p.levels): p for p in every}.values())

    @cached_property
    def packed(self) -> Any:
        return packing.packed(self.people)

    @property
    def coordinates(self) -> tuple[str, ...]:
        """The other strategies' quantities have their label in front."""
        own = (
            name if each is self else f"{label}: {name}"
            for label, each in self.strategies.items()
            for name in each.names
        )
        return *own, *self.kinds.shares

    def target(self, threads: int) -> Classes:
        return self.kinds.target()

    def columns(self, draws: Draws) -> dict[str, Array]:
        return self.kinds.target().columns(draws, self.coordinates)

    def identity(self, sampler: Sampler, seed: int, **more: Any) -> Identity:
        first, *others = (
            Joint.identity(g, sampler, seed, **more) for g in self.strategies.values()
        )
        return replace(first, strategies=others)

    def options(self) -> dict[str, Any]:
        """The keyword arguments that make this model again, and who is left out, as JSON values."""
        return {
            "effects": {name: own.formula for name, own in self.effects.items()},
            "shared": list(self.shared),
            "correlated": [list(block) for block in self.correlated],
            "hyperpriors": self._hyperpriors,
            "levels": self._levels,
            "outsiders": self.outsiders,
            "left_out": self.left_out,
        }

    def settings(self) -> dict[str, Any]:
        digest = hashlib.sha256()
        for subject, data in self.people.items():
            digest.update(json.dumps([subject, data.fingerprint(), data.names]).encode())
        for own in self.effects.values():
            digest.update((own.matrix.round(9) + 0.0).astype("<f8").tobytes())
        priors = {q.name: [q.prior.family, *q.prior.arguments] for q in self.quantities}
        terms = {name: list(own.names) for name, own in self.effects.items()}
        found = {"effects": terms, "hyperpriors": priors, "people": digest.hexdigest()[:12]}
        given = ("shared", "correlated", "outsiders", "left_out")
        return {key: self.options()[key] for key in given} | found

    def without(self, *subjects: str) -> "GroupModel":
        """With the same quantities, priors and people, but blind to these people's data."""
        for subject in subjects:
            require_one_of("subject", subject, self.subjects)
        first = self.mixed(self.strategies)
        for other in first.strategies.values():
            other.left_out = tuple(s for s in self.subjects if s in (*self.left_out, *subjects))
            ranges = other.likelihoods.ranges.copy()
            ranges[[self.subjects.index(each) for each in other.left_out]] = 0
            blind = replace(other.likelihoods, ranges=ranges)
            other.hierarchy = replace(other.whole, likelihoods=blind)
        return first

    def sample_prior(self, rng: np.random.Generator, n: int) -> Array:
        """Populations, (n, G)."""
        return self.hierarchy.to_population(self.hierarchy.sample_free(rng, n))

    def points(self, vectors: Array) -> Array:
        """(n, people, Q) -> (n, S, p)."""
        return np.asarray(
            (vectors.swapaxes(0, 1)[self.person_of] @ self._loadings.mT).swapaxes(0, 1)
        )

    def labelled(self, subject: str) -> Dataset:
        """A person's data, with their levels of the predictors added to any condition."""
        data = self.people[subject]
        named = {p.name: as_labels(values_of(data, p.name)) for p in self.predictors if p.splits}
        parts = [np.char.add(f"{name} = ", labels) for name, labels in named.items()]
        firsts = {tuple(part[rows[0]] for part in parts) for rows in data.sequence_rows}
        alike = self.model.learns and (not parts or len(firsts) < len(data.sequence_rows))
        for own in (data.sequence if alike else None, data.condition):
            if own is not None and not any(np.array_equal(own, v) for v in named.values()):
                parts.append(own.astype(str))
        labels = np.array([", ".join(dict.fromkeys(each)) for each in zip(*parts, strict=True)])
        return replace(data, condition=labels) if parts else data

    def sequences_of(self, person: int) -> range:
        return range(*self.likelihoods.ranges[person])

    def point(self, vectors: Array, sequence: int) -> Array:
        """From the vectors of that sequence's person, (n, Q) -> (n, p)."""
        return np.asarray(vectors @ self._loadings[sequence].T)

    def values(self, vectors: Array, person: int) -> Values:
        """What the model's methods take along with a person's data, from their vectors, (n, Q)."""
        parts = [
            self._spaces[s].constrain(self.point(vectors, s)[:, self._columns[s]])
            for s in self.sequences_of(person)
        ]
        return parts[0] if len(parts) == 1 else Values(parts[0].matrix, parts[0].places, parts)

    def reported(self, points: Array) -> dict[str, Array]:
        """Each column on the scale of the tables: unconstrained, or for a share its logarithm."""
        natural = self.space.columns(self.space.constrain(points))
        own = dict(zip(self.space.names, points.T, strict=True))
        return {
            n: np.log(natural[n]) if p.is_shares else own[n] for n, p in self.space.owners.items()
        }


def names_in(what: str, given: Any) -> list[Any]:
    require_kind(what, given or (), Collection, "['gamma0', 'theta']")
    return [given] if isinstance(given, str) else list(given or ())


def blocks_in(correlated: Any) -> list[list[str]]:
    """A list of names is one block."""
    listed = names_in("correlated", correlated)
    one = listed and all(isinstance(each, str) for each in listed)
    return [names_in("Each correlated block", block) for block in ([listed] if one else listed)]


def _require_people(people: Mapping[str, Dataset]) -> None:
    members: Sequence[Any] = list(people.values()) if isinstance(people, Mapping) else ()
    if not members or not all(isinstance(data, Dataset) for data in members):
        raise InputError(
            "A group takes each person's data by id, as read_trials and read_choices give them."
        )
    for subject in people:
        require_kind("A subject's id", subject, str, "'s1'")
