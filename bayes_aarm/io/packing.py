"""Everyone's data as one array of bytes, since hundreds of HDF5 groups are slow to write."""

import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayes_aarm.core.data import Dataset, from_xarray


def packed(people: Mapping[str, Dataset]) -> xr.Dataset:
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
        shapes = entry["dimensions"]
        variables = {name: (shape, arrays[f"{person}.{name}"]) for name, shape in shapes.items()}
        people[entry["subject"]] = from_xarray(xr.Dataset(variables, attrs=entry["attributes"]))
    return people
