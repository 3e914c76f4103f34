"""The fits that a results folder holds, for whatever takes them further."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bayes_aarm.core.model import Model
from bayes_aarm.inference.fitting import load_fit, stored_identity
from bayes_aarm.inference.posterior import Fit
from bayes_aarm.inference.result import GroupFit
from bayes_aarm.inference.storage import load_group
from bayes_aarm.studies import request
from samplers import store
from samplers.base.errors import InputError, require_one_of


def draws_files(source: Path) -> list[Path]:
    """Of `fit` or `fit-group`. `source` is their folder, or one such file."""
    return (
        [source]
        if source.is_file()
        else [*source.glob("group.h5"), *sorted(source.glob("draws/*.h5"))]
    )


def stored_fits(
    source: Path, own: Sequence[request.OwnModel] = (), subjects: Sequence[str] = ()
) -> Iterator[tuple[Path, Fit | GroupFit]]:
    """One at a time, each with the model that it was fitted with."""
    attributes = {path: store.read_attributes(path) for path in draws_files(source)}
    if not attributes:
        raise InputError(
            f"There are no draws in {source}. Name the folder of `aarm fit` or `aarm fit-group`."
        )
    known = [each["subject"] for each in attributes.values() if "subject" in each]
    if subjects and not known:
        raise InputError(f"{source} holds one fit of a whole group, so --subject does not apply.")
    for subject in subjects:
        require_one_of("subject", subject, known)
    for path, stored in attributes.items():
        if subjects and stored.get("subject") not in subjects:
            continue
        if "group" in stored:
            yield path, load_group(path, model=_own(json.loads(stored["model"]), own))
        else:
            yield path, load_fit(path, model=_own(stored_identity(stored)["model"], own))


def _own(settings: dict[str, Any], own: Sequence[request.OwnModel]) -> Model[Any] | None:
    return request.restore_model(settings, own) if settings.get("own_code") else None
