"""What guessing scores, as the baseline of a comparison and of the verdict on fit."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bayes_aarm.core.data import BLANK, Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.core.parameters import Values
from bayes_aarm.inference.soundness import observed_trials
from bayes_aarm.models.learners.model import CategoryModel
from bayes_aarm.models.rivals.guessing import Guessing
from bayes_aarm.tasks.category.trials import Trials
from bayes_aarm.tasks.decoy.choices import Choices
from samplers.base.target import Array


def guesser(model: Model[Any]) -> Guessing:
    """Guessing, with the observation terms that `model` has and that it can use."""
    if not isinstance(model, CategoryModel):
        return Guessing()
    shared = Guessing.terms
    return Guessing(
        priors={name: prior.exactly() for name, prior in model.priors.items() if name in shared},
        fixed={name: value for name, value in model.fixed.items() if name in shared},
    ).freeing(model.free_terms)


def guessed(model: Model[Any], data: Dataset, values: Values) -> dict[str, Array]:
    """The log-likelihood of guessing by kind of observation, (n,), with `model`'s own terms."""
    n = len(values.matrix)
    if isinstance(data, Choices):
        answered, ranked = data.choice != BLANK, np.sum(data.second != BLANK)
        first = -np.log(data.available[answered].sum(axis=1)).sum()
        pairs = first + ranked * np.log(3 / 8)  # Three even pairs in place of one in three.
        return {"choices": np.full(n, first - ranked * np.log(2)), "pairs": np.full(n, pairs)}
    if not isinstance(data, Trials):
        return {}
    guessing = guesser(model)
    space = guessing.space(data)
    own = space.prior_values(n)
    for p in space.free:
        if p.name not in values:
            return {}
        own.matrix[:, space.places[p.name]] = values[p.name]
    return {kind: np.nansum(part, axis=1) for kind, part in guessing.pointwise(own, data).items()}


def with_same_terms(models: Mapping[str, Model[Any]]) -> dict[str, Model[Any]]:
    """Each observation term that is free in one category model, freed in all that can use it.

    Which learning rule wins depends on the terms, so no rule may win by having more of them.
    """
    rules = {label: model for label, model in models.items() if isinstance(model, CategoryModel)}
    terms = {name for model in rules.values() for name in model.free_terms}
    return {**models, **{label: model.freeing(terms) for label, model in rules.items()}}


def baseline(models: Mapping[str, Model[Any]], people: Iterable[Dataset]) -> Guessing | None:
    """The guesser to set these models against, if one scores the same observations."""
    first = next(iter(models.values()))
    found = guesser(next((m for m in models.values() if isinstance(m, CategoryModel)), first))
    alike = all(
        isinstance(data, Trials)
        and observed_trials(found, data).keys() == observed_trials(first, data).keys()
        for data in people
    )
    return found if alike else None
