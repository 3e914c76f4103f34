"""The model interface, against which fitting, comparison, recovery and reports are written."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.parameters import Parameter, Space, Values
from bayes_aarm.core.sequences import honour_sequences
from bayes_aarm.core.target import ModelTarget
from bayes_aarm.core.task import Task
from samplers.base.errors import InputError, require_kind
from samplers.base.priors import Prior
from samplers.base.target import Array, Compiled
from samplers.compute import parallel

Data = TypeVar("Data", bound=Dataset)
PROBES = 16
"""How many draws from the prior show what a model does with some data."""
POPULATION = {
    "shares": "softmax",
    "predictors": "checked",
    "outsiders": True,
    "sd": "halfnormal(1)",
    "tau": "halfnormal(0.5)",
}
"""How people are pooled. The spreads' priors are in units of the sd of one person's prior."""


class Model(ABC, Generic[Data]):
    """A cognitive model. Subclass it and write `parameters`, `pointwise` and `respond`.

    Args:
        priors: Replacements by parameter name, such as `{"theta": "normal(0, 0.5)"}`.
        fixed: Values on the natural scale by parameter name, such as `{"eta": 0.2}`.
        free: Parameters to estimate that are fixed by default, such as `["lapse"]`.

    In `priors`, `normal(mean, sd)` is on the unconstrained scale.
    `uniform(low, high)`, `beta(a, b)`, `gamma(shape, scale)`, `lognormal(meanlog, sdlog)`,
    `halfnormal(sd)` and, for shares, `dirichlet(c)` are on the natural scale, cut to the
    parameter's support.

    **Writing a subclass.**

    - `values["name"]` is a batch on the natural scale: (n,), or (n, size) for a vector. Work on the
      whole batch with NumPy, since a fit takes several hundred thousand evaluations.
    - `pointwise` gives NaN on a trial without a response. A kind that no `Observation` describes is
      checked only for one outlying trial, and the verdict reads PARTLY CHECKED.
    - Methods are called from several threads, so keep no state in them.
    - Models are compared only if they score the same kinds of observation. Against AARM, either add
      `fixations` or read the data with `fixations=[]`.
    - `times` applies only to learners. Right/wrong feedback is refused until your model learns from
      `data.target`, simulates a learner who learns from their own choices, and sets
      `reads_target = True`.
    - A constructor passes `priors`, `fixed`, `free` and for a learner `times` on to
      `super().__init__`. Add your own arguments to `options`, so that a stored run with other
      values is refused.
    """

    task: ClassVar[Task | None] = None
    """What it is a model of. Without one, a file's columns tell which built-in task it holds."""
    observations: ClassVar[tuple[Any, ...]] = ()
    """The `Observation`s that it scores. The built-in ones are also known by their kinds alone."""
    default_priors: ClassVar[Mapping[str, str]] = {}
    """What `default_prior` looks up."""
    flag_meanings: ClassVar[Mapping[str, str]] = {}
    """For each name that `flags` gives, what it means in a few words. The gravest comes first."""
    idle_parameters: tuple[str, ...] = ()
    """Parameters that some data do without. Values given for them are then ignored."""
    free: tuple[str, ...] = ()
    times: str | None = None
    """The race by which it scores response times, if it does."""
    stored_defaults: Mapping[str, Any] = {}
    learns: ClassVar[bool] = True
    """Whether a trial can depend on earlier ones. If not, predictors may change on any trial."""
    reads_nominal: ClassVar[bool] = False
    """Whether it caps each feature's distance at `data.reach`, as nominal features need."""
    reads_target: ClassVar[bool] = False
    """Whether it learns from `Trials.target`, as right/wrong feedback needs."""

    def __init_subclass__(cls, **options: Any) -> None:
        """A model is written for one run of trials, and is run afresh on each sequence."""
        super().__init_subclass__(**options)
        honour_sequences(cls)

    def __init__(
        self,
        *,
        priors: Mapping[str, str] | None = None,
        fixed: Mapping[str, Any] | None = None,
        free: Iterable[str] | None = None,
    ) -> None:
        if not all(isinstance(given or {}, Mapping) for given in (priors, fixed)):
            raise InputError("priors and fixed go by name, as in priors={'theta': 'normal(0, 1)'}.")
        self.priors = {name: Prior.parse(prior) for name, prior in (priors or {}).items()}
        self.fixed = {name: np.asarray(value).tolist() for name, value in (fixed or {}).items()}
        if both := sorted(self.priors.keys() & self.fixed.keys()):
            raise InputError(f"{both[0]} has both a prior and a fixed value. Give it one of them.")
        self.free = tuple(dict.fromkeys([free] if isinstance(free, str) else free or ()))
        if both := sorted({*self.free} & self.fixed.keys()):
            raise InputError(f"{both[0]} is both freed and fixed. Leave one of them out.")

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
        """The model's name in tables. By default, that of its class."""
        return type(self).__name__

    @property
    def label(self) -> str:
        """Tells this model from others in a comparison."""
        return "/".join([self.name, *self._variations(), *filter(None, [self.times])])

    def _variations(self) -> list[str]:
        return []

    @property
    def defaults(self) -> dict[str, Any]:
        """What the library chooses where the user does not. A stored run keeps its own copy."""
        usual, stored = self._library_defaults(), self.stored_defaults
        return {**usual, **stored, "priors": usual["priors"] | stored.get("priors", {})}

    def _library_defaults(self) -> dict[str, Any]:
        return {"priors": dict(self.default_priors), "population": POPULATION}

    @classmethod
    def measures(cls) -> list[str]:
        """The columns that its observations need, beyond those of its task."""
        own = cls.task.data.dimensions if cls.task else ()
        return [each.field for each in cls.observations if each.field not in own]

    def with_defaults(self, stored: Mapping[str, Any]) -> Self:
        model = copy(self)
        model.stored_defaults = stored
        return model

    def default_prior(self, name: str) -> Prior:
        return Prior.parse(self.defaults["priors"][name])

    def options(self) -> dict[str, Any]:
        """The constructor's arguments, other than `priors` and `fixed`, as JSON values."""
        return {}

    def describe(self, data: Data) -> str:
        """For a methods section, to follow "The model was"."""
        return self.label

    @property
    def family(self) -> str:
        """Models of one family are variants, and share one prior weight in a comparison."""
        return self.name

    def facets(self) -> dict[str, str]:
        """Further ways to group models, such as `{"competition": "yes"}`."""
        return {}

    def likelihood(self, data: Data, space: Space) -> Callable[[Values], Array]:
        """The total log-likelihood, (n,), as a function. Override it to prepare a faster one."""

        def terms(values: Values) -> Array:
            return np.hstack(list(self.pointwise(values, data).values()))

        # Found once, so that a NaN on an observed trial is never taken for a blank.
        observed = ~np.isnan(terms(space.prior_values(PROBES))).all(axis=0)

        def total(values: Values) -> Array:
            parts = terms(values)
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

    def advice(self, finding: str, data: Data, values: Values) -> str:
        """What to try about a finding of `adequacy.csv`, if the model knows best."""
        return ""

    def defined(self, values: Values, data: Data) -> Array:
        """Which parameter sets these stimuli allow, (n,). The prior is cut to them."""
        return np.ones(len(values.matrix), bool)

    def example(self, data: Data) -> dict[str, Any]:
        """Plausible values to simulate with. By default, the middle of the prior."""
        space = self.space(data)
        middle = np.median(space.sample_prior(np.random.default_rng(0), 4001), axis=0)
        return space.row(space.constrain(middle[None]))

    def embed(self, other: "Model[Any]", values: Mapping[str, Any]) -> dict[str, Any] | None:
        """If this model contains `other`, its values that act as `other` does at `values`."""
        return None

    @property
    def free_terms(self) -> tuple[str, ...]:
        """The terms that have a neutral value, and are estimated."""
        return ()

    def freeing(self, names: Iterable[str]) -> Self:
        """A copy with each of these terms free, if the model can use it and it is not fixed."""
        return self

    def space(self, data: Data) -> Space:
        """The parameters for this subject, with the user's priors and fixed values."""
        require_initialised(self)
        own = Space(self._all_parameters(data), self.idle_parameters, self.label)
        parameters = dict(own.parameters)
        for name in own.used([*self.free, *self.priors, *self.fixed]):
            if name in self.priors:
                parameters[name] = parameters[name].with_prior(self.priors[name])
            elif name in self.fixed:
                parameters[name] = parameters[name].fixed_at(self.fixed[name])
            else:
                parameters[name] = replace(parameters[name], fixed=None, hidden=False)
        return Space(list(parameters.values()), self.idle_parameters, self.label)

    def _all_parameters(self, data: Data) -> Sequence[Parameter]:
        """`parameters`, and any that a base class adds to them."""
        self._require_data(data)
        return self.parameters(data)

    def _require_data(self, data: Data) -> None:
        if self.task and type(data) is not self.task.data:
            raise InputError(
                f"{type(self).__name__} needs one subject's {self.task.data.__name__}, such as "
                f"subjects['s1'] from its task's reader, not {type(data).__name__}."
            )
        if not self.reads_target and data.needs_target:
            raise InputError(
                f"{type(self).__name__} would learn answers that people were never shown. For "
                "right/wrong feedback, learn from data.target in place of data.feedback, let "
                "respond learn from its own choices, and set reads_target = True."
            )
        if not self.reads_nominal and any(getattr(data, "levels", ())):
            raise InputError(
                f"{type(self).__name__} would take the values of a nominal feature for numbers in "
                "order. Use AARM, ALCOVE or the GCM, or give each value a column of 0 and 1."
            )
        if any(data.array(name) is None for name in self.measures()):
            raise InputError(
                f"{type(self).__name__} scores columns that these data lack. Read them with "
                f"measures={self.measures()}."
            )

    def log_likelihood(self, parameters: Mapping[str, Any], data: Data) -> float:
        """The log-likelihood of one subject's data at parameters on their natural scale."""
        space = self.space(data)
        result = float(self.likelihood(data, space)(space.values(parameters))[0])
        if np.isnan(result):
            raise InputError(f"{self.name} is not defined at {dict(parameters)}.")
        return result

    def target(self, data: Data, *, threads: int | None = None) -> ModelTarget:
        """The posterior for one subject as a sampler sees it, by default on all cores."""
        space = self.space(data)
        if not space.names:
            raise InputError(
                f"{self.label} has no free parameter, so there is nothing to estimate. It can "
                "still be simulated, and compared with other models."
            )
        # Compiled code cannot call SciPy's densities.
        kernel = self.compiled(data, space) if space.all_priors_normal else None
        likelihood = self.likelihood(data, space)
        return ModelTarget(space, likelihood, kernel, threads or parallel.available())

    def __repr__(self) -> str:
        given = constructor_arguments(model_settings(self)).items()
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in given if v)})"


