"""Models from their names and options, and a study file as the objects that it describes."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bayes_aarm import catalog
from bayes_aarm.core.model import Model, require_model
from bayes_aarm.core.subjects import Subjects
from bayes_aarm.io.sheets import key
from bayes_aarm.io.study_file import GROUP, MODEL, READING, StudyFile, is_study
from bayes_aarm.pooling.formulas import predictors_in
from samplers.base.errors import InputError


@dataclass(frozen=True)
class Described:
    subjects: Subjects[Any]
    """With the predictors that the effects need."""
    model: Model[Any]
    group: dict[str, Any]
    """The keyword arguments of `fit_group`: effects, shared, correlated, hyperpriors, levels."""
    seed: int


def read_study(
    path: str | Path, *, model: str | Model[Any] | type[Model[Any]] | None = None
) -> Described:
    """The `subjects`, `model`, `group` and `seed` of a study file.

    Args:
        model: In place of the file's. A name or a class gets the file's priors and other
            settings, and a model that is already made is used as it is.

    **Keys.** An unknown key is an error, and paths start from the file's own folder.

    - `data` names the file. The arguments of `read_trials` and `read_choices` say how to read it,
      and `subjects` keeps only some people.
    - `model` and `memory` are one name, or a list for the commands that take several.
    - `priors`, `fixed`, `free`, `prior_set`, `fixation_link`, `shared_alpha0`, `nodes`, `ranking`
      and `times` go to the model.
    - `effects`, `levels`, `shared`, `correlated`, `hyperpriors` and `outsiders` go to a group's
      fit. Simulations do not take their true effects from here.
    - `seed` fixes the random numbers.

    **Flags beside a study file** never undo its rules for cleaning the data, and neither do the
    readers' arguments. To drop a rule, edit the file.

    - `--where`, `--exclude`, `--no-feedback`, `--no-response`, `--recode`, `--missing`,
      `--less-is-better` and `--free` add to the file's. Two new names for a choice are an error.
    - `--subject` chooses among the file's `subjects`.
    - `--column`, `--prior`, `--fix`, `--hyperprior` and `--levels` replace the entry that they
      name.
    - Any other flag replaces its key, and the command says so.
    """
    if not is_study(path):
        raise InputError(f"read_study takes a file that ends in .toml, not {path!r:.60}.")
    study = StudyFile.load(path)
    if model is None:
        model = _only(study, "model", study.built_in_models())
    group, options = study.part(GROUP), study.part(READING)
    needed = columns_of(group.get("effects", {}).values(), group.get("levels", {}))
    options["predictors"] = list(dict.fromkeys([*options.get("predictors", ()), *needed]))
    options = {key: value for key, value in options.items() if value or key == "fixations"}
    if model is not None and not isinstance(model, str | type):
        require_model(model)
    subjects, task = catalog.read(study.settings["data"], class_of(model), options)
    if not isinstance(model, Model):
        memory = _only(study, "memory", study.settings.get("memory", []))
        settings = study.part(MODEL) | {"memory": memory}
        model = make_model(model or catalog.TASKS[task].model, settings)
    chosen = subjects.select(study.settings.get("subjects", ()))
    return Described(chosen, model, group, study.settings.get("seed", 0))


def columns_of(formulas: Iterable[str], levels: Iterable[str]) -> list[str]:
    """The predictors to read for a group's effects, and for the factors with ordered levels."""
    return list({key(name): name for name in [*levels, *predictors_in(formulas)]}.values())


def class_of(model: Any) -> Any:
    """The class of a built-in model's name. Anything else stands for itself."""
    return catalog.model_class(model) if isinstance(model, str) else model


def arguments_of(model: str | type) -> set[str]:
    """Those of a constructor, and of its bases' if it passes others on to them."""
    found: set[str] = set()
    for kind in class_of(model).__mro__:
        if "__init__" in vars(kind):
            own = inspect.signature(kind).parameters
            found |= own.keys()
            if not any(p.kind is p.VAR_KEYWORD for p in own.values()):
                break
    return found


def make_model(model: str | type, options: Mapping[str, Any]) -> Model[Any]:
    """From a built-in model's name, or a user's class. Options that are empty are left out."""
    given = {name: value for name, value in options.items() if value}
    if isinstance(model, str):
        return catalog.make_model(model, **given)
    if unknown := sorted(given.keys() - arguments_of(model)):
        raise InputError(
            f"The constructor of {model.__name__} takes no {unknown[0]}, so that option cannot "
            "apply."
        )
    try:
        made: Model[Any] = model(**given)
    except TypeError as error:
        raise InputError(f"{model.__name__} could not be made: {error}") from error
    require_model(made)
    return made


def _only(study: StudyFile, key: str, listed: list[str]) -> str | None:
    if len(listed) > 1:
        raise InputError(
            f"{study.path} lists {', '.join(listed)} as its {key}, and read_study makes one model. "
            "Pass yours, as in model=ba.AARM('lasso', 'none')."
        )
    return next(iter(listed), None)
