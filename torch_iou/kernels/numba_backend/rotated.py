"""Overlaps of rotated shapes: upright boxes rule out most pairs, and the rest are gathered to fill the lanes."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import rotated
from ..arrays import HostArray
from ..rotated import (
    boxes_meet,
    finish,
    make_quad,
    make_rectangle,
    quad_box,
    quads_share,
    rectangle_box,
    rectangles_share,
)
from ..shape_spec import RotatedRequest, rounding_noise
from ..threads import share_out, thread_limit
from . import simd
from .compiling import helper, inlined, kernel
from .memory import count_bits, lowest_bit, scratch
from .overlaps import box_at, repeated_box
from .simd import LANES, load, store
from .tiling import piece_at, piece_count

_STRIP = 1024  # shapes
_BAND = 32  # rows of the result in one piece of work
_ROWS = 13  # of a table: a shape's box and area, and then its own numbers
_PAIRS_PER_THREAD = 1 << 15

for _function in vars(rotated).values():
    if getattr(_function, "__module__", None) == rotated.__name__:
        inlined(_function)


def rotated_overlaps(boxes1: HostArray, boxes2: HostArray, request: RotatedRequest) -> HostArray:
    batch, rows, _ = boxes1.shape
    columns = 1 if request.aligned else boxes2.shape[1]
    result = np.empty((batch, rows, columns), np.float32 if request.float32_result else np.float64)
    sides = np.ascontiguousarray(boxes1), request.format1, np.ascontiguousarray(boxes2), request.format2
    quads = request.quads or None  # Numba compiles only the branch that a None takes
    options = quads, request.aligned, rounding_noise(boxes1.itemsize), request.as_area
    if request.aligned:
        written = result.reshape(batch, 1, rows)
    elif columns < rows and columns < LANES // 2:  # let the long side fill the lanes
        sides, written = sides[2:] + sides[:2], np.empty((batch, columns, rows), result.dtype)
    else:
        written = result
    pieces = piece_count(written.shape, _BAND, _STRIP)
    threads = 1 if result.size < 2 * _PAIRS_PER_THREAD else min(thread_limit(), result.size // _PAIRS_PER_THREAD)
    share_out(lambda _, start, stop: _fill(*sides, written, *options, start, stop), pieces, threads)
    if not request.aligned and written is not result:
        result[:] = written.transpose(0, 2, 1)
    return result


@inlined
def _numbers_at(table: HostArray, x: int) -> Any:
    return (*box_at(table[5:], x), load(table, (10, x)), load(table, (11, x)), load(table, (12, x)))


@helper
def _tabulate(boxes: HostArray, box_format: int, table: HostArray, quads: bool | None) -> None:
    for index in range(len(boxes)):
        for column in range(boxes.shape[1]):
            table[5 + column, index] = boxes[index, column]
    for index in range(len(boxes), (len(boxes) + LANES - 1) // LANES * LANES):
        for column in range(5, _ROWS):
            table[column, index] = 0  # what the stack held could be slow to compute with
    for x in range(0, len(boxes), LANES):
        if quads is None:
            rectangle = make_rectangle(simd, _numbers_at(table, x), box_format)
            _store_column(table, x, rectangle_box(simd, rectangle) + rectangle)
        else:
            quad = make_quad(simd, _numbers_at(table, x), box_format)
            _store_column(table, x, quad_box(simd, quad) + quad)


@inlined
def _store_column(table: HostArray, x: int, vectors: Any) -> None:
    for row in range(len(vectors)):
        store(table, (row, x), vectors[row])


@helper
def _compare(
    left: HostArray, aligned: bool, right: HostArray, values: HostArray, quads: bool | None, noise: float, as_area: bool
) -> None:
    """If not `aligned`, compare the first lanes of `left` with all of `right`."""
    for x in range(0, len(values), LANES):
        a, b = _numbers_at(left, x * aligned), _numbers_at(right, x)
        shared = rectangles_share(simd, a, b) if quads is None else quads_share(simd, a, b)
        store(values, x, finish(simd, shared, box_at(left, x * aligned), box_at(right, x), noise, as_area))


@kernel
def _fill(
    boxes1: HostArray,
    format1: int,
    boxes2: HostArray,
    format2: int,
    result: HostArray,
    quads: bool | None,
    aligned: bool,
    noise: float,
    as_area: bool,
    first: int,
    last: int,
) -> None:
    # The tables are a little wider than a strip, so that their rows fall into different sets of the cache.
    left, right = scratch(_ROWS, 1040, boxes1), scratch(_ROWS, 1040, boxes1)
    picked, repeated = scratch(_ROWS, 1040, boxes1), scratch(_ROWS, LANES, boxes1)
    values, near = scratch(1, _STRIP, result)[0], scratch(1, 1040, np.int32)[0]
    for number in range(first, last):
        image, top, start, stop = piece_at(result.shape, _BAND, _STRIP, number)
        if top == 0 or number == first:
            _tabulate(boxes2[image, start:stop], format2, right, quads)
        own = boxes1[image, start:stop] if aligned else boxes1[image, top : top + _BAND]
        _tabulate(own, format1, left, quads)
        if aligned:
            _compare(left, aligned, right, result[image, 0, start:stop], quads, noise, as_area)
            continue
        for index in range(min(_BAND, result.shape[1] - top)):
            row, lanes = result[image, top + index, start:stop], load(left, (0, 0))
            for column in range(_ROWS):
                store(repeated, (column, 0), simd.like(lanes, left[column, index]))
            count = _find_near(repeated_box(left, index, lanes), right, row, near)
            if 3 * count > len(row):
                _compare(repeated, aligned, right, row, quads, noise, as_area)
                continue
            for place in range(count):
                for column in range(_ROWS - 2 * (quads is None)):
                    picked[column, place] = right[column, np.uint32(near[place])]
            whole = (count + LANES - 1) // LANES * LANES
            _compare(repeated, aligned, picked, values[:whole], quads, noise, as_area)
            for place in range(count):
                row[near[place]] = values[place]


@inlined
def _find_near(box: Any, table: HostArray, row: HostArray, near: HostArray) -> int:
    """Fill `row` as if all were apart, and list the columns whose boxes meet `box`, until they are a third of all."""
    count = 0
    for x in range(0, len(row), LANES):
        other = box_at(table, x)
        store(row, x, (box[4] + other[4]) * 0.0)
        bits = simd.lane_bits(boxes_meet(box, other)) & np.uint64((1 << min(LANES, len(row) - x)) - 1)
        found = count_bits(bits)
        near[count] = x + lowest_bit(bits)  # with no branch, as few blocks have a second
        for place in range(count + 1, count + found):
            bits &= bits - np.uint64(1)
            near[place] = x + lowest_bit(bits)
        count += found
        if 3 * count > len(row):
            break
    return count
