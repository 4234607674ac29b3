"""Eight doubles in one vector register, for kernels whose loops are too short for the compiler to vectorise.

Inside a kernel, lanes take `+ - * /` and `fused`, with each other or with a float, which stands for eight copies.
Each lane gets exactly the IEEE result, so the bits are the same whatever vectors the processor really has.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_jitable, register_model, type_callable

from posterity.runtime.compiled import Floats, inlined

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_lanes = _LanesType("Lanes")


def _define(typer: Any) -> Any:
    return intrinsic(typer)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Where the first argument, a C-contiguous array, holds the element that the second, a tuple, indexes."""
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, arguments[0])
    element = cgutils.get_item_pointer(context, builder, array_type, array, cgutils.unpack_tuple(builder, arguments[1]))
    return builder.bitcast(element, _VECTOR.as_pointer())


def _widen(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _call(builder: Any, name: str, values: Any) -> Any:
    """Call one of LLVM's own functions, on floats or on lanes."""
    prototype = ir.FunctionType(values[0].type, [value.type for value in values])
    full_name = f"llvm.{name}.v{LANES}f64" if values[0].type == _VECTOR else f"llvm.{name}.f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, full_name), values)


@_define
def load(typing: Any, array: Any, index: Any) -> Any:
    """The eight elements from `array[index]` on. Nothing checks that they exist."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8, typ=_VECTOR)

    return _lanes(array, types.UniTuple(types.intp, array.ndim)), emit


@_define
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write the eight elements from `array[index]` on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(_widen(builder, arguments[2]), _address(context, builder, signature, arguments), align=8)

    return types.void(array, types.UniTuple(types.intp, array.ndim), value), emit


@_define
def spread(typing: Any, number: Any) -> Any:
    """One float in every lane."""
    return _lanes(types.float64), lambda context, builder, signature, arguments: _widen(builder, arguments[0])


@_define
def root(typing: Any, value: Any) -> Any:
    """The square root of each lane."""
    return _lanes(_lanes), lambda context, builder, signature, arguments: _call(builder, "sqrt", arguments)


@_define
def magnitude(typing: Any, value: Any) -> Any:
    """The absolute value of each lane."""
    return _lanes(_lanes), lambda context, builder, signature, arguments: _call(builder, "fabs", arguments)


@_define
def has_nan(typing: Any, value: Any) -> Any:
    """Whether any lane is NaN."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.bitcast(builder.fcmp_unordered("uno", arguments[0], arguments[0]), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", flags, flags.type(0))

    return types.boolean(_lanes), emit


@_define
def fused(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once. It takes floats as well as lanes."""
    wide = _lanes in (a, b, c)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, "fma", [_widen(builder, value) for value in arguments] if wide else arguments)

    return (_lanes if wide else types.float64)(a, b, c), emit


@inlined
def whole_lanes(count: int) -> int:
    """The least multiple of the number of lanes that is at least `count`."""
    return (count + LANES - 1) & -LANES


@register_jitable  # type: ignore[untyped-decorator]
def aligned_zeros(planes: int, rows: int, width: int) -> Floats:
    """(planes, rows, width) zeros that begin on a cache line, so that no load of whole lanes straddles two."""
    size = planes * rows * width
    memory = np.zeros(size + LANES)
    skip = -(np.int64(memory.ctypes.data) >> 3) & (LANES - 1)
    return memory[skip : skip + size].reshape((planes, rows, width))


def _teach(operation: Any, instruction: str) -> None:
    """Make a Python operator on lanes one LLVM instruction."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*(_widen(builder, value) for value in arguments))

    def typer(context: Any) -> Any:
        if operation is operator.neg:
            return lambda a: _lanes if a == _lanes else None
        return lambda a, b: _lanes if {a, b} in ({_lanes}, {_lanes, types.float64}) else None

    type_callable(operation)(typer)
    mixed = [(_lanes, _lanes), (_lanes, types.float64), (types.float64, _lanes)]
    for operands in [(_lanes,)] if operation is operator.neg else mixed:
        lower_builtin(operation, *operands)(emit)


_teach(operator.add, "fadd")
_teach(operator.sub, "fsub")
_teach(operator.mul, "fmul")
_teach(operator.truediv, "fdiv")
_teach(operator.neg, "fneg")
