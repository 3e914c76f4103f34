"""AARM behind the model interface."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bayes_aarm.aarm import plain, variants
from bayes_aarm.aarm.variants import LINKS, MEMORIES, PRIOR_SETS, VARIANTS
from bayes_aarm.category.trials import Trials
from bayes_aarm.core.data import BLANK
from bayes_aarm.core.model import Model
from bayes_aarm.core.parameters import Parameter, Space, Values
from samplers.base.errors import InputError, require_one_of
from samplers.base.target import Array, Compiled

if TYPE_CHECKING:
    from bayes_aarm.aarm.learners import Learners

# The supplement omits its recovery study's true values. These give curves like its Figure 12.
_EXAMPLE = {
    "theta": 0.8,
    "gamma0": 0.7,
    "alpha0": 0.3,
    "beta": 0.15,
    "lambda": 0.08,
    "kappa": 0.05,
    "eta": 0.2,
    "epsilon": 0.8,
    "epsilon_primacy": 0.8,
    "epsilon_recency": 0.8,
}


class AARM(Model[Trials]):
    """The Adaptive Attention Representation Model of choices and eye fixations.

    Args:
        variant: The constraint on attention: `unconstrained`, `competition`, `lasso`,
            `competitive-lasso`, `ridge`, `competitive-ridge`, `sum-to-one`, `norm-below-one` or
            `norm-above-one`.
        memory: `none`, `primacy`, `recency`, `both` or `separate`.
        fixation_link: `power` or `softmax`.
        prior_set: `default`, which follows the features' units, or `paper`.
        shared_alpha0: Use one starting attention for all features.
        priors: Replacements by name, such as `{"theta": "normal(0, 0.5)"}`. Giving `delta` a prior
            frees it in the variants where it is fixed at 1.
        fixed: Values by name, such as `{"eta": 0.2}`.
    """

    flag_meanings: ClassVar = {
        "runaway": "attention runs away to its upper clip",
        "clipped": "attention reaches any clip",
    }
    idle_parameters = ("theta",)

    def __init__(
        self,
        variant: str = "competitive-lasso",
        memory: str = "both",
        fixation_link: str = "power",
        *,
        prior_set: str = "default",
        shared_alpha0: bool = False,
        priors: Mapping[str, str] | None = None,
        fixed: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(priors=priors, fixed=fixed)
        require_one_of("AARM variant", variant, VARIANTS)
        require_one_of("memory", memory, MEMORIES)
        require_one_of("fixation link", fixation_link, LINKS)
        require_one_of("prior set", prior_set, PRIOR_SETS)
        self.variant, self.memory, self.fixation_link = variant, memory, fixation_link
        self.prior_set = prior_set
        self._constrained = "share0" in VARIANTS[variant]
        self.shared_alpha0 = shared_alpha0 and not self._constrained

    @property
    def name(self) -> str:
        return self.variant

    @property
    def label(self) -> str:
        unusual = ["softmax"] * (self.fixation_link == "softmax") + ["shared"] * self.shared_alpha0
        return "/".join([self.variant, self.memory, *unusual])

    def options(self) -> dict[str, Any]:
        names = ("variant", "memory", "fixation_link", "prior_set", "shared_alpha0")
        return {name: getattr(self, name) for name in names}

    def describe(self, data: Trials) -> str:
        link = (
            "choices alone"
            if data.fixations is None
            else f"the {self.fixation_link} link for fixations"
        )
        return (
            "the Adaptive Attention Representation Model (Galdo, Weichart, Sloutsky & Turner 2022, "
            f"Cognitive Psychology 138) as bayes-aarm implements it, with {self.variant} "
            "attention, "
            f"the memory setting '{self.memory}' and {link}"
        )

    def facets(self) -> dict[str, str]:
        own = VARIANTS[self.variant]
        penalty = "lasso" if "lambda" in own else "ridge" if "kappa" in own else "none"
        return {
            "memory": self.memory,
            "competition": "inhibition"
            if "beta" in own
            else "fixed norm"
            if self._constrained
            else "none",
            "regularisation": "fixed norm" if self._constrained else penalty,
        }

    def parameters(self, data: Trials) -> list[Parameter]:
        if not isinstance(data, Trials):
            raise InputError(
                "AARM needs one subject's trials, such as read_trials(path)['s1'], not "
                f"{type(data).__name__}."
            )
        if self._constrained and len(data.feature_names) < 2:
            raise InputError(
                f"{self.variant} shares attention out, so it needs two features or more."
            )
        return variants.parameters(
            data, self.variant, self.memory, self.fixation_link, self.prior_set, self.shared_alpha0
        )

    def likelihood(self, data: Trials, space: Space) -> Callable[[Values], Array]:
        return self._learners(data, space.places).log_likelihood

    def compiled(self, data: Trials, space: Space) -> Compiled | None:
        # Constrained variants prepare their shares in Python, and an η near 0 can need `plain`.
        if self._constrained or "eta" in self.priors or np.min(self.fixed.get("eta", 1)) < 1e-100:
            return None
        return self._learners(data, space.places).compiled

    def paths(self, values: Values, data: Trials) -> plain.Path:
        """Choice probabilities, fixation shares and attention for each parameter set and trial."""
        return self._learners(data, values.places).paths(values)

    def pointwise(self, values: Values, data: Trials) -> dict[str, Array]:
        path = self.paths(values, data)
        chosen = path.log_choice[:, np.arange(len(data)), data.choice]
        parts = {"choices": np.where(data.choice != BLANK, chosen, np.nan)}
        if data.fixations is not None:
            looked = np.sum(data.fixations * path.log_fixation_share, axis=2)
            looked += plain.log_multinomial_coefficient(data.fixations)
            parts["fixations"] = np.where(data.fixations.any(axis=1), looked, np.nan)
        return parts

    def respond(self, values: Values, data: Trials, rng: np.random.Generator) -> list[Trials]:
        # Learning depends on stimuli and feedback alone, so responses can be drawn afterwards.
        path = self.paths(values, data)
        if np.isnan(path.log_choice).any():
            raise InputError(
                f"{self.name} is not defined at these values: no exemplar has any strength."
            )
        choices = np.argmax(path.log_choice + rng.gumbel(size=path.log_choice.shape), axis=2)
        choices[:, data.choice == BLANK] = BLANK
        if data.fixations is None:
            return [replace(data, choice=choice) for choice in choices]
        shares = np.exp(path.log_fixation_share)
        totals = data.fixations.sum(axis=1).astype(int)
        counts = rng.multinomial(totals, shares / shares.sum(axis=2, keepdims=True))
        return [replace(data, choice=c, fixations=n) for c, n in zip(choices, counts, strict=True)]

    def predictions(self, values: Values, data: Trials) -> dict[str, Array]:
        path = self.paths(values, data)
        choice = np.exp(path.log_choice)
        correct = choice[:, np.arange(len(data)), data.feedback]
        columns = {"p_correct": np.where(data.feedback != BLANK, correct, np.nan)}
        columns |= {f"p_choice[{name}]": choice[..., c] for c, name in enumerate(data.categories)}
        for j, name in enumerate(data.feature_names):
            columns[f"attention[{name}]"] = path.attention[..., j]
            if data.fixations is not None:
                columns[f"fixation_share[{name}]"] = np.exp(path.log_fixation_share[..., j])
        return columns | {"attention_total": path.attention.sum(axis=2)}

    def latent_curves(self, values: Values, data: Trials) -> dict[str, dict[str, Array]]:
        attention = self.paths(values, data).attention
        curves = {name: attention[..., j] for j, name in enumerate(data.feature_names)}
        return {"Attention": curves | {"total": attention.sum(axis=2)}}

    def flags(self, values: Values, data: Trials) -> dict[str, Array]:
        lower, upper = self._learners(data, values.places).clips(values)
        return {"runaway": upper & (not self._constrained), "clipped": lower | upper}

    def example(self, data: Trials) -> dict[str, Any]:
        example = super().example(data)
        example |= {
            name: _EXAMPLE[name] for name in example.keys() & _EXAMPLE.keys() - self.fixed.keys()
        }
        if "beta" in example and "beta" not in self.fixed:  # With more rivals, it would run away.
            example["beta"] *= 2 / max(len(data.feature_names) - 1, 2)
        if self._constrained and "share0" not in self.fixed:
            example["share0"] = [1 / len(data.feature_names)] * len(data.feature_names)
        return example

    def embed(self, other: Model[Any], values: Mapping[str, Any]) -> dict[str, Any] | None:
        if not isinstance(other, AARM) or other.fixation_link != self.fixation_link:
            return None
        own, theirs = set(VARIANTS[self.variant]), set(VARIANTS[other.variant])
        if (
            not (theirs < own or other.variant == self.variant)
            or self.shared_alpha0 > other.shared_alpha0
        ):
            return None
        if other.memory not in ("none", self.memory) and self.memory != "separate":
            return None
        eta, primacy, recency = plain.memory_parameters(values, other.memory)
        neutral = {"beta": 0.0, "lambda": 0.0, "kappa": 0.0, "rho": 1.0, "eta": eta, "epsilon": 0.5}
        neutral |= {"epsilon_primacy": primacy, "epsilon_recency": recency}
        wanted = own | set(MEMORIES[self.memory])
        embedded = {name: neutral[name] for name in wanted & neutral.keys()} | dict(values)
        if "epsilon" not in wanted:
            embedded.pop("epsilon", None)
        return embedded

    def _learners(self, data: Trials, places: Mapping[str, int | slice]) -> "Learners":
        from bayes_aarm.aarm.learners import Learners  # Loads Numba.

        return Learners(data, dict(places), self.memory, self.fixation_link)
