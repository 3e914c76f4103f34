"""The models of a study: with the defaults that its folder was begun with, and by label."""

import logging
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from bayes_aarm import catalog
from bayes_aarm.core.model import Model, require_model
from bayes_aarm.io import migration
from bayes_aarm.io.identity import as_json
from bayes_aarm.io.records import Damaged
from bayes_aarm.studies import request
from samplers.base.errors import InputError, require_kind

logger = logging.getLogger(__name__)
Models = Sequence[Model[Any]] | Mapping[str, Model[Any]]


def as_stored(models: Any, out: str | Path | None, overwrite: bool = False) -> Any:
    """A model, or a dict of them, with the defaults under which the study in `out` was begun."""
    if isinstance(models, Mapping):
        return {label: as_stored(model, out, overwrite) for label, model in models.items()}
    require_model(models)
    if out is None or overwrite or models.stored_defaults:
        return models
    stored: list[Any] = []
    with suppress(Damaged):  # The study then records itself afresh.
        asked = request.read(Path(out))
        stored = asked.models() if asked else migration.unrecorded_models(Path(out), models)
    own = as_json({"class": type(models).__name__, **models.options()})
    for settings in stored:
        if all(settings.get(name, value) == value for name, value in own.items()):
            kept = catalog.as_stored(models, settings)
            if kept.defaults != models.defaults:
                _warn_of_earlier_defaults(str(out))
            return kept
    return models


@cache
def _warn_of_earlier_defaults(out: str) -> None:
    logger.warning(
        f"{out} keeps the default priors and terms with which it was begun, which differ from "
        "the usual ones. For those, pass --overwrite or another --out."
    )


def labelled(
    models: Models, out: str | Path | None = None, overwrite: bool = False
) -> dict[str, Model[Any]]:
    """With the defaults that `out` was begun with, and any term that is free in one, free in all.

    Which learning rule wins depends on the terms, so no rule may win by having more of them.
    """
    require_kind("models", models, Collection, "[ba.AARM('lasso'), ba.AARM('ridge')]")
    for model in models.values() if isinstance(models, Mapping) else models:
        require_model(model)
    found = (
        dict(models) if isinstance(models, Mapping) else {model.label: model for model in models}
    )
    if not found or len(found) < len(models):
        raise InputError(
            "Give each model once. To compare versions of one model, pass a dict that names them."
        )
    found = as_stored(found, out, overwrite)
    usual = {
        name
        for model in found.values()
        for name in model.defaults.get("free", ())
        if name in getattr(model, "terms", ())
    }
    for label, model in found.items():  # A default term, unlike one asked for, may be idle.
        if not usual <= (own := {*model.defaults.get("free", usual)}):
            found[label] = model.with_defaults(model.defaults | {"free": sorted(usual | own)})
    terms = {
        name
        for model in found.values()
        for name in model.free_terms
        if name not in usual or name in (*model.free, *model.priors)
    }
    return {label: model.freeing(terms) for label, model in found.items()}
