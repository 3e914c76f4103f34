"""How everything here is compiled: Numba options, the disk cache and the notice of compiling."""

import hashlib
import linecache
import logging
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core import event, serialize, types
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from platformdirs import user_cache_dir

from samplers.compute.fingerprint import fingerprint

logger = logging.getLogger(__name__)

# No fastmath: it assumes away NaN and infinity, and both carry meaning here.
_OPTIONS = {"nogil": True, "error_model": "numpy"}
_VERSIONS = (sys.version, numba.__version__, np.__version__)
_kernels: set[Any] = set()


class _Inlined(JITCodeLibrary):
    """A helper's code, which is optimised and made machine code only as part of a kernel.

    Numba would do both for each helper, and again for each helper that calls it.
    """

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for function in self._shared_module.functions:
            if not function.is_declaration and function.linkage.name == "external":
                function.linkage = "linkonce_odr"
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"  # LLVM emits nothing for these.


class _HelperCompiler(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _Inlined(
            self.state.targetctx.codegen(), self.state.func_id.func_qualname
        )
        return super().define_pipelines()


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, to be inlined into them. It cannot allocate.

    Numba compiles it again for each literal that it is given, so pass `np.intp(0)` for 0.
    """
    options = {
        "forceinline": True,
        "_nrt": False,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
    }
    return numba.njit(pipeline_class=_HelperCompiler, **options, **_OPTIONS)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, without the GIL, and keep the result on disk."""
    compiled = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    compiled._cache = _Cache(function)
    _kernels.add(compiled)
    return compiled


@cache
def specialise(function: Any, **kernels: Any) -> Any:
    """Compile a plain function with some of its global names standing for `kernels`.

    Passing a kernel as an argument would do the same, but Numba cannot cache the result.
    """
    return kernel(_bound(function, kernels))


@cache
def specialise_helper(compiled: Any, **helpers: Any) -> Any:
    """As `specialise`, for a `helper`."""
    return helper(_bound(compiled.py_func, helpers))


def _bound(function: Any, names: dict[str, Any]) -> FunctionType:
    special = FunctionType(function.__code__, function.__globals__ | names)
    special.__qualname__ += f"_{fingerprint(special)[:12]}"
    return special


def _layout(kind: Any) -> str:
    """A Numba type in full. Its own name leaves out the fields of a named tuple."""
    if isinstance(kind, types.BaseTuple | tuple):
        record = getattr(kind, "instance_class", tuple)
        fields = getattr(record, "_fields", "")
        return f"{record.__module__}.{record.__qualname__}{fields}{list(map(_layout, kind))}"
    return f"list of {_layout(kind.item_type)}" if isinstance(kind, types.ListType) else str(kind)


class _Cache(NullCache):
    """One file for each piece of machine code, named by a hash of all that went into it.

    There is no index that could point to the wrong code, so a failure here only costs time.
    """

    warned = False

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _file(self, signature: Any, codegen: Any) -> Path:
        function = self._function
        source = "".join(linecache.getlines(function.__code__.co_filename))
        key = [function.__module__, function.__qualname__, source, fingerprint(function)]
        key += [_layout(signature), repr(codegen.magic_tuple()), repr(_OPTIONS), *_VERSIONS]
        folder = os.environ.get("NUMBA_CACHE_DIR") or user_cache_dir("bayes-aarm")
        return Path(folder, "kernels", hashlib.sha256("\0".join(key).encode()).hexdigest())

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:
            stored = pickle.loads(self._file(signature, context.codegen()).read_bytes())
            return CompileResult._rebuild(context, *stored)
        except Exception:  # Unpickling a damaged file can raise anything.
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # It holds addresses in this process.
            return
        file = self._file(signature, result.codegen)
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
                Path(scratch, "code").write_bytes(serialize.dumps(result._reduce()))
                os.replace(Path(scratch, "code"), file)
        except (OSError, pickle.PickleError) as error:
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
