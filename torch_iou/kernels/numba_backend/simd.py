"""Vectors of floats for Numba, as plain LLVM IR that any CPU can run.

They take arithmetic and comparisons, and mix with scalars. `load` and `store` work along an array's last axis at any
stride, and never pass its end. This module is also the `xp` of `geometry`, for vectors and scalars alike.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .memory import INT32, INT64, Row, declare, float_type, splat, widen

# One x86 register of float32. LLVM splits a longer vector well, except to permute it or to combine its conditions.
LANES = 16 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 8


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager[vector.dtype].get_value_type(), LANES))


def _common(*operands: Any) -> Any:
    """The first vector's type. Scalars bend to it, so that a Python float does not widen float32."""
    return next((item for item in operands if isinstance(item, Vector)), types.float64)


def _convert(context: Any, builder: Any, value: Any, source: Any, wanted: Any) -> Any:
    if not isinstance(wanted, Vector):
        return context.cast(builder, value, source, wanted)
    shape = context.get_value_type(wanted)
    if source == wanted:
        return value
    if isinstance(source, Vector):
        return (builder.fpext if wanted.dtype == types.float64 else builder.fptrunc)(value, shape)
    return splat(builder, context.cast(builder, value, source, wanted.dtype), LANES)


def _lowering(emit: Callable[..., Any], skip: int = 0) -> Callable[..., Any]:
    """Code that brings the operands after the first `skip` to one type, then calls `emit(builder, *operands)`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        common = _common(*signature.args[skip:])
        pairs = zip(values[skip:], signature.args[skip:], strict=True)
        return emit(builder, *values[:skip], *(_convert(context, builder, *pair, common) for pair in pairs))

    return lower


def _define(operation: Any, emit: Callable[..., Any], compares: bool = False) -> None:
    def typer(left: Any, right: Any) -> Any:
        common = _common(left, right)
        return (Vector(types.boolean) if compares else common) if isinstance(common, Vector) else None

    type_callable(operation)(lambda context: typer)
    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(operation, *operands)(_lowering(emit))


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.or_, ir.IRBuilder.or_)
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.lt, lambda builder, a, b: builder.fcmp_ordered("<", a, b), compares=True)
_define(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), compares=True)
_define(operator.eq, lambda builder, a, b: builder.fcmp_ordered("==", a, b), compares=True)
_define(operator.ne, lambda builder, a, b: builder.fcmp_unordered("!=", a, b), compares=True)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@intrinsic
def where(typing: Any, condition: Any, a: Any, b: Any) -> Any:
    return _common(a, b)(condition, a, b), _lowering(ir.IRBuilder.select, skip=1)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    """`b` if either is NaN."""
    return _common(a, b)(a, b), _lowering(_larger)


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    """`b` if either is NaN."""
    return _common(a, b)(a, b), _lowering(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


def _by_lane(function: str) -> Any:
    def call(typing: Any, vector: Any) -> Any:
        def emit(builder: Any, value: Any) -> Any:
            name = f"llvm.{function}.v{LANES}f{vector.dtype.bitwidth}"
            return builder.call(declare(builder, name, value.type, [value.type]), [value])

        return vector(vector), _lowering(emit)

    return intrinsic(call)


absolute, cos, sin = map(_by_lane, ("fabs", "cos", "sin"))


@intrinsic
def either_nan(typing: Any, a: Any, b: Any) -> Any:
    return Vector(types.boolean)(a, b), _lowering(lambda builder, a, b: builder.fcmp_unordered("uno", a, b))


@intrinsic
def divide(typing: Any, a: Any, b: Any) -> Any:
    return _common(a, b)(a, b), _lowering(ir.IRBuilder.fdiv)


@intrinsic
def constant(typing: Any, value: Any) -> Any:
    return value(value), lambda context, builder, signature, values: values[0]


@intrinsic
def like(typing: Any, other: Any, value: Any) -> Any:
    """A scalar or vector as a vector of `other`'s type."""
    return other(other, value), _lowering(lambda builder, other, value: value)


