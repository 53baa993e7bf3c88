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
from .label_blocks import BLOCK, above, zeros_and_ones
from .memory import Row, count_bits, look_ahead, lowest_bit

_BYTES_PER_THREAD = 1 << 21
_PIXELS_AT_ONCE = 1 << 16  # small masks are taken several at a time
_FEW_TAKEN, _FEW_DONE, _MANY_TAKEN = range(3)  # the counters that threads share


def mask_overlaps(
    masks1: HostArray, masks2: HostArray, threshold: float | None, aligned: bool
) -> tuple[Integers, Integers, Integers]:
    swap = len(masks1) < len(masks2)
    many, few = [_side(masks1, threshold), _side(masks2, None)][:: -1 if swap else 1]
    words = -(-many[0].shape[1] // BLOCK)
    threads = min(thread_limit(), (masks1.nbytes + masks2.nbytes) // _BYTES_PER_THREAD)
    packed = np.empty((len(few[0]), words + -(-words // BLOCK)), uint64)
    spare = np.empty((max(1, threads), packed.shape[1] + BLOCK), uint64)  # padded, so threads share no cache line
    many_areas, few_areas = np.empty(len(many[0]), np.int64), np.empty(len(packed), np.int64)
    shared = np.empty((len(many_areas), 1 if aligned else len(packed)), np.int64)

    progress = np.zeros(3, np.int64)

    def work(thread: int, start: int, stop: int) -> None:
        _pack_and_compare(*few, packed, few_areas, *many, spare[thread], many_areas, shared, aligned, progress)

    share_out(work, threads, threads)
    return (few_areas, many_areas, shared.T) if swap else (many_areas, few_areas, shared)


def _side(masks: HostArray, threshold: float | None) -> tuple[HostArray, float | None, bool | None]:
    """[N, pixels], the threshold, and whether they are integers, which need a check. None stands for floats."""
    flat = np.ascontiguousarray(masks).reshape(len(masks), masks.shape[1] * masks.shape[2])
    if flat.dtype.kind in "biu":  # those of one size share their kernels
        return flat.view(f"u{flat.itemsize}"), None, flat.dtype.kind != "b"
    return flat.view(FLOAT16) if flat.dtype.char == "e" else flat, threshold, None


@inlined
def _lowest_bits(count: int) -> uint64:
    return ~uint64(0) >> uint64(max(BLOCK - count, 0))


@inlined
def _inside(pixels: HostArray, start: int, threshold: float | None, integers: bool | None) -> Any:
    """Which of 64 pixels are in the mask, and which hold a float that says neither."""
    look_ahead(pixels, uint64(start), BLOCK)
    if threshold is not None:
        return above(pixels, uint64(start), threshold)
    zeros, ones = zeros_and_ones(pixels, uint64(start))
    return ~zeros, ~(zeros | ones) if integers is None else uint64(0)


@inlined
def _holds_another(pixels: HostArray, value: Any) -> bool:
    found = False
    for index in range(len(pixels)):
        found |= (pixels[index] != 0) & (pixels[index] != value)
    return found


@helper
def _pack(pixels: HostArray, threshold: float | None, integers: bool | None, packed: HostArray) -> int:
    """Write the words and then their marks. Return the area, or -1 for a stray value."""
    words, area, strays, sample = (len(pixels) + BLOCK - 1) // BLOCK, 0, uint64(0), -1
    for first in range(0, words, BLOCK):
        start, stop = BLOCK * first, min(first + BLOCK, words)
        while start < BLOCK * stop and len(pixels) - start >= BLOCK:  # this loop has no code for a short block
            word, odd = _inside(pixels, start, threshold, integers)
            packed[uint64(start >> 6)], strays, start = word, strays | odd, start + BLOCK
        if start < BLOCK * stop:  # the zeros past the end may be above the threshold
            word, odd = _inside(pixels, start, threshold, integers)
            packed[words - 1], strays = word & _lowest_bits(len(pixels) - start), strays | odd
        packed[words + first // BLOCK] = marks = ~zeros_and_ones(packed, first)[0] & _lowest_bits(words - first)
        for index in range(first, stop if marks else first):
            area += count_bits(packed[uint64(index)])
        if integers is not None and integers and marks:
            start, stop = BLOCK * (first + lowest_bit(marks)), BLOCK * stop
            sample = start + lowest_bit(packed[start >> 6]) if sample < 0 else sample
            strays |= uint64(_holds_another(pixels[start:stop], pixels[sample]))
    return -1 if strays else area


@inlined
def _count_common(a: HostArray, b: HostArray, words: int) -> int:
    total = 0
    for group in range(words, len(b)):
        marks, first = a[uint64(group)] & b[uint64(group)], 64 * (group - words)
        while marks:
            word = uint64(first + lowest_bit(marks))
            total += count_bits(a[word] & b[word])
            marks &= marks - uint64(1)
    return total


@helper
def _compare(mask: HostArray, others: HostArray, words: int, shared: Integers) -> None:
    for other in range(len(shared)):
        shared[other] = _count_common(mask, others[other], words)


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
    few_integers: bool | None,
    packed: HostArray,
    few_areas: Integers,
    many: HostArray,
    threshold: float | None,
    integers: bool | None,
    spare: HostArray,
    areas: Integers,
    shared: Integers,
    aligned: bool,
    progress: Integers,
) -> None:
    """Every thread runs this once, and takes the next masks that are free."""
    words, ready, step = (many.shape[1] + BLOCK - 1) // BLOCK, 0, 1 + _PIXELS_AT_ONCE // (many.shape[1] + 1)
    first = _add_atomically(progress, _FEW_TAKEN, step)
    while first < len(few):
        for index in range(first, min(first + step, len(few))):
            few_areas[index] = _pack(few[index], few_threshold, few_integers, packed[index])
        _add_atomically(progress, _FEW_DONE, min(step, len(few) - first))
        first = _add_atomically(progress, _FEW_TAKEN, step)
    first = _add_atomically(progress, _MANY_TAKEN, step)
    while first < len(many):
        for index in range(first, min(first + step, len(many))):
            areas[index] = _pack(many[index], threshold, integers, spare)
            while ready < len(few):  # another thread may still be on its last
                ready = _add_atomically(progress, _FEW_DONE, 0)
            _compare(spare, packed[index if aligned else 0 :], words, shared[index])
        first = _add_atomically(progress, _MANY_TAKEN, step)
