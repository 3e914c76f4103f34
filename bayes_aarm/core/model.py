"""The model interface, against which fitting, comparison, recovery and reports are written."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.parameters import Parameter, Space, Values
from bayes_aarm.core.priors import Prior
from bayes_aarm.core.sequences import honour_sequences
from samplers.base.errors import InputError, require_one_of
from samplers.base.target import Array, Compiled
from samplers.compute import parallel

Data = TypeVar("Data", bound=Dataset)

_WORTH_A_THREAD = 2e-4  # Seconds of work that repay waking one.
_SLOW = 2.5e-5  # Seconds a point.
_BLOCK = 8  # Compiled likelihoods take this many points at a time, so shares are multiples of it.


class Model(ABC, Generic[Data]):
    """A cognitive model. Subclass it and write `parameters`, `pointwise` and `respond`.

    Args:
        priors: Replacements by parameter name, such as `{"theta": "normal(0, 0.5)"}`.
        fixed: Values on the natural scale by parameter name, such as `{"eta": 0.2}`.
    """

    flag_meanings: ClassVar[Mapping[str, str]] = {}
    """For each name that `flags` gives, what it means in a few words. The gravest comes first."""
    idle_parameters: ClassVar[tuple[str, ...]] = ()
    """Parameters that some data do without. Values given for them are then ignored."""
    learns: ClassVar[bool] = True
    """Whether a trial can depend on earlier ones. If not, predictors may change on any trial."""

    def __init_subclass__(cls, **options: Any) -> None:
        """A model is written for one run of trials, and is run afresh on each sequence."""
        super().__init_subclass__(**options)
        honour_sequences(cls)

    def __init__(
        self, *, priors: Mapping[str, str] | None = None, fixed: Mapping[str, Any] | None = None
    ) -> None:
        if not all(isinstance(given or {}, Mapping) for given in (priors, fixed)):
            raise InputError("priors and fixed go by name, as in priors={'theta': 'normal(0, 1)'}.")
        self.priors = {name: Prior.parse(prior) for name, prior in (priors or {}).items()}
        self.fixed = {name: np.asarray(value).tolist() for name, value in (fixed or {}).items()}
        if both := sorted(self.priors.keys() & self.fixed.keys()):
            raise InputError(f"{both[0]} has both a prior and a fixed value. Give it one of them.")

    @abstractmethod
    def parameters(self, data: Data) -> Sequence[Parameter]:
        """The parameters for this subject, with the model's own priors."""

    @abstractmethod
    def pointwise(self, values: Values, data: Data) -> dict[str, Array]:
        """Log-likelihoods, (n, T), for each kind of observation, such as `choices`.

        NaN marks a trial without that observation, and -inf an impossible one.
        """

    @abstractmethod
    def respond(self, values: Values, data: Data, rng: np.random.Generator) -> list[Data]:
        """For each parameter set, `data` with simulated responses wherever it has responses."""

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def label(self) -> str:
        """Tells this model from others in a comparison."""
        return self.name

    def options(self) -> dict[str, Any]:
        """The constructor's arguments, other than `priors` and `fixed`, as JSON values."""
        return {}

    def describe(self, data: Data) -> str:
        """For a methods section, to follow "The model was"."""
        return self.label

    def facets(self) -> dict[str, str]:
        """Ways to group models into families, such as `{"competition": "yes"}`."""
        return {}

    def likelihood(self, data: Data, space: Space) -> Callable[[Values], Array]:
        """The total log-likelihood, (n,), as a function. Override it to prepare a faster one."""

        def total(values: Values) -> Array:
            parts = np.hstack(list(self.pointwise(values, data).values()))
            observed = ~np.isnan(parts).all(axis=0)
            return parts[:, observed].sum(axis=1) if observed.any() else parts[:, 0]

        return total

    def compiled(self, data: Data, space: Space) -> Compiled | None:
        """A kernel whose `function(data, values.matrix)` equals `likelihood`, if there is one."""
        return None

    def predictions(self, values: Values, data: Data) -> dict[str, Array]:
        """Trial-by-trial quantities, (n, T), under names like `quantity[series]`."""
        return {}

    def latent_curves(self, values: Values, data: Data) -> dict[str, dict[str, Array]]:
        """Hidden states to draw beside the predictive checks: title -> series -> (n, T)."""
        return {}

    def flags(self, values: Values, data: Data) -> dict[str, Array]:
        """Which parameter sets behave in a way that a reader must be told of, (n,) booleans."""
        return {}

    def caveats(self, data: Data) -> list[str]:
        """Sentences that a reader of any posterior of this model for these data must see."""
        return []

    def defined(self, values: Values, data: Data) -> Array:
        """Which parameter sets these stimuli allow, (n,). The prior is cut to them."""
        return np.ones(len(values.matrix), bool)

    def example(self, data: Data) -> dict[str, Any]:
        """Plausible values to simulate with. By default, the middle of the prior."""
        space = self.space(data)
        middle = np.median(space.sample_prior(np.random.default_rng(0), 4001), axis=0)
        return space.constrain(middle[None]).row(0)

    def embed(self, other: "Model[Any]", values: Mapping[str, Any]) -> dict[str, Any] | None:
        """If this model contains `other`, its values that act as `other` does at `values`."""
        return None

    def space(self, data: Data) -> Space:
        """The parameters for this subject, with the user's priors and fixed values."""
        parameters = {parameter.name: parameter for parameter in self.parameters(data)}
        for name in self.used([*self.priors, *self.fixed], parameters):
            own = parameters[name]
            if name in self.priors:
                parameters[name] = own.with_prior(self.priors[name])
            else:
                parameters[name] = replace(own, fixed=tuple(own.checked(self.fixed[name]).tolist()))
        return Space(list(parameters.values()))

    def values(self, parameters: Mapping[str, Any], space: Space) -> Values:
        """A user's parameter values as a checked batch of one."""
        return space.values(
            {name: parameters[name] for name in self.used(parameters, space.parameters)}
        )

    def log_likelihood(self, parameters: Mapping[str, Any], data: Data) -> float:
        """The log-likelihood of one subject's data at parameters on their natural scale."""
        space = self.space(data)
        result = float(self.likelihood(data, space)(self.values(parameters, space))[0])
        if np.isnan(result):
            raise InputError(f"{self.name} is not defined at {dict(parameters)}.")
        return result

    def target(self, data: Data, *, threads: int | None = None) -> "ModelTarget":
        """The posterior for one subject as a sampler sees it, by default on all cores."""
        return ModelTarget(self, data, threads or parallel.available())

    def settings(self) -> dict[str, Any]:
        """Everything that tells this model from another, as JSON values."""
        priors = {
            name: f"{prior.family}({', '.join(map(repr, prior.arguments))})"
            for name, prior in self.priors.items()
        }
        return {
            "class": type(self).__name__,
            **self.options(),
            "priors": priors,
            "fixed": self.fixed,
        }

    def __repr__(self) -> str:
        given = [f"{key}={value!r}" for key, value in list(self.settings().items())[1:] if value]
        return f"{type(self).__name__}({', '.join(given)})"

    def used(self, names: Iterable[str], parameters: Mapping[str, Parameter]) -> list[str]:
        """The names that are not idle for this subject. An unknown one is an error."""
        used = [name for name in names if name in parameters or name not in self.idle_parameters]
        for name in used:
            require_one_of(f"parameter of {self.label}:", name, parameters)
        return used


