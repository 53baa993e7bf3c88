"""One-to-one box matching, in memory that grows with an image's boxes and not with its pairs."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .. import bad_values, box_spec
from ..arrays import HostArray
from ..box_spec import Boxes, MatchRules
from ..geometry import corners, iou, make_box, share_inside
from ..numpy_ops import widest_float
from . import simd
from .compiling import helper, inlined, kernel
from .extremes import charge_box, screen_box
from .overlaps import box_at, repeated_box
from .simd import LANES, load, where

# An image's table has a column for each box, and these rows after x1, y1, x2, y2 and area.
_GROUP = 5  # boxes of one group may match; NaN for a box that is out of play
_LABEL, _MATCH_IOU, _CROWD_GROUP, _TABLE_ROWS = range(6, 10)
_NONE = np.empty(0)


def match_boxes(
    counts: HostArray, preds: Boxes[HostArray], target: Boxes[HostArray], rules: MatchRules[HostArray]
) -> None:
    sides = _side(preds, "scores"), _side(target, "iscrowd")
    most = max(_largest_image(preds.starts), _largest_image(target.starts))
    tables = np.empty((2, _TABLE_ROWS, most + LANES))
    _match_images(counts, *sides, *rules, tables, np.empty(2 * most + 1, np.int64))


def _side(boxes: Boxes[HostArray], flag: str) -> tuple[HostArray, HostArray, HostArray, HostArray, int, bool]:
    """`flag` names the column that can put a box out of play."""
    columns = boxes.columns
    labels = widest_float(columns["labels"]) if "labels" in columns else _NONE
    flags = widest_float(columns[flag]) if flag in columns else _NONE
    return widest_float(columns["boxes"]), labels, flags, boxes.starts, boxes.box_format, boxes.padded


@kernel
def _largest_image(starts: HostArray) -> int:
    most = 0
    for image in range(len(starts) - 1):
        most = max(most, starts[image + 1] - starts[image])
    return most


@helper
def _read_image(
    counts: HostArray,
    side: Any,
    image: int,
    is_target: np.bool_,
    score_threshold: float,
    label_limit: float,
    agnostic: bool,
    table: HostArray,
) -> int:
    """Fill `table` with the boxes that count, and return how many there are."""
    coordinates, labels, flags, starts, box_format, padded = side
    size = 0
    for row in range(starts[image], starts[image + 1]):
        label = labels[row] if len(labels) else -1.0
        if padded and label == -1:
            continue
        value = flags[row] if len(flags) else 0.0 if is_target else math.inf
        x1, y1, x2, y2 = corners(
            coordinates[row, 0], coordinates[row, 1], coordinates[row, 2], coordinates[row, 3], box_format
        )
        if len(labels) and not (0 <= label < label_limit and np.floor(label) == label):
            charge_box(counts, bad_values.BAD_TARGET_LABEL if is_target else bad_values.BAD_PRED_LABEL, label)
        elif not screen_box(counts, (x1, y1, x2, y2), is_target):
            continue
        elif not is_target and value != value:
            charge_box(counts, bad_values.BAD_SCORE, value)
        elif not is_target and value < score_threshold:
            counts[bad_values.EXTREMES + box_spec.LOW_SCORE] += 1
        else:
            box = make_box(simd, x1, y1, x2, y2, box_spec.XYXY)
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
def _best_partner(own: HostArray, index: int, other: HostArray, size: int) -> tuple[int, float]:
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
def _match(tables: HostArray, sizes: tuple[int, int], chain: HostArray) -> None:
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
def _one_box(table: HostArray, x: int) -> Any:
    return table[0, x], table[1, x], table[2, x], table[3, x], table[4, x]


@inlined
def _row_start(label: float, num_classes: int, num_thresholds: int) -> int:
    width = box_spec.threshold_start(num_thresholds)
    return box_spec.BOX_ROWS + width * (int(label) if 0 <= label < num_classes else num_classes)


@kernel
def _match_images(
    counts: HostArray,
    preds: Any,
    target: Any,
    thresholds: HostArray,
    score_threshold: float,
    label_limit: float,
    num_classes: int,
    agnostic: bool,
    tables: HostArray,
    chain: HostArray,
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
            fixed_point = int(overlap * box_spec.IOU_UNIT + 0.5)
            row[box_spec.TARGETS] += 1
            row[box_spec.IOU_SUM] += fixed_point
            row[box_spec.MATCHED_IOU_SUM] += fixed_point * (overlap >= thresholds[0])
            for step in range(len(thresholds)):
                first = box_spec.threshold_start(step)
                row[first + box_spec.FOUND_TARGETS] += overlap >= thresholds[step]
        for index in range(num_preds):
            label, overlap, in_crowd = predicted[_LABEL, index], predicted[_MATCH_IOU, index], 0.0
            for position in range(crowds):
                if agnostic or true[_CROWD_GROUP, chain[position]] == label:
                    in_crowd = max(
                        in_crowd, share_inside(simd, _one_box(predicted, index), _one_box(true, chain[position]))
                    )
            row = counts[_row_start(label, num_classes, len(thresholds)) :]
            row[box_spec.PREDS] += 1
            for step in range(len(thresholds)):
                first = box_spec.threshold_start(step)
                row[first + box_spec.RIGHT_PREDS] += overlap >= thresholds[step]
                row[first + box_spec.EXCUSED_PREDS] += overlap < thresholds[step] <= in_crowd
