"""What all category-learning models share: everything but the learning rule."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_aarm.category import terms
from bayes_aarm.category.trials import Trials
from bayes_aarm.core.data import BLANK
from bayes_aarm.core.model import Model
from bayes_aarm.core.parameters import Space, Values
from samplers.base.errors import InputError, require_one_of
from samplers.base.target import Array, Compiled

if TYPE_CHECKING:
    from bayes_aarm.category.kernel import Rule
    from bayes_aarm.category.learners import Learners


class CategoryModel(Model[Trials]):
    """A learning rule, which gives choice probabilities and attention before each trial."""

    idle_parameters = ("theta",)

    def __init__(self, fixation_link: str = "power", **settings: Any) -> None:
        super().__init__(**settings)
        require_one_of("fixation link", fixation_link, terms.LINKS)
        self.fixation_link = fixation_link

    @abstractmethod
    def _plain_path(self, parameters: Mapping[str, Any], data: Trials) -> terms.Path: ...

    @abstractmethod
    def _rule(self, data: Trials, places: Mapping[str, int | slice]) -> "Rule": ...

    def likelihood(self, data: Trials, space: Space) -> Callable[[Values], Array]:
        return self._learners(data, space.places).log_likelihood

    def compiled(self, data: Trials, space: Space) -> Compiled | None:
        return self._learners(data, space.places).compiled

    def paths(self, values: Values, data: Trials) -> terms.Path:
        """Choice probabilities, fixation shares and attention for each parameter set and trial."""
        return self._learners(data, values.places).paths(values)

    def pointwise(self, values: Values, data: Trials) -> dict[str, Array]:
        return terms.pointwise(self.paths(values, data), data)

    def respond(self, values: Values, data: Trials, rng: np.random.Generator) -> list[Trials]:
        # Learning depends on stimuli and feedback alone, so responses can be drawn afterwards.
        path = self.paths(values, data)
        if np.isnan(path.log_choice).any():
            raise InputError(f"{self.name} is not defined at these values.")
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

    def _learners(self, data: Trials, places: Mapping[str, int | slice]) -> "Learners":
        from bayes_aarm.category.learners import Learners  # Loads Numba.

        rule = self._rule(data, places)
        return Learners(rule, self._plain_path, data, places, self.fixation_link)
