"""Matching by score and its precision-recall curves, in one pass down each class's scores."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arrays import HostArray
from ..geometry import coco_box
from ..sweep_spec import NO_PAIRS, BoxSides, Curves, Detections, Pairs, SweepRules, SweepTargets
from .compiling import helper, inlined, kernel
from .memory import element, lowest_bit
from .pairs import find_overlaps, target_table

_ONE = np.uint64(1)
_START, _STOP, _SEEN = range(3)  # for each image: the range of the class's targets, and its detections so far
_NO_BOXES = np.empty((4, 0))


def sweep_detections(
    detections: Detections, targets: SweepTargets, shapes: BoxSides | Pairs, rules: SweepRules
) -> Curves:
    thresholds, area_ranges, caps, recall_points, _, _, num_images = rules
    settings, num_targets, count = (len(area_ranges), len(thresholds)), len(targets.images), len(detections.images)
    classes = len(targets.starts) - 1
    if isinstance(shapes, Pairs):
        sources = _NO_BOXES, _NO_BOXES, *shapes
    else:
        sources = shapes.preds, target_table(shapes.targets, shapes.crowd), *NO_PAIRS
    curves = Curves(
        np.zeros((classes, *settings, len(recall_points))),
        np.zeros((classes, settings[0], len(caps), settings[1]), np.int64),
        np.zeros(count, np.uint64),
        np.zeros(count, np.uint64),
        np.empty(count, np.int32),
    )
    work = (
        np.zeros((num_images, 4), np.uint32),
        np.empty((count + 1, 1 + settings[0]), np.uint32),
        np.zeros((num_targets, settings[0]), np.uint64),
        np.zeros((classes, 3, *settings), np.int64),
        np.empty(num_targets + 1, np.int64),
        np.empty(num_targets),
    )
    _sweep(tuple(detections), tuple(targets), sources, tuple(rules[:6]), tuple(curves), work)
    return curves


@inlined
def _rank_offers(offers: HostArray, count: int, overlaps: HostArray, best_only: bool) -> int:
    """Put the highest overlap first, and the later target on a tie. Return how many are left to try."""
    if best_only:
        for turn in range(1, count):
            offers[0] = offers[turn] if overlaps[offers[turn]] > overlaps[offers[0]] else offers[0]
        return min(count, 1)
    for turn in range(count // 2):  # so that ties need no moving
        offers[turn], offers[count - 1 - turn] = offers[count - 1 - turn], offers[turn]
    for turn in range(1, count):
        target, place = offers[turn], turn
        while place and overlaps[offers[place - 1]] < overlaps[target]:
            offers[place] = offers[place - 1]
            place -= 1
        offers[place] = target
    return count


@helper
def _choose(
    offers: HostArray,
    overlaps: HostArray,
    reusable: HostArray,
    counted: HostArray,
    thresholds: HostArray,
    taken: HostArray,
    area: int,
) -> tuple[Any, Any]:
    """Return, as a bit for each threshold, where the detection takes a target that counts, and where any target."""
    right = matched = np.uint64(0)
    for turn in range(2):  # targets that count, then ignored ones
        for target in offers:
            if counted[area, target] == (turn == 0):
                reached = np.uint64(0)
                for step in range(len(thresholds)):
                    reached |= np.uint64(overlaps[target] >= thresholds[step]) << np.uint64(step)
                won = reached & ~matched & ~taken[target, area]
                matched |= won
                if not reusable[target]:
                    taken[target, area] |= won
        if turn == 0:
            right = matched
    return right, matched


@kernel
def _sweep(detections: Any, targets: Any, sources: Any, rules: Any, curves: Any, work: Any) -> None:
    (_, images, detection_starts), (_, _, target_images, target_starts) = detections, targets
    by_image, hopeful = work[0], work[1]
    pair = 0
    for label in range(len(curves[0])):
        own = range(detection_starts[label], detection_starts[label + 1])
        true = range(target_starts[label], target_starts[label + 1])
        for target in true:
            if by_image[target_images[target], _STOP] == 0:
                by_image[target_images[target], _START] = target
            by_image[target_images[target], _STOP] = target + 1
        count = _list_hopeful(own, detections, rules, curves[4], by_image, hopeful)
        pair = _sweep_class(label, pair, hopeful[:count], detections, targets, sources, rules, curves, work)
        for index in own:
            by_image[np.uint32(images[index]), _SEEN] = 0
        for target in true:
            by_image[target_images[target], _STOP] = 0


@helper
def _list_hopeful(
    own: range, detections: Any, rules: Any, ranks: HostArray, by_image: HostArray, hopeful: HostArray
) -> int:
    """Rank a class's detections, and list the few whose image has a target of it, with no branch on that.

    A row of `hopeful` is a detection, and for each area range how many count in it up to and with that one.
    """
    areas, images, _ = detections
    area_ranges, cap, past_cap = rules[1], rules[2][-1], rules[5]
    count = 0
    for area in range(len(area_ranges)):
        low, high, count, in_range = area_ranges[area, 0], area_ranges[area, 1], 0, 0
        for signed in own:
            index = np.uint64(signed)
            image = np.uint32(images[index])
            if area == 0:
                ranks[index] = by_image[image, _SEEN]
                by_image[image, _SEEN] += 1
            kept = ranks[index] < cap
            in_range += kept & (low <= areas[index]) & (areas[index] <= high)
            hopeful[np.uint64(count), 0], hopeful[np.uint64(count), 1 + area] = index, in_range
            count += (by_image[image, _STOP] > 0) & (kept | past_cap)
    return count


@inlined
def _sweep_class(
    label: int,
    pair: int,
    hopeful: HostArray,
    detections: Any,
    targets: Any,
    sources: Any,
    rules: Any,
    curves: Any,
    work: Any,
) -> int:
    """`pair` is the first that no class has read. Return the next."""
    areas, images, _ = detections
    reusable, counted, _, target_starts = targets
    boxes, table, pair_preds, pair_targets, pair_overlaps = sources
    thresholds, area_ranges, caps, recall_points, best_only, _ = rules
    precision, found, (rights, ignored, ranks) = curves[0][label], curves[1][label], curves[2:]
    by_image, _, taken, by_setting, offers, overlaps = work
    # For each range and threshold: wrong detections are those in range less `spared`, so a miss needs no work.
    spared, reached_point, num_counted = by_setting[label, 0], by_setting[label, 1], by_setting[label, 2, :, 0]
    first, last, last_cap = target_starts[label], target_starts[label + 1], len(caps) - 1
    for area in range(len(area_ranges)):
        for target in range(first, last):
            num_counted[area] += counted[area, target]

    for row in range(len(hopeful)):
        index, count = hopeful[row, 0], 0
        image, rank = np.uint32(images[index]), ranks[index]
        if boxes.shape[1]:
            box = coco_box(boxes[0, index], boxes[1, index], boxes[2, index], boxes[3, index])
            start, stop = element(by_image, (image, _START)), element(by_image, (image, _STOP))
            count = find_overlaps(box, table, start, stop, thresholds[0], offers, overlaps)
        while pair < len(pair_preds) and pair_preds[pair] <= index:
            offers[count], overlaps[pair_targets[pair]] = pair_targets[pair], pair_overlaps[pair]
            count, pair = count + (pair_preds[pair] == index and first <= pair_targets[pair] < last), pair + 1
        count = _rank_offers(offers, count, overlaps, best_only)
        for area in range(len(area_ranges) if count else 0):
            right, matched = _choose(offers[:count], overlaps, reusable, counted, thresholds, taken, area)
            if area == 0:
                rights[index], ignored[index] = right, matched & ~right
            if rank >= caps[last_cap]:
                break
            inside = area_ranges[area, 0] <= areas[index] <= area_ranges[area, 1]
            while matched:
                step = lowest_bit(matched)
                matched &= matched - _ONE
                spared[area, step] += inside
                if right >> np.uint64(step) & _ONE:
                    for cap in range(len(caps)):
                        found[area, cap, step] += rank < caps[cap]
                    hits, point = found[area, last_cap, step], reached_point[area, step]
                    while point + 1 < len(recall_points) and recall_points[point + 1] <= hits / num_counted[area]:
                        point += 1
                    reached_point[area, step] = point
                    now = hits / (hits + element(hopeful, (row, 1 + area)) - spared[area, step])
                    precision[area, step, point] = max(precision[area, step, point], now)

    for area in range(len(area_ranges)):
        for step in range(len(thresholds)):
            for point in range(len(recall_points) - 2, -1, -1):
                precision[area, step, point] = max(precision[area, step, point], precision[area, step, point + 1])
    return pair