class ModelTarget:
    """A model and one subject's data, as a `samplers.Target`."""

    def __init__(self, model: Model[Any], data: Dataset, threads: int) -> None:
        self.model = model
        self.space = model.space(data)
        self.names = self.space.names
        if not self.names:
            raise InputError("Every parameter is fixed, so there is nothing to estimate.")
        self.threads = threads
        self.likelihood = model.likelihood(data, self.space)
        self._seconds_a_point = np.inf
        self.compiled: Compiled | None = None
        # Compiled code cannot call SciPy's densities.
        if self.space.all_priors_normal and (own := model.compiled(data, self.space)):
            from bayes_aarm.core.space_kernel import posterior

            self.compiled = posterior(self.space.tables, own)

    @property
    def gains_from_threads(self) -> bool:
        """Whether `log_likelihood` on several threads beats `compiled` on one."""
        return self.threads > 1 and self._seconds_a_point >= _SLOW

    def to_unconstrained(self, parameters: Mapping[str, Any]) -> Array:
        """A point, (p,), from values on the natural scale."""
        values = self.model.values(parameters, self.space)
        for name, parameter in self.space.parameters.items():
            if parameter.fixed and not np.allclose(values[name], parameter.fixed):
                raise InputError(
                    f"The model has {parameter.describe()}. Give it a prior to free it."
                )
        return self.space.unconstrain(values)[0]

    def to_natural(self, point: Array) -> dict[str, Any]:
        """The values on the natural scale at a point, (p,)."""
        return self.space.constrain(self._batch(point)).row(0)

    def sample_prior(self, rng: np.random.Generator, n: int) -> Array:
        return self.space.sample_prior(rng, n)

    def log_prior(self, points: Array) -> Array:
        return self.space.log_prior(self._batch(points))

    def log_likelihood(self, points: Array) -> Array:
        """(n, p) -> (n,). A batch with enough work in it is split across threads."""
        values = self.space.constrain(self._batch(points))
        n = len(values.matrix)
        if self.threads == 1 or n <= _BLOCK:
            return self.likelihood(values)
        shares = max(1, int(min(self.threads, n * self._seconds_a_point / _WORTH_A_THREAD)))
        size = -(-n // (shares * _BLOCK)) * _BLOCK
        parts = [values.take(slice(first, first + size)) for first in range(0, n, size)]
        began = time.perf_counter()
        result = np.concatenate(parallel.run(self.likelihood, parts, shares))
        self._seconds_a_point = min(self._seconds_a_point, (time.perf_counter() - began) / size)
        return result

    def _batch(self, points: Array) -> Array:
        points = np.atleast_2d(np.asarray(points, dtype=float))
        if points.ndim != 2 or points.shape[1] != len(self.names):
            raise InputError(f"Points have shape {points.shape}; expected (n, {len(self.names)}).")
        return points
