"""Learning one person's site, from particles that sample their posterior under a reference.

Fresh particles are annealed from the reference, which may find a new mode. They join the places
that the chains have visited, and then fitting and moving take turns, with more components each
time, until jumps are accepted often.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from samplers.base.target import Array
from samplers.compute.lanes import WIDTH
from samplers.hierarchy import person_moves, sites
from samplers.hierarchy.conditional import Normal
from samplers.hierarchy.person_moves import JUMPS, People
from samplers.hierarchy.sites import Reference, Sites
from samplers.hierarchy.target import IMPOSSIBLE, Hierarchy, Likelihoods, floored, log_likelihood

_STEPS = 3  # Between one fit and the next.
_EASY = 0.6  # The share of accepted jumps at which more components are not worth having.
_MOST_STAGES = 40
_MOST_COMPONENTS = 16
_MOST_TRIES = 50
_WIDENING = 1.2  # Of the reference's variance, so that sites reach into the tails.


class Particles(NamedTuple):
    vectors: Array  # (n, Q)
    log_likelihood: Array  # (n,)

    def take(self, rows: Array) -> "Particles":
        return Particles(self.vectors[rows], self.log_likelihood[rows])


def references(hierarchy: Hierarchy, mean: Array, spread: Array, within: Array) -> list[Reference]:
    """For coefficients with this mean and covariance, and people who vary by `within`."""
    design, q = hierarchy.design, len(within)
    covariances = design @ spread @ design.mT
    covariances[:, :q, :q] += within
    diagonal = np.einsum("nii->ni", covariances)
    diagonal += 1e-6 * diagonal + 1e-12 * diagonal.max() + 1e-200
    return list(map(Reference, design @ mean, np.linalg.cholesky(covariances)))


def references_from(hierarchy: Hierarchy, group: Array) -> list[Reference]:
    """A little wider than the people whom these draws of the group, (n, G), predict."""
    mean = group[:, : hierarchy.n_coefficients].mean(axis=0)
    centred = group[:, : hierarchy.n_coefficients] - mean
    within = _WIDENING * hierarchy.covariance(group).mean(axis=0)
    return references(hierarchy, mean, 2 * centred.T @ centred / len(group), within)


class Learner:
    """One person under one reference. It counts the evaluations that it spends."""

    def __init__(
        self, likelihoods: Likelihoods, person: int, reference: Reference, rng: Generator
    ) -> None:
        self.likelihoods, self.person, self.reference = likelihoods, person, reference
        self.rng, self.evaluations = rng, 0

    def evaluate(self, vectors: Array) -> Particles:
        self.evaluations += len(vectors)
        vectors = np.array(vectors, float, order="C")
        return Particles(vectors, floored(log_likelihood(self.likelihoods, self.person, vectors)))

    def _move(self, particles: Particles, site: Sites, power: float) -> tuple[Particles, float]:
        """The particles after some steps, and the share of jumps that were accepted."""
        n, d = len(particles.vectors) // WIDTH, len(self.reference.mean)
        whiten = np.linalg.inv(self.reference.colour)
        normal = Normal(
            np.tile(self.reference.mean[:, None], (n, 1, WIDTH)),
            np.repeat((whiten.T @ whiten)[:, :, None], WIDTH, axis=2),
            np.zeros(WIDTH),
        )
        people = People(
            np.array(particles.vectors.reshape(n, WIDTH, d).mT, order="C"),
            particles.log_likelihood.reshape(n, WIDTH).copy(),
            np.zeros((n, WIDTH)),
        )
        steps = np.full(n, _STEPS)
        person_moves.move(
            self.likelihoods, people, normal, site, steps, self.rng, person=self.person, power=power
        )
        self.evaluations += _STEPS * n * WIDTH
        moved = Particles(people.vectors.mT.reshape(-1, d), people.log_likelihood.ravel())
        return moved, float(np.mean(people.waiting == 0)) / JUMPS

    def _from_reference(self, n: int) -> Particles:
        """Draws that are possible, if any are found, with repeats if there are too few."""
        mean, colour = self.reference
        found = Particles(np.empty((0, len(mean))), np.empty(0))
        for _ in range(_MOST_TRIES):
            drawn = self.evaluate(mean + self.rng.standard_normal((n, len(mean))) @ colour.T)
            found = joined(found, drawn.take(drawn.log_likelihood > IMPOSSIBLE))
            if len(found.vectors) >= n / 2:
                break
        return found.take(np.arange(n) % len(found.vectors)) if len(found.vectors) else drawn

    def anneal(self, n: int) -> Particles:
        """Sequential Monte Carlo from the reference to the posterior."""
        particles, power = self._from_reference(n), 0.0
        for stage in range(_MOST_STAGES, 0, -1):
            centred = particles.log_likelihood - particles.log_likelihood.max()
            rise = _next_rise(centred, 1 - power) if stage > 1 else 1 - power
            last, power = rise == 1 - power, power + rise
            reach = np.cumsum(np.exp(rise * centred))
            marks = (np.arange(n) + self.rng.random()) * (reach[-1] / n)
            particles = particles.take(np.minimum(np.searchsorted(reach, marks), n - 1))
            size = min(self._affordable(n), 4)
            site = sites.fit(particles.vectors, self.reference, size, self.rng)
            particles = self._move(particles, site, power)[0]
            if last:
                break
        return particles

    def _affordable(self, n: int) -> int:
        """How many components n particles can support."""
        d = len(self.reference.mean)
        return int(np.clip(n // (64 + d * d), 1, _MOST_COMPONENTS))

    def refine(self, particles: Particles, n: int, turns: int) -> tuple[Sites, Particles]:
        """A site, and n particles, from any number that are roughly in the right places."""
        particles = particles.take(np.resize(self.rng.permutation(len(particles.vectors)), n))
        size, seen = 1 if turns < 3 else 2, particles.vectors
        for turn in range(turns):
            site = sites.fit(seen, self.reference, size, self.rng)
            before, (particles, accepted) = particles, self._move(particles, site, 1.0)
            seen = (
                np.concatenate([before.vectors, particles.vectors]) if turn else particles.vectors
            )
            if accepted < _EASY:
                size = min(2 * size, self._affordable(2 * n))
            elif turn:
                break
        return sites.fit(seen, self.reference, size, self.rng), particles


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
