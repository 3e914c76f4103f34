"""How any model runs on data with several sequences: afresh in each.

A model is written for one run of trials. `Model` passes each of its methods in `_BY_SEQUENCE`
through `honouring`, so neither the model nor its callers have to know of sequences.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any

import numpy as np

from bayes_aarm.core.data import Dataset
from bayes_aarm.core.parameters import Values
from samplers.base.target import Array, Compiled


def join_series(data: Dataset, parts: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """Series, (n, T), from those of each sequence. They are NaN where a sequence lacks one."""
    joined: dict[str, Array] = {}
    for rows, part in zip(data.sequence_rows, parts, strict=True):
        for name, series in part.items():
            if name not in joined:
                joined[name] = np.full((len(series), len(data)), np.nan)
            joined[name][:, rows] = series
    return joined


def _join_curves(data: Dataset, parts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    titles = dict.fromkeys(title for part in parts for title in part)
    return {title: join_series(data, [part.get(title, {}) for part in parts]) for title in titles}


def _join_responses(data: Dataset, parts: Sequence[Sequence[Dataset]]) -> list[Dataset]:
    return [data.with_responses(each) for each in zip(*parts, strict=True)]


def _join_flags(data: Dataset, parts: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: np.any([p[name] for p in parts if name in p], axis=0) for name in names}


def _join_defined(data: Dataset, parts: Sequence[Array]) -> Array:
    return np.asarray(np.all(parts, axis=0))


def _join_likelihoods(data: Dataset, parts: Sequence[Callable[..., Array]]) -> Callable[..., Any]:
    return lambda values: np.sum([part(values) for part in parts], axis=0)


def _join_kernels(data: Dataset, parts: Sequence[Compiled | None]) -> Compiled | None:
    kernels = [part for part in parts if part is not None]
    if len(kernels) < len(parts):
        return None
    from bayes_aarm.core.sequence_kernel import summed  # Loads Numba.

    return summed(kernels)


_BY_SEQUENCE: dict[str, Callable[[Dataset, Any], Any]] = {
    "pointwise": join_series,
    "predictions": join_series,
    "latent_curves": _join_curves,
    "respond": _join_responses,
    "flags": _join_flags,
    "defined": _join_defined,
    "likelihood": _join_likelihoods,
    "compiled": _join_kernels,
}
"""For each method of a model that runs through trials, how its results are put together."""


def by_sequence(method: Callable[..., Any], /, *positional: Any, **named: Any) -> list[Any]:
    """The results of `method` on each sequence of the dataset among its arguments."""
    data = next(a for a in (*positional, *named.values()) if isinstance(a, Dataset))

    def own(given: Any, k: int) -> Any:
        if isinstance(given, Values) and given.by_sequence:
            return given.by_sequence[k]
        return data.sequences()[k] if given is data else given

    return [
        method(*(own(a, k) for a in positional), **{name: own(a, k) for name, a in named.items()})
        for k in range(len(data.sequence_rows))
    ]


def honouring(method: Callable[..., Any], join: Callable[[Dataset, Any], Any]) -> Any:
    @wraps(method)
    def joined(*positional: Any, **named: Any) -> Any:
        data = next((a for a in (*positional, *named.values()) if isinstance(a, Dataset)), None)
        if data is None or len(data.sequence_rows) == 1:
            return method(*positional, **named)
        return join(data, by_sequence(method, *positional, **named))

    joined.honours_sequences = True  # type: ignore[attr-defined]
    return joined


def honour_sequences(model_class: type) -> None:
    """Make the methods of a new subclass of `Model` honour sequences."""
    for name, join in _BY_SEQUENCE.items():
        method = inspect.getattr_static(model_class, name)
        ready = hasattr(method, "honours_sequences") or hasattr(method, "__isabstractmethod__")
        if isinstance(method, staticmethod | classmethod):
            setattr(model_class, name, type(method)(honouring(method.__func__, join)))
        elif not ready:
            setattr(model_class, name, honouring(method, join))
