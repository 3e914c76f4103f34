"""How everything here is compiled: Numba options, the disk cache and the notice of compiling."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pickle import PickleError
from types import FunctionType
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache

from samplers.compute.fingerprint import fingerprint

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


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, without the GIL, and keep the result on disk."""
    compiled = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # Neither the install folder nor the user's cache is writable.
        compiled._cache = _Cache(function)
    _kernels.add(compiled)
    return compiled


@cache
def specialise(function: Any, **kernels: Any) -> Any:
    """Compile a plain function with some of its global names standing for `kernels`.

    Passing a kernel as an argument would do the same, but Numba cannot cache the result.
    """
    special = FunctionType(function.__code__, function.__globals__ | kernels)
    special.__qualname__ += f"_{fingerprint(special)[:12]}"
    return kernel(special)


class _Cache(FunctionCache):
    """Numba's cache, keyed on all that a function reaches. Its failure only costs time."""

    warned = False

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return signature, codegen.magic_tuple(), fingerprint(self._py_func)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # Unpickling a damaged or outdated file can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            super().save_overload(signature, result)
        except (OSError, EOFError, PickleError) as error:
            if not _Cache.warned:
                _Cache.warned = True
                logger.warning(
                    f"Compiled code could not be kept ({error}), so the next run compiles again. "
                    "Set NUMBA_CACHE_DIR to a folder with room in it."
                )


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
