"""A hash of all that goes into a function's machine code, which keys the compiled cache.

Numba looks at the function's own file and bytecode. But it also bakes in the constants, helpers and
closure values that the function reaches, wherever they are defined.
"""

import hashlib
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_LIBRARIES = {"numpy", "numba", "scipy", "llvmlite", *sys.stdlib_module_names} - {"__main__"}


def fingerprint(function: Any) -> str:
    return hashlib.sha256("\0".join(_parts(function, (), set())).encode()).hexdigest()


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _parts(thing: Any, names: tuple[str, ...], seen: set[Any]) -> Iterator[str]:
    """`names` are those that the code which reached `thing` can look up in it."""
    if isinstance(thing, np.ndarray):
        yield f"{thing.dtype}{thing.shape}{hashlib.sha256(thing.tobytes()).hexdigest()}"
    elif isinstance(thing, tuple | list):
        yield f"{len(thing)} items"
        for item in thing:
            yield from _parts(item, names, seen)
    elif isinstance(thing, ModuleType):
        yield thing.__name__
        if not _is_library(thing.__name__) and (thing, names) not in seen:
            seen.add((thing, names))
            yield from _parts([vars(thing).get(name) for name in names], names, seen)
    elif isinstance(thing, CodeType):
        yield f"{thing.co_code.hex()}{thing.co_names}"
        yield from _parts(thing.co_consts, names, seen)
    elif isinstance(thing, type):
        yield f"{thing.__qualname__}{getattr(thing, '_fields', '')}"
    elif callable(thing):
        # A compiled function keeps its Python one as `py_func`, and an intrinsic as `_defn`.
        yield from _function(getattr(thing, "py_func", getattr(thing, "_defn", thing)), seen)
    else:
        yield repr(sorted(thing, key=repr) if isinstance(thing, frozenset) else thing)


def _function(function: Any, seen: set[Any]) -> Iterator[str]:
    yield getattr(function, "__name__", "")
    if not isinstance(function, FunctionType) or _is_library(function.__module__):
        return
    if function in seen:
        return
    seen.add(function)
    if function.__module__ == "samplers.compute.lanes":  # Its operations are emitted, not called.
        yield inspect.getsource(sys.modules[function.__module__])
        return
    names = tuple(name for code in _codes(function.__code__) for name in code.co_names)
    reached = [
        function.__code__,
        function.__defaults__,
        [cell.cell_contents for cell in function.__closure__ or ()],
        [function.__globals__.get(name) for name in names],
    ]
    yield from _parts(reached, names, seen)
