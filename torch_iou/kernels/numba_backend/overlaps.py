"""Box overlaps: a strip of the second side's boxes stays in cache, by coordinate, while the first side's pass."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from ..arrays import HostArray
from ..box_spec import IOU, OverlapRequest
from ..geometry import aspect_angle, make_box, overlap
from ..threads import share_out, thread_limit
from . import simd
from .compiling import helper, inlined, kernel
from .memory import element, scratch
from .simd import LANES, load, store
from .tiling import piece_at, piece_count

_STRIP = 1024  # boxes
_BAND = 64  # rows of the result in one piece of work
_PAIRS_PER_THREAD = 1 << 18
_FEW = LANES // 2


def box_overlaps(boxes1: HostArray, boxes2: HostArray, request: OverlapRequest) -> HostArray:
    format1, format2, kind, aligned, float32_result = request
    batch, rows, _ = boxes1.shape
    columns = 1 if aligned else boxes2.shape[1]
    result = written = np.empty((batch, rows, columns), np.float32 if float32_result else np.float64)
    cost = batch * rows * columns
    if columns < _FEW and columns < rows:  # every kind is symmetric, so let the long side fill the lanes
        boxes1, boxes2, format1, format2 = boxes2, boxes1, format2, format1
        written = result.transpose(0, 2, 1)
    if cost < 2 * _PAIRS_PER_THREAD:
        _fill(boxes1, boxes2, written, format1, format2, kind, aligned, 0, sys.maxsize)
    else:
        share_out(
            lambda _, start, stop: _fill(boxes1, boxes2, written, format1, format2, kind, aligned, start, stop),
            piece_count(written.shape, _BAND, _STRIP),
            min(thread_limit(), cost // _PAIRS_PER_THREAD),
        )
    return result


@inlined
def box_at(table: HostArray, x: int) -> Any:
    """A table's rows have room for a whole last vector."""
    read = simd.load_whole
    return read(table, (0, x)), read(table, (1, x)), read(table, (2, x)), read(table, (3, x)), read(table, (4, x))


@inlined
def repeated_box(table: HostArray, x: int, lanes: Any) -> Any:
    return (
        simd.like(lanes, element(table, (0, x))),
        simd.like(lanes, element(table, (1, x))),
        simd.like(lanes, element(table, (2, x))),
        simd.like(lanes, element(table, (3, x))),
        simd.like(lanes, element(table, (4, x))),
    )


@helper
def _tabulate(boxes: HostArray, box_format: int, kind: int, table: HostArray) -> None:
    """Fill the rows of `table` with x1, y1, x2, y2, area and aspect angle."""
    for index in range(len(boxes)):
        for column in range(4):
            table[column, index] = boxes[index, column]
    for x in range(0, len(boxes), LANES):
        a, b, c, d, _ = box_at(table, x)
        box = make_box(simd, a, b, c, d, box_format)
        for column in range(5):
            store(table, (column, x), box[column])
        store(table, (5, x), aspect_angle(simd, box, kind))


@inlined
def _fill_row(left: HostArray, index: int, right: HostArray, row: HostArray, kind: int) -> None:
    lanes = load(left, (0, 0))
    box, angle = repeated_box(left, index, lanes), simd.like(lanes, left[5, index])
    for x in range(0, len(row), LANES):
        store(row, x, overlap(simd, box, box_at(right, x), angle, simd.load_whole(right, (5, x)), kind))


@kernel
def _fill(
    boxes1: HostArray,
    boxes2: HostArray,
    result: HostArray,
    format1: int,
    format2: int,
    kind: int,
    aligned: bool,
    first: int,
    last: int,
) -> None:
    left, right = scratch(6, _STRIP, boxes1), scratch(6, _STRIP, boxes1)
    for number in range(first, min(last, piece_count(result.shape, _BAND, _STRIP))):
        image, top, start, stop = piece_at(result.shape, _BAND, _STRIP, number)
        if top == 0 or number == first:
            _tabulate(boxes2[image, start:stop], format2, kind, right)
        _tabulate(boxes1[image, start:stop] if aligned else boxes1[image, top : top + _BAND], format1, kind, left)
        for index in range(min(_BAND, result.shape[1] - top)):
            row = result[image, top + index, start:stop]
            if aligned:
                for x in range(0, len(row), LANES):
                    angles = load(left, (5, x)), load(right, (5, x))
                    store(row, x, overlap(simd, box_at(left, x), box_at(right, x), angles[0], angles[1], kind))
            elif kind == IOU:  # a loop of its own, with no branch on the kind
                _fill_row(left, index, right, row, IOU)
            else:
                _fill_row(left, index, right, row, kind)
