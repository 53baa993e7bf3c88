"""Masks as runs: decoding COCO's strings, drawing polygons, and overlaps. Callers share images among threads.

Indices are unsigned where it counts, which spares Numba's test for a negative one.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import uint64

from ..arrays import Floats, HostArray, Integers
from ..polygons import flipped_row
from ..shape_spec import LONGEST_COUNT, POSITION_BITS, Runs
from . import simd
from .compiling import helper, inlined, kernel

inlined(flipped_row)


def _empty_runs(masks: int, spans: int) -> Runs:
    return Runs(np.zeros(masks + 1, np.int64), np.empty((spans, 2), np.int32), np.empty(masks, np.int64))


def _trimmed(runs: Runs) -> Runs:
    return runs._replace(spans=runs.spans[: runs.starts[-1]])


def decode_rles(text: HostArray, spans: Integers) -> tuple[Runs, Integers]:
    runs, totals = _empty_runs(len(spans), np.diff(spans).sum() // 2), np.empty(len(spans), np.int64)
    _decode(text, np.ascontiguousarray(spans), *runs, totals)
    return _trimmed(runs), totals


@inlined
def _read_count(text: HostArray, at: int, stop: int) -> tuple[Any, int]:
    """The number at `at`, and where the next begins. A damaged one is far too low for any count."""
    code = np.int64(text[uint64(at)]) - 48
    if uint64(code) < 32:
        return (code ^ 16) - 16, at + 1
    if at + 1 < stop:
        second = np.int64(text[uint64(at + 1)]) - 48
        if uint64(code) < 64 and uint64(second) < 32:
            return ((second ^ 16) - 16 << 5) + code - 32, at + 2
    value = np.int64(0)
    for place in range(min(LONGEST_COUNT, stop - at)):
        code = np.int64(text[at + place]) - 48
        if uint64(code) < 32:
            return value + ((code ^ 16) - 16 << 5 * place), at + place + 1
        if uint64(code) > 63:
            break
        value += code - 32 << 5 * place
    return -1 << 40, stop


@kernel
def _decode(
    text: HostArray, strings: Integers, run_starts: Integers, spans: HostArray, areas: Integers, totals: Integers
) -> None:
    run = 0
    for mask in range(len(areas)):
        at, stop, first = strings[mask, 0], strings[mask, 1], run
        position = area = gap = length = seen = 0
        while at < stop:  # from the fourth on, a count is stored as its change from the last but one
            change, at = _read_count(text, at, stop)
            gap = change + (gap if run > first + 1 else 0)
            position += gap
            seen |= gap
            if at == stop:
                break
            change, at = _read_count(text, at, stop)
            length += change
            spans[uint64(run), 0], spans[uint64(run), 1] = position, position + length
            position, area, seen, run = position + length, area + length, seen | length, run + 1
        run_starts[mask + 1], areas[mask], totals[mask] = run, area, -1 if seen >> POSITION_BITS else position


def draw_polygons(points: Floats, rings: Integers, starts: Integers, sizes: Integers, flips: int) -> Runs:
    runs = _empty_runs(len(sizes), flips // 2)
    columns = np.empty(sizes[:, 1].max(initial=0) + 2, np.int64)
    _draw(points, rings, starts, sizes, columns, np.empty(flips, np.int64), *runs)
    return _trimmed(runs)


@inlined
def _columns_before(x: float, width: int) -> int:
    return min(max((int(x) + 2) // 5, 0), width)


@helper
def _sort(values: Integers) -> None:
    """Shell's sort: most columns hold two flips, but a hostile one may hold thousands."""
    gap = 1
    while gap < len(values) // 9:
        gap = 3 * gap + 1
    while gap:
        for index in range(gap, len(values)):
            value = values[index]
            while index >= gap and values[index - gap] > value:
                values[index] = values[index - gap]
                index -= gap
            values[index] = value
        gap //= 3


