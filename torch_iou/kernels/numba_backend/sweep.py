"""COCO's matching by score and its precision-recall curves, for one class, in one pass down the scores."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arrays import HostArray
from ..geometry import coco_box, intersection, ratio
from ..sweep_spec import Curves, Detections, SweepRules, SweepTargets
from . import simd
from .compiling import helper, inlined, kernel
from .memory import lowest_bit
from .overlaps import box_at
from .simd import LANES, load, store, where

_ONE = np.uint64(1)


def sweep_detections(detections: Detections, targets: SweepTargets, rules: SweepRules) -> Curves:
    thresholds, area_ranges, caps, recall_points, num_images = rules
    settings, num_targets = (len(area_ranges), len(thresholds)), len(targets.crowd)
    table = np.zeros((6, num_targets + LANES))  # x1, y1, x2, y2, area, crowd
    table[:5, :num_targets], table[5, :num_targets] = coco_box(*targets.boxes), targets.crowd
    curves = Curves(
        np.zeros((*settings, len(recall_points))),
        np.zeros((settings[0], len(caps), settings[1]), np.int64),
        np.empty(len(detections.images), np.int8),
    )
    work = (
        np.zeros((3, num_images), np.int32),
        np.zeros((num_targets, settings[0]), np.uint64),
        np.zeros((3, *settings), np.int64),
        np.empty(num_targets, np.int64),
        np.empty(num_targets + LANES),
    )
    counted = targets.counted
    _sweep(*detections, table, targets.images, counted, counted.sum(1), tuple(rules[:4]), tuple(curves), work)
    return curves


@inlined
def _find_offers(
    box: Any, table: HostArray, start: int, stop: int, least: float, offers: HostArray, overlaps: HostArray
) -> int:
    """List the targets that overlap `box` enough: the highest overlap first, and the later target on a tie."""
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
            target, place = x + lowest_bit(lanes), count
            while place and overlaps[offers[place - 1]] <= overlaps[target]:
                offers[place] = offers[place - 1]
                place -= 1
            offers[place] = target
            count += 1
            lanes &= lanes - _ONE
    return count


@helper
def _choose(
    offers: HostArray,
    overlaps: HostArray,
    crowd: HostArray,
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
                if not crowd[target]:
                    taken[target, area] |= won
        if turn == 0:
            right = matched
    return right, matched


@kernel
def _sweep(
    boxes: HostArray,
    images: HostArray,
    table: HostArray,
    target_images: HostArray,
    counted: HostArray,
    num_counted: HostArray,
    rules: Any,
    curves: Any,
    work: Any,
) -> None:
    thresholds, area_ranges, caps, recall_points = rules
    precision, found, outcomes = curves
    by_image, taken, by_setting, offers, overlaps = work
    starts, stops, seen = by_image[0], by_image[1], by_image[2]
    # For each range and threshold: wrong detections are `in_range - spared`, so a miss needs no loop over thresholds.
    in_range, spared, reached_point = by_setting[0, :, 0], by_setting[1], by_setting[2]
    for target in range(len(target_images)):
        if stops[target_images[target]] == 0:
            starts[target_images[target]] = target
        stops[target_images[target]] = target + 1
    last_cap = len(caps) - 1

    for index in range(len(images)):
        image = images[index]
        rank = seen[image]
        seen[image] += 1
        outcomes[index] = -1
        if rank >= caps[last_cap]:
            continue
        box = coco_box(boxes[0, index], boxes[1, index], boxes[2, index], boxes[3, index])
        count = _find_offers(box, table, starts[image], stops[image], thresholds[0], offers, overlaps)
        for area in range(len(area_ranges)):
            inside = area_ranges[area, 0] <= box[4] <= area_ranges[area, 1]
            in_range[area] += inside
            right = matched = np.uint64(0)
            if count:
                right, matched = _choose(offers[:count], overlaps, table[5], counted, thresholds, taken, area)
            if area == 0:
                outcomes[index] = 1 if right & _ONE else 0 if inside and not matched & _ONE else -1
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
