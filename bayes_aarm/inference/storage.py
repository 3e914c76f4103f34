"""Saving and loading a group's fit, and telling whether a stored run is the one that is wanted."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import xarray as xr

from bayes_aarm import catalog
from bayes_aarm.core.model import Model
from bayes_aarm.inference import layout
from bayes_aarm.inference.result import GroupFit
from bayes_aarm.io.identity import REMEDY, Identity
from bayes_aarm.pooling.structure import GroupModel
from samplers import store
from samplers.base.errors import InputError
from samplers.hierarchy import Hierarchical


def save(result: GroupFit, path: Path, data: xr.Dataset | None = None) -> None:
    """`data` saves packing the people again at each checkpoint."""
    tree = result.to_tree()
    tree["packed_data"] = layout.packed(result.structure.people) if data is None else data
    store.write(path, tree, {k: v for k, v in result.snapshot.state.items() if k != "people"})


def _require_group(path: Path, attributes: Mapping[str, Any]) -> None:
    if "group" not in attributes:
        raise InputError(f"{path} holds the fit of one person, not of a group.")


def _restored(stored: store.Stored, structure: GroupModel) -> GroupFit:
    snapshot, groups, attributes = stored
    settings = json.loads(attributes["sampler"])
    del settings["name"]
    state = {**snapshot.state, "people": groups["people"]["vector"].to_numpy()}
    return GroupFit(
        structure,
        Hierarchical(**settings),
        int(attributes["seed"]),
        replace(snapshot, state=state),
        json.loads(attributes["versions"]),
    )


def load_group(path: str | Path, *, model: Model[Any] | None = None) -> GroupFit:
    """The fit in a group's draws file. Pass `model` if it is your own rather than a built-in."""
    stored = store.read(Path(path))
    _require_group(Path(path), stored.attributes)
    settings, options = (json.loads(stored.attributes[name]) for name in ("model", "group"))
    left_out, people = options.pop("left_out"), layout.unpacked(stored.groups["packed_data"])
    if model is not None:
        first = Identity(model, next(iter(people.values())).sequences()[0], 0)
        if found := first.model_differences(json.loads(stored.attributes["first_person"])):
            raise InputError(f"{path} holds draws with {'; '.join(found)}.")
    structure = GroupModel(model or catalog.restore_model(settings), people, **options)
    for subject in left_out:
        structure = structure.without(subject)
    return _restored(stored, structure)


def resumable(path: Path, structure: GroupModel, sampler: Hierarchical, seed: int) -> GroupFit:
    """The stored run, unless it differs from this one in more than when it stops."""
    try:
        stored = store.read(path)
        _require_group(path, stored.attributes)
    except InputError as error:
        raise InputError(f"{error} {REMEDY}") from error
    old, new = stored.attributes, layout.identity(structure, sampler, seed)
    found = layout.first_person(structure, sampler, seed).differences(
        json.loads(old["first_person"])
    )
    for name, said in {"data_hash": "other data", "hyperpriors": "other hyperpriors"}.items():
        if not found and old[name] != new[name]:
            found.append(said)
    if found:
        raise InputError(f"{path} holds a run with {'; '.join(found)}. {REMEDY}")
    return _restored(stored, structure)
