"""What the hierarchical sampler sees: a normal population, and each person's likelihood.

Person i has a vector of Q dimensions, drawn from normal(design[i] @ coefficients, covariance). The
first q dimensions vary between people. The others are shared: their variance is zero.

A *population* is a row of G quantities: the coefficients, the sds, then the correlations. The
sampler moves its *free* form, which has the square root of each sd and the inverse tanh of each
partial correlation (Lewandowski, Kurowicka & Joe 2009).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy import linalg, stats

from samplers.base.draws import Draws
from samplers.base.errors import SamplingError
from samplers.base.priors import NORMAL, Prior
from samplers.base.target import Array, Compiled

IMPOSSIBLE = -1e100
"""Stands for a log-likelihood that is not finite, so that a chain can start there and leave."""


class Impossible(SamplingError):
    """No values were found at which one person's data are possible."""

    def __init__(self, person: int) -> None:
        super().__init__(person)
        self.person = person

    def __str__(self) -> str:
        return f"The likelihood of person {self.person} is zero or undefined wherever it was tried."


class Likelihoods(Protocol):
    """Everyone's likelihood. It may be called from several threads, and pickled."""

    @property
    def costs(self) -> Array:
        """(people,) roughly the microseconds of an evaluation. It must not be a measured time."""

    @property
    def compiled(self) -> Compiled | None:
        """A kernel whose `function(data, person, vectors)` is `log_likelihood`, if there is one."""

    def log_likelihood(self, person: int, vectors: Array) -> Array:
        """(n, Q) -> (n,). A vector's value must not depend on the rest of the batch."""


def log_likelihood(likelihoods: Likelihoods, person: int, vectors: Array) -> Array:
    return np.ascontiguousarray(likelihoods.log_likelihood(person, vectors), float)


def floored(values: Array) -> Array:
    return np.where(np.isfinite(values), np.maximum(values, IMPOSSIBLE), IMPOSSIBLE)


class Layout(NamedTuple):
    """A `Hierarchy` as compiled code reads it."""

    design: Array  # (people, Q, m)
    gram: Array  # (q, q, m, m) the sum over people of design[k, a] * design[l, b]
    reaches_shared: Array  # (m,) whether a coefficient acts on a shared dimension
    sd_of: Array  # (q,) each dimension's sd, as a place in the population
    partial_of: Array  # (q, q) likewise for the pairs below the diagonal, or -1
    priors: Array  # (G, 6) `Prior.row`, with a partial correlation's own degrees
    first_correlation: int


