"""How everything here is compiled: Numba options, the disk cache and the notice of compiling."""

import hashlib
import inspect
import logging
import sys
from collections.abc import Callable
from functools import cache
from types import FunctionType, ModuleType
from typing import Any

import numba
from numba.core import event

logger = logging.getLogger(__name__)

# No fastmath: it assumes away NaN and infinity, and both carry meaning here.
_OPTIONS = {"nogil": True, "error_model": "numpy"}
_kernels: set[Any] = set()


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, to be inlined into them. It cannot allocate."""
    options = {
        "forceinline": True,
        "_nrt": False,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
    }
    return numba.njit(**options, **_OPTIONS)(function)


def kernel(*uses: ModuleType) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function that Python calls, without the GIL, and keep the result on disk.

    Numba notices edits to the function's own file only, so name the other modules whose helpers
    it `uses`: their source becomes part of the cache's file name.
    """
    source = "".join(inspect.getsource(module) for module in uses)
    return lambda function: _cached(function, source)


@cache
def specialise(function: Any, **kernels: Any) -> Any:
    """Compile a plain function with some of its global names standing for `kernels`.

    Passing a kernel as an argument would do the same, but Numba cannot cache the result.
    """
    scope = function.__globals__ | kernels
    called = [scope[name] for name in function.__code__.co_names if name in scope]
    source = "".join(f"{f.__qualname__}" for f in called if numba.extending.is_jitted(f))
    return _cached(FunctionType(function.__code__, scope), source)


def _cached(function: Any, depends_on: str) -> Any:
    source = depends_on + inspect.getsource(sys.modules[function.__module__])
    function.__qualname__ += "_" + hashlib.sha256(source.encode()).hexdigest()[:8]
    try:
        compiled = numba.njit(cache=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    except RuntimeError:  # Neither the install folder nor the user's cache is writable.
        compiled = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    _kernels.add(compiled)
    return compiled


class _Notice(event.Listener):
    """Explains the pause, once per process, when a kernel is not in the cache."""

    given = False

    def on_start(self, compiling: Any) -> None:
        if not self.given and compiling.data["dispatcher"] in _kernels:
            self.given = True
            logger.warning("Compiling for this processor. Later runs reuse the result.")

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _Notice())
