"""A study file as the objects that it describes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bayes_aarm import catalog
from bayes_aarm.core.model import Model, require_model
from bayes_aarm.core.subjects import Subjects
from bayes_aarm.io.study_file import GROUP, MODEL, READING, StudyFile, is_study
from bayes_aarm.pooling.formulas import predictors_in
from samplers.base.errors import InputError


@dataclass(frozen=True)
class Described:
    subjects: Subjects[Any]
    """With the predictors that the effects need."""
    model: Model[Any]
    group: dict[str, Any]
    """The keyword arguments of `fit_group`: effects, shared, correlated and hyperpriors."""
    seed: int


def read_study(
    path: str | Path, *, model: str | Model[Any] | type[Model[Any]] | None = None
) -> Described:
    """The `subjects`, `model`, `group` and `seed` of a study file.

    Args:
        model: In place of the file's. A name or a class gets the file's priors and other
            settings, and a model that is already made is used as it is.
    """
    if not is_study(path):
        raise InputError(f"read_study takes a file that ends in .toml, not {path!r:.60}.")
    study = StudyFile.load(path)
    if model is None:
        model = _only(study, "model", study.built_in_models())
    group, options = study.part(GROUP), study.part(READING)
    predictors = [*options.get("predictors", ()), *predictors_in(group.get("effects", {}).values())]
    options["predictors"] = list(dict.fromkeys(predictors))
    options = {key: value for key, value in options.items() if value or key == "fixations"}
    subjects, task = catalog.read(
        study.settings["data"], model if isinstance(model, str) else None, options
    )
    return Described(
        subjects.select(study.settings.get("subjects", ())),
        _made(study, model or task.default),
        group,
        study.settings.get("seed", 0),
    )


def _made(study: StudyFile, model: Any) -> Model[Any]:
    if isinstance(model, str | type):
        settings = {key: value for key, value in study.part(MODEL).items() if value}
        if "memory" in settings:
            settings["memory"] = _only(study, "memory", settings["memory"])
        if isinstance(model, str):
            return catalog.make_model(model, **settings)
        try:
            model = model(**settings)
        except TypeError as error:
            raise InputError(
                f"{model.__name__} cannot be made from {study.path}: {error}"
            ) from error
    require_model(model)
    return model


def _only(study: StudyFile, key: str, listed: list[str]) -> str | None:
    if len(listed) > 1:
        raise InputError(
            f"{study.path} lists {', '.join(listed)} as its {key}, and read_study makes one model. "
            "Pass yours, as in model=ba.AARM('lasso', 'none')."
        )
    return next(iter(listed), None)
