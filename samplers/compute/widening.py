"""Lets plain loops that were written for one number run on a vector of lanes.

`WIDE` is a vector that Numba will put wherever a float goes: in a variable that began as 0.0, or in
an array. `stand_in` gives the versions of NumPy, `math` and `max` that know of it. It cannot be
compared, or turned into an integer, so code that would branch on it fails to compile, and the
caller can compile that for floats instead.
"""

import math
import operator
from types import ModuleType
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, lower_cast, models, overload, register_model
from numba.np.arrayobj import _empty_nd_impl, _parse_shape

from samplers.compute import lane_math, lanes
from samplers.compute.lanes import Lanes, if_less


class _WideType(lanes.LanesType):
    def unify(self, context: Any, other: Any) -> Any:
        return self if isinstance(other, types.Float | types.Integer) else None

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Float | types.Integer) else None


WIDE = _WideType("Wide")
_PACKED = ir.LiteralStructType([lanes.DOUBLES], packed=True)


@register_model(_WideType)
class _WideModel(models.PrimitiveModel):
    """In an array or a list it is packed, since those are not aligned for a vector."""

    def __init__(self, manager: Any, kind: _WideType) -> None:
        super().__init__(manager, kind, lanes.DOUBLES)

    def get_data_type(self) -> Any:
        return _PACKED

    def as_data(self, builder: Any, value: Any) -> Any:
        return builder.insert_value(_PACKED(ir.Undefined), value, 0)

    def from_data(self, builder: Any, value: Any) -> Any:
        return builder.extract_value(value, 0)


@lower_cast(types.Number, _WideType)
def _from_number(context: Any, builder: Any, kind: Any, _: Any, value: Any) -> Any:
    return lanes.broadcast(context, builder, value, kind)


@intrinsic
def _widen(typing: Any, value: Any) -> Any:
    return WIDE(value), lambda context, builder, _, args: lanes.broadcast(
        context, builder, args[0], value
    )


@intrinsic
def pointer(typing: Any, doubles: Any) -> Any:
    """A pointer to doubles as one to vectors, for `numba.carray`."""
    return types.CPointer(WIDE)(doubles), lambda _, builder, __, args: builder.bitcast(
        args[0], _PACKED.as_pointer()
    )


@intrinsic
def _allocate(typing: Any, shape: Any) -> Any:
    array = types.Array(WIDE, len(shape) if isinstance(shape, types.BaseTuple) else 1, "C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sizes = _parse_shape(context, builder, shape, arguments[0])
        return _empty_nd_impl(context, builder, array, sizes)._getvalue()

    return array(shape), emit


def _full(shape: Any, value: Any) -> Any:
    array = _allocate(shape)
    flat = array.reshape(-1)
    for i in range(len(flat)):
        flat[i] = value
    return array


def _exp(x: Lanes) -> Lanes:
    """Unlike `lane_math.exp`, it underflows and overflows as a float's does."""
    root = lane_math.exp2(lanes.minimum(lanes.filled(x) * (0.5 * lane_math.LOG2E), 1000.0))
    return _widen(root * root)


def _log(x: Lanes) -> Lanes:
    finite = lane_math.log_or_zero(lanes.filled(x))
    return _widen(lanes.if_equal(x, 0.0, -np.inf, lanes.if_equal(x, np.inf, np.inf, finite)))


def _whole_power(x: Lanes, n: int) -> Lanes:
    result = _widen(1.0)
    for _ in range(abs(n)):
        result *= x
    return result if n >= 0 else 1.0 / result


def _power(x: Lanes, y: Lanes) -> Lanes:
    base, power = _widen(x), _widen(y)
    size = lanes.if_equal(power, 0.0, 1.0, exp(power * log(abs(base))))
    # A negative number has only whole powers.
    odd = power - 2.0 * lanes.floor(0.5 * power)
    sign = lanes.if_equal(odd, 0.0, 1.0, lanes.if_equal(odd, 1.0, -1.0, np.nan))
    return if_less(base, 0.0, sign * size, size)


@overload(operator.pow, strict=False)
@overload(operator.ipow, strict=False)
def _choose_power(x: Any, y: Any) -> Any:
    if x == WIDE and isinstance(y, types.Integer):
        return lambda x, y: whole_power(x, y)
    return (lambda x, y: power(x, y)) if WIDE in (x, y) else None


def inlined(function: Any, **options: Any) -> Any:
    """Compile a function that only compiled code calls. Unlike a `jit.helper`, it may allocate."""
    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(function, forceinline=True, error_model="numpy", **options)


def _function_from(choose: Any) -> Any:
    """A function for compiled code, whose body `choose` picks from the types of its arguments."""

    def function(*arguments: Any) -> None:
        raise TypeError("This can only be called from compiled code.")

    options = {"forceinline": True, "error_model": "numpy"}
    overload(function, jit_options=options, strict=False)(choose)
    return function


def _unary(usual: Any, wide: Any) -> Any:
    return _function_from(lambda x: (lambda x: wide(x)) if x == WIDE else (lambda x: usual(x)))


def _binary(usual: Any, wide: Any) -> Any:
    return _function_from(
        lambda a, b: (lambda a, b: wide(a, b)) if WIDE in (a, b) else (lambda a, b: usual(a, b))
    )


def _is_given(dtype: Any) -> bool:
    return dtype is not None and not isinstance(dtype, types.Omitted | types.NoneType)


def _filled_with(value: float) -> Any:
    """An array is of vectors unless it is given a dtype."""

    def choose(shape: Any, dtype: Any = None) -> Any:
        if _is_given(dtype):
            return lambda shape, dtype=None: np.full(shape, value, dtype)
        return lambda shape, dtype=None: full(shape, value)

    return _function_from(choose)


def _choose_full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    if _is_given(dtype) or not isinstance(fill_value, types.Float | _WideType):
        return lambda shape, fill_value, dtype=None: np.full(shape, fill_value, dtype)
    return lambda shape, fill_value, dtype=None: full(shape, fill_value)


exp, log = _unary(np.exp, inlined(_exp)), _unary(np.log, inlined(_log))
whole_power, power, full = inlined(_whole_power), inlined(_power), inlined(_full)
_STAND_INS = {
    max: _binary(max, lanes.maximum),
    min: _binary(min, lanes.minimum),
    np.abs: _unary(np.abs, abs),
    **dict.fromkeys([math.exp, np.exp], exp),
    **dict.fromkeys([math.log, np.log], log),
    **dict.fromkeys([math.sqrt, np.sqrt], _unary(np.sqrt, lanes.sqrt)),
    **dict.fromkeys([np.empty, np.zeros], _filled_with(0.0)),
    np.ones: _filled_with(1.0),
    np.full: _function_from(_choose_full),
}
BUILTINS = {"max": _STAND_INS[max], "min": _STAND_INS[min]}


def stand_in(value: Any) -> Any:
    """What a global variable must be replaced with, in code that is to run on `WIDE`."""
    if value is np or value is math:
        module = ModuleType(f"wide_{value.__name__}")
        vars(module).update({n: _function(v) for n, v in vars(value).items() if n[0] != "_"})
        return module
    return _function(value)


def _function(value: Any) -> Any:
    return next((wide for usual, wide in _STAND_INS.items() if value is usual), value)
