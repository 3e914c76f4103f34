"""Parameters, and the space that they span for one subject."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import gammaln, xlogy

from bayes_aarm.core.transforms import LOG_SQRT_2PI, Identity, Log, Probit, StickBreaking, Transform
from samplers.base.errors import InputError, require_one_of
from samplers.base.priors import Prior
from samplers.base.target import Array

if TYPE_CHECKING:
    from bayes_aarm.core.space_kernel import Tables


@dataclass(frozen=True)
class Parameter:
    """One named parameter of a model. Make one with `positive`, `fraction` or `real`."""

    name: str
    transform: Transform
    prior: Prior
    symbol: str = ""
    """For figures, in TeX without the dollar signs."""
    labels: tuple[str, ...] = ()
    """One for each value of a vector, such as the feature names."""
    fixed: tuple[float, ...] | None = None
    open_below: bool = False
    """Whether the model is undefined at the lower end of the support."""
    prior_scale: Transform | None = None
    """Stands in for `transform` while the parameter keeps this prior."""
    hidden: bool = False
    """A term fixed where it does nothing. Reports and a run's identity leave it out."""
    neutral: float | None = None
    """The value at which a term does nothing. It stands in where no value is given."""
    meaning: str = ""
    """For a results section, such as "the learning rate of attention"."""

    @classmethod
    def positive(
        cls, name: str, prior: str | Prior = "normal(0, 1)", **options: Any
    ) -> "Parameter":
        """A parameter above 0. A `normal` prior is for its logarithm."""
        return cls(name, Log(), Prior.parse(prior), **options)

    @classmethod
    def fraction(
        cls, name: str, prior: str | Prior = "normal(0, 1)", **options: Any
    ) -> "Parameter":
        """A parameter between 0 and 1. A `normal` prior is for its probit."""
        return cls(name, Probit(), Prior.parse(prior), **options)

    @classmethod
    def real(cls, name: str, prior: str | Prior = "normal(0, 1)", **options: Any) -> "Parameter":
        """A parameter without bounds."""
        return cls(name, Identity(), Prior.parse(prior), **options)

    @property
    def scale(self) -> Transform:
        return self.prior_scale or self.transform

    @property
    def size(self) -> int:
        return len(self.labels) or 1

    @property
    def is_shares(self) -> bool:
        return isinstance(self.transform, StickBreaking)

    @property
    def n_free(self) -> int:
        return 0 if self.fixed else self.size - isinstance(self.scale, StickBreaking)

    @property
    def columns(self) -> list[str]:
        """The name of each value in tables: `theta`, or `alpha0[x1]`."""
        return [f"{self.name}[{label}]" for label in self.labels] or [self.name]

    @property
    def axis(self) -> Transform:
        """The scale on which each value is drawn and compared with its prior."""
        if self.is_shares:
            return Probit()
        if self.prior.family == "beta" and isinstance(self.scale, Probit):
            return replace(self.scale, high=min(self.scale.high, self.prior.unit))
        return self.scale

    def unbounded(self, natural: Array) -> Array:
        """Values on `axis`. One that lies on a bound goes just inside it."""
        inside = np.nextafter([self.axis.low, self.axis.high], [np.inf, -np.inf])
        return self.axis.unconstrain(np.clip(natural, *inside))

    @property
    def prior_mass(self) -> float:
        """The prior's probability of the support, to which it is cut.

        A `normal` prior is on the unconstrained scale, and any other on the natural scale.
        """
        family = self.prior.family
        if family == "normal":
            return 1.0
        if self.is_shares or family in ("dirichlet", "lkj"):
            return float(self.is_shares and family == "dirichlet")
        return float(np.diff(self.prior.cdf([self.scale.low, self.scale.high]))[0])

    def log_prior(self, free: Array) -> Array:
        """Of unconstrained values, (n, values) -> (n,), before dividing by `prior_mass`."""
        if self.prior.family == "normal":
            return self.prior.log_density(free).sum(axis=1)
        natural = self.scale.constrain(free)
        if self.prior.family == "dirichlet":
            (weight,), size = self.prior.arguments, natural.shape[1]
            density = xlogy(weight - 1, natural) - gammaln(weight) + gammaln(size * weight) / size
        else:
            density = self.prior.log_density(natural)
        # A density without bound at an edge is +inf where a far-out value rounds onto that edge.
        total = density.sum(axis=1) + self.scale.log_jacobian(free).sum(axis=1)
        return np.where(total < np.inf, total, -np.inf)

    def sample_prior(self, rng: np.random.Generator, n: int, size: int | None = None) -> Array:
        """Unconstrained values, (n, size), by default of every free coordinate."""
        prior, shape, ends = self.prior, (n, size or self.n_free), [self.scale.low, self.scale.high]
        if prior.family == "normal":
            return rng.normal(prior.arguments[0], prior.arguments[1], shape)
        if prior.family == "dirichlet":
            natural = rng.dirichlet(prior.arguments * self.size, n)
        else:
            low, high = prior.cdf(ends)
            natural = prior.quantile(rng.uniform(low, high, shape))
        return self.scale.unconstrain(np.clip(natural, *np.nextafter(ends, [np.inf, -np.inf])))

    def with_prior(self, prior: Prior) -> "Parameter":
        other = replace(self, prior=prior, prior_scale=None, fixed=None, hidden=False)
        if other.prior_mass < 1e-9:
            raise InputError(f"The prior {prior} does not suit {self.name}, {self._support()}.")
        return other

    def fixed_at(self, value: Any) -> "Parameter":
        fixed = tuple(self.checked(value).tolist())
        return replace(self, fixed=fixed, hidden=self.hidden and fixed == self.fixed)

    def checked(self, value: Any) -> Array:
        """`value` as `size` floats. One number stands for every value of a vector."""
        try:
            values = np.broadcast_to(np.asarray(value, dtype=float), self.size)
        except (TypeError, ValueError):
            wanted = (
                f"{self.size} numbers ({', '.join(self.labels)})" if self.labels else "one number"
            )
            raise InputError(f"{self.name} needs {wanted}, not {value!r}.") from None
        low, high = self.transform.low, self.transform.high
        above = values > low if self.open_below else values >= low
        if not np.all(np.isfinite(values) & above & (values <= high)) or (
            self.is_shares and abs(values.sum() - 1) > 1e-6
        ):
            raise InputError(
                f"{self.name} cannot be {value!r}: it is a parameter {self._support()}."
            )
        return values / values.sum() if self.is_shares else values

    def describe(self, rounded: bool = True) -> str:
        """The prior or the fixed value. One that follows the data's spread has idle digits."""
        if self.fixed:
            return f"{self.name} = {', '.join(f'{value:g}' for value in self.fixed)}"
        prior = self.prior
        if prior.family == "normal":
            mean, sd = prior.arguments
            if rounded and float(f"{mean:.4g}") != mean:  # One that was typed stays as it is.
                mean = round(mean, max(2, 1 - math.floor(math.log10(sd)))) + 0.0
            return f"{self.scale.describe(self.name)} ~ {replace(prior, arguments=(mean, sd))}"
        unit = f"{prior.unit:.2g}" if rounded else f"{prior.unit:.4g}"
        plain = unit == "1" if rounded else prior.unit == 1
        return f"{self.name}{'' if plain else f' / {float(unit):g}'} ~ {prior}"

    def _support(self) -> str:
        if self.is_shares:
            return "whose shares are positive and sum to 1"
        low, high = self.transform.low, self.transform.high
        between = f"which lies between {low:g} and {high:g}"
        return f"{between}, above {low:g}" if self.open_below else between


