"""Overlaps of dense masks. 64 pixels become a word, and a second level of bits marks the words that are not 0.

The side with fewer masks is packed whole. Each mask of the other is packed and compared while it is in cache.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ..arrays import FLOAT16, HostArray, Integers
from ..threads import share_out, thread_limit
from .compiling import helper, inlined, kernel
from .memory import INT64, Row, count_bits, float_type, lowest_bit, splat, widen

_BYTES_PER_THREAD = 1 << 21
_PREFETCH_BYTES = 1536  # ahead; 4096 was 7% slower, and none 25%


def mask_overlaps(
    masks1: HostArray, masks2: HostArray, threshold: float | None, aligned: bool
) -> tuple[Integers, Integers, Integers]:
    swap = len(masks1) < len(masks2)
    (many, many_cut), (few, few_cut) = [(_flat(masks1), threshold), (_flat(masks2), None)][:: -1 if swap else 1]
    words = -(-many.shape[1] // 64)
    threads = min(thread_limit(), (many.nbytes + few.nbytes) // _BYTES_PER_THREAD)
    packed, spare = (np.empty((count, words + -(-words // 64)), np.uint64) for count in (len(few), max(1, threads)))
    many_areas, few_areas = np.empty(len(many), np.int64), np.empty(len(few), np.int64)
    shared = np.empty((len(many), 1 if aligned else len(few)), np.int64)

    def pack(thread: int, start: int, stop: int) -> None:
        _pack_all(few, few_cut, packed, few_areas, start, stop)

    def compare(thread: int, start: int, stop: int) -> None:
        _compare_all(many, many_cut, spare[thread], many_areas, packed, shared, aligned, start, stop)

    share_out(pack, len(few), min(threads, few.nbytes // _BYTES_PER_THREAD))
    share_out(compare, len(many), threads)
    return (few_areas, many_areas, shared.T) if swap else (many_areas, few_areas, shared)


def _flat(masks: HostArray) -> HostArray:
    """[N, pixels]. Integers of one size share their kernels."""
    flat = np.ascontiguousarray(masks).reshape(len(masks), masks.shape[1] * masks.shape[2])
    if flat.dtype.kind in "biu":
        return flat.view(f"u{flat.itemsize}")
    return flat.view(FLOAT16) if flat.dtype.char == "e" else flat


@intrinsic
def _pixel_bits(typing: Any, pixels: Any, start: Any, threshold: Any) -> Any:
    """Which of 64 pixels are in the mask, and which hold a float that says neither."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row = Row(context, builder, signature.args, values)
        row.prefetch(64, _PREFETCH_BYTES)
        block = row.read(64)
        if isinstance(pixels.dtype, types.Integer):
            words = [builder.bitcast(builder.icmp_unsigned("!=", block, block.type(None)), INT64), INT64(0)]
            return context.make_tuple(builder, signature.return_type, words)
        block = widen(context, builder, block, pixels.dtype)
        if threshold == types.none:
            inside = builder.fcmp_ordered("==", block, block.type(1.0))
            stray = builder.xor(builder.fcmp_unordered("!=", block, block.type(0.0)), inside)
        else:
            cut = context.cast(builder, values[2], threshold, float_type(pixels.dtype))
            inside = builder.fcmp_ordered(">", block, splat(builder, cut, 64))
            stray = builder.fcmp_unordered("uno", block, block)
        words = [builder.bitcast(inside, INT64), builder.bitcast(stray, INT64)]
        return context.make_tuple(builder, signature.return_type, words)

    return types.UniTuple(types.uint64, 2)(pixels, start, threshold), lower


@helper
def _pack(pixels: HostArray, threshold: float | None, packed: HostArray) -> int:
    """Write the words and then their marks. Return the area, or -1 for a stray value."""
    words, area, strays = (len(pixels) + 63) // 64, 0, np.uint64(0)
    for first in range(0, words, 64):
        marks = np.uint64(0)
        for index in range(first, min(first + 64, words)):
            word, stray = _pixel_bits(pixels, 64 * index, threshold)
            if threshold is not None and index == words - 1:  # the zeros past the end may be above it
                word &= ~np.uint64(0) >> np.uint64(64 * words - len(pixels))
            packed[np.uint64(index)] = word
            marks |= np.uint64(word != 0) << np.uint64(index & 63)
            area += count_bits(word)
            strays |= stray
        packed[words + first // 64] = marks
    return -1 if strays else area


@inlined
def _count_common(a: HostArray, b: HostArray, words: int) -> int:
    total = 0
    for group in range(words, len(a)):
        marks, first = a[np.uint64(group)] & b[np.uint64(group)], 64 * (group - words)
        while marks:
            word = np.uint64(first + lowest_bit(marks))
            total += count_bits(a[word] & b[word])
            marks &= marks - np.uint64(1)
    return total


@kernel
def _pack_all(
    masks: HostArray, threshold: float | None, packed: HostArray, areas: Integers, start: int, stop: int
) -> None:
    for index in range(start, stop):
        areas[index] = _pack(masks[index], threshold, packed[index])


@kernel
def _compare_all(
    masks: HostArray,
    threshold: float | None,
    spare: HostArray,
    areas: Integers,
    others: HostArray,
    shared: Integers,
    aligned: bool,
    start: int,
    stop: int,
) -> None:
    for index in range(start, stop):
        areas[index] = _pack(masks[index], threshold, spare)
        for other in range(shared.shape[1]):
            shared[index, other] = _count_common(
                spare, others[index if aligned else other], (masks.shape[1] + 63) // 64
            )
