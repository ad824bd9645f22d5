"""Short vectors for numba kernels, so that distance loops stay in registers.

numba vectorises one plain loop at a time, and stores each result before the next loop begins. Here
a distance, a clamp and a sum are one expression, which LLVM lowers to the widest instructions that
the processor has. tests/benchmarks/active_simd.py measures the gain.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from ...numerics.kernels import helper, intrinsic

TILE = 64
"""Lanes in a vector: one bit each in the mask that a comparison returns."""


class Vector(types.Type):
    """The numba type of 64 float32 values."""


_VECTOR, _IN_LLVM, _INDEX = Vector("Vector"), ir.VectorType(ir.FloatType(), TILE), ir.IntType(32)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, _IN_LLVM)


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), _IN_LLVM.as_pointer())


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """The vector that starts at a flat ``offset`` of a C-ordered array. Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=4, typ=_IN_LLVM)

    return _VECTOR(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, vector: Any) -> Any:
    """Write a vector to the start of an array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[1], _address(context, builder, array, args[0], _INDEX(0)), align=4)

    return types.void(array, _VECTOR), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """A vector with ``value`` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_IN_LLVM(ir.Undefined), args[0], _INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, TILE)(None))

    return _VECTOR(types.float32), emit


def _lanewise(build: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        return left(left, left), lambda context, builder, signature, args: build(builder, *args)

    return operation


def _bind(symbol: Callable[..., Any], operation: Any) -> None:
    @overload(symbol)
    def implement(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return operation(left, right)

        return apply if isinstance(left, Vector) and left == right else None


_bind(operator.add, _lanewise(lambda builder, a, b: builder.fadd(a, b, flags=["contract"])))
_bind(operator.mul, _lanewise(lambda builder, a, b: builder.fmul(a, b, flags=["contract"])))
_bind(operator.sub, _lanewise(lambda builder, a, b: builder.fsub(a, b)))
larger = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def root(_: Any, vector: Any) -> Any:
    """The square root of each lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, name = ir.FunctionType(_IN_LLVM, [_IN_LLVM]), f"llvm.sqrt.v{TILE}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return _VECTOR(_VECTOR), emit


@intrinsic
def below(_: Any, left: Any, right: Any) -> Any:
    """A mask whose bit b says whether ``left`` is less than ``right`` in lane b."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.fcmp_ordered("<", *args), ir.IntType(TILE))

    return types.int64(_VECTOR, _VECTOR), emit


@helper
def count_bits(mask: int) -> int:
    """The number of bits in a mask. LLVM knows this loop for one instruction."""
    count = 0
    while mask:
        mask &= mask - 1
        count += 1
    return count


@helper
def lowest_bit(mask: int) -> int:
    """The position of the lowest bit of a mask that is not zero."""
    return count_bits(~mask & (mask - 1))
