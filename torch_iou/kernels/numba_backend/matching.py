"""One-to-one box matching, in memory that grows with an image's boxes and not with its pairs."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .. import layout
from ..geometry import corners, iou, make_box, share_inside
from ..layout import Array, Boxes, MatchRules
from ..numpy_ops import widest_float
from . import simd
from .compiling import helper, inlined, kernel
from .faults import charge_box, screen_box
from .overlaps import box_at, repeated_box
from .simd import LANES, load, where

# An image's table has a column for each box, and these rows after x1, y1, x2, y2 and area.
_GROUP = 5  # boxes of one group may match; NaN for a box that is out of play
_LABEL, _MATCH_IOU, _CROWD_GROUP, _TABLE_ROWS = range(6, 10)
_NONE = np.empty(0)


def match_boxes(counts: Array, preds: Boxes, target: Boxes, rules: MatchRules) -> None:
    sides = [
        (widest_float(coordinates), _floats(labels), _floats(extra), starts, box_format, padded)
        for coordinates, labels, extra, starts, box_format, padded in (preds, target)
    ]
    most = max(_largest_image(preds.starts), _largest_image(target.starts))
    tables = np.empty((2, _TABLE_ROWS, most + LANES))
    _match_images(counts, *sides, *rules, tables, np.empty(2 * most + 1, np.int64))


def _floats(values: Array | None) -> Array:
    return _NONE if values is None else widest_float(values)


@kernel
def _largest_image(starts: Array) -> int:
    most = 0
    for image in range(len(starts) - 1):
        most = max(most, starts[image + 1] - starts[image])
    return most


@helper
def _read_image(
    counts: Array,
    side: Any,
    image: int,
    is_target: np.bool_,
    score_threshold: float,
    label_limit: float,
    agnostic: bool,
    table: Array,
) -> int:
    """Fill `table` with the boxes that count, and return how many there are."""
    coordinates, labels, extra, starts, box_format, padded = side
    size = 0
    for row in range(starts[image], starts[image + 1]):
        label = labels[row] if len(labels) else -1.0
        if padded and label == -1:
            continue
        value = extra[row] if len(extra) else 0.0 if is_target else math.inf
        x1, y1, x2, y2 = corners(
            coordinates[row, 0], coordinates[row, 1], coordinates[row, 2], coordinates[row, 3], box_format
        )
        if len(labels) and not (0 <= label < label_limit and np.floor(label) == label):
            charge_box(counts, layout.BAD_TARGET_LABEL if is_target else layout.BAD_PRED_LABEL, label)
        elif not screen_box(counts, (x1, y1, x2, y2), is_target):
            continue
        elif not is_target and value != value:
            charge_box(counts, layout.BAD_SCORE, value)
        elif not is_target and value < score_threshold:
            counts[layout.LOW_SCORES] += 1
        else:
            box = make_box(simd, x1, y1, x2, y2, layout.XYXY)
            for part in range(5):
                table[part, size] = box[part]
            group, crowd = 0.0 if agnostic else label, is_target and value != 0
            table[_GROUP, size] = math.nan if crowd else group
            table[_CROWD_GROUP, size] = group if crowd else math.nan
            table[_LABEL, size] = label
            table[_MATCH_IOU, size] = 0
            size += 1
    for spare in range(size, size + LANES):
        table[_GROUP, spare] = math.nan
    return size


@helper
def _best_partner(own: Array, index: int, other: Array, size: int) -> tuple[int, float]:
    """The first free box of `other` with the highest IoU, or -1 if none overlaps."""
    best = partners = simd.like(load(other, (_GROUP, 0)), 0.0)
    box = repeated_box(own, index, best)
    for x in range(0, size, LANES):
        alike = load(other, (_GROUP, x)) == own[_GROUP, index]
        if simd.lane_bits(alike):
            overlap = iou(simd, box, box_at(other, x))
            better = alike & (overlap > best)
            best, partners = where(better, overlap, best), where(better, x, partners)
    top = simd.largest(best)
    first = simd.largest(where(best == top, 0.0 - partners - simd.lane_numbers(best), -math.inf))
    return int(-simd.lane(first, 0)) if simd.lane(top, 0) > 0 else -1, simd.lane(top, 0)


@inlined
def _match(tables: Array, sizes: tuple[int, int], chain: Array) -> None:
    """Follow best partners until two boxes choose each other: highest-first would pair those two as well.

    `chain` alternates sides, starting with a target. Each box joins it once, so the work is that of one IoU matrix.
    """
    for seed in range(sizes[1]):
        chain[0] = seed
        length = 0 if math.isnan(tables[1, _GROUP, seed]) else 1
        while length:
            side, index = length % 2, chain[length - 1]
            partner, overlap = _best_partner(tables[side], index, tables[1 - side], sizes[1 - side])
            if partner < 0:
                length -= 1
            elif length > 1 and partner == chain[length - 2]:
                tables[side, _GROUP, index] = tables[1 - side, _GROUP, partner] = math.nan
                tables[side, _MATCH_IOU, index] = tables[1 - side, _MATCH_IOU, partner] = overlap
                length -= 2
            else:
                chain[length] = partner
                length += 1


@inlined
def _one_box(table: Array, x: int) -> Any:
    return table[0, x], table[1, x], table[2, x], table[3, x], table[4, x]


@inlined
def _row_start(label: float, num_classes: int, num_thresholds: int) -> int:
    width = layout.FIXED_COLUMNS + layout.THRESHOLD_COLUMNS * num_thresholds
    return layout.BOX_ROWS + width * (int(label) if 0 <= label < num_classes else num_classes)


@kernel
def _match_images(
    counts: Array,
    preds: Any,
    target: Any,
    thresholds: Array,
    score_threshold: float,
    label_limit: float,
    num_classes: int,
    agnostic: bool,
    tables: Array,
    chain: Array,
) -> None:
    predicted, true = tables[0], tables[1]
    for image in range(len(preds[3]) - 1):
        num_preds = _read_image(
            counts, preds, image, np.bool_(False), score_threshold, label_limit, agnostic, predicted
        )
        num_targets = _read_image(counts, target, image, np.bool_(True), score_threshold, label_limit, agnostic, true)
        _match(tables, (num_preds, num_targets), chain)
        crowds = 0
        for index in range(num_targets):
            if not math.isnan(true[_CROWD_GROUP, index]):
                chain[crowds] = index
                crowds += 1
                continue
            row = counts[_row_start(true[_LABEL, index], num_classes, len(thresholds)) :]
            overlap = true[_MATCH_IOU, index]
            fixed_point = int(overlap * layout.IOU_UNIT + 0.5)
            row[layout.TARGETS] += 1
            row[layout.IOU_SUM] += fixed_point
            row[layout.MATCHED_IOU_SUM] += fixed_point * (overlap >= thresholds[0])
            for step in range(len(thresholds)):
                first = layout.FIXED_COLUMNS + step * layout.THRESHOLD_COLUMNS
                row[first + layout.FOUND_TARGETS] += overlap >= thresholds[step]
        for index in range(num_preds):
            label, overlap, in_crowd = predicted[_LABEL, index], predicted[_MATCH_IOU, index], 0.0
            for position in range(crowds):
                if agnostic or true[_CROWD_GROUP, chain[position]] == label:
                    in_crowd = max(
                        in_crowd, share_inside(simd, _one_box(predicted, index), _one_box(true, chain[position]))
                    )
            row = counts[_row_start(label, num_classes, len(thresholds)) :]
            row[layout.PREDS] += 1
            for step in range(len(thresholds)):
                first = layout.FIXED_COLUMNS + step * layout.THRESHOLD_COLUMNS
                row[first + layout.RIGHT_PREDS] += overlap >= thresholds[step]
                row[first + layout.EXCUSED_PREDS] += overlap < thresholds[step] <= in_crowd
