"""Learning one person's surrogate, from particles that sample their posterior under a reference.

Fresh particles are annealed from the reference, which may find a new mode. They join the places
that the chains have visited, and then fitting and moving take turns, with more components each
time, until jumps are accepted often.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from samplers.base.target import Array, concatenate
from samplers.compute.lanes import WIDTH
from samplers.hierarchy import clusters, person_moves
from samplers.hierarchy.conditional import Normal
from samplers.hierarchy.person_moves import JUMPS, People
from samplers.hierarchy.surrogates import (
    Reference,
    Surrogates,
    mixture_from,
    remembering,
    surrogate_from,
)
from samplers.hierarchy.target import IMPOSSIBLE, Hierarchy, Likelihoods, floored, log_likelihood
from samplers.tempering import annealing

_STEPS = 4  # Between one fit and the next.
_EASY = 0.6  # The share of accepted jumps at which more components are not worth having.
_MOST_STAGES = 40
_MOST_COMPONENTS = 32
_MOST_TRIES = 8
_FIRST_LOOK = 8  # Draws from the reference for each particle, so that narrow modes are hit.
_WIDENING = 1.2  # Of the reference's variance, so that surrogates reach into the tails.


class Particles(NamedTuple):
    vectors: Array  # (n, Q)
    log_likelihood: Array  # (n,)

    def take(self, rows: Array) -> "Particles":
        return Particles(self.vectors[rows], self.log_likelihood[rows])

    def some(self, n: int, rng: Generator) -> "Particles":
        """n at random, with repeats only if there are too few."""
        return self.take(np.resize(rng.permutation(len(self.vectors)), n))


def references(hierarchy: Hierarchy, mean: Array, spread: Array, within: Array) -> list[Reference]:
    """For coefficients with this mean and covariance, and people who vary by `within`."""
    design, q = hierarchy.design, len(within)
    covariances = design @ spread @ design.mT
    covariances[:, :q, :q] += within
    diagonal = np.einsum("nii->ni", covariances)
    diagonal += 1e-6 * diagonal + 1e-12 * diagonal.max() + 1e-200
    return list(map(Reference, design @ mean, np.linalg.cholesky(covariances)))


def references_from(hierarchy: Hierarchy, population: Array) -> list[Reference]:
    """A little wider than the people whom these draws of the population, (n, G), predict."""
    mean = population[:, : hierarchy.n_coefficients].mean(axis=0)
    centred = population[:, : hierarchy.n_coefficients] - mean
    within = _WIDENING * hierarchy.covariance(population).mean(axis=0)
    return references(hierarchy, mean, 2 * centred.T @ centred / len(population), within)


class Learner:
    """One person under one reference. It counts the evaluations that it spends."""

    def __init__(
        self, likelihoods: Likelihoods, person: int, reference: Reference, rng: Generator
    ) -> None:
        self.likelihoods, self.person, self.reference = likelihoods, person, reference
        self.rng, self.evaluations = rng, 0
        self.whiten = np.linalg.inv(reference.root)
        self.mixture = clusters.standard(len(reference.mean))

    def _fit(self, particles: Particles, size: int, power: float = 1.0) -> Surrogates:
        white = (particles.vectors - self.reference.mean) @ self.whiten.T
        log_density = power * particles.log_likelihood - np.sum(white**2, axis=1) / 2
        self.mixture = clusters.refit(self.mixture, white, log_density, size, self.rng)
        return surrogate_from(self.mixture, self.reference)

    def evaluate(self, vectors: Array) -> Particles:
        self.evaluations += len(vectors)
        vectors = np.array(vectors, float, order="C")
        return Particles(vectors, floored(log_likelihood(self.likelihoods, self.person, vectors)))

    def _move(
        self, particles: Particles, surrogate: Surrogates, power: float
    ) -> tuple[Particles, float]:
        """The particles after some steps, and the share of jumps that were accepted."""
        n, d = len(particles.vectors) // WIDTH, len(self.reference.mean)
        normal = Normal(
            np.tile(self.reference.mean[:, None], (n, 1, WIDTH)),
            np.repeat((self.whiten.T @ self.whiten)[:, :, None], WIDTH, axis=2),
            np.zeros(WIDTH),
        )
        people = People(
            np.array(particles.vectors.reshape(n, WIDTH, d).mT, order="C"),
            particles.log_likelihood.reshape(n, WIDTH).copy(),
            np.zeros((n, WIDTH)),
        )
        steps = np.full(n, _STEPS)
        person_moves.move(
            self.likelihoods,
            people,
            normal,
            surrogate,
            steps,
            self.rng,
            person=self.person,
            power=power,
        )
        self.evaluations += _STEPS * n * WIDTH
        moved = Particles(people.vectors.mT.reshape(-1, d), people.log_likelihood.ravel())
        return moved, float(np.mean(people.waiting == 0)) / JUMPS

    def _from_reference(self, n: int) -> Particles:
        """Draws that are possible, if any are found, with repeats if there are too few."""
        mean, root = self.reference
        found = Particles(np.empty((0, len(mean))), np.empty(0))
        for _ in range(_MOST_TRIES):
            drawn = self.evaluate(mean + self.rng.standard_normal((n, len(mean))) @ root.T)
            found = joined(found, drawn.take(drawn.log_likelihood > IMPOSSIBLE))
            if len(found.vectors) >= n / 2:
                break
        return found.take(np.arange(n) % len(found.vectors)) if len(found.vectors) else drawn

    def anneal(self, n: int) -> Particles:
        """Sequential Monte Carlo from the reference to the posterior."""
        particles, power = self._from_reference(_FIRST_LOOK * n), 0.0
        for stage in range(_MOST_STAGES, 0, -1):
            centred = particles.log_likelihood - particles.log_likelihood.max()
            rise = _next_rise(centred, 1 - power) if stage > 1 else 1 - power
            last, power = rise == 1 - power, power + rise
            reach = np.cumsum(np.exp(rise * centred))
            marks = (np.arange(n) + self.rng.random()) * (reach[-1] / n)
            particles = particles.take(np.minimum(np.searchsorted(reach, marks), len(reach) - 1))
            surrogate = self._fit(particles, min(self._affordable(n), 4), power)
            particles = self._move(particles, surrogate, power)[0]
            if last:
                break
        return particles

    def _affordable(self, n: int) -> int:
        """How many components n particles can support."""
        d = len(self.reference.mean)
        return int(np.clip(n // (64 + d * d), 1, _MOST_COMPONENTS))

    def explore(self) -> Particles:
        """Anneal as the single-subject sampler does, which keeps narrow modes. It is dear."""
        target = _Alone(self)
        ensemble = annealing.begin(target, self.rng)
        while ensemble.betas[0] < 1:
            ensemble = annealing.anneal(ensemble, target, self.rng)
        self.evaluations += ensemble.evaluations
        found = concatenate([ensemble.chains, ensemble.local_chains])
        return Particles(found.points, floored(found.log_likelihood))

    def refine(
        self, particles: Particles, n: int, turns: int, old: Surrogates | None = None
    ) -> Surrogates:
        """A surrogate from any number of particles that are roughly in the right places.

        An `old` surrogate has the first turn, so that no mode that it knows is lost.
        """
        particles = particles.some(n, self.rng)
        if old is not None:
            particles = self._move(particles, old, 1.0)[0]
            self.mixture = mixture_from(old, self.reference)
        size, seen = min(len(self.mixture.weights), self._affordable(n)), particles
        size = 1 if old is None or turns < 3 else size
        for _ in range(turns):
            moved, accepted = self._move(particles, self._fit(seen, size), 1.0)
            seen, particles = joined(particles, moved), moved
            if accepted >= _EASY:
                break
            size = min(2 * size, self._affordable(2 * n))
        surrogate = self._fit(seen, size)
        return surrogate if old is None else remembering(surrogate, old, self.reference)


class _Alone:
    """A learner's person as a `Target`."""

    def __init__(self, learner: Learner) -> None:
        self.learner, self.names = learner, tuple(map(str, range(len(learner.whiten))))

    def log_prior(self, points: Array) -> Array:
        white = (points - self.learner.reference.mean) @ self.learner.whiten.T
        return -np.sum(white**2, axis=1) / 2

    def log_likelihood(self, points: Array) -> Array:
        values = log_likelihood(self.learner.likelihoods, self.learner.person, points)
        return np.where(np.isfinite(values), values, -np.inf)

    def sample_prior(self, rng: Generator, n: int) -> Array:
        mean, root = self.learner.reference
        return mean + rng.standard_normal((n, len(mean))) @ root.T


def joined(first: Particles, second: Particles) -> Particles:
    return Particles(*(np.concatenate(parts) for parts in zip(first, second, strict=True)))


def _next_rise(centred: Array, most: float) -> float:
    """About the largest rise in power whose weights keep a third of the particles' worth."""
    rise = most
    while rise > 1e-30:
        weights = np.exp(rise * centred)
        if weights.sum() ** 2 >= (weights @ weights) * len(weights) / 3:
            break
        rise *= 0.7
    return rise
