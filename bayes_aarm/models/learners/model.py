"""What all category-learning models share: everything but the learning rule."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bayes_aarm.core.data import BLANK
from bayes_aarm.core.model import PROBES, Model
from bayes_aarm.core.parameters import Parameter, Space, Values
from bayes_aarm.core.sequences import join_series
from bayes_aarm.models.learners import rules
from bayes_aarm.observations import responses
from bayes_aarm.observations.terms import LINKS, NEUTRAL, TERMS, Path, by_kind, path, scores
from bayes_aarm.tasks.category.trials import Trials
from samplers.base.errors import InputError, require_one_of
from samplers.base.target import Array, Compiled

if TYPE_CHECKING:
    from bayes_aarm.models.learners.kernel import Rule
    from bayes_aarm.models.learners.learners import Learners

MOST_FIXATIONS = 5000
"""On one trial, with `nu`, whose cost can grow with the square of this."""


class CategoryModel(Model[Trials]):
    """A learning rule. Subclass it and write `parameters` and `learn`.

    The library compiles `learn`, and adds the observation terms, simulation and predictions.

    Args:
        fixation_link: How attention becomes gaze: `power` or `softmax`.
        priors: Replacements by parameter name, such as `{"theta": "normal(0, 0.5)"}`.
        fixed: Values on the natural scale by parameter name, such as `{"lapse": 0.02}`.
        free: Parameters to estimate that are fixed by default, such as `["nu", "gaze_lag"]`.
    """

    terms: ClassVar[tuple[str, ...]] = tuple(name for name in TERMS if name != "scaling")
    """The parameters of the observation terms that this model can use."""
    free_by_default: ClassVar[tuple[str, ...]] = ()
    """Terms that it cannot do without, such as `gaze_lapse` where attention can reach 0."""
    learn: ClassVar[Callable[..., Any]]
    """A static method of `(features, feedback, log_choice, attention, ...)`, in plain loops.

    `features` is (T, D), and `feedback` (T,) is a category or -1. It fills in each trial's row of
    `log_choice` (T, K), up to a constant, and of `attention` (T, D), from before that trial's
    feedback. Both start as zeros. Further arguments are named for parameters or attributes.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        gaze = ["theta", *(name for name in cls.terms if "choice" not in TERMS[name].needs)]
        cls.idle_parameters = tuple(dict.fromkeys([*cls.idle_parameters, *gaze]))
        if "learn" in vars(cls) and "_rule" not in vars(cls):
            # A tuned kernel and its flags belong to the `learn` that was written beside them.
            cls._rule = CategoryModel._rule  # type: ignore[method-assign]
            cls._plain_path = CategoryModel._plain_path  # type: ignore[method-assign]
            if "flags" not in vars(cls):
                cls.flag_meanings = {}

    def __init__(
        self,
        fixation_link: str = "power",
        *,
        priors: Mapping[str, str] | None = None,
        fixed: Mapping[str, Any] | None = None,
        free: Iterable[str] | None = None,
    ) -> None:
        super().__init__(priors=priors, fixed=fixed, free=free)
        require_one_of("fixation link", fixation_link, LINKS)
        self.fixation_link = fixation_link

    @property
    def label(self) -> str:
        return self.name if self.fixation_link == "power" else f"{self.name}/{self.fixation_link}"

    @property
    def free_terms(self) -> tuple[str, ...]:
        """The terms that have a neutral value, and are estimated."""
        freed = {*self.free, *self.priors, *self.free_by_default} - self.fixed.keys()
        return tuple(name for name in self.terms if name in NEUTRAL and name in freed)

    def freeing(self, names: Iterable[str]) -> Self:
        """A copy with each of these terms free, if the model can use it and it is not fixed."""
        usable = {*names} & {*self.terms} & NEUTRAL.keys() - self.fixed.keys() - {*self.free_terms}
        model = copy(self)
        model.free = (*self.free, *(name for name in self.terms if name in usable))
        return model

    def options(self) -> dict[str, Any]:
        return {} if self.fixation_link == "power" else {"fixation_link": self.fixation_link}

    def describe(self, data: Trials) -> str:
        return f"{self.name}, with {self._describe_terms(data)}"

    def likelihood(self, data: Trials, space: Space) -> Callable[[Values], Array]:
        usual = self._learners(data, space)
        hidden = [p.name for p in space.parameters.values() if p.hidden and p.name in NEUTRAL]
        columns, neutral = [space.places[n] for n in hidden], [NEUTRAL[n] for n in hidden]
        moved = (np.array(columns, int), np.array(neutral))

        def total(values: Values) -> Array:
            # A caller may give a value for a term that the model leaves out.
            differs = np.count_nonzero(values.matrix.take(moved[0], axis=1) != moved[1])
            return (self._learners(data, values) if differs else usual).log_likelihood(values)

        return total

    def compiled(self, data: Trials, space: Space) -> Compiled | None:
        return self._learners(data, space).compiled

    def paths(self, values: Values, data: Trials) -> Path:
        """Choice probabilities, gaze shares and attention for each parameter set and trial."""
        return self._learners(data, values).paths(values)

    def pointwise(self, values: Values, data: Trials) -> dict[str, Array]:
        parts = self._learners(data, values).pointwise(values)
        if len(values.matrix) >= PROBES and all(np.isnan(part).all() for part in parts.values()):
            self._explain_nan(values, data)
        return parts

    def plain_pointwise(self, values: Values, data: Trials) -> dict[str, Array]:
        """As `pointwise`, with nothing compiled. It is slow, and is there to check the other."""
        parts = []
        for own in data.sequences():
            rows = map(values.row, range(len(values.matrix)))
            found = np.array([scores(self._plain_path(row, own), row, own) for row in rows])
            parts.append(by_kind(found[:, 0], found[:, 1], own))
        return join_series(data, parts)

    def respond(self, values: Values, data: Trials, rng: np.random.Generator) -> list[Trials]:
        # Learning depends on stimuli and feedback alone, so responses can be drawn afterwards.
        learned = self.paths(values, data)
        if (undefined := np.isnan(learned.log_choice).any(axis=(1, 2))).any():
            self._explain_nan(values.take(np.flatnonzero(undefined)), data)
            raise InputError(f"{self.name} is not defined at these values.")
        return responses.draw(learned, values, data, rng)

    def predictions(self, values: Values, data: Trials) -> dict[str, Array]:
        learned = self.paths(values, data)
        choice = np.exp(learned.log_choice)
        correct = choice[:, np.arange(len(data)), data.feedback]
        columns = {"p_correct": np.where(data.feedback != BLANK, correct, np.nan)}
        columns |= {f"p_choice[{name}]": choice[..., c] for c, name in enumerate(data.categories)}
        share = "fixation_share" if data.dwell is None else "gaze_share"
        for j, name in enumerate(data.feature_names):
            columns[f"attention[{name}]"] = learned.attention[..., j]
            if data.gaze is not None:
                columns[f"{share}[{name}]"] = np.exp(learned.log_fixation_share[..., j])
        return columns | {"attention_total": learned.attention.sum(axis=2)}

    def latent_curves(self, values: Values, data: Trials) -> dict[str, dict[str, Array]]:
        attention = self.paths(values, data).attention
        curves = {name: attention[..., j] for j, name in enumerate(data.feature_names)}
        return {
            "Attention": curves | ({} if "total" in curves else {"total": attention.sum(axis=2)})
        }

    def flags(self, values: Values, data: Trials) -> dict[str, Array]:
        if not self.flag_meanings:
            return {}
        raised = self._learners(data, values).run(values)[1:] > 0
        return dict(zip(self.flag_meanings, raised, strict=False))

    def example(self, data: Trials) -> dict[str, Any]:
        space = self.space(data)
        middle = super().example(data) if space.free else space.values({}).row(0)
        return {p.name: middle[p.name] for p in space.shown}

    def embed(self, other: Model[Any], values: Mapping[str, Any]) -> dict[str, Any] | None:
        same_rule = type(other) is type(self) and other.options() == self.options()
        if not same_rule or not self._contains_terms(other):
            return None
        return self._with_neutral_terms(values)

    def _contains_terms(self, other: Any) -> bool:
        """Whether each of the other model's terms is free in this one, or fixed alike."""
        ours, theirs = (
            {
                name: None if name in m.free_terms else m.fixed.get(name, NEUTRAL[name])
                for name in NEUTRAL
            }
            for m in (self, other)
        )
        alike = all(value is None or value == theirs[name] for name, value in ours.items())
        return alike and other.fixation_link == self.fixation_link

    def _with_neutral_terms(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: NEUTRAL[name] for name in self.free_terms} | dict(values)

    def _require_trials(self, data: Trials) -> None:
        if not isinstance(data, Trials):
            raise InputError(
                f"{type(self).__name__} needs one subject's trials, such as "
                f"read_trials(path)['s1'], not {type(data).__name__}."
            )

    def _terms_for(self, data: Trials) -> list[str]:
        return [n for n in self.terms if any(getattr(data, f) is not None for f in TERMS[n].needs)]

    def _terms_in_use(self) -> set[str]:
        fixed = {name for name in NEUTRAL if self.fixed.get(name, NEUTRAL[name]) != NEUTRAL[name]}
        return {*self.free_terms, *fixed.intersection(self.terms)}

    def _all_parameters(self, data: Trials) -> Sequence[Parameter]:
        self._require_trials(data)
        own = self.parameters(data)
        if not isinstance(own, list | tuple):
            return own  # `Space` says what is wrong with it.
        if taken := [p.name for p in own if isinstance(p, Parameter) and p.name in self.terms]:
            raise InputError(
                f"{self.name} cannot have a parameter called {taken[0]}: the library adds that one "
                "to every category model. Give yours another name."
            )
        if data.dwell is not None and "nu" in self._terms_in_use():
            raise InputError("nu is for fixation counts. For dwell times, precision does its job.")
        added = [TERMS[name].parameter for name in self._terms_for(data)]
        freed = self.free_by_default
        return [
            *own,
            *(replace(p, fixed=None, hidden=False) if p.name in freed else p for p in added),
        ]

    def _describe_terms(self, data: Trials) -> str:
        measure = "fixations" if data.dwell is None else "dwell times"
        link = (
            "choices alone" if data.gaze is None else f"the {self.fixation_link} link for {measure}"
        )
        return link + self._describe_extras(data)

    def _describe_extras(self, data: Trials) -> str:
        in_use = {*self._terms_in_use(), "looks", "precision"}
        ours = [
            f"{TERMS[name].meaning} ({name})" for name in self._terms_for(data) if name in in_use
        ]
        return (
            f", with observation terms that are bayes-aarm's own: {', '.join(ours)}" if ours else ""
        )

    def _explain_nan(self, values: Values, data: Trials) -> None:
        if type(self)._rule is CategoryModel._rule:
            rules.require_numbers(self, values.row(0), data)

    def _plain_path(self, parameters: Mapping[str, Any], data: Trials) -> Path:
        log_choice, log_attention = rules.run(self, parameters, data)
        return path(log_choice, log_attention, parameters, self.fixation_link)

    def _rule(self, data: Trials, places: Mapping[str, Any], active: Collection[str]) -> "Rule":
        """`learn` as the kernel runs it. A built-in model gives a tuned version instead."""
        from bayes_aarm.models.learners import rule_kernel  # Loads Numba.

        return rule_kernel.rule(self, data, places)

    def _learners(self, data: Trials, given: Space | Values) -> "Learners":
        from bayes_aarm.models.learners.learners import Learners  # Loads Numba.

        active = self._terms_in_use()
        if isinstance(given, Values):
            active |= {n for n in NEUTRAL if n in given and np.any(given[n] != NEUTRAL[n])}
        most = 0 if data.fixations is None else data.fixations.sum(axis=1).max()
        if "nu" in active and most > MOST_FIXATIONS:
            raise InputError(
                f"Subject {data.subject} has a trial with {most:,.0f} fixations, and the limit "
                f"with nu is {MOST_FIXATIONS:,}. If these are times, name them with --dwell."
            )
        rule = self._rule(data, given.places, active)
        return Learners(rule, self._plain_path, data, given.places, active, self.fixation_link)
