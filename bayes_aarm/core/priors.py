"""Priors, written as text such as `normal(0, 1)` or `beta(2, 5)`."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from bayes_aarm.core.transforms import LOG_SQRT_2PI, StickBreaking, Transform
from samplers.base.errors import InputError, require_one_of
from samplers.base.target import Array

FAMILIES = {
    "normal": ("mean", "sd"),
    "uniform": ("low", "high"),
    "beta": ("a", "b"),
    "gamma": ("shape", "scale"),
    "lognormal": ("meanlog", "sdlog"),
    "halfnormal": ("sd",),
    "dirichlet": ("concentration",),
}
_ANY_SIGN = {"mean", "meanlog", "low", "high"}
_SMALLEST, _LARGEST = 1e-12, 1e15


@dataclass(frozen=True)
class Prior:
    """A distribution for each value of one parameter.

    `normal` applies on the unconstrained scale. The others apply on the natural scale, cut to the
    parameter's support. Methods take and give unconstrained values, (n, values).
    """

    family: str
    arguments: tuple[float, ...]
    unit: float = 1.0
    """A `beta` prior is for the parameter divided by this."""

    def __post_init__(self) -> None:
        require_one_of("prior", self.family, FAMILIES)
        names = FAMILIES[self.family]
        if len(self.arguments) != len(names):
            raise InputError(f"Expected {self.family}({', '.join(names)}), not {self}.")
        for name, value in zip(names, self.arguments, strict=True):
            if not math.isfinite(value) or (value <= 0 and name not in _ANY_SIGN):
                kind = "finite" if name in _ANY_SIGN else "positive"
                raise InputError(f"In the prior {self}, {name} must be a {kind} number.")
            if abs(value) > _LARGEST or (value < _SMALLEST and name not in _ANY_SIGN):
                raise InputError(
                    f"In the prior {self}, {name} is too extreme to compute with. To hold a "
                    "parameter at one value, fix it (--fix)."
                )
        if self.family == "uniform" and self.arguments[0] >= self.arguments[1]:
            raise InputError(f"In the prior {self}, low must be less than high.")

    def __str__(self) -> str:
        return f"{self.family}({', '.join(f'{value:.4g}' for value in self.arguments)})"

    def exactly(self) -> str:
        """Text that `parse` takes back without loss."""
        return f"{self.family}({', '.join(map(repr, self.arguments))})"

    @classmethod
    def parse(cls, text: "str | Prior") -> "Prior":
        if isinstance(text, Prior):
            return text
        match = re.fullmatch(r"\s*([A-Za-z_-]+)\s*\((.*)\)\s*", str(text))
        try:
            arguments = tuple(map(float, match[2].replace("−", "-").split(","))) if match else None
        except ValueError:
            arguments = None
        if not match or arguments is None:
            raise InputError(f"Cannot read the prior {text!r}. Write it like normal(0, 1).")
        return cls(re.sub("[_-]", "", match[1].lower()), arguments)

    @cached_property
    def _natural(self) -> Any:
        from scipy import stats

        first, last = self.arguments[0], self.arguments[-1]
        return {
            "uniform": lambda: stats.uniform(first, last - first),
            "beta": lambda: stats.beta(first, last, scale=self.unit),
            "gamma": lambda: stats.gamma(first, scale=last),
            "lognormal": lambda: stats.lognorm(last, scale=math.exp(first)),
            "halfnormal": lambda: stats.halfnorm(scale=first),
        }[self.family]()

    def mass_inside(self, transform: Transform) -> float:
        """The probability of the transform's support, before the prior is cut to it."""
        shares = isinstance(transform, StickBreaking)
        if self.family == "normal":
            return 1.0
        if shares or self.family == "dirichlet":
            return float(shares and self.family == "dirichlet")
        return float(np.diff(self._natural.cdf([transform.low, transform.high]))[0])

    def log_density(self, free: Array, transform: Transform) -> Array:
        """(n,), without the constant for the mass that the support cuts off."""
        if self.family == "normal":
            mean, sd = self.arguments
            return np.sum(-0.5 * ((free - mean) / sd) ** 2 - math.log(sd) - LOG_SQRT_2PI, axis=1)
        natural = transform.constrain(free)
        if self.family == "dirichlet":
            (weight,), size = self.arguments, natural.shape[1]
            density = xlogy(weight - 1, natural) - gammaln(weight) + gammaln(size * weight) / size
        else:
            density = self._natural.logpdf(natural)
        # A density without bound at an edge is +inf where a far-out value rounds onto that edge.
        total = density.sum(axis=1) + transform.log_jacobian(free).sum(axis=1)
        return np.where(total < np.inf, total, -np.inf)

    def sample(self, rng: np.random.Generator, n: int, size: int, transform: Transform) -> Array:
        if self.family == "normal":
            return rng.normal(self.arguments[0], self.arguments[1], (n, size))
        if self.family == "dirichlet":
            natural = rng.dirichlet(self.arguments * (size + 1), n)
        else:
            low, high = self._natural.cdf([transform.low, transform.high])
            natural = self._natural.ppf(rng.uniform(low, high, (n, size)))
        inside = np.nextafter([transform.low, transform.high], [np.inf, -np.inf])
        return transform.unconstrain(np.clip(natural, *inside))