def require_initialised(model: Model[Any]) -> None:
    if not all(hasattr(model, name) for name in ("priors", "fixed")):
        raise InputError(
            f"The constructor of {type(model).__name__} must call super().__init__(), and pass "
            "on any priors and fixed values to it."
        )


def require_model(model: Model[Any]) -> None:
    require_kind("A model", model, Model, "ba.AARM('lasso') or ba.Decoy()")
    require_initialised(model)


def is_own_code(model: Model[Any]) -> bool:
    """Whether a user wrote the model, and so may have edited it since a run was stored."""
    return not type(model).__module__.startswith("bayes_aarm.")


def model_settings(model: Model[Any]) -> dict[str, Any]:
    """The class and the arguments that make this model again, as JSON values."""
    priors = {name: prior.exactly() for name, prior in model.priors.items()}
    settings = {"class": type(model).__name__, **model.options(), "priors": priors}
    # A user's class may have the name of a built-in one.
    unusual = {"free": list(model.free), "own_code": is_own_code(model), "times": model.times}
    settings |= {"fixed": model.fixed, "defaults": model.defaults}
    return settings | {key: value for key, value in unusual.items() if value}


def constructor_arguments(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Of `model_settings`. Empty priors and values are left out, as a class may not take them."""
    empty = [key for key in ("priors", "fixed") if not settings.get(key)]
    return {k: v for k, v in settings.items() if k not in ("class", "own_code", "defaults", *empty)}
