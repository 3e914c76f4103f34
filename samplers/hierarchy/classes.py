"""People who differ in kind: each follows one of several hierarchies, or is an outsider.

An outsider's parameters come from a fixed distribution, so they are integrated out once, in
warm-up. A person has a vector in every hierarchy. In their own it is part of the posterior. In the
others it bears on nothing, and moves as it would if they were a member.

To change class, a person is offered a fresh vector in each other hierarchy, drawn from their
mixture there. Those mixtures are the pseudo-priors of Carlin & Chib (1995), so the Gibbs step on
the class compares importance weights, each an estimate of a marginal likelihood.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from samplers.base.draws import Draws
from samplers.base.target import Array
from samplers.hierarchy.surrogates import Reference
from samplers.hierarchy.target import Hierarchy


def stored_name(name: str, part: int) -> str:
    """In a snapshot's state."""
    return f"{name}.part{part}" if part else name


@dataclass(frozen=True, eq=False)
class Classes:
    """In order: the parts, then any guessers, then any outliers.

    A point has each part's free form, and then the share of each class in each condition.
    """

    parts: tuple[Hierarchy, ...]
    weights: tuple[float, ...] = (1.0,)
    """Of each condition's Dirichlet prior on the shares."""
    condition: Array | int = 0
    """Each person's, counted from 0."""
    guessed: Callable[[int, Generator], float] | None = None
    """A person's log marginal likelihood as a guesser."""
    wide: tuple[Reference, ...] = ()
    """For each part, what its outliers are drawn from. An outlier is as likely to follow each."""

    @property
    def n_people(self) -> int:
        return self.parts[0].n_people

    @cached_property
    def within(self) -> Array:
        """(conditions, people) whether each is in each. With one class, there are none."""
        condition = np.broadcast_to(self.condition, self.n_people)
        return np.arange((condition.max() + 1) * (len(self.weights) > 1))[:, None] == condition

    @cached_property
    def places(self) -> list[slice]:
        """Of each part in a point, and last of the shares."""
        sizes = [*(len(part.names) for part in self.parts), len(self.within) * len(self.weights)]
        return [slice(*pair) for pair in pairwise([0, *np.cumsum(sizes).tolist()])]

    def to_population(self, points: Array) -> Array:
        pairs = zip(self.parts, self.places, strict=False)
        own = [part.to_population(points[..., place]) for part, place in pairs]
        return np.concatenate([*own, points[..., self.places[-1]]], axis=-1)

    def columns(self, draws: Draws, names: Sequence[str] = ()) -> dict[str, Array]:
        """Each quantity's draws, (chains, draws), by name or else by number."""
        populations = np.moveaxis(self.to_population(draws.points), 2, 0)
        return dict(zip(names or map(str, range(len(populations))), populations, strict=True))

    def log_prior(self, points: Array) -> Array:
        """Of the parts."""
        pairs = zip(self.parts, self.places, strict=False)
        return np.sum([part.log_prior(points[..., place]) for part, place in pairs], axis=0)

    def draw_shares(self, classes: Array, rng: Generator) -> Array:
        """(people, chains) -> (chains, conditions, classes)."""
        counts = self.within @ (classes.T[:, :, None] == np.arange(len(self.weights))).astype(float)
        gammas = rng.standard_gamma(counts + self.weights)
        return np.asarray(gammas / gammas.sum(axis=2, keepdims=True))

    def log_shares(self, shares: Array) -> Array:
        """Those of each person's condition, (classes, people, chains)."""
        return np.log(np.maximum(shares.T[:, self.within.argmax(axis=0)], 1e-300))
