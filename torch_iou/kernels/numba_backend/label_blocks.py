"""Questions about 64 labels at once, answered with a bit for each. A missing mask, None, is uniform."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .memory import INT32, INT64, Row, splat, widen

BLOCK = 64
_CODES = ir.VectorType(INT32, BLOCK)


@intrinsic
def run_ends(typing: Any, array: Any, start: Any) -> Any:
    """Where an element differs from the next. The last bit is clear."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if array == types.none:
            return INT64(0)
        block = Row(context, builder, signature.args, values).read(BLOCK)
        following = builder.shuffle_vector(block, block, _CODES([*range(1, BLOCK), BLOCK - 1]))
        return builder.bitcast(builder.icmp_unsigned("!=", block, following), INT64)

    return types.uint64(array, start), lower


@intrinsic
def same_as(typing: Any, array: Any, start: Any, index: Any) -> Any:
    """Where an element has the bits of `array[index]`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if array == types.none:
            return INT64(-1)
        block = Row(context, builder, signature.args, values).read(BLOCK)
        wanted = Row(context, builder, signature.args[::2], values[::2]).first()
        return builder.bitcast(builder.icmp_unsigned("==", block, splat(builder, wanted, BLOCK)), INT64)

    return types.uint64(array, start, index), lower


def _whole_numbers(context: Any, builder: Any, block: Any, dtype: Any) -> tuple[Any, Any]:
    """The block as int32, and which elements survived the change."""
    if isinstance(dtype, types.Float | types.Record):
        floats = widen(context, builder, block, dtype)
        small = builder.fcmp_ordered("<", builder.fmul(floats, floats), floats.type(2.0**60))
        numbers = builder.fptosi(builder.select(small, floats, floats.type(-0.5)), _CODES)
        return numbers, builder.fcmp_ordered("==", builder.sitofp(numbers, floats.type), floats)
    if dtype == types.boolean:
        block = builder.zext(builder.icmp_unsigned("!=", block, block.type(0)), _CODES)
    if block.type.element.width < 32:
        block = (builder.sext if dtype.signed else builder.zext)(block, _CODES)
    return builder.trunc(block, _CODES), builder.icmp_unsigned("<", block, block.type(1 << 31))


@intrinsic
def span_cells(typing: Any, preds: Any, target: Any, mask: Any, start: Any, tables: Any, cells: Any) -> Any:
    """Write each pixel's cell of the matrix to `cells`, by arithmetic alone.

    Return which pixels lie outside a side's span, and so need its table. They get cell 0.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def block(side: int) -> Any:
            return Row(context, builder, (signature.args[side], start), (values[side], values[3])).read(BLOCK)

        def lanes(value: Any) -> Any:
            return splat(builder, builder.trunc(value, INT32), BLOCK)

        *lookups, num_classes = cgutils.unpack_tuple(builder, values[4])
        codes, known = [], []
        for side, lookup in enumerate(lookups):
            span, span_value, span_code = map(lanes, cgutils.unpack_tuple(builder, lookup)[2:])
            numbers, exact = _whole_numbers(context, builder, block(side), signature.args[side].dtype)
            steps = builder.sub(numbers, span_value)
            codes.append(builder.add(steps, span_code))
            known.append(builder.and_(exact, builder.icmp_unsigned("<", steps, span)))
        if mask != types.none:
            counted = block(2)
            codes[1] = builder.select(
                builder.icmp_unsigned("!=", counted, counted.type(0)), codes[1], lanes(num_classes)
            )
        direct = builder.and_(*known)
        cell = builder.add(builder.mul(codes[1], lanes(builder.add(num_classes, INT64(2)))), codes[0])
        Row(context, builder, (cells, types.intp), (values[5], INT64(0))).write(builder.select(direct, cell, _CODES(0)))
        return builder.not_(builder.bitcast(direct, INT64))

    return types.uint64(preds, target, mask, start, tables, cells), lower
