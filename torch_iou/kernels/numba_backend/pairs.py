"""Finding the upright boxes that overlap, and matching pairs of any shape."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arrays import HostArray
from ..geometry import coco_box, iou, share_inside
from ..sweep_spec import NO_PAIRS, Pairs, PlacedBoxes, Turns
from ..threads import share_out, thread_limit
from . import simd
from .compiling import inlined, kernel
from .memory import lowest_bit
from .simd import LANES, load

_ONE = np.uint64(1)
_TRIALS_PER_THREAD, _TRIALS_IN_A_START = 1 << 19, 32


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
    for first in range(start, stop, 64):  # with no branch until 64 are tried, since few meet
        meeting = np.uint64(0)
        for x in range(first, min(first + 64, stop), LANES):
            across = (load(table, (2, x)) > box[0]) & (load(table, (0, x)) < box[2])
            down = (load(table, (3, x)) > box[1]) & (load(table, (1, x)) < box[3])
            meeting |= simd.lane_bits(across & down) << np.uint64(x - first)
        while meeting and first + lowest_bit(meeting) < stop:
            target = first + lowest_bit(meeting)
            meeting &= meeting - _ONE
            other = table[0, target], table[1, target], table[2, target], table[3, target], table[4, target]
            overlap = share_inside(simd, box, other) if table[5, target] else iou(simd, box, other)
            found[count], overlaps[target] = target, overlap
            count += overlap >= least
    return count


def box_pairs(preds: PlacedBoxes, targets: PlacedBoxes, crowd: HostArray, least: float, most: float) -> Pairs:
    table, parts, sizes = target_table(targets.boxes, crowd), {-1: tuple(NO_PAIRS)}, [0]

    def search(thread: int, start: int, stop: int) -> None:
        overlaps, room = np.empty(len(crowd)), 2 * (stop - start) + len(crowd)
        while start < stop and sum(sizes) <= most:
            part = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room)
            done, size = _list_pairs(*preds, table, targets.images, least, start, stop, overlaps, part)
            parts[start], start, room = tuple(column[:size] for column in part), done, 2 * room
            sizes.append(size)

    trials = len(preds.images) * (_TRIALS_IN_A_START + len(crowd) // (int(targets.images.max(initial=0)) + 1))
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


def take_in_turn(pairs: Pairs, turns: Turns, usable: HostArray, reusable: HostArray, choices: HostArray) -> None:
    _take_in_turn(*pairs, *turns, usable, reusable, choices, np.zeros(len(reusable), bool))


@kernel
def _take_in_turn(
    preds: HostArray,
    targets: HostArray,
    overlaps: HostArray,
    starts: HostArray,
    stops: HostArray,
    merits: HostArray,
    usable: HostArray,
    reusable: HostArray,
    choices: HostArray,
    taken: HostArray,
) -> None:
    for turn in range(len(starts)):
        best = -1
        for pair in range(starts[turn], stops[turn]):
            if not usable[pair] or taken[targets[pair]]:
                continue
            if best < 0 or (overlaps[pair], merits[pair]) > (overlaps[best], merits[best]):
                best = pair
        if best >= 0 and choices[preds[best]] < 0:
            choices[preds[best]], taken[targets[best]] = best, not reusable[targets[best]]
