"""Maps from the unconstrained scale, where samplers work, to a parameter's natural scale."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, log_ndtr, logit, ndtr, ndtri, softmax

from samplers.base.target import Array

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


@dataclass(frozen=True)
class Transform(ABC):
    """A bijection from the real line onto (`low`, `high`). Arrays are (n, values)."""

    low: float = -math.inf
    high: float = math.inf

    @abstractmethod
    def constrain(self, free: Array) -> Array: ...

    @abstractmethod
    def unconstrain(self, natural: Array) -> Array: ...

    def log_jacobian(self, free: Array) -> Array:
        """log |d natural / d free|, for each value. Only priors on the natural scale need it."""
        raise NotImplementedError

    @abstractmethod
    def describe(self, name: str) -> str:
        """The unconstrained value as a formula of `name`."""


class Identity(Transform):
    def constrain(self, free: Array) -> Array:
        return free

    def unconstrain(self, natural: Array) -> Array:
        return natural

    def log_jacobian(self, free: Array) -> Array:
        return np.zeros_like(free)

    def describe(self, name: str) -> str:
        return name


@dataclass(frozen=True)
class Log(Transform):
    low: float = 0.0

    def constrain(self, free: Array) -> Array:
        return np.exp(free) + self.low

    def unconstrain(self, natural: Array) -> Array:
        return np.log(natural - self.low)

    def log_jacobian(self, free: Array) -> Array:
        return free

    def describe(self, name: str) -> str:
        return f"log({name} - {self.low:g})" if self.low else f"log({name})"


@dataclass(frozen=True)
class Probit(Transform):
    low: float = 0.0
    high: float = 1.0

    def constrain(self, free: Array) -> Array:
        return self.low + (self.high - self.low) * ndtr(free)

    def unconstrain(self, natural: Array) -> Array:
        return ndtri((natural - self.low) / (self.high - self.low))

    def log_jacobian(self, free: Array) -> Array:
        return math.log(self.high - self.low) - 0.5 * free**2 - LOG_SQRT_2PI

    def describe(self, name: str) -> str:
        if (self.low, self.high) == (0, 1):
            return f"probit({name})"
        return f"probit({name} within {self.low:.4g} to {self.high:.4g})"


@dataclass(frozen=True)
class Logit(Transform):
    low: float = 0.0
    high: float = 1.0

    def constrain(self, free: Array) -> Array:
        return expit(free)

    def unconstrain(self, natural: Array) -> Array:
        return logit(natural)

    def log_jacobian(self, free: Array) -> Array:
        return log_expit(free) + log_expit(-free)

    def describe(self, name: str) -> str:
        return f"logit({name})"


@dataclass(frozen=True)
class LogRate(Transform):
    """Minus the log of the rate r in value = exp(-r). The sign makes the map increasing."""

    low: float = 0.0
    high: float = 1.0

    def constrain(self, free: Array) -> Array:
        return np.exp(-np.exp(-free))

    def unconstrain(self, natural: Array) -> Array:
        return -np.log(-np.log(natural))

    def log_jacobian(self, free: Array) -> Array:
        return -free - np.exp(-free)

    def describe(self, name: str) -> str:
        return f"-log(-log({name}))"


@dataclass(frozen=True)
class StickBreaking(Transform):
    """D shares that sum to one, from the probits of D - 1 fractions of what is left."""

    low: float = 0.0
    high: float = 1.0

    def constrain(self, free: Array) -> Array:
        shares = np.ones((len(free), free.shape[1] + 1))
        shares[:, 1:] = np.cumprod(ndtr(-free), axis=1)
        shares[:, :-1] *= ndtr(free)
        return shares

    def unconstrain(self, natural: Array) -> Array:
        left = np.cumsum(natural[:, ::-1], axis=1)[:, ::-1]
        taken, rest = natural[:, :-1], left[:, 1:]
        # The smaller of the two fractions is the one that keeps its digits.
        return np.copysign(ndtri(np.minimum(taken, rest) / left[:, :-1]), taken - rest)

    def log_jacobian(self, free: Array) -> Array:
        passed = log_ndtr(-free)
        return np.cumsum(passed, axis=1) - passed - 0.5 * free**2 - LOG_SQRT_2PI

    def describe(self, name: str) -> str:
        return f"probit(stick fractions of {name})"


@dataclass(frozen=True)
class Softmax(Transform):
    """D shares in proportion to the exponentials of D numbers, whose common part is left open.

    A population of shares is on this scale, because it treats every share alike.
    """

    low: float = 0.0
    high: float = 1.0

    def constrain(self, free: Array) -> Array:
        return softmax(free, axis=-1)

    def unconstrain(self, natural: Array) -> Array:
        return np.log(natural)

    def describe(self, name: str) -> str:
        return f"log({name})"
