"""Priors of a group's quantities, written as text such as `halfcauchy(5)`."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from samplers.base.errors import InputError, require_one_of
from samplers.base.target import Array

FAMILIES = {
    "normal": ("mean", "sd"),
    "cauchy": ("location", "scale"),
    "studentt": ("df", "location", "scale"),
    "uniform": ("low", "high"),
    "halfnormal": ("sd",),
    "halfcauchy": ("scale",),
    "halfstudentt": ("df", "scale"),
    "exponential": ("scale",),
    "gamma": ("shape", "scale"),
    "lognormal": ("meanlog", "sdlog"),
    "lkj": ("concentration",),
}
NORMAL, STUDENT, FLAT, GAMMA, LOGNORMAL, PARTIAL = range(6)
"""The shapes of density that compiled code knows."""
_ANY_SIGN = {"mean", "location", "meanlog", "low", "high"}


@dataclass(frozen=True)
class Hyperprior:
    """The prior of one quantity. `lkj` is for a block of `size` correlated dimensions."""

    family: str
    arguments: tuple[float, ...]
    size: int = 2

    def __post_init__(self) -> None:
        require_one_of("hyperprior", self.family, FAMILIES)
        names = FAMILIES[self.family]
        if len(self.arguments) != len(names):
            raise InputError(f"Expected {self.family}({', '.join(names)}), not {self}.")
        for name, value in zip(names, self.arguments, strict=True):
            if not math.isfinite(value) or (value <= 0 and name not in _ANY_SIGN):
                kind = "finite" if name in _ANY_SIGN else "positive"
                raise InputError(f"In the hyperprior {self}, {name} must be a {kind} number.")
        if self.family == "uniform" and self.arguments[0] >= self.arguments[1]:
            raise InputError(f"In the hyperprior {self}, low must be less than high.")

    def __str__(self) -> str:
        return f"{self.family}({', '.join(f'{value:.4g}' for value in self.arguments)})"

    @classmethod
    def parse(cls, text: "str | Hyperprior") -> "Hyperprior":
        if isinstance(text, Hyperprior):
            return text
        unreadable = InputError(f"Cannot read the hyperprior {text!r}. Write it like normal(0, 1).")
        if not (match := re.fullmatch(r"\s*([A-Za-z_-]+)\s*\((.*)\)\s*", str(text))):
            raise unreadable
        try:
            arguments = tuple(map(float, match[2].replace("−", "-").split(",")))
        except ValueError:
            raise unreadable from None
        return cls(re.sub("[_-]", "", match[1].lower()), arguments)

    @cached_property
    def _distribution(self) -> Any:
        """A half-t is given whole, and `lkj` as the marginal of one correlation."""
        first, last = self.arguments[0], self.arguments[-1]
        shape = first + self.size / 2 - 1
        return {
            "normal": lambda: stats.norm(first, last),
            "cauchy": lambda: stats.cauchy(first, last),
            "studentt": lambda: stats.t(*self.arguments),
            "uniform": lambda: stats.uniform(first, last - first),
            "halfnormal": lambda: stats.halfnorm(scale=first),
            "halfcauchy": lambda: stats.halfcauchy(scale=first),
            "halfstudentt": lambda: stats.t(first, scale=last),
            "exponential": lambda: stats.expon(scale=first),
            "gamma": lambda: stats.gamma(first, scale=last),
            "lognormal": lambda: stats.lognorm(last, scale=math.exp(first)),
            "lkj": lambda: stats.beta(shape, shape, -1, 2),
        }[self.family]()

    @property
    def _folded(self) -> bool:
        return self.family == "halfstudentt"

    @property
    def support(self) -> tuple[float, float]:
        low, high = self._distribution.support()
        return 0.0 if self._folded else float(low), float(high)

    @property
    def variance(self) -> float:
        """Infinite where the tails are too heavy to have one."""
        whole = float(self._distribution.var())
        if not math.isfinite(whole):
            return math.inf
        return whole - float(self._distribution.expect(abs)) ** 2 if self._folded else whole

    def log_density(self, values: Any) -> Array:
        density = self._distribution.logpdf(values)
        if self._folded:
            return np.where(np.asarray(values) < 0, -np.inf, density + math.log(2))
        return density

    def quantile(self, probability: Any) -> Array:
        return self._distribution.ppf((1 + probability) / 2 if self._folded else probability)

    def sample(self, rng: np.random.Generator, n: int) -> Array:
        return self.quantile(rng.random(n))

    def row(self) -> tuple[float, ...]:
        """For compiled code: a shape, its location, scale and degrees, and the support."""
        first, last = self.arguments[0], self.arguments[-1]
        shape = {
            "normal": (NORMAL, first, last, 0),
            "cauchy": (STUDENT, first, last, 1),
            "studentt": (STUDENT, self.arguments[len(self.arguments) // 2], last, first),
            "uniform": (FLAT, 0, 1, 0),
            "halfnormal": (NORMAL, 0, last, 0),
            "halfcauchy": (STUDENT, 0, last, 1),
            "halfstudentt": (STUDENT, 0, last, first),
            "exponential": (GAMMA, 0, last, 1),
            "gamma": (GAMMA, 0, last, first),
            "lognormal": (LOGNORMAL, first, last, 0),
            "lkj": (PARTIAL, 0, 1, first + self.size / 2 - 1),
        }[self.family]
        return (*shape, *self.support)
