"""What a group's draws file holds. See docs/group-sampler.md."""

import hashlib
import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayes_aarm import catalog
from bayes_aarm.core.data import Dataset
from bayes_aarm.core.model import model_settings
from bayes_aarm.io.identity import Identity, names_in
from bayes_aarm.pooling.structure import GroupModel
from samplers import store
from samplers.hierarchy import Hierarchical
from samplers.hierarchy.sampler import people_draws
from samplers.run import Snapshot

_DRAW = ("chain", "draw")


def first_person(structure: GroupModel, sampler: Hierarchical, seed: int) -> Identity:
    """What makes a single fit the same run, with the group's options among its settings."""
    method = {f"sampler {k}": v for k, v in sampler.settings().items() if k not in sampler.limits}
    options = structure.options() | {"left_out": structure.left_out}
    del options["hyperpriors"]  # They count through the priors that result.
    return Identity(structure.model, structure.sequences[0], seed, settings=method | options)


def identity(structure: GroupModel, sampler: Hierarchical, seed: int) -> dict[str, str]:
    """The attributes that say which run a file holds."""
    digest = hashlib.sha256()
    for subject, data in structure.people.items():
        digest.update(json.dumps([subject, data.fingerprint(), names_in(data)]).encode())
    for own in structure.effects.values():
        digest.update((own.matrix.round(9) + 0.0).astype("<f8").tobytes())
    priors = {q.name: [q.prior.family, *q.prior.arguments] for q in structure.quantities}
    return {
        "data_hash": digest.hexdigest(),
        "model": json.dumps(model_settings(structure.model)),
        "group": json.dumps(structure.options() | {"left_out": structure.left_out}),
        "hyperpriors": json.dumps(priors),
        "sampler": json.dumps(sampler.settings(), default=int),
        "seed": str(seed),
    }


def to_tree(
    structure: GroupModel,
    sampler: Hierarchical,
    seed: int,
    snapshot: Snapshot,
    versions: Mapping[str, str],
    converged: bool,
) -> xr.DataTree:
    group, posterior = structure.hierarchy.to_group(snapshot.draws.points), xr.Dataset()
    statistics = np.array([q.statistic for q in structure.quantities])
    for statistic in dict.fromkeys(statistics.tolist()):
        places = np.flatnonzero(statistics == statistic)
        labels = {f"{statistic}_of": [structure.names[k][len(statistic) + 1 : -1] for k in places]}
        posterior[statistic] = xr.DataArray(group[..., places], labels, (*_DRAW, *labels))
    vectors, which = people_draws(snapshot)
    coords = {
        "chain": np.arange(len(vectors)),
        "draw": which,
        "subject": list(structure.subjects),
        "dimension": list(structure.dimensions),
    }
    attributes = identity(structure, sampler, seed) | {
        "first_person": json.dumps(first_person(structure, sampler, seed).record()),
        "inference_library": "bayes-aarm",
        "package_version": versions["bayes-aarm"],
        "versions": json.dumps(versions),
        "priors": json.dumps(structure.describe()),
        "converged": int(converged),
    }
    groups = {
        "posterior": posterior,
        "people": xr.Dataset({"vector": (tuple(coords), vectors)}, coords),
    }
    return store.to_tree(snapshot, structure.names, groups, attributes)


def packed(people: Mapping[str, Dataset]) -> xr.Dataset:
    """Everyone's data as one array of bytes, since hundreds of HDF5 groups are slow to write."""
    index, arrays, content = [], {}, io.BytesIO()
    for person, (subject, data) in enumerate(people.items()):
        stored = data.to_xarray()
        shapes = {name: variable.dims for name, variable in stored.variables.items()}
        index.append({"subject": subject, "attributes": stored.attrs, "dimensions": shapes})
        for name, variable in stored.variables.items():
            array = variable.to_numpy()
            arrays[f"{person}.{name}"] = array.astype(str) if array.dtype == object else array
    contents: dict[str, Any] = {"index": json.dumps(index), **arrays}
    np.savez_compressed(content, **contents)
    return xr.Dataset({"npz": ("byte", np.frombuffer(content.getvalue(), np.uint8))})


def unpacked(stored: xr.Dataset) -> dict[str, Dataset]:
    arrays = np.load(io.BytesIO(stored["npz"].to_numpy().tobytes()), allow_pickle=False)
    people = {}
    for person, entry in enumerate(json.loads(arrays["index"].item())):
        shapes, attributes = entry["dimensions"], entry["attributes"]
        variables = {name: (shape, arrays[f"{person}.{name}"]) for name, shape in shapes.items()}
        kind = catalog.data_class(attributes["kind"])
        people[entry["subject"]] = kind.from_xarray(xr.Dataset(variables, attrs=attributes))
    return people
