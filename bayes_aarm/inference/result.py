"""The result of fitting a group."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats
from scipy.special import logsumexp

from bayes_aarm.core.parameters import Values
from bayes_aarm.core.seeds import generator
from bayes_aarm.inference import arviz_groups as observations
from bayes_aarm.inference import layout
from bayes_aarm.pooling.structure import GroupModel
from samplers.analysis import arviz_calls
from samplers.analysis.diagnostics import Diagnosis, gelman_rubin
from samplers.base.errors import require_count, require_one_of
from samplers.base.target import Array
from samplers.compute import parallel
from samplers.hierarchy import Hierarchical
from samplers.hierarchy.sampler import people_draws, site_of
from samplers.run import Snapshot

_UNSETTLED = 1.1  # The R-hat of a person's own value above which it is pointed out.
_FEWEST_DRAWS = 32
MAX_NOISE = 0.1
"""The variance of a log integral's error. A person's score is too low by about as much."""
_PILOT_DRAWS = 96
_PARTICLES = (16, 64, 256)
_EXPORTED_DRAWS = 2400


class PersonDraws(NamedTuple):
    """Thinned draws, chain by chain. Rows belong together."""

    group: Array  # (n, G)
    vectors: Array  # (n, people, Q)


def _spread(rows: Array, n: int | None) -> Array:
    if n is None or n >= len(rows):
        return rows
    return rows[np.linspace(0, len(rows) - 1, n).astype(int)]


@dataclass(frozen=True, repr=False, eq=False)
class GroupFit:
    """Posterior draws for a group, with their diagnostics. Made by `sample_group`."""

    structure: GroupModel
    sampler: Hierarchical
    seed: int
    snapshot: Snapshot
    versions: Mapping[str, str]
    """Of the packages that made the draws."""

    @cached_property
    def _chains(self) -> Array:
        return self.structure.hierarchy.to_group(self.snapshot.draws.points)

    @cached_property
    def draws(self) -> dict[str, Array]:
        """(chains, draws) of each quantity, under names such as `mean[gamma0]`."""
        return dict(zip(self.structure.names, np.moveaxis(self._chains, 2, 0), strict=True))

    @cached_property
    def diagnosis(self) -> Diagnosis:
        hierarchy, snapshot = self.structure.hierarchy, self.snapshot
        return snapshot.diagnosis or self.sampler.diagnose(hierarchy, snapshot.draws)

    @property
    def converged(self) -> bool:
        return self.snapshot.finished and self.diagnosis.converged

    def group(self, n: int | None = None) -> Array:
        """Draws, (n, G): all of them, or at most n spread over chains and time."""
        return _spread(self._chains.reshape(-1, len(self.structure.names)), n)

    @cached_property
    def person_draws(self) -> PersonDraws:
        vectors, which = people_draws(self.snapshot)
        group = self._chains[:, which].reshape(-1, len(self.structure.names))
        return PersonDraws(group, vectors.reshape(-1, *vectors.shape[2:]).astype(float))

    def points(self, n: int | None = None) -> Array:
        """Each sequence's unconstrained parameters, (n, S, p)."""
        return self.structure.points(_spread(self.person_draws.vectors, n))

    def values(self, sequence: int, n: int | None = None) -> Values:
        """The same draws as `points`, for one sequence, on the natural scale."""
        vectors = _spread(self.person_draws.vectors, n)
        return self.structure.values(sequence, self.structure.points(vectors, sequence))

    def conditional(self, weights: Mapping[str, float]) -> tuple[Array, Array] | None:
        """The normal that a weighted sum of means and effects has, given the people and the sds.

        Returns its mean and sd for each of `person_draws`. There is none for a shared parameter,
        or under a prior that is not normal.
        """
        hierarchy = self.structure.hierarchy
        names = hierarchy.names[: hierarchy.n_coefficients]
        for name in weights:
            require_one_of("mean or effect", name, names)
        combination = np.array([weights.get(name, 0.0) for name in names], float)
        return hierarchy.conditional(combination, *self.person_draws)

    def log_density_at_zero(self, weights: Mapping[str, float]) -> float | None:
        """The log posterior density of that sum at 0, for a Savage-Dickey ratio."""
        if (normal := self.conditional(weights)) is None:
            return None
        return float(logsumexp(stats.norm.logpdf(0, *normal)) - np.log(len(normal[0])))

    def log_marginal_likelihoods(
        self,
        group: Array,
        particles: int = 256,
        *,
        subjects: Sequence[str] | None = None,
        threads: int = 1,
    ) -> Array:
        """Each person's log-likelihood with their own vector integrated out, (n, G) -> (n, people).

        It is estimated by importance sampling, and is exact where every parameter is shared.
        """
        from samplers.hierarchy.marginal import log_marginal_likelihood  # Loads Numba.

        require_count("particles", particles, 1)
        structure = self.structure
        whole = replace(structure.hierarchy, likelihoods=structure.likelihoods)

        def one(subject: str) -> Array:
            require_one_of("subject", subject, structure.subjects)
            person = structure.subjects.index(subject)
            site = None if subject in structure.left_out else site_of(self.snapshot, person)
            rng = generator(self.seed, "marginal likelihood", subject)
            return log_marginal_likelihood(whole, person, group, site, particles, rng)

        chosen = structure.subjects if subjects is None else subjects
        return np.column_stack(parallel.run(one, chosen, threads))

    def integrals(self, subject: str, group: Array) -> tuple[Array, Array]:
        """One person's log marginal likelihood at each draw, and its squared error.

        It takes as many particles as a pilot shows that person to need.
        """

        def twice(draws: Array, particles: int) -> tuple[Array, Array]:
            both = self.log_marginal_likelihoods(
                np.tile(draws, (2, 1)), particles, subjects=[subject]
            )
            first, second = both.reshape(2, -1)
            with np.errstate(invalid="ignore"):
                squares = np.where(first == second, 0.0, ((first - second) / 2) ** 2)
            return np.logaddexp(first, second) - np.log(2), np.minimum(squares, 100.0)

        pilot = self.group(_PILOT_DRAWS)
        enough = (n for n in _PARTICLES[:-1] if twice(pilot, n)[1].mean() < MAX_NOISE / 4)
        return twice(group, next(enough, _PARTICLES[-1]))

    def summary(self) -> pd.DataFrame:
        """A row for each quantity. `contraction` is 1 - posterior variance / prior variance."""
        quantities = self.structure.quantities
        table = pd.DataFrame(
            {"quantity": q.name, "parameter": q.parameter, "statistic": q.statistic, "term": q.term}
            | self.diagnosis.table[q.name]
            for q in quantities
        )
        table["contraction"] = 1 - table["sd"] ** 2 / [q.prior.variance for q in quantities]
        return table

    def verdict(self) -> str:
        """Whether the draws can be trusted, and if not, why and what to try."""
        if not self.snapshot.finished:
            return "NOT FINISHED. This is a checkpoint. Run the same command again to resume it."
        if not self.converged:
            said = ["NOT CONVERGED.", *self.diagnosis.problems, "Do not report these numbers yet."]
            return " ".join([*said, self.sampler.remedy])
        ess = min(self.diagnosis.column(name).min() for name in ("ess_bulk", "ess_tail"))
        return (
            f"Converged: R-hat is at most {self.diagnosis.column('r_hat').max():.3f}, with at "
            f"least {ess:,.0f} effective draws of every group quantity."
        )

    def cautions(self) -> list[str]:
        """What else a reader should know of the model and its sampling."""
        structure, snapshot = self.structure, self.snapshot
        caveats = (said for data in structure.sequences for said in structure.model.caveats(data))
        said = [*dict.fromkeys(caveats), *structure.notes]
        vectors = people_draws(snapshot)[0]
        if vectors.shape[1] >= _FEWEST_DRAWS:
            unsettled = np.flatnonzero((gelman_rubin(vectors) > _UNSETTLED).any(axis=1))
            if ids := [structure.subjects[person] for person in unsettled]:
                more = f" and {len(ids) - 10} more" if len(ids) > 10 else ""
                said.append(
                    f"The chains disagree on the own parameters of subject {', '.join(ids[:10])}"
                    f"{more} (R-hat over {_UNSETTLED}). Do not report their estimates."
                )
        if snapshot.n_nan:
            said.append(
                f"{snapshot.n_nan:,} of {snapshot.evaluations:,} proposals had an undefined "
                "density and were rejected."
            )
        return said

    def to_tree(self) -> Any:
        """What the draws file holds, as an xarray `DataTree`."""
        return layout.to_tree(
            self.structure, self.sampler, self.seed, self.snapshot, self.versions, self.converged
        )

    def complete_tree(self) -> Any:
        """With each person's `log_likelihood`, their own values integrated out, and simulations."""
        tree, subjects = self.to_tree(), self.structure.subjects
        if not self.snapshot.finished:
            return tree
        kept, rows = observations.thinned(self._chains.shape[:2], _EXPORTED_DRAWS)
        group = self.group()[rows]
        logs = parallel.run(lambda s: self.integrals(s, group)[0], subjects, parallel.available())
        tree["log_likelihood"] = observations.log_likelihood_group(
            np.column_stack(logs), kept, "subject", list(subjects)
        )
        with suppress(NotImplementedError):  # The model cannot simulate.
            tree["observed_data"], tree["posterior_predictive"] = self._responses()
        return tree

    def _responses(self) -> list[xr.Dataset]:
        """The observed and the simulated, with everyone's trials end to end."""
        structure, (vectors, which) = self.structure, people_draws(self.snapshot)
        n_trials = sum(map(len, structure.sequences))
        kept, rows = observations.simulated_draws(vectors.shape[:2], n_trials)
        rng, parts = generator(self.seed, "export"), []
        for s, data in enumerate(structure.sequences):
            values = self.values(s).take(rows)
            simulated = observations.simulated_group(
                structure.model, data, values, which[kept], rng
            )
            parts.append((observations.observed_group(data).reset_coords(drop=True), simulated))
        common = [name for name in parts[0][0] if all(name in each for each, _ in parts)]
        owners = np.array(structure.subjects)[structure.person_of]
        labels = {
            "trial": np.arange(1, n_trials + 1),
            "person": ("trial", np.repeat(owners, list(map(len, structure.sequences)))),
        }
        return [
            xr.concat([each[common] for each in group], "trial").assign_coords(labels)
            for group in zip(*parts, strict=True)
        ]

    def to_arviz(self, *, complete: bool = True) -> Any:
        """`InferenceData` under ArviZ 0.23, and a `DataTree` under ArviZ 1.

        If `complete`, `az.loo` leaves out one person at a time. That takes a while to prepare.
        """
        return arviz_calls.from_tree(self.complete_tree() if complete else self.to_tree())

    def __repr__(self) -> str:
        columns = [
            "quantity",
            "mean",
            "sd",
            "hdi_low",
            "hdi_high",
            "mcse_mean",
            "r_hat",
            "ess_bulk",
        ]
        table = self.summary()[columns].to_string(index=False, float_format="{:.4g}".format)
        title = f"{self.structure.model.label} for {len(self.structure.subjects)} people"
        return "\n".join([title, self.verdict(), *self.cautions(), table])
