"""Finding the upright boxes that overlap, and matching pairs of any shape."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arrays import HostArray
from ..geometry import coco_box, intersection, ratio
from ..sweep_spec import NO_PAIRS, Pairs, PlacedBoxes
from ..threads import share_out, thread_limit
from . import simd
from .compiling import inlined, kernel
from .memory import lowest_bit
from .overlaps import box_at
from .simd import LANES, load, store, where

_ONE = np.uint64(1)
_TRIALS_PER_THREAD = 1 << 19


def target_table(boxes: HostArray, crowd: HostArray) -> HostArray:
    table = np.zeros((6, len(crowd) + LANES))  # x1, y1, x2, y2, area, crowd
    table[:5, : len(crowd)], table[5, : len(crowd)] = coco_box(*boxes), crowd
    return table


@inlined
def find_overlaps(
    box: Any, table: HostArray, start: int, stop: int, least: float, found: HostArray, overlaps: HostArray
) -> int:
    """List in `found` the targets that overlap `box` enough, and return how many. `overlaps` is by target."""
    count = 0
    for x in range(start, stop, LANES):
        other = box_at(table, x)
        shared = intersection(simd, box, other)
        if not simd.lane_bits(shared > 0.0):
            continue
        overlap = ratio(simd, shared, where(load(table, (5, x)) > 0.0, box[4], other[4] + box[4] - shared))
        store(overlaps, x, overlap)
        lanes = simd.lane_bits((overlap > least) | (overlap == least))
        while lanes and x + lowest_bit(lanes) < stop:
            found[count] = x + lowest_bit(lanes)
            count += 1
            lanes &= lanes - _ONE
    return count


def box_pairs(preds: PlacedBoxes, targets: PlacedBoxes, crowd: HostArray, least: float, most: float) -> Pairs:
    table, parts, sizes = target_table(targets.boxes, crowd), {-1: tuple(NO_PAIRS)}, [0]

    def search(thread: int, start: int, stop: int) -> None:
        overlaps, room = np.empty(len(crowd) + LANES), 2 * (stop - start) + len(crowd)
        while start < stop and sum(sizes) <= most:
            part = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room)
            done, size = _list_pairs(*preds, table, targets.images, least, start, stop, overlaps, part)
            parts[start], start, room = tuple(column[:size] for column in part), done, 2 * room
            sizes.append(size)

    trials = len(preds.images) * len(crowd) // (int(targets.images.max(initial=0)) + 1)
    share_out(search, len(preds.images), min(thread_limit(), trials // _TRIALS_PER_THREAD))
    return Pairs(*map(np.concatenate, zip(*(parts[start] for start in sorted(parts)), strict=True)))


@kernel
def _list_pairs(
    boxes: HostArray,
    images: HostArray,
    table: HostArray,
    target_images: HostArray,
    least: float,
    first: int,
    end: int,
    by_target: HostArray,
    pairs: Any,
) -> tuple[int, int]:
    """From prediction `first`, until `pairs` may be full. Return the next prediction and the number of pairs."""
    preds, targets, overlaps = pairs
    start = stop = size = 0
    for index in range(first, end):
        if index == first or images[index] != images[index - 1]:
            while start < len(target_images) and target_images[start] < images[index]:
                start += 1
            stop = start
            while stop < len(target_images) and target_images[stop] == images[index]:
                stop += 1
        if size + stop - start > len(preds):
            return index, size
        box = coco_box(boxes[0, index], boxes[1, index], boxes[2, index], boxes[3, index])
        for _ in range(find_overlaps(box, table, start, stop, least, targets[size:], by_target)):
            preds[size], overlaps[size] = index, by_target[targets[size]]
            size += 1
    return end, size


def take_in_turn(preds: HostArray, targets: HostArray, reusable: HostArray, choices: HostArray) -> None:
    _take_in_turn(preds, targets, reusable, choices, np.zeros(len(reusable), bool))


@kernel
def _take_in_turn(
    preds: HostArray, targets: HostArray, reusable: HostArray, choices: HostArray, taken: HostArray
) -> None:
    for position in range(len(preds)):
        if choices[preds[position]] < 0 and not taken[targets[position]]:
            choices[preds[position]] = position
            taken[targets[position]] = not reusable[targets[position]]
