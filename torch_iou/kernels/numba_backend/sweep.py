"""Matching by score and its precision-recall curves, in one pass down each class's scores."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arrays import HostArray
from ..geometry import coco_box
from ..sweep_spec import NO_PAIRS, BoxSides, Curves, Detections, Pairs, SweepRules, SweepTargets
from .compiling import helper, inlined, kernel
from .memory import lowest_bit
from .pairs import find_overlaps, target_table

_ONE = np.uint64(1)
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
        np.empty(count, np.uint64),
        np.empty(count, np.uint64),
        np.empty(count, np.int32),
    )
    work = (
        np.zeros((3, num_images), np.int32),
        np.zeros((num_targets, settings[0]), np.uint64),
        np.zeros((classes, 4, *settings), np.int64),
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
    pair = 0
    for label in range(len(curves[0])):
        pair = _sweep_class(label, pair, detections, targets, sources, rules, curves, work)


@inlined
def _sweep_class(
    label: int, pair: int, detections: Any, targets: Any, sources: Any, rules: Any, curves: Any, work: Any
) -> int:
    """`pair` is the class's first. Return the next class's."""
    areas, images, detection_starts = detections
    reusable, counted, target_images, target_starts = targets
    boxes, table, pair_preds, pair_targets, pair_overlaps = sources
    thresholds, area_ranges, caps, recall_points, best_only, past_cap = rules
    precision, found, (rights, ignored, ranks) = curves[0][label], curves[1][label], curves[2:]
    by_image, taken, by_setting, offers, overlaps = work
    starts, stops, seen = by_image[0], by_image[1], by_image[2]
    # For each range and threshold: wrong detections are `in_range - spared`, so a miss needs no loop over thresholds.
    in_range, spared, reached_point = by_setting[label, 0, :, 0], by_setting[label, 1], by_setting[label, 2]
    num_counted, first, last = by_setting[label, 3, :, 0], target_starts[label], target_starts[label + 1]
    for target in range(first, last):
        if stops[target_images[target]] == 0:
            starts[target_images[target]] = target
        stops[target_images[target]] = target + 1
        for area in range(len(area_ranges)):
            num_counted[area] += counted[area, target]
    last_cap = len(caps) - 1

    for index in range(detection_starts[label], detection_starts[label + 1]):
        image = images[index]
        rank = ranks[index] = seen[image]
        seen[image] += 1
        count = 0
        if boxes.shape[1] and (past_cap or rank < caps[last_cap]):
            box = coco_box(boxes[0, index], boxes[1, index], boxes[2, index], boxes[3, index])
            count = find_overlaps(box, table, starts[image], stops[image], thresholds[0], offers, overlaps)
        while pair < len(pair_preds) and pair_preds[pair] == index:
            offers[count], overlaps[pair_targets[pair]] = pair_targets[pair], pair_overlaps[pair]
            count, pair = count + (first <= pair_targets[pair] < last), pair + 1
        count = _rank_offers(offers, count, overlaps, best_only)
        for area in range(len(area_ranges)):
            right = matched = np.uint64(0)
            if count:
                right, matched = _choose(offers[:count], overlaps, reusable, counted, thresholds, taken, area)
            if area == 0:
                rights[index], ignored[index] = right, matched & ~right
            if rank >= caps[last_cap]:
                break
            inside = area_ranges[area, 0] <= areas[index] <= area_ranges[area, 1]
            in_range[area] += inside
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
                    now = hits / (hits + in_range[area] - spared[area, step])
                    precision[area, step, point] = max(precision[area, step, point], now)

    for area in range(len(area_ranges)):
        for step in range(len(thresholds)):
            for point in range(len(recall_points) - 2, -1, -1):
                precision[area, step, point] = max(precision[area, step, point], precision[area, step, point + 1])
    if label + 1 < len(curves[0]):
        for index in range(detection_starts[label], detection_starts[label + 1]):
            seen[images[index]] = 0
        for target in range(first, last):
            starts[target_images[target]] = stops[target_images[target]] = 0
    return pair
