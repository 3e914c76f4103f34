"""The fits that a results folder holds, for whatever takes them further."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from bayes_aarm.catalog import OwnModel
from bayes_aarm.inference.fitting import load
from bayes_aarm.inference.posterior import Fit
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
