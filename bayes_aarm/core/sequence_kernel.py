"""The sum of a compiled likelihood over a person's sequences."""

from collections.abc import Sequence
from typing import Any

from numba import typeof
from numba.typed import List

from samplers.base.target import Array, Compiled
from samplers.compute.jit import kernel, specialise

likelihood: Any = None  # `summed` puts a model's kernel in its place.


def _sum(parts: Any, values: Array) -> Array:
    total = likelihood(parts[0], values).copy()
    for k in range(1, len(parts)):
        more = likelihood(parts[k], values)
        for row in range(len(total)):
            total[row] += more[row]
    return total


# A list has one type whatever its length. Made from Python, it would compile in every process.
@kernel
def _list_of(first: Any) -> Any:
    parts = List()
    parts.append(first)
    return parts


@kernel
def _append(parts: Any, part: Any) -> None:
    parts.append(part)


def summed(parts: Sequence[Compiled]) -> Compiled | None:
    """One kernel for the sum, or None if the parts need different kernels."""
    if len({(part.function, typeof(part.data)) for part in parts}) > 1:
        return None
    prepared = _list_of(parts[0].data)
    for part in parts[1:]:
        _append(prepared, part.data)
    return Compiled(specialise(_sum, likelihood=parts[0].function), prepared)
