"""Questions about 64 labels at once, answered with a bit for each. A missing mask, None, is uniform."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .memory import INT32, INT64, Row, float_type, splat, widen

BLOCK = 64
_CODES = ir.VectorType(INT32, BLOCK)


@intrinsic
def run_ends(typing: Any, array: Any, start: Any) -> Any:
    """Where an element differs from the next. The last bit means nothing."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if array == types.none:
            return INT64(0)
        row, result = Row(context, builder, signature.args, values), cgutils.alloca_once(builder, INT64)
        # For 64-bit labels, a second load costs less than shifting the first.
        reloads = row.is_whole(BLOCK + 1) if row.itemsize == 8 else cgutils.false_bit
        with builder.if_else(reloads) as (by_loading, by_shifting):
            with by_loading:
                same, part = INT64(0), ir.VectorType(row.element, 16)
                for first in range(0, BLOCK, 16):
                    pair = (builder.load(row.whole(part, skip), align=1) for skip in (first, first + 1))
                    bits = builder.bitcast(builder.icmp_unsigned("==", *pair), ir.IntType(16))
                    same = builder.or_(same, builder.shl(builder.zext(bits, INT64), INT64(first)))
                builder.store(builder.not_(same), result)
            with by_shifting:
                block = row.read(BLOCK)
                following = builder.shuffle_vector(block, block, _CODES([*range(1, BLOCK), BLOCK - 1]))
                builder.store(builder.bitcast(builder.icmp_unsigned("!=", block, following), INT64), result)
        return builder.load(result)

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


@intrinsic
def differs(typing: Any, array: Any, start: Any, other: Any, other_start: Any) -> Any:
    """Where two blocks of one dtype differ."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        blocks = (Row(context, builder, signature.args[side:], values[side:]).read(BLOCK) for side in (0, 2))
        return builder.bitcast(builder.icmp_unsigned("!=", *blocks), INT64)

    return types.uint64(array, start, other, other_start), lower


@intrinsic
def fill_where(typing: Any, array: Any, start: Any, value: Any, bits: Any) -> Any:
    """Write one value to a block of a narrow integer array, where a bit is set."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        row = Row(context, builder, signature.args, values)
        chosen = builder.bitcast(values[3], ir.VectorType(ir.IntType(1), BLOCK))
        row.write(builder.select(chosen, splat(builder, builder.trunc(values[2], row.element), BLOCK), row.read(BLOCK)))

    return types.none(array, start, types.int64, types.uint64), lower


@intrinsic
def zeros_and_ones(typing: Any, array: Any, start: Any) -> Any:
    """Where an element is 0, and where it is 1."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        block = Row(context, builder, signature.args, values).read(BLOCK)
        if isinstance(array.dtype, types.Float | types.Record):
            floats = widen(context, builder, block, array.dtype)
            found = [builder.fcmp_ordered("==", floats, floats.type(value)) for value in (0.0, 1.0)]
        else:
            found = [builder.icmp_unsigned("==", block, block.type(value)) for value in (0, 1)]
        return context.make_tuple(builder, signature.return_type, [builder.bitcast(bits, INT64) for bits in found])

    return types.UniTuple(types.uint64, 2)(array, start), lower


@intrinsic
def above(typing: Any, array: Any, start: Any, threshold: Any) -> Any:
    """Where a score is above the threshold, and where it is NaN."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        scores = widen(context, builder, Row(context, builder, signature.args, values).read(BLOCK), array.dtype)
        limit = splat(builder, context.cast(builder, values[2], types.float64, float_type(array.dtype)), BLOCK)
        found = builder.fcmp_ordered(">", scores, limit), builder.fcmp_unordered("uno", scores, scores)
        return context.make_tuple(builder, signature.return_type, [builder.bitcast(bits, INT64) for bits in found])

    return types.UniTuple(types.uint64, 2)(array, start, types.float64), lower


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


def _lanes(builder: Any, value: Any) -> Any:
    return splat(builder, builder.trunc(value, INT32), BLOCK)


def _in_span(context: Any, builder: Any, block: Any, dtype: Any, lookup: Any) -> tuple[Any, Any]:
    """The codes by arithmetic, and for which elements that is right."""
    span, span_value, span_code = (_lanes(builder, each) for each in cgutils.unpack_tuple(builder, lookup)[2:])
    numbers, exact = _whole_numbers(context, builder, block, dtype)
    steps = builder.sub(numbers, span_value)
    return builder.add(steps, span_code), builder.and_(exact, builder.icmp_unsigned("<", steps, span))


def _bytes_in_span(builder: Any, block: Any, lookup: Any) -> tuple[Any, Any]:
    """`_in_span`, four times as wide. A span that bytes cannot hold counts as empty."""
    span, span_value, span_code = cgutils.unpack_tuple(builder, lookup)[2:]
    fits = builder.icmp_unsigned("<", builder.or_(span_value, builder.add(span_value, span)), INT64(256))
    span, span_value, span_code = (
        splat(builder, builder.trunc(each, block.type.element), BLOCK)
        for each in (builder.select(fits, span, INT64(0)), span_value, span_code)
    )
    steps = builder.sub(block, span_value)
    return builder.add(steps, span_code), builder.icmp_unsigned("<", steps, span)


@intrinsic
def span_codes(typing: Any, array: Any, start: Any, lookup: Any, other: Any, codes: Any) -> Any:
    """Write a block's codes by arithmetic alone. Return which lie outside the span, and so got the code `other`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        block = Row(context, builder, signature.args, values).read(BLOCK)
        row = Row(context, builder, (codes, start), (values[4], values[1]))
        if array.dtype == codes.dtype == types.uint8:
            found, known = _bytes_in_span(builder, block, values[2])
        else:
            found, known = _in_span(context, builder, block, array.dtype, values[2])
        found = builder.trunc(found, ir.VectorType(row.element, BLOCK))
        row.write(builder.select(known, found, splat(builder, builder.trunc(values[3], row.element), BLOCK)))
        return builder.not_(builder.bitcast(known, INT64))

    return types.uint64(array, start, lookup, types.int64, codes), lower


@intrinsic
def span_cells(typing: Any, preds: Any, target: Any, mask: Any, start: Any, tables: Any, cells: Any) -> Any:
    """Write each pixel's cell of the matrix to `cells`, by arithmetic alone.

    Return which pixels lie outside a side's span, and so need its table. They get cell 0.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def block(side: int) -> Any:
            return Row(context, builder, (signature.args[side], start), (values[side], values[3])).read(BLOCK)

        *lookups, num_classes = cgutils.unpack_tuple(builder, values[4])
        codes, known = [], []
        for side, lookup in enumerate(lookups):
            found = _in_span(context, builder, block(side), signature.args[side].dtype, lookup)
            codes.append(found[0])
            known.append(found[1])
        if mask != types.none:
            counted = block(2)
            codes[1] = builder.select(
                builder.icmp_unsigned("!=", counted, counted.type(0)), codes[1], _lanes(builder, num_classes)
            )
        direct = builder.and_(*known)
        cell = builder.add(builder.mul(codes[1], _lanes(builder, builder.add(num_classes, INT64(2)))), codes[0])
        Row(context, builder, (cells, types.intp), (values[5], INT64(0))).write(builder.select(direct, cell, _CODES(0)))
        return builder.not_(builder.bitcast(direct, INT64))

    return types.uint64(preds, target, mask, start, tables, cells), lower
