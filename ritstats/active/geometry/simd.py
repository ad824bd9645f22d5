"""Short vectors for numba kernels, so that distance loops stay in registers.

numba vectorises one plain loop at a time, and stores each result before the next loop begins.
A distance, a clamp and a sum in a row are several times faster as one expression on a vector
value. LLVM lowers these operations to whatever the processor has (AVX-512, AVX2 or NEON).
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

intrinsic: Any = extending.intrinsic  # its stubs count the typing context as a caller's argument

TILE = 64
"""Lanes in a vector of 32-bit values: one bit each in the mask that a comparison returns."""

WIDE = 8
"""Lanes in a vector of float64 values."""


class Vector(types.Type):
    """The numba type of a vector value."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = WIDE if dtype == types.float64 else TILE
        super().__init__(name=f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """The vector that starts at a flat ``offset`` of a C-ordered array. Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        address = _address(context, builder, array, *args)
        return builder.load(builder.bitcast(address, vector.as_pointer()), align=4, typ=vector)

    return Vector(array.dtype)(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, vector: Any) -> Any:
    """Write a vector to the start of an array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], ir.IntType(32)(0))
        builder.store(args[1], builder.bitcast(address, args[1].type.as_pointer()), align=4)

    return types.void(array, vector), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """A vector with ``value`` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        blank = context.get_value_type(signature.return_type)(ir.Undefined)
        first = builder.insert_element(blank, args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(
            first, blank, ir.VectorType(ir.IntType(32), blank.type.count)(None)
        )

    return Vector(value)(value), emit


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


def _llvm_function(name: str) -> Any:
    @intrinsic
    def operation(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            symbol = f"llvm.{name}.v{vector.count}f{vector.dtype.bitwidth}"
            kind = ir.FunctionType(args[0].type, [args[0].type])
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), args)

        return vector(vector), emit

    return operation


root = _llvm_function("sqrt")
absolute = _llvm_function("fabs")


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, added pairwise in a fixed order."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[0]
        while (half := sums.type.count // 2) > 0:
            picks = ir.VectorType(ir.IntType(32), half)
            low = builder.shuffle_vector(sums, sums, picks(list(range(half))))
            high = builder.shuffle_vector(sums, sums, picks(list(range(half, 2 * half))))
            sums = builder.fadd(low, high)
        return builder.extract_element(sums, ir.IntType(32)(0))

    return vector.dtype(vector), emit


def _comparison(build: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def compare(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.bitcast(build(builder, *args), ir.IntType(TILE))

        return types.int64(left, left), emit

    return compare


# Each returns an integer whose bit b says whether the comparison holds in lane b.
below = _comparison(lambda builder, a, b: builder.fcmp_ordered("<", a, b))
equal = _comparison(lambda builder, a, b: builder.icmp_signed("==", a, b))


@intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    """The position of the lowest set bit of a mask that is not zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), emit


@intrinsic
def count_bits(_: Any, mask: Any) -> Any:
    """The number of set bits in a mask."""
    return types.int64(types.int64), lambda context, builder, sig, args: builder.ctpop(args[0])


@intrinsic
def claim(_: Any, counter: Any, amount: Any) -> Any:
    """Add to ``counter[0]`` and return its former value, safely among threads."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, counter, args[0], ir.IntType(32)(0))
        return builder.atomic_rmw("add", address, args[1], "monotonic")

    return types.int64(counter, types.int64), emit
