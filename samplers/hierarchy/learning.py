"""Learning one person's surrogate, from particles that sample their posterior under a reference.

Fresh particles are annealed from the reference, which may find a new mode. They join the places
that the chains have visited, and then fitting and moving take turns, with more components each
time, until jumps are accepted often. A longer search adds `patches` where particles stick.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from samplers.base.target import Array, concatenate
from samplers.compute.lanes import WIDTH
from samplers.hierarchy import clusters, patches, person_moves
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
_BULK, _MOST_WITH_PATCHES = 8, 48  # Components.
_PATCHES = 3  # At most, in one turn.
_PATCH_SHARE = 32  # One particle in so many moves to a new patch.
# How many times the usual wait for a jump earns a particle a patch, and keeps a search going.
_POORLY_COVERED, _UNCOVERED, _UNCOVERED_ON_AVERAGE = 40.0, 300.0, 2.5
_CALM_TURNS = 3
_PERSISTENCE = 5  # A search may cost this many times its least.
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
        self,
        likelihoods: Likelihoods,
        person: int,
        reference: Reference,
        rng: Generator,
        threads: int = 1,
    ) -> None:
        self.likelihoods, self.person, self.reference = likelihoods, person, reference
        self.rng, self.threads, self.evaluations = rng, threads, 0
        self.whiten = np.linalg.inv(reference.root)
        self.mixture = clusters.standard(len(reference.mean))

    def standardised(self, vectors: Array) -> Array:
        return np.asarray((vectors - self.reference.mean) @ self.whiten.T)

    def _at(self, white: Array) -> Particles:
        return self.evaluate(self.reference.mean + white @ self.reference.root.T)

    def _in_slots(self, particles: Particles) -> tuple[People, Normal]:
        """The particles and the reference, as compiled code takes them."""
        n, d = len(particles.vectors) // WIDTH, len(self.reference.mean)
        people = People(
            np.array(particles.vectors.reshape(n, WIDTH, d).mT, order="C"),
            particles.log_likelihood.reshape(n, WIDTH).copy(),
            np.zeros((n, WIDTH)),
        )
        return people, self.normal(n)

    def normal(self, n: int) -> Normal:
        """The reference, in n slots."""
        return Normal(
            np.tile(self.reference.mean[:, None], (n, 1, WIDTH)),
            np.repeat((self.whiten.T @ self.whiten)[:, :, None], WIDTH, axis=2),
            np.full(WIDTH, np.log(np.diag(self.whiten)).sum()),
        )

    def _fit(self, particles: Particles, size: int, power: float = 1.0) -> Surrogates:
        white = self.standardised(particles.vectors)
        log_density = power * particles.log_likelihood - np.sum(white**2, axis=1) / 2
        self.mixture = clusters.refit(self.mixture, white, log_density, size, self.rng)
        return surrogate_from(self.mixture, self.reference)

    def evaluate(self, vectors: Array) -> Particles:
        self.evaluations += len(vectors)
        vectors = np.array(vectors, float, order="C")
        return Particles(vectors, floored(log_likelihood(self.likelihoods, self.person, vectors)))

    def _move(
        self, particles: Particles, surrogate: Surrogates, power: float = 1.0
    ) -> tuple[Particles, float]:
        """The particles after some steps, and the share of jumps that were accepted."""
        people, normal = self._in_slots(particles)
        steps = np.full(len(people.vectors), _STEPS)
        person_moves.move(
            self.likelihoods,
            people,
            normal,
            surrogate,
            steps,
            self.rng,
            person=self.person,
            power=power,
            threads=self.threads,
        )
        self.evaluations += _STEPS * len(particles.vectors)
        vectors = people.vectors.mT.reshape(particles.vectors.shape)
        moved = Particles(vectors, people.log_likelihood.ravel())
        return moved, float(np.mean(people.waiting == 0)) / JUMPS

    def _from_reference(self, n: int) -> Particles:
        """Draws that are possible, if any are found, with repeats if there are too few."""
        d = len(self.whiten)
        found = Particles(np.empty((0, d)), np.empty(0))
        for _ in range(_MOST_TRIES):
            drawn = self._at(self.rng.standard_normal((n, d)))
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
            particles = self._move(particles, old)[0]
        size, seen = 1, particles
        for _ in range(turns):
            moved, accepted = self._move(particles, self._fit(seen, size))
            seen, particles = joined(particles, moved), moved
            if accepted >= _EASY:
                break
            size = min(2 * size, self._affordable(2 * n))
        surrogate = self._fit(seen, size)
        return surrogate if old is None else remembering(surrogate, old, self.reference)

    def pursue(
        self, particles: Particles, old: Surrogates, least: int
    ) -> tuple[Surrogates, Particles]:
        """Refine `old` for at `least` these evaluations, and on while some particles stick."""
        n, began = int(np.clip(least // 256, 32, 256)) * WIDTH, self.evaluations
        seen = particles = self._move(particles.some(n, self.rng), old)[0]
        self.mixture, calm = mixture_from(old, self.reference), 0
        surrogate = self._fit(seen, len(self.mixture.weights))
        while self.evaluations - began < least * (1 if calm >= _CALM_TURNS else _PERSISTENCE):
            halfway = self._move(particles, surrogate)[0]
            particles, accepted = self._move(halfway, surrogate)
            waits = self._waits(particles, surrogate)
            sticking = waits.max() > _UNCOVERED or waits.mean() > _UNCOVERED_ON_AVERAGE
            calm = 0 if sticking else calm + 1
            particles = self._patched(particles, waits)
            earlier = seen.some(min(len(seen.vectors), 2 * n), self.rng)
            seen, size = joined(particles, halfway, earlier), len(self.mixture.weights)
            if accepted < _EASY:
                size = max(size, min(2 * size, _BULK, self._affordable(2 * n)))
            surrogate = self._fit(seen, size)
        return remembering(surrogate, old, self.reference), particles

    def _waits(self, particles: Particles, surrogate: Surrogates) -> Array:
        """About how long each particle would wait for a jump, where the median one waits 1."""
        logs = person_moves.log_weights(*self._in_slots(particles), surrogate).ravel()
        return np.asarray(np.exp(np.minimum(logs - np.median(logs), 50)))

    def _patched(self, particles: Particles, waits: Array) -> Particles:
        """Give the mixture patches where the `waits` are longest, and move particles to them."""
        n, white = len(waits), self.standardised(particles.vectors)
        overall, waits = self.mixture.overall()[1], waits.copy()
        for _ in range(_PATCHES):
            if waits[worst := waits.argmax()] < _POORLY_COVERED:
                break
            patch = patches.patch_at(
                lambda points: self._at(points).log_likelihood,
                white[worst],
                overall,
                1 / _PATCH_SHARE,
            )
            self.mixture = patches.with_patch(self.mixture, patch, _MOST_WITH_PATCHES)
            mean, root = patch.means[0], np.linalg.cholesky(patch.covariances[0])
            inside = np.mean(np.linalg.solve(root, (white - mean).T) ** 2, axis=0) < 2
            waits[inside] = waits[worst] = 0
            particles = joined(particles, self._resampled(mean, root, n // _PATCH_SHARE))
        return particles.some(n, self.rng)

    def _resampled(self, mean: Array, root: Array, n: int) -> Particles:
        """n distinct draws from a normal, chosen from four times as many by their importance."""
        noise = self.rng.standard_normal((4 * n, len(mean)))
        drawn = self._at(white := mean + noise @ root.T)
        logs = drawn.log_likelihood + np.sum(noise**2 - white**2, axis=1) / 2
        best = np.argsort(-logs - self.rng.gumbel(size=4 * n))[:n]
        return drawn.take(best[drawn.log_likelihood[best] > IMPOSSIBLE])


class _Alone:
    """A learner's person as a `Target`."""

    def __init__(self, learner: Learner) -> None:
        self.learner, self.names = learner, tuple(map(str, range(len(learner.whiten))))

    def log_prior(self, points: Array) -> Array:
        return -np.sum(self.learner.standardised(points) ** 2, axis=1) / 2

    def log_likelihood(self, points: Array) -> Array:
        values = log_likelihood(self.learner.likelihoods, self.learner.person, points)
        return np.where(np.isfinite(values), values, -np.inf)

    def sample_prior(self, rng: Generator, n: int) -> Array:
        mean, root = self.learner.reference
        return mean + rng.standard_normal((n, len(mean))) @ root.T


def joined(*sets: Particles) -> Particles:
    return Particles(*map(np.concatenate, zip(*sets, strict=True)))


def _next_rise(centred: Array, most: float) -> float:
    """About the largest rise in power whose weights keep a third of the particles' worth."""
    rise = most
    while rise > 1e-30:
        weights = np.exp(rise * centred)
        if weights.sum() ** 2 >= (weights @ weights) * len(weights) / 3:
            break
        rise *= 0.7
    return rise
