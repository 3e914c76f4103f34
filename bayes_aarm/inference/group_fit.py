"""The result of fitting a group."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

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
from samplers.hierarchy.marginal import log_marginal_likelihood
from samplers.hierarchy.sampler import people_draws, surrogate_of

_UNSETTLED = 1.1  # The R-hat of a person's own value above which it is pointed out.
_FEWEST_DRAWS = 32
MAX_NOISE = 0.1
"""The variance of a log integral's error. A person's score is too low by about as much."""
PARTICLES = 256
_PILOT_DRAWS, _FEWEST_PARTICLES = 96, 16


class PersonDraws(NamedTuple):
    """Thinned draws, chain by chain. Rows belong together."""

    population: Array  # (n, G)
    vectors: Array  # (n, people, Q)


class GroupFit(Fit):
    """Posterior draws for a group. Made by `fit_group` and `load_group`."""

    joint: GroupModel

    @property
    def title(self) -> str:
        return f"{self.model.label}, {len(self.joint.subjects)} people"

    @cached_property
    def _chains(self) -> Array:
        return self.joint.hierarchy.to_population(self.snapshot.draws.points)

    def population(self, n: int | None = None) -> Array:
        """Draws, (n, G): all of them, or at most n spread over chains and time."""
        rows = self._chains.reshape(-1, len(self.joint.names))
        return rows[evenly(len(rows), n)]

    @cached_property
    def person_draws(self) -> PersonDraws:
        vectors, which = people_draws(self.snapshot)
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
        return hierarchy.conditional(np.array(combination), *self.person_draws)

    def log_marginal_likelihood(self, subject: str, population: Array, particles: int) -> Array:
        """A person's log-likelihood with their own vector integrated out, (n, G) -> (n,).

        It is estimated by importance sampling, and is exact where every parameter is shared.
        """
        joint, person = self.joint, self.joint.subjects.index(subject)
        whole = replace(joint.hierarchy, likelihoods=joint.likelihoods)
        surrogate = None if subject in joint.left_out else surrogate_of(self.snapshot, person)
        rng = generator(self.seed, "marginal likelihood", subject)
        return log_marginal_likelihood(whole, person, population, surrogate, particles, rng)

    def integrals(
        self, subject: str, population: Array, most: int = PARTICLES
    ) -> tuple[Array, Array]:
        """One person's log marginal likelihood at each draw, and its squared error.

        It takes as many particles as a pilot shows that person to need, up to the `most`.
        """

        def twice(draws: Array, particles: int) -> tuple[Array, Array]:
            both = self.log_marginal_likelihood(subject, np.tile(draws, (2, 1)), particles)
            first, second = both.reshape(2, -1)
            with np.errstate(invalid="ignore"):
                squares = np.where(first == second, 0.0, ((first - second) / 2) ** 2)
            return np.logaddexp(first, second) - np.log(2), np.minimum(squares, 100.0)

        pilot, particles = self.population(_PILOT_DRAWS), _FEWEST_PARTICLES
        while particles < most and not twice(pilot, particles)[1].mean() < MAX_NOISE / 4:
            particles *= 4
        return twice(population, min(particles, most))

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
        said, vectors = list(self.joint.notes), people_draws(self.snapshot)[0]
        if vectors.shape[1] >= _FEWEST_DRAWS:
            unsettled = np.flatnonzero((gelman_rubin(vectors) > _UNSETTLED).any(axis=1))
            if ids := [self.joint.subjects[person] for person in unsettled]:
                said.append(
                    f"The chains disagree on the own parameters of subject {some(ids, 10)} (R-hat "
                    f"over {_UNSETTLED}). Do not report their estimates."
                )
        return said

    def _stored(self) -> tuple[dict[str, xr.Dataset], dict[str, Any]]:
        joint, posterior = self.joint, xr.Dataset()
        statistics = np.array([q.statistic for q in joint.quantities])
        for statistic in dict.fromkeys(statistics.tolist()):
            places = np.flatnonzero(statistics == statistic)
            labels = {f"{statistic}_of": [joint.names[k][len(statistic) + 1 : -1] for k in places]}
            dimensions = ("chain", "draw", *labels)
            posterior[statistic] = xr.DataArray(self._chains[..., places], labels, dimensions)
        vectors, which = people_draws(self.snapshot)
        coords = {"chain": np.arange(len(vectors)), "draw": which}
        coords |= {"subject": np.array(joint.subjects), "dimension": np.array(joint.dimensions)}
        people = xr.Dataset({"vector": (tuple(coords), vectors)}, coords)
        priors = json.dumps([f"{q.name} ~ {q.prior}" for q in joint.quantities])
        attributes = {"group": json.dumps(joint.options()), "priors": priors}
        return {"posterior": posterior, "people": people}, attributes

    def _exported(self) -> dict[str, xr.Dataset]:
        """Each person is a unit for LOO, and the responses are everyone's trials end to end."""
        joint, (vectors, which) = self.joint, people_draws(self.snapshot)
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
        drawn = self.population()[rows]
        logs = parallel.run(
            lambda s: self.integrals(s, drawn)[0], joint.subjects, parallel.available()
        )
        units = arviz_groups.log_likelihood_group(
            np.column_stack(logs), kept, "subject", [*joint.subjects]
        )
        return groups | {"log_likelihood": units}
