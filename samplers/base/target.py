"""What a sampler sees of a model."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from samplers.base.errors import SamplingError

Array = NDArray[Any]


class Target(Protocol):
    """A posterior on the unconstrained scale. Methods may be called from several threads."""

    @property
    def names(self) -> tuple[str, ...]:
        """One name for each of the p coordinates."""

    def log_prior(self, points: Array) -> Array:
        """The normalised log density of the prior, (n, p) -> (n,)."""

    def log_likelihood(self, points: Array) -> Array:
        """(n, p) -> (n,). A point's value must not depend on the rest of the batch."""

    def sample_prior(self, rng: np.random.Generator, n: int) -> Array:
        """Independent draws, (n, p)."""


class Compiled(NamedTuple):
    """A kernel with its first argument, to be called from compiled code.

    A target may offer one as its `compiled` attribute, where `function(data, points)` is the
    `State` that `evaluate` gives. The sampler then takes many steps without returning to Python.
    That uses one thread and takes seconds to compile, so it may do without if `target.slow`.
    """

    function: Any
    data: Any


class State(NamedTuple):
    """Points with their densities: the positions of chains, proposals or particles."""

    points: Array  # (n, p)
    log_prior: Array  # (n,)
    log_likelihood: Array  # (n,)

    def take(self, rows: Array | slice) -> "State":
        return State(self.points[rows], self.log_prior[rows], self.log_likelihood[rows])


class Uncompiled:
    """A target with its `compiled` attribute hidden."""

    def __init__(self, target: Target) -> None:
        self.names, self.sample_prior = target.names, target.sample_prior
        self.log_prior, self.log_likelihood = target.log_prior, target.log_likelihood


def evaluate(target: Target, points: Array) -> State:
    return State(points, target.log_prior(points), target.log_likelihood(points))


def concatenate(states: list[State]) -> State:
    return State(*(np.concatenate(parts) for parts in zip(*states, strict=True)))


def start_from_prior(target: Target, rng: np.random.Generator, n: int) -> tuple[State, int, int]:
    """n draws from the prior with a likelihood above zero, and the evaluations and NaNs spent."""
    found: list[State] = []
    evaluations = n_nan = 0
    while sum(len(state.points) for state in found) < n:
        if evaluations >= 200 * n:
            raise SamplingError(
                f"The likelihood is zero or undefined for nearly all of {evaluations} draws from "
                "the prior. Check the priors and fixed values against the data."
            )
        state = evaluate(target, target.sample_prior(rng, n))
        found.append(state.take(np.isfinite(state.log_likelihood + state.log_prior)))
        evaluations += n
        n_nan += int(np.isnan(state.log_likelihood).sum())
    return concatenate(found).take(slice(n)), evaluations, n_nan


def stream(seed: int, *key: int) -> np.random.Generator:
    """The random numbers for one piece of work. A run can restart at any piece from its key."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
