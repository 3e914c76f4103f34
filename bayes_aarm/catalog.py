"""The tasks and their models by name. Only this file knows which there are."""

import inspect
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, NamedTuple

from numpy.random import Generator

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import Model, constructor_arguments
from bayes_aarm.core.subjects import Subjects
from bayes_aarm.io.sheets import Source
from bayes_aarm.io.table import MissingColumns
from bayes_aarm.models.aarm.model import AARM
from bayes_aarm.models.aarm.variants import VARIANTS
from bayes_aarm.models.decoy.model import MODELS, PAPER_MODELS, Decoy
from bayes_aarm.models.learners.model import CategoryModel
from bayes_aarm.models.rivals.alcove import ALCOVE
from bayes_aarm.models.rivals.gcm import GCM
from bayes_aarm.models.rivals.guessing import Guessing
from bayes_aarm.models.rivals.prototype import Prototype
from bayes_aarm.models.rivals.sustain import SUSTAIN
from bayes_aarm.tasks.category import designs
from bayes_aarm.tasks.category.reader import read_trials
from bayes_aarm.tasks.category.trials import Trials
from bayes_aarm.tasks.decoy.choices import Choices
from bayes_aarm.tasks.decoy.influence import grid_design
from bayes_aarm.tasks.decoy.reader import read_choices
from samplers.base.errors import InputError, require_one_of


class Task(NamedTuple):
    data: type[Dataset]
    read: Callable[..., Subjects[Any]]
    designs: Mapping[str, tuple[Callable[[int, Generator], Any], int]]
    base: type
    """What the task's models derive from."""
    models: Mapping[str, Any]
    """Classes by name. One with several names takes the name as its first argument."""
    default: str
    compared: Collection[str]
    """The models of a comparison that names none."""
    compared_memories: tuple[str | None, ...] = (None,)


TASKS = (
    Task(
        Trials,
        read_trials,
        designs.DESIGNS,
        CategoryModel,
        {
            **dict.fromkeys(VARIANTS, AARM),
            "alcove": ALCOVE,
            "sustain": SUSTAIN,
            "gcm": GCM,
            "prototype": Prototype,
            "guessing": Guessing,
        },
        "competitive-lasso",
        VARIANTS,
        ("none", "primacy", "recency", "both"),
    ),
    Task(
        Choices,
        read_choices,
        {
            "decoy-grid": (partial(grid_design, True), 1000),
            "decoy-grid-first-choices": (partial(grid_design, False), 1000),
        },
        Decoy,
        dict.fromkeys(MODELS, Decoy),
        "adaptive-gain",
        PAPER_MODELS,
    ),
)
_CLASSES = {model.__name__: model for task in TASKS for model in task.models.values()}


def task_of(name: str) -> Task:
    require_one_of("model", name, [known for task in TASKS for known in task.models])
    return next(task for task in TASKS if name in task.models)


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
    models = task_of(name).models
    first = [name] if list(models.values()).count(models[name]) > 1 else []
    return call_with_given(models[name], name, options, *first)


def read(
    source: Source, model: str | None, options: Mapping[str, Any]
) -> tuple[Subjects[Any], Task]:
    """Read for a model's task, or else for the first task whose columns are there."""
    given = {name for name, value in options.items() if value is not None}
    suited = [task for task in TASKS if given <= inspect.signature(task.read).parameters.keys()]
    errors = []
    for task in [task_of(model)] if model else suited or TASKS:
        try:
            return call_with_given(task.read, model or task.default, options, source), task
        except MissingColumns as error:
            errors.append(error)
    raise min(errors, key=lambda error: len(str(error).splitlines()))


def is_built_in(model: Model[Any]) -> bool:
    return type(model) in _CLASSES.values()


def restore_model(settings: Mapping[str, Any]) -> Model[Any]:
    """The built-in model whose `settings()` these are."""
    if not settings.get("own_code") and (model := _CLASSES.get(settings["class"])):
        return model(**constructor_arguments(settings))
    raise InputError(
        f"These results are of your own model, {settings['class']}, and files never hold code. "
        f"Pass it again, as --model FILE.py:{settings['class']} or in Python as model=..."
    )


def data_class(name: str) -> type[Dataset]:
    classes = {task.data.__name__: task.data for task in TASKS}
    require_one_of("kind of data", name, classes)
    return classes[name]
