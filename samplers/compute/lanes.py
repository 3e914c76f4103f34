"""A SIMD vector of doubles for Numba: one value per *lane*, used like a float.

LLVM's auto-vectoriser gives up silently, so the kernels say outright what is a vector. LLVM then
maps the vector onto the registers that the processor has (AVX-512, AVX2, SSE2, NEON).
Lanes never mix, so a lane's result does not depend on its neighbours.

Everything here can be called from compiled code only. `+ - * /`, negation and `abs` work on
vectors, and a plain number stands for itself in every lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Lanes = Any
"""In annotations: a vector, which exists only inside compiled code."""
Buffer = Any
"""In annotations: a pointer to vectors, indexed like a list but unchecked."""

WIDTH = 8
ALIGNMENT = WIDTH
"""Doubles that `buffer` may skip to reach an aligned address."""

DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)


class LanesType(types.Type):
    pass


_lanes = LanesType("Lanes")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, DOUBLES)


def _vector_among(kinds: list[Any]) -> LanesType | None:
    numeric = all(isinstance(kind, LanesType | types.Number) for kind in kinds)
    return next((kind for kind in kinds if numeric and isinstance(kind, LanesType)), None)


def broadcast(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if isinstance(kind, LanesType):
        return value
    empty = DOUBLES(ir.Undefined)
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(empty, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _lanewise(function: Any, arity: int, emit: Callable[..., Any]) -> None:
    """Teach Numba that `function` of vectors and numbers is the instructions that `emit` builds."""
    typers = {
        1: lambda a: _vector_among([a]),
        2: lambda a, b: _vector_among([a, b]),
        3: lambda a, b, c: _vector_among([a, b, c]),
        4: lambda a, b, c, d: _vector_among([a, b, c, d]),
    }
    type_callable(function)(lambda context: typers[arity])

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(broadcast(context, builder, *pair) for pair in pairs))

    for pattern in range(1, 2**arity):
        kinds = [LanesType if pattern >> place & 1 else types.Number for place in range(arity)]
        lower_builtin(function, *kinds)(lower)


def _operation(name: str, arity: int, emit: Callable[..., Any]) -> Any:
    def function(*arguments: Any) -> None:
        raise TypeError(f"{name} can only be called from compiled code")

    function.__name__ = function.__qualname__ = name
    _lanewise(function, arity, emit)
    return function


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        kind = ir.FunctionType(DOUBLES, [DOUBLES] * len(values))
        declared = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
        return builder.call(declared, values)

    return emit


def _bitwise(*steps: tuple[str, int]) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        bits = builder.bitcast(value, _INTEGERS)
        for instruction, operand in steps:
            bits = getattr(builder, instruction)(bits, _INTEGERS([operand] * WIDTH))
        return builder.bitcast(bits, DOUBLES)

    return emit


def _add_to_exponent(builder: Any, value: Any, power: Any) -> Any:
    shifted = builder.shl(builder.bitcast(power, _INTEGERS), _INTEGERS([52] * WIDTH))
    return builder.bitcast(builder.add(builder.bitcast(value, _INTEGERS), shifted), DOUBLES)


def _if_equal(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("==", a, b), then, otherwise)


def _if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _lanewise(getattr(operator, _prefix + _name), 2, getattr(ir.IRBuilder, _instruction))
_lanewise(operator.neg, 1, ir.IRBuilder.fneg)
_lanewise(abs, 1, _llvm("fabs"))

#: a * b + c, fused where the processor can.
fma = _operation("fma", 3, _llvm("fmuladd"))
#: if_less(a, b, then, otherwise), lane by lane.
if_less = _operation("if_less", 4, _if_less)
if_equal = _operation("if_equal", 4, _if_equal)
floor = _operation("floor", 1, _llvm("floor"))
sqrt = _operation("sqrt", 1, _llvm("sqrt"))
#: The larger and the smaller of two values. A NaN in the first is kept.
maximum = _operation("maximum", 2, lambda builder, a, b: _if_less(builder, a, b, b, a))
minimum = _operation("minimum", 2, lambda builder, a, b: _if_less(builder, b, a, b, a))
#: The first argument, with the lowest bits of the second added to its exponent field.
add_to_exponent = _operation("add_to_exponent", 2, _add_to_exponent)
#: 2**52 plus the exponent field of a positive double.
exponent_field = _operation("exponent_field", 1, _bitwise(("lshr", 52), ("or_", 0x433 << 52)))
#: A positive double scaled by a power of two into [1, 2).
mantissa = _operation("mantissa", 1, _bitwise(("and_", 2**52 - 1), ("or_", 0x3FF << 52)))


@intrinsic
def filled(typing: Any, value: Any) -> Any:
    """The vector with `value` in every lane."""
    return _lanes(value), lambda context, builder, _, args: broadcast(
        context, builder, args[0], value
    )


@intrinsic
def lane(typing: Any, vector: Any, index: Any) -> Any:
    """The number in one lane."""
    return types.float64(_lanes, types.intp), lambda _, builder, __, args: builder.extract_element(
        *args
    )


@intrinsic
def any_less(typing: Any, a: Any, b: Any) -> Any:
    """Whether a < b in any lane. Branch on it only to skip work that would change no lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        less = builder.fcmp_ordered("<", *(broadcast(context, builder, *pair) for pair in pairs))
        bits = builder.bitcast(less, ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(a, b), emit


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), DOUBLES.as_pointer())


