"""A sampler's state, in nested named tuples, as the flat arrays that a snapshot stores."""

from collections.abc import Mapping
from typing import Any, get_type_hints

import numpy as np

from samplers.base.target import Array


def flatten(record: Any, prefix: str, stored_as: Mapping[str, str]) -> dict[str, Array]:
    """Arrays under dotted names. `stored_as` holds the fields that a file knows by another name."""
    if not hasattr(record, "_fields"):
        return {prefix: np.asarray(record)}
    return {
        key: array
        for name, part in zip(record._fields, record, strict=True)
        for key, array in flatten(part, f"{prefix}.{stored_as.get(name, name)}", stored_as).items()
    }


def unflatten(
    kind: Any, prefix: str, arrays: Mapping[str, Array], stored_as: Mapping[str, str]
) -> Any:
    """A field with a default may be missing, as it is from files that are older than the field."""
    if prefix in arrays:
        return arrays[prefix] if arrays[prefix].ndim else arrays[prefix].item()
    fields = {}
    for name, part in get_type_hints(kind).items():
        key = f"{prefix}.{stored_as.get(name, name)}"
        if key in arrays or name not in kind._field_defaults:
            fields[name] = unflatten(part, key, arrays, stored_as)
    return kind(**fields)
