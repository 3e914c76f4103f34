"""The model families by name. Only this file knows which families there are."""

import inspect
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, NamedTuple

from numpy.random import Generator

from bayes_aarm.aarm.model import AARM
from bayes_aarm.aarm.variants import VARIANTS
from bayes_aarm.category import designs
from bayes_aarm.category.reader import read_trials
from bayes_aarm.category.trials import Trials
from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model
from bayes_aarm.core.subjects import Subjects
from bayes_aarm.decoy.choices import Choices
from bayes_aarm.decoy.influence import grid_design
from bayes_aarm.decoy.model import MODELS, Decoy
from bayes_aarm.decoy.reader import read_choices
from bayes_aarm.reading.sheets import Source
from bayes_aarm.reading.table import MissingColumns
from samplers.base.errors import InputError, require_one_of


class Family(NamedTuple):
    model: Any
    """The class, whose first argument is one of `names`."""
    names: Collection[str]
    default: str
    data: type[Dataset]
    read: Callable[..., Subjects[Any]]
    designs: Mapping[str, tuple[Callable[[int, Generator], Any], int]]
    compared_memories: tuple[str | None, ...] = (None,)


FAMILIES = (
    Family(
        AARM,
        VARIANTS,
        "competitive-lasso",
        Trials,
        read_trials,
        designs.DESIGNS,
        ("none", "primacy", "recency", "both"),
    ),
    Family(
        Decoy,
        MODELS,
        "adaptive-gain",
        Choices,
        read_choices,
        {
            "decoy-grid": (partial(grid_design, True), 1000),
            "decoy-grid-first-choices": (partial(grid_design, False), 1000),
        },
    ),
)


def family_of(name: str) -> Family:
    require_one_of("model", name, [known for family in FAMILIES for known in family.names])
    return next(family for family in FAMILIES if name in family.names)


def call_with_given(
    function: Callable[..., Any], subject: str, options: Mapping[str, Any], *first: Any
) -> Any:
    """Call with the options that are not None, and refuse one that does not apply to `subject`."""
    given = {name: value for name, value in options.items() if value is not None}
    if unknown := sorted(given.keys() - inspect.signature(function).parameters.keys()):
        raise InputError(
            f"The option --{unknown[0].replace('_', '-')} does not apply to {subject}."
        )
    return function(*first, **given)


def make_model(name: str, **options: Any) -> Model[Any]:
    return call_with_given(family_of(name).model, name, options, name)


def read(
    source: Source, model: str | None, options: Mapping[str, Any]
) -> tuple[Subjects[Any], Family]:
    """Read for a model's family, or else for the first family whose columns are there."""
    given = {name for name, value in options.items() if value is not None}
    suited = [
        family for family in FAMILIES if given <= inspect.signature(family.read).parameters.keys()
    ]
    errors = []
    for family in [family_of(model)] if model else suited or FAMILIES:
        try:
            return call_with_given(family.read, model or family.default, options, source), family
        except MissingColumns as error:
            errors.append(error)
    raise min(errors, key=lambda error: len(str(error).splitlines()))


def is_built_in(model: Model[Any]) -> bool:
    return any(type(model) is family.model for family in FAMILIES)


def restore_model(settings: Mapping[str, Any]) -> Model[Any]:
    """The built-in model whose `settings()` these are."""
    for family in FAMILIES:
        if family.model.__name__ == settings["class"]:
            return family.model(
                **{name: value for name, value in settings.items() if name != "class"}
            )
    raise InputError(
        f"These draws are of your own model, {settings['class']}. Pass it as model=... in Python."
    )


def data_class(name: str) -> type[Dataset]:
    classes = {family.data.__name__: family.data for family in FAMILIES}
    require_one_of("kind of data", name, classes)
    return classes[name]