@helper
def _flip_ring(points: Floats, height: int, width: int, columns: Integers, flips: Integers) -> int:
    """Write a ring's flips in order, by counting those of each column first. Return their number."""
    low, high = width, 0
    for index in range(len(points)):
        before = _columns_before(points[index, 0], width)
        low, high = min(low, before), max(high, before)
    columns[low : high + 1] = 0
    for index in range(len(points)):
        a, b = _columns_before(points[index - 1, 0], width), _columns_before(points[index, 0], width)
        columns[min(a, b)] += 1
        columns[max(a, b)] -= 1
    edges = total = 0
    for column in range(low, high):
        edges += columns[column]
        columns[column], total = total, total + edges
    for index in range(len(points)):
        x1, y1, x2, y2 = points[index - 1, 0], points[index - 1, 1], points[index, 0], points[index, 1]
        for column in range(_columns_before(min(x1, x2), width), _columns_before(max(x1, x2), width)):
            row = int(flipped_row(simd, x1, y1, x2, y2, column))  # type: ignore[arg-type]
            flips[uint64(columns[uint64(column)])] = column * height + min(max(row, 0), height)
            columns[uint64(column)] += 1
    start = 0
    for column in range(low, high):
        stop = columns[column]
        if stop - start == 2:
            a, b = flips[uint64(start)], flips[uint64(start + 1)]
            flips[uint64(start)], flips[uint64(start + 1)] = min(a, b), max(a, b)
        else:
            _sort(flips[start:stop])
        start = stop
    return total


@kernel
def _draw(
    points: Floats,
    rings: Integers,
    starts: Integers,
    sizes: Integers,
    columns: Integers,
    flips: Integers,
    run_starts: Integers,
    spans: HostArray,
    areas: Integers,
) -> None:
    run = 0
    for mask in range(len(areas)):
        count = 0
        for ring in range(starts[mask], starts[mask + 1]):
            ring_points = points[rings[ring] : rings[ring + 1]]
            count += _flip_ring(ring_points, sizes[mask, 0], sizes[mask, 1], columns, flips[count:])
        for index in range(count // 2):  # flips pair up into runs, each in one number
            flips[uint64(index)] = flips[uint64(2 * index)] << POSITION_BITS | flips[uint64(2 * index + 1)]
        if starts[mask + 1] - starts[mask] > 1:
            _sort(flips[: count // 2])
        area = reached = 0
        for index in range(count // 2):
            key = flips[uint64(index)]
            first, stop = max(key >> POSITION_BITS, reached), key & (1 << POSITION_BITS) - 1
            if first < stop:
                spans[uint64(run), 0], spans[uint64(run), 1] = first, stop
                area, reached, run = area + stop - first, stop, run + 1
        run_starts[mask + 1], areas[mask] = run, area


def run_overlaps(first: Runs, second: Runs, left: Integers, right: Integers) -> Integers:
    shared = np.empty(len(left), np.int64)
    _overlap(first.starts, first.spans, second.starts, second.spans, left, right, shared)
    return shared


@inlined
def _first_past(spans: HostArray, low: int, high: int, position: int) -> int:
    """The first of these runs that ends after `position`."""
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if spans[uint64(middle), 1] > position else (middle + 1, high)
    return low


@kernel
def _overlap(
    starts1: Integers, a: HostArray, starts2: Integers, b: HostArray, left: Integers, right: Integers, shared: Integers
) -> None:
    for pair in range(len(shared)):
        i, i_stop = starts1[left[pair]], starts1[left[pair] + 1]
        j, j_stop = starts2[right[pair]], starts2[right[pair] + 1]
        total = 0
        if i < i_stop and j < j_stop:
            i, j = _first_past(a, i, i_stop, b[j, 0]), _first_past(b, j, j_stop, a[i, 0])
        while i < i_stop and j < j_stop:
            a_stop, b_stop = a[uint64(i), 1], b[uint64(j), 1]
            total += max(min(a_stop, b_stop) - max(a[uint64(i), 0], b[uint64(j), 0]), 0)
            i, j = i + (a_stop <= b_stop), j + (b_stop <= a_stop)
        shared[pair] = total


def paint_runs(runs: Runs, masks: Integers, height: int, width: int) -> HostArray:
    painted = np.zeros((len(masks), height, width), bool)
    _paint(runs.starts, runs.spans, masks, painted)
    return painted


@kernel
def _paint(starts: Integers, spans: HostArray, masks: Integers, painted: HostArray) -> None:
    for index in range(len(masks)):
        canvas, height = painted[index], painted.shape[1]
        for run in range(starts[masks[index]], starts[masks[index] + 1]):
            column, row = divmod(spans[run, 0], height)
            left = spans[run, 1] - spans[run, 0]
            while left > 0:
                for y in range(row, min(row + left, height)):
                    canvas[uint64(y), uint64(column)] = True
                column, row, left = column + 1, 0, left - (height - row)
