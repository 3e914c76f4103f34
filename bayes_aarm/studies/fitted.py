"""The fits that a results folder holds."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from bayes_aarm.catalog import OwnModel, restore_model
from bayes_aarm.core.data import Dataset, from_xarray
from bayes_aarm.core.model import Model
from bayes_aarm.core.subjects import some
from bayes_aarm.inference.fitting import load
from bayes_aarm.inference.posterior import Fit
from bayes_aarm.io import migration
from bayes_aarm.io.identity import Identity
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
    source: Path, own: Sequence[OwnModel] = (), subjects: Sequence[str] = ()
) -> Iterator[tuple[Path, Fit]]:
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
        if not subjects or stored.get("subject") in subjects:
            yield path, load(path, own)


def latest_model(paths: list[Path], own: Sequence[OwnModel]) -> Model[Any]:
    for path in sorted(paths, key=lambda path: -path.stat().st_mtime):
        try:
            settings = migration.identity_in(store.read_attributes(path))["model"]
        except InputError as error:
            problem = error
        else:
            return restore_model(settings, own)
    raise InputError(f"{problem} Run `aarm fit` again with --overwrite.")


def stored_subjects(
    folder: Path, model: Model[Any], skip: set[str], source: Mapping[str, Dataset] | None = None
) -> tuple[dict[str, str], list[str]]:
    """The file stem of each subject with draws of this model, and notes on any other files.

    With a `source`, the draws must be of that subject's data in it.
    """
    stems: dict[str, str] = {}
    others = defaultdict(list)
    for path in sorted(path for path in folder.glob("draws/*.h5") if path.stem not in skip):
        try:
            stored = migration.identity_in(store.read_attributes(path))
            observed = store.read_group(path, "observed_data")
        except InputError:
            others["damaged (fit them again with --overwrite)"].append(path.name)
            continue
        data = from_xarray(observed)
        if Identity(model, data, 0).model_differences(stored):
            others["of another model"].append(path.name)
        elif source is not None and data.subject not in source:
            others["not in these data (`aarm report` takes them in)"].append(path.name)
        elif source is not None and not _is_same_data(data, source[data.subject]):
            others["of data that have changed, or were read differently"].append(path.name)
        else:
            stems[data.subject] = path.stem
    return stems, [f"Draws left out, as {why}: {some(names)}." for why, names in others.items()]


def _is_same_data(stored: Dataset, read: Dataset) -> bool:
    return stored.fingerprint() == read.fingerprint() and stored.names == read.names