def evenly(total: int, n: int | None) -> Array:
    """The numbers of all rows, or of n that are evenly spaced."""
    return np.arange(total) if n is None or n >= total else np.linspace(0, total - 1, n).astype(int)


class Values(Mapping[str, Array]):
    """A batch of parameter sets on the natural scale: name -> (n,), or (n, size) for a vector.

    Where effects give each of a person's sequences its own values, `by_sequence` holds them.
    """

    def __init__(
        self, matrix: Array, places: Mapping[str, int | slice], by_sequence: Sequence["Values"] = ()
    ) -> None:
        self.matrix, self.places, self.by_sequence = matrix, places, by_sequence

    def __getitem__(self, name: str) -> Array:
        return self.matrix[:, self.places[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)

    def take(self, rows: Array | slice) -> "Values":
        parts = [part.take(rows) for part in self.by_sequence]
        return Values(np.ascontiguousarray(self.matrix[rows]), self.places, parts)

    def spread(self, n: int | None) -> "Values":
        return self.take(evenly(len(self.matrix), n))

    def batches(self, size: int) -> Iterator["Values"]:
        return (self.take(slice(first, first + size)) for first in range(0, len(self.matrix), size))

    def row(self, index: int) -> dict[str, Any]:
        """One parameter set, as floats and lists."""
        return {name: self[name][index].tolist() for name in self}


class Space:
    """A model's parameters, and the maps between `Values` and unconstrained points (n, p)."""

    def __init__(
        self, parameters: Sequence[Parameter], idle: Collection[str] = (), owner: str = "the model"
    ) -> None:
        """Values given for an `idle` name are ignored, if it is not among the parameters."""
        _require_usable(parameters, owner)
        self._idle, self._owner = idle, owner
        self.shown = [parameter for parameter in parameters if not parameter.hidden]
        self.parameters = {parameter.name: parameter for parameter in parameters}
        self.free = [parameter for parameter in parameters if parameter.n_free]
        self.names = tuple(name for p in self.free for name in p.columns[: p.n_free])
        self.owners = {column: p for p in self.free for column in p.columns}
        """The parameter of each column."""
        self._natural = _slices({p.name: p.size for p in parameters})
        self.coordinates = _slices({p.name: p.n_free for p in self.free})
        self.places: dict[str, int | slice] = {
            p.name: self._natural[p.name] if p.labels else self._natural[p.name].start
            for p in parameters
        }
        self._other_priors = [p for p in self.free if p.prior.family != "normal"]

    @cached_property
    def tables(self) -> "Tables":
        from bayes_aarm.core.space_kernel import KINDS, Tables  # Loads Numba.

        template: list[float] = []
        rows, constant = [], 0.0
        for p in self.parameters.values():
            mean, precision = 0.0, 0.0
            if p.prior.family == "normal":
                mean, precision = float(p.prior.arguments[0]), p.prior.arguments[1] ** -2.0
                constant += p.n_free * (0.5 * math.log(precision) - LOG_SQRT_2PI)
            constant -= p.n_free * math.log(p.prior_mass)
            kind, rest = KINDS.index(type(p.scale)), (p.scale.low, p.scale.high, mean, precision)
            rows += [
                (kind, len(template) + k, p.size * (k == p.n_free - 1), *rest)
                for k in range(p.n_free)
            ]
            template += p.fixed or [1.0] * p.size
        columns = np.reshape(rows, (-1, 7)).T.copy()
        return Tables._make(
            [np.array(template, float), *columns[:3].astype(int), *columns[3:], constant]
        )

    @property
    def all_priors_normal(self) -> bool:
        return not self._other_priors

    def constrain(self, points: Array) -> Values:
        from bayes_aarm.core.space_kernel import constrain

        return Values(constrain(self.tables, np.array(points, float, order="C")), self.places)

    def unconstrain(self, values: Values) -> Array:
        points = np.empty((len(values.matrix), len(self.names)))
        with np.errstate(divide="ignore"):
            for p in self.free:
                natural = values.matrix[:, self._natural[p.name]]
                points[:, self.coordinates[p.name]] = p.scale.unconstrain(natural)
        return points

    def used(self, names: Iterable[str]) -> list[str]:
        """The names that are not idle for this subject. An unknown one is an error."""
        used = [name for name in names if name in self.parameters or name not in self._idle]
        for name in used:
            require_one_of(f"parameter of {self._owner}:", name, self.parameters)
        return used

    def values(self, given: Mapping[str, Any]) -> Values:
        """A batch of one from a user's values, checked. Fixed ones and terms may be left out."""
        self.used(given)
        if missing := [p.name for p in self.free if p.name not in given and p.neutral is None]:
            raise InputError(f"No value was given for {', '.join(missing)}.")
        parts = [p.checked(given.get(n, p.fixed or p.neutral)) for n, p in self.parameters.items()]
        return Values(np.concatenate([[], *parts])[None], self.places)

    def row(self, values: Values) -> dict[str, Any]:
        """The first parameter set as a user sees it, without the terms that do nothing."""
        unused = {p.name: list(p.fixed or ()) for p in self.parameters.values() if p.hidden}
        return {k: v for k, v in values.row(0).items() if np.ravel(v).tolist() != unused.get(k)}

    def columns(self, values: Values) -> dict[str, Array]:
        """Each value of each free parameter, (n,), under its name in tables."""
        return {
            name: column
            for p in self.free
            for name, column in zip(
                p.columns, values.matrix[:, self._natural[p.name]].T, strict=True
            )
        }

    def unbounded(self, values: Values) -> dict[str, Array]:
        """As `columns`, with each value on its own unconstrained scale. Shares get the probit."""
        natural = self.columns(values)
        return {name: p.unbounded(natural[name]) for p in self.free for name in p.columns}

    def prior_values(self, n: int = 20_000) -> Values:
        """A sample of the prior, the same every time."""
        return self.constrain(self.sample_prior(np.random.default_rng(0), n))

    def log_prior(self, points: Array) -> Array:
        from bayes_aarm.core.space_kernel import normal_log_prior

        total = normal_log_prior(self.tables, np.array(points, float, order="C"))
        for p in self._other_priors:
            with np.errstate(all="ignore"):
                total += p.log_prior(points[:, self.coordinates[p.name]])
        return total

    def sample_prior(self, rng: np.random.Generator, n: int) -> Array:
        return np.hstack([np.empty((n, 0)), *(p.sample_prior(rng, n) for p in self.free)])


def _require_usable(parameters: Sequence[Parameter], owner: str) -> None:
    """Each name becomes a variable of the draws file, beside its dimensions."""
    if not isinstance(parameters, Sequence) or not all(
        isinstance(p, Parameter) for p in parameters
    ):
        raise InputError(f"The parameters of {owner} must be a list of ba.Parameter.")
    taken = {"", ".", "chain", "draw", *(f"{p.name}_dim" for p in parameters if p.labels)}
    for p in parameters:
        if not isinstance(p.name, str) or p.name in taken or "/" in p.name or "\0" in p.name:
            raise InputError(
                f"{owner} has a parameter named {p.name!r}, which a draws file cannot hold. "
                "Rename it: a name has no '/', and is not chain, draw or a vector's NAME_dim."
            )
    for names in ([p.name for p in parameters], [c for p in parameters for c in p.columns]):
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"{owner} has two parameters named {twice[0]!r}. Rename one.")


def _slices(sizes: Mapping[str, int]) -> dict[str, slice]:
    ends = np.cumsum(list(sizes.values())).tolist()
    return {name: slice(end - sizes[name], end) for name, end in zip(sizes, ends, strict=True)}
