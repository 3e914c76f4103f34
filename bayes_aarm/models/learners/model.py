"""What all learning models share: everything but the learning rule."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from bayes_aarm.core.model import PROBES, Model
from bayes_aarm.core.parameters import Parameter, Space, Values
from bayes_aarm.core.sequences import by_sequence, join_series
from bayes_aarm.models.learners import kernel, rule_kernel, rules
from bayes_aarm.models.learners.batches import Batches
from bayes_aarm.observations import BUILT_IN, links
from bayes_aarm.observations.base import Latent, Observation
from bayes_aarm.observations.times import Race, race_of
from samplers.base.errors import InputError
from samplers.base.target import Array, Compiled

_USUALLY_FREE = ("nu", "gaze_perseveration")
"""The terms that most people's data need. See docs/models/observations.md."""


class Learner(Model[Any]):
    """A learning rule for a task of your own. Set `task`, and write `parameters` and `learn`.

    The library compiles `learn`, and adds the observations, simulation and predictions.

    Args:
        times: `lognormal-race` or `racing-diffusion`, to score response times with the choices.

    The other arguments are those of `Model`.

    **Writing `learn`.**

    - A parameter arrives as a float, or with `labels` as a vector. Write `lambda_` for `lambda`.
      Any other name is an attribute of the model.
    - The names `theta`, `lapse`, `gaze_lag`, `gaze_lapse`, `gaze_perseveration`, `nu`, `looks`,
      `precision` and those of a race belong to the observations.
    - It may use what Numba supports, and call your other plain functions. It must draw no random
      numbers. A compile error names your file and line, and every index is checked.
    - In a simulation, `chosen.on(t)` is the learner's own choice, so row `t` of `log_choice` must
      come from earlier trials alone.
    - It is compiled once in each process, and again if it or a constant that it reads has changed.
      It works from a notebook, and is sent to workers by value. A subclass of a built-in model that
      has its own `learn` runs that, and not the tuned kernel.

    **Making it fast.** A rule runs on eight parameter sets at once if whatever depends on the
    parameters meets three conditions. Any other rule gives the same results more slowly.

    - It goes only through `+ - * / **`, `abs`, `max` and `min` of two values, `exp`, `log` and
      `sqrt`, one number at a time.
    - It is kept in variables, or in arrays from `np.zeros`, `np.ones`, `np.empty` or `np.full`
      without a `dtype`. Give a `dtype` to an array that you compare, such as stored stimuli.
    - It is never compared or used as an index. Write `max(x, 0)` for `x if x > 0 else 0`.
    """

    observations: ClassVar[tuple[Observation, ...]] = (BUILT_IN["choices"],)
    unused_terms: ClassVar[tuple[str, ...]] = ("scaling",)
    """The terms of its observations that this model does without."""
    free_by_default: ClassVar[tuple[str, ...]] = ()
    """Terms that it cannot do without, such as `gaze_lapse` where attention can reach 0."""
    given: ClassVar[tuple[str, ...]] = ("features", "chosen", "log_choice")
    """What the first arguments of `learn` are. The others are named for parameters."""
    learn: ClassVar[Callable[..., Any]]
    """A static method, in plain loops. It fills in each trial's row of `log_choice` (T, K), up to
    a constant. `chosen.on(t)` then gives that trial's choice, or -1 for a blank.
    """
    fixation_link, reads_target = "power", True
    terms: ClassVar[dict[str, Parameter]]
    """The parameters that the observations add."""
    _needs: ClassVar[dict[str, list[Observation]]]
    """For each of those, the observations of which the data must have one."""

    def __init__(
        self,
        *,
        times: str | None = None,
        priors: Mapping[str, str] | None = None,
        fixed: Mapping[str, Any] | None = None,
        free: Iterable[str] | None = None,
    ) -> None:
        super().__init__(priors=priors, fixed=fixed, free=free)
        if race := race_of(times):
            if race.kind in (each.kind for each in self.observations):
                raise InputError(f"{type(self).__name__} scores times already. Leave out --times.")
            own = (race if each.field == race.field else each for each in self.observations)
            self.times, self.observations = times, tuple(own)  # type: ignore[misc]

    @property
    def _race(self) -> Race | None:
        return race_of(self.times)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        gaze: list[Observation] = [o for o in cls.observations if isinstance(o, links.Gaze)]
        listed = [(links.THETA, gaze), *((p, [BUILT_IN["choices"]]) for p in links.CHOICE_TERMS)]
        listed += [(p, gaze) for p in links.GAZE_TERMS]
        listed += [(p, [each]) for each in cls.observations for p in each.parameters]
        idle = [p.name for p, needs in listed if needs and p not in links.CHOICE_TERMS]
        listed = [(p, needs) for p, needs in listed if needs and p.name not in cls.unused_terms]
        cls.terms = {p.name: p for p, _ in listed}
        cls._needs = {p.name: needs for p, needs in listed}
        cls.idle_parameters = tuple(dict.fromkeys([*cls.idle_parameters, *idle]))
        if "learn" in vars(cls) and "_rule" not in vars(cls):
            # A tuned kernel and its flags belong to the `learn` that was written beside them.
            cls._rule = Learner._rule  # type: ignore[method-assign]
            cls._plain = Learner._plain  # type: ignore[method-assign]
            cls.reads_nominal = False
            if "flags" not in vars(cls):
                cls.flag_meanings = {}

    def _library_defaults(self) -> dict[str, Any]:
        usual = super()._library_defaults()
        priors = {name: p.prior.exactly() for name, p in self.terms.items()}
        priors |= self._race.default_priors() if self._race else {}
        free = [name for name in _USUALLY_FREE if name in self.terms]
        return usual | {"priors": priors | usual["priors"], "free": free}

    @property
    def _neutral(self) -> dict[str, float]:
        return {name: p.neutral for name, p in self.terms.items() if p.neutral is not None}

    @property
    def _usually_free(self) -> set[str]:
        """`nu` fixed at 1 asks for the multinomial, in which trials are independent too."""
        off = _USUALLY_FREE if self.fixed.get("nu") == 1 else ()
        return {*self.defaults["free"]} - {*self.fixed, *off}

    @property
    def free_terms(self) -> tuple[str, ...]:
        freed = {*self.free, *self.priors, *self.free_by_default, *self._usually_free}
        return tuple(name for name in self._neutral if name in freed - self.fixed.keys())

    def freeing(self, names: Iterable[str]) -> Self:
        wanted, model = {*names} - self.fixed.keys() - {*self.free_terms}, copy(self)
        model.free = (*self.free, *(name for name in self._neutral if name in wanted))
        return model

    def describe(self, data: Any) -> str:
        return self.name + self._describe_terms(data)

    def likelihood(self, data: Any, space: Space) -> Callable[[Values], Array]:
        usual = self._batches(data, space)
        unused = [*space.places.keys() & self._neutral.keys() - self._terms_in_use()]
        columns = np.array([space.places[name] for name in unused], int)
        neutral = np.array([self._neutral[name] for name in unused])

        def total(values: Values) -> Array:
            # A caller may give a value for a term that the model leaves out.
            differs = np.count_nonzero(values.matrix.take(columns, axis=1) != neutral)
            return (self._batches(data, values) if differs else usual).log_likelihood(values)

        return total

    def compiled(self, data: Any, space: Space) -> Compiled | None:
        return self._batches(data, space).compiled

    def latent(self, values: Values, data: Any) -> Latent:
        """Choice probabilities, gaze shares and attention for each parameter set and trial."""
        return self._batches(data, values).latent(values)

    def pointwise(self, values: Values, data: Any) -> dict[str, Array]:
        parts = self._batches(data, values).pointwise(values)
        if len(values.matrix) >= PROBES and all(np.isnan(part).all() for part in parts.values()):
            self._explain_nan(values, data)
        return parts

    def plain_pointwise(self, values: Values, data: Any) -> dict[str, Array]:
        """As `pointwise`, with nothing compiled. It is slow, and is there to check the other."""
        parts = by_sequence(lambda v, d: self._batches(d, v).plain_pointwise(v), values, data)
        return join_series(data, parts)

    def respond(self, values: Values, data: Any, rng: np.random.Generator) -> list[Any]:
        chooser = next((o for o in self.observations if o.field == "choice"), BUILT_IN["choices"])
        if data.follows_choices or rules.takes(self, "chosen", values):
            runs = (self._choose(chooser, one, data, rng) for one in values.batches(1))
            made, parts = zip(*runs, strict=True)
            latent = Latent(*map(np.concatenate, zip(*parts, strict=True)))
            drawn = {name: np.concatenate([each[name] for each in made]) for name in made[0]}
        else:
            latent = self._defined_latent(values, data)
            drawn = chooser.responses(latent, values, data, rng)
        times = drawn.pop("rt", [None] * len(values.matrix))
        for each in self.observations:
            if each is not chooser and each.of(data) is not None:
                drawn |= each.responses(latent, values, data, rng)
        return [
            data.with_arrays({name: array[row] for name, array in drawn.items()}, rt=rt)
            for row, rt in enumerate(times)
        ]

    def _defined_latent(self, values: Values, data: Any) -> Latent:
        latent = self.latent(values, data)
        if (undefined := np.isnan(latent.log_choice).any(axis=(1, 2))).any():
            self._explain_nan(values.take(np.flatnonzero(undefined)), data)
            raise InputError(f"{self.name} is not defined at these values.")
        return latent

    def _choose(
        self, chooser: Observation, one: Values, data: Any, rng: np.random.Generator
    ) -> tuple[dict[str, Array], Latent]:
        """One learner, who learns from their own choices.

        The rule is run again on the choices that it last made, with the same random numbers, until
        none changes. Each pass settles at least one more trial, and most settle dozens. The result
        is exactly that of drawing trial by trial, and no rule has to know how choices are drawn.
        """
        seed, guess = rng.integers(2**63), data
        for _ in range(len(data) + 1):
            latent = self._defined_latent(one, guess)
            drawn = chooser.responses(latent, one, data, np.random.default_rng(seed))
            if np.array_equal(drawn["choice"][0], guess.choice):
                return drawn, latent
            guess = replace(data, choice=drawn["choice"][0])
        raise InputError(
            f"The learn of {self.name} uses a trial's own choice or feedback to predict it. Each "
            "row of log_choice must come from earlier trials alone."
        )

    def predictions(self, values: Values, data: Any) -> dict[str, Array]:
        latent = self.latent(values, data)
        if self._race:
            latent = latent._replace(log_choice=self._race.log_choice(latent, values, data))
        return self._predictions(latent, data)

    def caveats(self, data: Any) -> list[str]:
        return self._race.caveats(data) if self._race else []

    def _predictions(self, latent: Latent, data: Any) -> dict[str, Array]:
        choice = np.exp(latent.log_choice)
        return {f"p_choice[{name}]": choice[..., c] for c, name in enumerate(data.categories)}

    def flags(self, values: Values, data: Any) -> dict[str, Array]:
        if not self.flag_meanings:
            return {}
        raised = self._batches(data, values).run(values)[1:] > 0
        return dict(zip(self.flag_meanings, raised, strict=False))

    def example(self, data: Any) -> dict[str, Any]:
        """A term that nobody asked for is at its neutral value."""
        space, asked = self.space(data), {*self.free, *self.priors, *self.fixed}
        middle = super().example(data) if space.free else space.values({}).row(0)
        unasked = {*self.defaults["free"]} - asked
        return {p.name: p.neutral if p.name in unasked else middle[p.name] for p in space.shown}

    def embed(self, other: Model[Any], values: Mapping[str, Any]) -> dict[str, Any] | None:
        same_rule = type(other) is type(self) and other.options() == self.options()
        if not same_rule or not self._contains_terms(other):
            return None
        return self._with_neutral_terms(values)

    def _contains_terms(self, other: Any) -> bool:
        """Whether each of the other model's terms is free in this one, or fixed alike."""
        return (other.fixation_link, other.times) == (self.fixation_link, self.times) and all(
            name in self.free_terms
            or (
                name not in other.free_terms
                and self.fixed.get(name, neutral) == other.fixed.get(name, neutral)
            )
            for name, neutral in self._neutral.items()
        )

    def _with_neutral_terms(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self._neutral[name] for name in self.free_terms} | dict(values)

    def _terms_for(self, data: Any) -> list[str]:
        return [n for n, needs in self._needs.items() if any(o.of(data) is not None for o in needs)]

    def _terms_in_use(self) -> set[str]:
        moved = {n for n, neutral in self._neutral.items() if self.fixed.get(n, neutral) != neutral}
        return {*self.free_terms, *moved}

    def _all_parameters(self, data: Any) -> Sequence[Parameter]:
        self._require_data(data)
        own = self.parameters(data)
        if not isinstance(own, list | tuple):
            return own  # `Space` says what is wrong with it.
        if taken := [p.name for p in own if isinstance(p, Parameter) and p.name in self.terms]:
            raise InputError(
                f"{self.name} cannot have a parameter called {taken[0]}: the library adds that one "
                "to every such model. Give yours another name."
            )
        added, free = [], {*self.free_by_default, *self._usually_free}
        for name in self._terms_for(data):
            p = replace(self.terms[name], prior=self.default_prior(name))
            unused = p.neutral is not None and name not in free
            added.append(replace(p, fixed=(self._neutral[name],), hidden=True) if unused else p)
        timing = self._race.parameters_for(data, self.defaults["priors"]) if self._race else []
        return [*own, *added, *(p for p in timing if p.name not in self.unused_terms)]

    def _describe_terms(self, data: Any) -> str:
        idle = {"theta", *self._neutral} - self._terms_in_use()
        ours = [f"{self.terms[n].meaning} ({n})" for n in self._terms_for(data) if n not in idle]
        said = f", with observation terms that are bayes-aarm's own: {', '.join(ours)}" * bool(ours)
        return said + (self._race.describe(data) if self._race else "")

    def _explain_nan(self, values: Values, data: Any) -> None:
        if type(self)._rule is Learner._rule:
            rules.require_numbers(self, values.row(0), data)

    def _plain(self, parameters: Mapping[str, Any], data: Any) -> Latent:
        return links.latent(*rules.run(self, parameters, data), parameters, self.fixation_link)

    def _rule(self, data: Any, places: Mapping[str, Any], active: Collection[str]) -> kernel.Rule:
        """`learn` as the kernel runs it. A built-in model gives a tuned version instead."""
        return rule_kernel.rule(self, data, places)

    def _batches(self, data: Any, given: Space | Values) -> Batches:
        active = self._terms_in_use()
        if isinstance(given, Values):
            active |= {n for n, v in self._neutral.items() if n in given and np.any(given[n] != v)}
        rule, link = self._rule(data, given.places, active), self.fixation_link
        return Batches(rule, self._plain, self.observations, data, given.places, active, link)
