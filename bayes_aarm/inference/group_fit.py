"""The result of fitting a group."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logsumexp

from bayes_aarm.core.parameters import Values, evenly
from bayes_aarm.core.seeds import generator
from bayes_aarm.core.subjects import some
from bayes_aarm.inference import arviz_groups
from bayes_aarm.inference.posterior import Fit, Person
from bayes_aarm.pooling.population import GroupModel
from samplers.analysis.diagnostics import gelman_rubin
from samplers.base.errors import require_one_of
from samplers.base.target import Array
from samplers.compute import parallel
from samplers.hierarchy import Classes
from samplers.hierarchy.marginal import log_marginal_likelihood, weigh_outsiders
from samplers.hierarchy.sampler import people_draws, surrogate_of

_UNSETTLED = 1.1  # The R-hat of a person's own value above which it is pointed out.
_FEWEST_DRAWS = 32
MAX_NOISE = 0.1
"""The variance of a log integral's error. A person's score is too low by about as much."""
PARTICLES = 256
_PILOT_DRAWS, _FEWEST_PARTICLES = 96, 16
_EFFORT = 4  # Of the integral for a left-out person as an outlier.


class PersonDraws(NamedTuple):
    """Thinned draws, chain by chain. Rows belong together."""

    population: Array  # (n, G)
    vectors: Array  # (n, people, Q)


class GroupFit(Fit):
    """Posterior draws for a group. Made by `fit_group` and `load_group`."""

    joint: GroupModel

    @property
    def title(self) -> str:
        return f"{self.joint.label}, {len(self.joint.subjects)} people"

    @cached_property
    def strategies(self) -> dict[str, "GroupFit"]:
        """The same run, as the fit of each model that people may follow, by its label."""
        unjudged = replace(self.snapshot, diagnosis=None)
        return {
            label: self if each is self.joint else replace(self, joint=each, snapshot=unjudged)
            for label, each in self.joint.strategies.items()
        }

    @cached_property
    def _target(self) -> Classes:
        return self.joint.kinds.target(blind=False)

    @cached_property
    def free(self) -> Array:
        """This model's part of the sampler's points, (chains, draws, G)."""
        return self.snapshot.draws.points[..., self._target.places[self.joint.part]]

    @cached_property
    def _chains(self) -> Array:
        return self.joint.hierarchy.to_population(self.free)

    def shares(self) -> Array:
        """Draws of each class's share, (n, conditions, classes), that go with `population()`."""
        kinds, drawn = self.joint.kinds, self.snapshot.draws.points[..., self._target.places[-1]]
        if not kinds.shares:
            drawn = np.ones((*drawn.shape[:2], len(kinds.conditions)))
        return drawn.reshape(-1, len(kinds.conditions), len(kinds.names))

    @cached_property
    def classes(self) -> Array:
        """Each person's class, (n, people), in the draws of `person_draws`."""
        return self.snapshot.state["classes"].reshape(-1, len(self.joint.subjects)).astype(int)

    @cached_property
    def probabilities(self) -> pd.DataFrame:
        """A row for each person, with the probability of each class."""
        names = pd.Index(self.joint.kinds.names, name="class")
        chances = np.mean(self.classes[..., None] == np.arange(len(names)), axis=0)
        return pd.DataFrame(chances, pd.Index(self.joint.subjects, name="subject"), names)

    @property
    def membership(self) -> Array:
        """(people,) the probability that each follows this model, as one of its population."""
        return np.asarray(self.probabilities.iloc[:, self.joint.part])

    def followed(self, subject: str) -> "GroupFit | None":
        """The likeliest of the `strategies` for a person, or None for a probable outsider."""
        chances = self.probabilities.loc[subject, list(self.strategies)]
        return self.strategies[chances.idxmax()] if chances.sum() >= 0.5 else None

    def adequacy(self) -> pd.DataFrame:
        """Probable outsiders are left out, unless everyone is one."""
        followed = {s: fit for s in self.joint.subjects if (fit := self.followed(s))}
        pairs = (followed or dict.fromkeys(self.joint.subjects, self)).items()
        return pd.concat([fit.person(s).examined[1] for s, fit in pairs], ignore_index=True)

    def population(self, n: int | None = None) -> Array:
        """Draws, (n, G): all of them, or at most n spread over chains and time."""
        return self._chains.reshape(-1, len(self.joint.names))[self.rows(n)]

    def rows(self, n: int | None) -> Array:
        """The numbers of those draws."""
        return evenly(self.snapshot.draws.log_prior.size, n)

    @cached_property
    def person_draws(self) -> PersonDraws:
        """Everyone's vectors are those that they would have as followers of this model."""
        vectors, which = people_draws(self.snapshot, self.joint.part)
        population = self._chains[:, which].reshape(-1, len(self.joint.names))
        return PersonDraws(population, vectors.reshape(-1, *vectors.shape[2:]).astype(float))

    def person(self, subject: str) -> Person:
        require_one_of("subject", subject, self.joint.people)
        number = self.joint.subjects.index(subject)
        values = self.joint.values(self.person_draws.vectors[:, number], number)
        return Person(
            self.model, self.joint.labelled(subject), values, self.seed, self.heading, True
        )

    def values(self, sequence: int, n: int | None = None) -> Values:
        """Draws on the natural scale for one sequence, counting through everyone's."""
        person = self.joint.person_of[sequence]
        whole = self.joint.values(self.person_draws.vectors[:, person], person).spread(n)
        return (whole.by_sequence or [whole])[self.joint.sequences_of(person).index(sequence)]

    def conditional(self, weights: Mapping[str, float]) -> tuple[Array, Array] | None:
        """The normal that a weighted sum of means and effects has, given the people and the sds.

        Returns its mean and sd for each of `person_draws`. There is none for a shared parameter,
        or under a prior that is not normal.
        """
        hierarchy = self.joint.hierarchy
        combination = [weights.get(n, 0.0) for n in hierarchy.names[: hierarchy.n_coefficients]]
        return hierarchy.conditional(np.array(combination), *self._of_members)

    @cached_property
    def _of_members(self) -> PersonDraws:
        """With a person who has no data in the place of anyone who is in another class."""
        population, vectors = self.person_draws
        unseen = self.joint.hierarchy.sample_people(population, generator(self.seed, "no members"))
        inside = self.classes[..., None] == self.joint.part
        return PersonDraws(population, np.where(inside, vectors, unseen))

    def log_marginal_likelihood(self, subject: str, population: Array, particles: int) -> Array:
        """A person's log-likelihood with their own vector integrated out, (n, G) -> (n,).

        It is estimated by importance sampling, and is exact where every parameter is shared.
        """
        joint, person = self.joint, self.joint.subjects.index(subject)
        seen = subject not in joint.left_out
        surrogate = surrogate_of(self.snapshot, person, joint.part) if seen else None
        rng = generator(self.seed, "marginal likelihood", subject)
        return log_marginal_likelihood(joint.whole, person, population, surrogate, particles, rng)

    def _as_an_outsider(self, subject: str) -> Array:
        """A person's log evidence in each class of outsider."""
        person = self.joint.subjects.index(subject)
        if subject not in self.joint.left_out:
            return self.snapshot.state["outsiders"][:, person, 0]
        unknown, rng = [None] * len(self.strategies), generator(self.seed, "outsider", subject)
        return weigh_outsiders(self._target, person, unknown, _EFFORT, rng)[0][:, 0]

    def integrals(self, subject: str, rows: Array, most: int = PARTICLES) -> tuple[Array, Array]:
        """A person's log marginal likelihood over all classes, at some draws, and its variance.

        It takes as many particles as a pilot shows that person to need, up to the `most`.
        """
        outside = self._as_an_outsider(subject)
        condition = self.joint.kinds.condition[self.joint.subjects.index(subject)]

        def twice(rows: Array, particles: int) -> tuple[Array, Array]:
            rows = np.tile(rows, 2)
            logs = [
                fit.log_marginal_likelihood(subject, fit.population()[rows], particles)
                for fit in self.strategies.values()
            ]
            shares = self.shares()[rows, condition].T
            first, second = logsumexp(np.broadcast_arrays(*logs, *outside), 0, shares).reshape(
                2, -1
            )
            with np.errstate(invalid="ignore"):
                squares = np.where(first == second, 0.0, ((first - second) / 2) ** 2)
            return np.logaddexp(first, second) - np.log(2), np.minimum(squares, 100.0)

        pilot, particles = self.rows(_PILOT_DRAWS), _FEWEST_PARTICLES
        while particles < most and not twice(pilot, particles)[1].mean() < MAX_NOISE / 4:
            particles *= 4
        return twice(rows, min(particles, most))

    def summary(self) -> pd.DataFrame:
        """A row for each quantity. `contraction` is 1 - posterior variance / prior variance."""
        quantities = self.joint.quantities
        table = pd.DataFrame(
            {"quantity": q.name, "parameter": q.parameter, "statistic": q.statistic, "term": q.term}
            | self.diagnosis.table[q.name]
            for q in quantities
        )
        table["contraction"] = 1 - table["sd"] ** 2 / [q.prior.variance for q in quantities]
        return table

    def _cautions(self) -> list[str]:
        said, vectors = list(self.joint.notes), people_draws(self.snapshot, self.joint.part)[0]
        if vectors.shape[1] >= _FEWEST_DRAWS:
            unsettled = (gelman_rubin(vectors) > _UNSETTLED).any(axis=1) & (self.membership > 0.5)
            if ids := [self.joint.subjects[person] for person in np.flatnonzero(unsettled)]:
                said.append(
                    f"The chains disagree on the own parameters of subject {some(ids, 10)} (R-hat "
                    f"over {_UNSETTLED}). Do not report their estimates."
                )
        return [*said, *(self._peaks() if self.converged else ())]

    def _peaks(self) -> Iterator[str]:
        from samplers.analysis.modes import valley  # Loads Numba.

        for name in self.joint.names:
            if (place := valley(draws := self.draws[name])) is not None:
                low, high = draws[draws < place], draws[draws >= place]
                yield (
                    f"The posterior of {name} has two peaks, near {np.median(low):.2f} and "
                    f"{np.median(high):.2f}, and {low.size / draws.size:.0%} is in the first. "
                    "The data allow two accounts of the group, so report both and not the mean."
                )

    def _stored(self) -> tuple[dict[str, xr.Dataset], dict[str, Any]]:
        joint, posterior = self.joint, xr.Dataset()
        statistics = np.array([q.statistic for q in joint.quantities])
        for statistic in dict.fromkeys(statistics.tolist()):
            places = np.flatnonzero(statistics == statistic)
            labels = {f"{statistic}_of": [joint.names[k][len(statistic) + 1 : -1] for k in places]}
            dimensions = ("chain", "draw", *labels)
            posterior[statistic] = xr.DataArray(self._chains[..., places], labels, dimensions)
        if joint.kinds.shares:
            labels = {"share_of": [name[len("share[") : -1] for name in joint.kinds.shares]}
            shares = self.shares().reshape(*self.free.shape[:2], len(joint.kinds.shares))
            posterior["share"] = xr.DataArray(shares, labels, ("chain", "draw", *labels))
        vectors, which = people_draws(self.snapshot, joint.part)
        coords = {"chain": np.arange(len(vectors)), "draw": which}
        coords |= {"subject": np.array(joint.subjects), "dimension": np.array(joint.dimensions)}
        people = xr.Dataset({"vector": (tuple(coords), vectors)}, coords)
        priors = json.dumps([f"{q.name} ~ {q.prior}" for q in joint.quantities])
        first, *others = (each.options() for each in joint.strategies.values())
        options = first | {"labels": list(joint.strategies), "strategies": others}
        attributes = {"group": json.dumps(options), "priors": priors}
        return {"posterior": posterior, "people": people}, attributes

    def _exported(self) -> dict[str, xr.Dataset]:
        """Each person is a unit for LOO, and the responses are everyone's trials end to end."""
        joint, (vectors, which) = self.joint, people_draws(self.snapshot, self.joint.part)
        kept, rows = arviz_groups.thinned(vectors.shape[:2], sum(map(len, joint.sequences)))
        rng, parts = generator(self.seed, "export"), defaultdict(list)
        for s, data in enumerate(joint.sequences):
            own = arviz_groups.responses(
                self.model, data, self.values(s).take(rows), which[kept], rng
            )
            for name, group in own.items():
                parts[name].append(group.reset_coords(drop=True))
        owners = np.repeat(np.array(joint.subjects)[joint.person_of], [*map(len, joint.sequences)])
        labels = {"trial": np.arange(1, len(owners) + 1), "person": ("trial", owners)}
        groups = {}
        for name, each in parts.items():
            common = [variable for variable in each[0] if all(variable in one for one in each)]
            groups[name] = xr.concat([one[common] for one in each], "trial").assign_coords(labels)
        kept, rows = arviz_groups.thinned(self._chains.shape[:2])
        logs = parallel.run(
            lambda s: self.integrals(s, rows)[0], joint.subjects, parallel.available()
        )
        units = arviz_groups.log_likelihood_group(
            np.column_stack(logs), kept, "subject", [*joint.subjects]
        )
        return groups | {"log_likelihood": units}
