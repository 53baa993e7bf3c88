"""Overlaps of dense masks. 64 pixels become a word, and a second level of bits marks the words that are not 0.

The side with fewer masks is packed whole. Each mask of the other is packed and compared while it is in cache.
Threads share out the masks inside the kernel, since waking one costs as much as packing several.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy import uint64

from ..arrays import FLOAT16, HostArray, Integers
from ..threads import share_out, thread_limit
from .compiling import helper, inlined, kernel
from .label_blocks import BLOCK, above, same_as, zeros_and_ones
from .memory import Row, count_bits, look_ahead, lowest_bit

_BYTES_PER_THREAD = 1 << 21
_ANYTHING, _ONE_VALUE, _ONES = range(3)  # what a mask with no threshold may hold besides 0
_FEW_TAKEN, _FEW_DONE, _MANY_TAKEN = range(3)  # the counters that threads share


def mask_overlaps(
    masks1: HostArray, masks2: HostArray, threshold: float | None, aligned: bool
) -> tuple[Integers, Integers, Integers]:
    swap = len(masks1) < len(masks2)
    many, few = [_side(masks1, threshold), _side(masks2, None)][:: -1 if swap else 1]
    words = -(-many[0].shape[1] // BLOCK)
    threads = min(thread_limit(), (masks1.nbytes + masks2.nbytes) // _BYTES_PER_THREAD)
    packed, spare = (np.empty((count, words + -(-words // BLOCK)), uint64) for count in (len(few[0]), max(1, threads)))
    many_areas, few_areas = np.empty(len(many[0]), np.int64), np.empty(len(packed), np.int64)
    shared = np.empty((len(many_areas), 1 if aligned else len(packed)), np.int64)

    progress = np.zeros(3, np.int64)

    def work(thread: int, start: int, stop: int) -> None:
        _pack_and_compare(*few, packed, few_areas, *many, spare[thread], many_areas, shared, aligned, progress)

    share_out(work, threads, threads)
    return (few_areas, many_areas, shared.T) if swap else (many_areas, few_areas, shared)


def _side(masks: HostArray, threshold: float | None) -> tuple[HostArray, float | None, int]:
    """[N, pixels], and how to read them. Integers of one size share their kernels."""
    flat = np.ascontiguousarray(masks).reshape(len(masks), masks.shape[1] * masks.shape[2])
    if flat.dtype.kind in "biu":
        return flat.view(f"u{flat.itemsize}"), None, _ANYTHING if flat.dtype.kind == "b" else _ONE_VALUE
    return flat.view(FLOAT16) if flat.dtype.char == "e" else flat, threshold, _ONES if threshold is None else _ANYTHING


@inlined
def _lowest_bits(count: int) -> uint64:
    return ~uint64(0) >> uint64(max(BLOCK - count, 0))


@inlined
def _inside(pixels: HostArray, start: int, threshold: float | None) -> tuple[Any, Any]:
    """Which of 64 pixels are in the mask, and which are NaN against a threshold."""
    look_ahead(pixels, uint64(start), BLOCK)
    if threshold is None:
        return ~zeros_and_ones(pixels, uint64(start))[0], uint64(0)
    inside, nans = above(pixels, uint64(start), threshold)
    return inside, nans


@helper
def _pack(pixels: HostArray, threshold: float | None, allowed: int, packed: HostArray) -> int:
    """Write the words and then their marks. Return the area, or -1 for a stray value."""
    words, area, strays, sample = (len(pixels) + BLOCK - 1) // BLOCK, 0, uint64(0), -1
    for first in range(0, words, BLOCK):
        start, stop = BLOCK * first, min(first + BLOCK, words)
        while start < BLOCK * stop and len(pixels) - start >= BLOCK:  # this loop has no code for a short block
            word, nans = _inside(pixels, start, threshold)
            packed[uint64(start >> 6)], strays, start = word, strays | nans, start + BLOCK
        if start < BLOCK * stop:  # the zeros past the end may be above the threshold
            word, nans = _inside(pixels, start, threshold)
            packed[words - 1], strays = word & _lowest_bits(len(pixels) - start), strays | nans
        packed[words + first // BLOCK] = marks = ~zeros_and_ones(packed, first)[0] & _lowest_bits(words - first)
        for index in range(first, stop if marks else first):
            area += count_bits(packed[uint64(index)])
        while marks and allowed != _ANYTHING:
            index, marks = first + lowest_bit(marks), marks & marks - uint64(1)
            word, start = packed[uint64(index)], BLOCK * index
            sample = start + lowest_bit(word) if sample < 0 else sample
            strays |= word & ~(zeros_and_ones(pixels, start)[1] if allowed == _ONES else same_as(pixels, start, sample))
    return -1 if strays else area


@inlined
def _count_common(a: HostArray, b: HostArray, words: int) -> int:
    total = 0
    for group in range(words, len(a)):
        marks, first = a[uint64(group)] & b[uint64(group)], 64 * (group - words)
        while marks:
            word = uint64(first + lowest_bit(marks))
            total += count_bits(a[word] & b[word])
            marks &= marks - uint64(1)
    return total


@intrinsic
def _add_atomically(typing: Any, counters: Any, index: Any, amount: Any) -> Any:
    """Return the counter as it was."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.atomic_rmw("add", Row(context, builder, signature.args, values).start, values[2], "acq_rel")

    return types.int64(counters, index, types.int64), lower


@kernel
def _pack_and_compare(
    few: HostArray,
    few_threshold: float | None,
    few_allowed: int,
    packed: HostArray,
    few_areas: Integers,
    many: HostArray,
    threshold: float | None,
    allowed: int,
    spare: HostArray,
    areas: Integers,
    shared: Integers,
    aligned: bool,
    progress: Integers,
) -> None:
    """Every thread runs this once, and takes the next mask that is free."""
    index = _add_atomically(progress, _FEW_TAKEN, 1)
    while index < len(few):
        few_areas[index] = _pack(few[index], few_threshold, few_allowed, packed[index])
        _add_atomically(progress, _FEW_DONE, 1)
        index = _add_atomically(progress, _FEW_TAKEN, 1)
    index, words = _add_atomically(progress, _MANY_TAKEN, 1), (many.shape[1] + BLOCK - 1) // BLOCK
    while index < len(many):
        areas[index] = _pack(many[index], threshold, allowed, spare)
        while _add_atomically(progress, _FEW_DONE, 0) < len(few):
            pass  # another thread is still on its last
        for other in range(shared.shape[1]):
            shared[index, other] = _count_common(spare, packed[index if aligned else other], words)
        index = _add_atomically(progress, _MANY_TAKEN, 1)