def _is_contiguous(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float64 and array.layout == "C"


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """The vector that starts at `array.flat[offset]`. Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=8)

    return (_lanes(array, types.intp), emit) if _is_contiguous(array) else None


@intrinsic
def gather(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """A column of a matrix from `row` down. Lanes beyond the last row repeat it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(matrix)(context, builder, arguments[0])
        rows, columns = cgutils.unpack_tuple(builder, array.shape)
        last, vector = builder.sub(rows, rows.type(1)), DOUBLES(ir.Undefined)
        for index in range(WIDTH):
            wanted = builder.add(arguments[1], rows.type(index))
            source = builder.select(builder.icmp_signed("<", wanted, last), wanted, last)
            place = builder.gep(
                array.data, [builder.add(builder.mul(source, columns), arguments[2])]
            )
            vector = builder.insert_element(vector, builder.load(place), ir.IntType(32)(index))
        return vector

    return (_lanes(matrix, types.intp, types.intp), emit) if _is_contiguous(matrix) else None


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector from `array.flat[offset]` on. Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=8)
        return context.get_dummy_value()

    return (types.none(array, types.intp, _lanes), emit) if _is_contiguous(array) else None


def _holds_buffer(kind: Any) -> bool:
    inner = kind if isinstance(kind, types.BaseTuple) else ()
    return isinstance(kind, types.CPointer) or any(map(_holds_buffer, inner))


@intrinsic
def local(typing: Any, length: Any) -> Any:
    """A buffer on the stack, as long as the tuple `length`. LLVM keeps short ones in registers.

    It ends with the function that makes it, inlined or not, so that function may return no buffer.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if _holds_buffer(context.fndesc.restype):
            raise TypeError("A function that makes a local buffer cannot return a buffer.")
        with builder.goto_entry_block():
            return builder.alloca(DOUBLES, size=len(length))

    return types.CPointer(_lanes)(length), emit


@intrinsic
def buffer(typing: Any, array: Any, skip: Any) -> Any:
    """A buffer inside `array`, `skip` vectors past its first aligned address.

    The caller must keep `array` alive, which holds for an argument of the kernel.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = _address(context, builder, array, arguments[0], cgutils.intp_t(ALIGNMENT))
        bits = builder.ptrtoint(start, cgutils.intp_t)
        aligned = builder.inttoptr(builder.and_(bits, cgutils.intp_t(-8 * ALIGNMENT)), start.type)
        return builder.gep(aligned, [arguments[1]])

    return (types.CPointer(_lanes)(array, types.intp), emit) if _is_contiguous(array) else None


@intrinsic
def skip(typing: Any, vectors: Any, count: Any) -> Any:
    """The buffer that starts `count` vectors further on."""
    return vectors(vectors, types.intp), lambda _, builder, __, args: builder.gep(args[0], args[1:])
