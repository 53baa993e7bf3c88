"""Scoring boxes that are paired already, a strip of rows at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import box_spec
from ..arrays import HostArray
from ..box_spec import MatchRules
from ..geometry import corners, iou, make_box
from ..numpy_ops import widest_float
from . import simd
from .compiling import inlined, kernel
from .extremes import screen_box
from .memory import scratch
from .sharing import count_pieces
from .simd import LANES, load, store

_STRIP = 256  # pairs


def match_aligned(
    counts: HostArray, preds: HostArray, target: HostArray, formats: tuple[int, int], rules: MatchRules[HostArray]
) -> None:
    if preds.dtype == target.dtype == np.float32:
        preds, target = np.ascontiguousarray(preds), np.ascontiguousarray(target)
    else:
        preds, target = widest_float(preds), widest_float(target)

    def count(counts: HostArray, first: int, stop: int) -> None:
        rows = slice(first * _STRIP, stop * _STRIP)
        _match_pairs(counts, preds[rows], target[rows], *formats, rules.thresholds)

    count_pieces(count, counts, -(-len(target) // _STRIP), 64 * len(target))


@inlined
def _corners_at(table: HostArray, x: int, box_format: int) -> Any:
    return corners(load(table, (0, x)), load(table, (1, x)), load(table, (2, x)), load(table, (3, x)), box_format)


@inlined
def _box(ends: Any) -> Any:
    return make_box(simd, ends[0], ends[1], ends[2], ends[3], box_spec.XYXY)


@inlined
def _is_sound(counts: HostArray, table: HostArray, x: int, box_format: int, is_target: bool) -> bool:
    return screen_box(counts, corners(table[0, x], table[1, x], table[2, x], table[3, x], box_format), is_target)


@kernel
def _match_pairs(
    counts: HostArray, preds: HostArray, target: HostArray, pred_format: int, target_format: int, thresholds: HostArray
) -> None:
    left, right = scratch(4, _STRIP, np.float64), scratch(4, _STRIP, np.float64)
    overlaps = scratch(1, _STRIP, np.float64)[0]
    # These boxes have no class, so they count in the last row.
    row = counts[len(counts) - box_spec.threshold_start(len(thresholds)) :]
    for start in range(0, len(target), _STRIP):
        predicted, true = preds[start : start + _STRIP], target[start : start + _STRIP]
        size = len(true)
        for x in range(size):
            for column in range(4):
                left[column, x], right[column, x] = predicted[x, column], true[x, column]
        suspects = np.uint64(0)
        for x in range(0, size, LANES):
            a, b = _corners_at(left[:, :size], x, pred_format), _corners_at(right[:, :size], x, target_format)
            total = (a[0] + a[1] + a[2] + a[3]) + (b[0] + b[1] + b[2] + b[3])
            suspects |= simd.lane_bits((total - total != 0.0) | (b[2] < b[0]) | (b[3] < b[1]))
            overlap = iou(simd, _box(a), _box(b))
            store(overlaps, x, simd.maximum(overlap, 0.0))
        row[box_spec.PREDS] += size
        row[box_spec.TARGETS] += size
        for x in range(size if suspects else 0):
            if not _is_sound(counts, left, x, pred_format, False):
                overlaps[x] = 0
                row[box_spec.PREDS] -= 1
            if not _is_sound(counts, right, x, target_format, True):
                overlaps[x] = 0
                row[box_spec.TARGETS] -= 1

        whole = matched = 0
        for x in range(size):
            fixed_point = int(overlaps[x] * box_spec.IOU_UNIT + 0.5)
            whole += fixed_point
            matched += fixed_point * (overlaps[x] >= thresholds[0])
        row[box_spec.IOU_SUM] += whole
        row[box_spec.MATCHED_IOU_SUM] += matched
        for step, threshold in enumerate(thresholds):
            hits = 0
            for x in range(size):
                hits += overlaps[x] >= threshold
            first = box_spec.threshold_start(step)
            row[first + box_spec.FOUND_TARGETS] += hits
            row[first + box_spec.RIGHT_PREDS] += hits