@intrinsic
def lane_numbers(typing: Any, other: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return values[0].type([float(lane) for lane in range(LANES)])

    return other(other), lower


@intrinsic
def largest(typing: Any, vector: Any) -> Any:
    """The largest lane, in every lane. Meaningless if one is NaN."""

    def emit(builder: Any, best: Any) -> Any:
        for distance in (LANES >> step for step in range(1, LANES.bit_length())):
            partners = ir.VectorType(INT32, LANES)([lane ^ distance for lane in range(LANES)])
            best = _larger(builder, best, builder.shuffle_vector(best, best, partners))
        return best

    return vector(vector), _lowering(emit)


@intrinsic
def lane(typing: Any, vector: Any, index: Any) -> Any:
    return vector.dtype(vector, types.intp), lambda context, builder, _, values: builder.extract_element(*values)


@intrinsic
def lane_bits(typing: Any, condition: Any) -> Any:
    """Bit i is set if lane i is true."""

    def emit(builder: Any, value: Any) -> Any:
        return builder.zext(builder.bitcast(value, ir.IntType(LANES)), ir.IntType(64))

    return types.uint64(condition), _lowering(emit)


@intrinsic
def steps_from(typing: Any, array: Any, index: Any, base: Any) -> Any:
    """Lane i is `array[index + i] - base`, as float32. `array` is int64."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        steps = builder.sub(Row(context, builder, signature.args, values).read(LANES), splat(builder, values[2], LANES))
        return builder.sitofp(builder.trunc(steps, ir.VectorType(INT32, LANES)), ir.VectorType(ir.FloatType(), LANES))

    return Vector(types.float32)(array, index, types.int64), lower


@intrinsic
def pick(typing: Any, vector: Any, lanes: Any) -> Any:
    """Lane i is lane `lanes[i]` of `vector`, modulo the lane count."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # Hidden behind an empty statement, the indices stay a vector: LLVM would hoist each out of the loop alone.
        slot = cgutils.alloca_once_value(builder, builder.fptosi(values[1], ir.VectorType(INT32, LANES)))
        builder.asm(ir.FunctionType(ir.VoidType(), [slot.type]), "", "r,~{memory}", [slot], side_effect=True)
        wanted = builder.load(slot)
        wanted = builder.and_(wanted, wanted.type(LANES - 1))
        result = values[0].type(None)
        for lane in map(INT32, range(LANES)):  # LLVM turns this into one permute where the CPU has one
            chosen = builder.extract_element(values[0], builder.extract_element(wanted, lane))
            result = builder.insert_element(result, chosen, lane)
        return result

    return vector(vector, lanes), lower


@intrinsic
def arctan2(typing: Any, a: Any, b: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        scalar = values[0].type.element
        atan2 = declare(builder, "atan2" if a.dtype == types.float64 else "atan2f", scalar, [scalar, scalar])
        slot = cgutils.alloca_once_value(builder, values[0])
        with cgutils.for_range(builder, INT32(LANES)) as loop:
            angle = builder.call(atan2, [builder.extract_element(value, loop.index) for value in values])
            builder.store(builder.insert_element(builder.load(slot), angle, loop.index), slot)
        return builder.load(slot)

    return a(a, b), lower


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The lanes from `index` on. Half floats widen to float32, and lanes past the end are 0."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return widen(context, builder, Row(context, builder, signature.args, values).read(LANES), array.dtype)

    return Vector(float_type(array.dtype))(array, index), lower


@intrinsic
def gather(typing: Any, row: Any, places: Any) -> Any:
    """Lane i is `row[places[i]]`, for `LANES` int64 places. Half floats widen to float32."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source, indices = (
            Row(context, builder, (signature.args[at], types.intp), (values[at], INT64(0))) for at in (0, 1)
        )
        bits = ir.VectorType(source.element, LANES)(None)
        for lane in range(LANES):
            offset = builder.mul(builder.load(indices.whole(INT64, lane)), source.stride)
            pointer = cgutils.pointer_add(builder, source.start, offset, source.element.as_pointer())
            bits = builder.insert_element(bits, builder.load(pointer, align=1), INT32(lane))
        return widen(context, builder, bits, row.dtype)

    return Vector(float_type(row.dtype))(row, places), lower


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes = _convert(context, builder, values[2], vector, Vector(array.dtype))
        Row(context, builder, signature.args, values).write(lanes)

    return types.none(array, index, vector), lower


@intrinsic
def load_whole(typing: Any, array: Any, index: Any) -> Any:
    """`load` with no checks, for a caller who knows that all the lanes exist and lie side by side."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row = Row(context, builder, signature.args, values)
        return widen(context, builder, builder.load(row.whole(ir.VectorType(row.element, LANES)), align=1), array.dtype)

    return Vector(float_type(array.dtype))(array, index), lower


@intrinsic
def store_whole(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes = _convert(context, builder, values[2], vector, Vector(array.dtype))
        builder.store(lanes, Row(context, builder, signature.args, values).whole(lanes.type), align=1)

    return types.none(array, index, vector), lower


@intrinsic
def load_four_columns(typing: Any, matrix: Any, index: Any) -> Any:
    """The block of `LANES` rows and four adjacent columns at `index`, as a vector for each column. It is unchecked."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def shuffle(a: Any, b: Any, order: list[int]) -> Any:
            return builder.shuffle_vector(a, b, ir.VectorType(INT32, len(order))(order))

        def joined(parts: list[Any]) -> Any:
            if len(parts) == 1:
                return parts[0]
            half = len(parts) // 2
            return shuffle(joined(parts[:half]), joined(parts[half:]), list(range(4 * len(parts))))

        def mixed(a: Any, b: Any, *four: int) -> Any:
            """The same choice in every group of four lanes, which is one instruction. 4 to 7 are `b`'s."""
            return shuffle(a, b, [group + at % 4 + at // 4 * LANES for group in range(0, LANES, 4) for at in four])

        corner = Row(context, builder, signature.args, values)
        step = builder.extract_value(context.make_array(matrix)(context, builder, values[0]).strides, 0)
        pointer = ir.VectorType(corner.element, 4).as_pointer()
        rows = [
            builder.load(
                cgutils.pointer_add(builder, corner.start, builder.mul(step, step.type(row)), pointer), align=1
            )
            for row in range(LANES)
        ]
        a, b, c, d = (widen(context, builder, joined(rows[first::4]), matrix.dtype) for first in range(4))
        pairs = [(mixed(a, b, *four), mixed(c, d, *four)) for four in ((0, 4, 1, 5), (2, 6, 3, 7))]
        columns = [mixed(*pair, *four) for pair in pairs for four in ((0, 1, 4, 5), (2, 3, 6, 7))]
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(Vector(float_type(matrix.dtype)), 4)(matrix, index), lower