@dataclass(frozen=True, eq=False)
class Hierarchy:
    names: tuple[str, ...]
    priors: tuple[Prior, ...]
    """One for each quantity."""
    design: Array
    """(people, Q, coefficients)."""
    sd_of: tuple[int, ...]
    """For each varying dimension, the place of its sd in the population. Several may share one."""
    likelihoods: Likelihoods
    correlated: tuple[tuple[int, ...], ...] = ()
    """Blocks of dimensions, each in rising order. Their correlations go as `pairs` does."""

    def __post_init__(self) -> None:
        if set(self.sd_of) != set(range(len(self.names))[self._sds]):
            raise ValueError("The sds must lie between the coefficients and the correlations.")

    @property
    def n_people(self) -> int:
        return len(self.design)

    @property
    def n_coefficients(self) -> int:
        return int(self.design.shape[2])

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return [(i, j) for block in self.correlated for i in block for j in block if j < i]

    @property
    def _sds(self) -> slice:
        return slice(self.n_coefficients, len(self.names) - len(self.pairs))

    @cached_property
    def layout(self) -> Layout:
        q, first = len(self.sd_of), self._sds.stop
        partial_of = np.full((q, q), -1)
        priors = np.array([prior.row() for prior in self.priors], float)
        for place, (i, j) in enumerate(self.pairs, first):
            partial_of[i, j] = place
            priors[place, 3] -= next(b.index(j) for b in self.correlated if j in b) / 2
        design = np.array(self.design, float, order="C")
        flat = design[:, :q].reshape(len(design), -1)
        gram = (flat.T @ flat).reshape(q, self.n_coefficients, q, self.n_coefficients)
        return Layout(
            design,
            np.array(gram.swapaxes(1, 2), order="C"),
            np.asarray(design[:, q:].any(axis=(0, 1))),
            np.array(self.sd_of, np.int64),
            partial_of,
            priors,
            first,
        )

    def prior_width(self) -> tuple[Array, Array]:
        """Each quantity's prior median, and what would be its sd if it were normal."""
        levels = np.array([0.16, 0.5, 0.84])
        low, middle, high = np.transpose([prior.quantile(levels) for prior in self.priors])
        return middle, (high - low) / 2

    @cached_property
    def idle(self) -> Array:
        """(k, G) changes of the coefficients that reach nobody, each about a prior sd long."""
        m = self.n_coefficients
        width, rows = self.prior_width()[1][:m], self.design.reshape(-1, m)
        unseen = linalg.null_space(rows.T @ rows, 1e-13) / width[:, None]  # Often there is none.
        unit = np.linalg.svd(unseen, full_matrices=False)[0].T
        return np.pad(unit * width, ((0, 0), (0, len(self.names) - m)))

    @cached_property
    def shifting(self) -> Array:
        """(m, Q) the change of coefficients that comes nearest to adding 1 to everyone's value."""
        n, d, m = self.design.shape
        return np.linalg.lstsq(self.design.reshape(-1, m), np.tile(np.eye(d), (n, 1)))[0]

    def to_population(self, free: Array) -> Array:
        """(..., G) -> (..., G)."""
        population, q = free.copy(), len(self.sd_of)
        population[..., self._sds] **= 2
        if self.pairs:
            rows, columns = np.transpose(self.pairs)
            partial = np.zeros((*free.shape[:-1], q, q)) + np.eye(q)
            partial[..., rows, columns] = np.tanh(free[..., self._sds.stop :])
            factor = partial.copy()
            factor[..., 1:] *= np.sqrt(np.cumprod(1 - partial[..., :-1] ** 2, axis=-1))
            population[..., self._sds.stop :] = (factor @ factor.mT)[..., rows, columns]
        return population

    def columns(self, draws: Draws) -> dict[str, Array]:
        """Each quantity's draws, (chains, draws), by name."""
        populations = np.moveaxis(self.to_population(draws.points), 2, 0)
        return dict(zip(self.names, populations, strict=True))

    def sample_free(self, rng: np.random.Generator, n: int) -> Array:
        """Independent draws from the prior, (n, G)."""
        free = np.column_stack([prior.quantile(rng.random(n)) for prior in self.priors])
        free[:, self._sds] **= 0.5
        shapes = self.layout.priors[self._sds.stop :, 3]
        free[:, self._sds.stop :] = np.arctanh(2 * rng.beta(shapes, shapes, (n, len(shapes))) - 1)
        return free

    def log_prior(self, free: Array) -> Array:
        """The normalised log density of free forms, (..., G) -> (...)."""
        first = self._sds.stop
        population, shapes = self.to_population(free), self.layout.priors[first:, 3]
        partial = np.tanh(free[..., first:])
        with np.errstate(divide="ignore", invalid="ignore"):
            total = sum(
                prior.log_density(population[..., j]) for j, prior in enumerate(self.priors[:first])
            )
            total += np.log(2 * np.maximum(free[..., self._sds], 0)).sum(axis=-1)
            correlations = stats.beta.logpdf(partial, shapes, shapes, -1, 2) + np.log1p(
                -(partial**2)
            )
        return total + correlations.sum(axis=-1)

    def means(self, population: Array) -> Array:
        """(n, G) -> (n, people, Q)."""
        return np.tensordot(population[:, : self.n_coefficients], self.design, (1, 2))

    def covariance(self, population: Array) -> Array:
        """Of the varying dimensions, (n, G) -> (n, q, q)."""
        sd = population[:, list(self.sd_of)]
        correlation = np.tile(np.eye(len(self.sd_of)), (len(population), 1, 1))
        for place, (i, j) in enumerate(self.pairs, self._sds.stop):
            correlation[:, i, j] = correlation[:, j, i] = population[:, place]
        return correlation * sd[:, :, None] * sd[:, None, :]

    def sample_people(self, population: Array, rng: np.random.Generator) -> Array:
        """New people with these people's design, (n, G) -> (n, people, Q)."""
        vectors, q = self.means(population), len(self.sd_of)
        unit = population.copy()  # The correlations have a Cholesky factor even where an sd is 0.
        unit[:, self._sds] = 1
        white = rng.standard_normal((len(population), self.n_people, q))
        correlated = white @ np.linalg.cholesky(self.covariance(unit)).mT
        vectors[..., :q] += correlated * population[:, None, list(self.sd_of)]
        return vectors

    def conditional(
        self, weights: Array, population: Array, vectors: Array
    ) -> tuple[Array, Array] | None:
        """The mean and sd of `weights @ coefficients` given the people and their covariance.

        Coefficients that are not normal given those are held too. None if any has a weight.
        """
        layout, m, q = self.layout, self.n_coefficients, len(self.sd_of)
        normal = (layout.priors[:m, 0] == NORMAL) & np.isinf(layout.priors[:m, 4])
        normal &= ~layout.reaches_shared
        if weights[~normal].any():
            return None
        middle, own = layout.priors[:m, 1][normal], layout.priors[:m, 2][normal] ** -2.0
        precision, drawn = np.linalg.inv(self.covariance(population)), population[:, :m][:, normal]
        pull = (vectors - self.means(population))[..., :q] @ precision
        score = np.tensordot(pull, self.design[:, :q, normal]) + own * (middle - drawn)
        information = np.tensordot(precision, layout.gram[:, :, normal][..., normal]) + np.diag(own)
        direction = np.linalg.solve(information, weights[normal])
        mean = drawn @ weights[normal] + (direction * score).sum(axis=1)
        return mean, np.sqrt(direction @ weights[normal])
