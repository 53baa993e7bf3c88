"""One-to-one box matching for a whole batch, on the list of its overlapping pairs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .. import layout
from ..geometry import Box, corners, iou, share_inside
from ..layout import Array, Boxes, MatchRules
from .faults import note_extremes
from .overlaps import pick, split_boxes


class Side(NamedTuple):
    """The sound boxes of one side."""

    box: Box
    labels: Array
    extra: Array
    images: Array


def match_boxes(xp: Any, counts: Array, preds: Boxes, target: Boxes, rules: MatchRules) -> None:
    predicted = _side(xp, counts, preds, rules.label_limit, is_target=False)
    true = _side(xp, counts, target, rules.label_limit, is_target=True)
    confident = predicted.extra >= rules.score_threshold
    counts[layout.LOW_SCORES] += (~confident).sum()
    predicted = _subset(predicted, confident)
    true, crowds = _subset(true, true.extra == 0), _subset(true, true.extra != 0)

    target_iou, pred_iou = match_sides(xp, true, predicted, rules.class_agnostic)
    in_crowd = xp.zeros_like(pred_iou)
    for crowd, pred in _pairs(xp, crowds, predicted, rules.class_agnostic):
        xp.maximum_at(in_crowd, pred, share_inside(xp, pick(predicted.box, pred), pick(crowds.box, crowd)))

    table = counts[layout.BOX_ROWS :].reshape(rules.num_classes + 1, -1)

    def tally(side: Side, column: int, amounts: Array) -> None:
        rows = xp.where((side.labels >= 0) & (side.labels < rules.num_classes), side.labels, rules.num_classes)
        xp.add_at(table[:, column], xp.as_int64(rows), xp.as_int64(amounts))

    fixed_point = xp.floor(target_iou * layout.IOU_UNIT + 0.5)
    tally(true, layout.TARGETS, xp.ones_like(target_iou))
    tally(predicted, layout.PREDS, xp.ones_like(pred_iou))
    tally(true, layout.IOU_SUM, fixed_point)
    tally(true, layout.MATCHED_IOU_SUM, fixed_point * (target_iou >= rules.thresholds[0]))
    for index, threshold in enumerate(rules.thresholds):
        first = layout.FIXED_COLUMNS + index * layout.THRESHOLD_COLUMNS
        tally(true, first + layout.FOUND_TARGETS, target_iou >= threshold)
        tally(predicted, first + layout.RIGHT_PREDS, pred_iou >= threshold)
        tally(predicted, first + layout.EXCUSED_PREDS, (pred_iou < threshold) & (in_crowd >= threshold))


def match_aligned(
    xp: Any, counts: Array, preds: Array, target: Array, formats: tuple[int, int], rules: MatchRules
) -> None:
    starts = np.arange(len(target) + 1)
    sides = (Boxes(boxes, None, None, starts, code, False) for boxes, code in zip((preds, target), formats, strict=True))
    match_boxes(xp, counts, *sides, rules)


def screen_boxes(xp: Any, counts: Array, boxes: Boxes, label_limit: float, is_target: bool) -> Array:
    """Count the bad values of float `boxes`, and return which rows are sound boxes."""
    coordinates, labels = boxes.coordinates, boxes.labels
    x1, y1, x2, y2 = corners(
        coordinates[:, 0], coordinates[:, 1], coordinates[:, 2], coordinates[:, 3], boxes.box_format
    )
    faults = []
    if labels is not None:
        known = (labels >= 0) & (labels < label_limit) & (xp.floor(labels) == labels)
        faults.append((layout.BAD_TARGET_LABEL if is_target else layout.BAD_PRED_LABEL, ~known, labels))
    total = x1 + y1 + x2 + y2
    faults.append((layout.BAD_TARGET_BOX if is_target else layout.BAD_PRED_BOX, ~xp.isfinite(total), total))
    if is_target:
        shorter_side = xp.minimum(x2 - x1, y2 - y1)
        faults.append((layout.INVERTED_TARGET, shorter_side < 0, shorter_side))
    elif boxes.extra is not None:
        faults.append((layout.BAD_SCORE, boxes.extra != boxes.extra, boxes.extra))
    sound = labels != -1 if boxes.padded else xp.ones_like(total) > 0
    for fault, bad, values in faults:  # a box is charged with its first fault only
        bad = bad & sound
        if bad.any():
            counts[layout.EXTREMES + fault] += bad.sum()
            note_extremes(xp, counts, fault, values[bad])
            sound = sound & ~bad
    return sound


def _side(xp: Any, counts: Array, boxes: Boxes, label_limit: float, is_target: bool) -> Side:
    coordinates, labels, extra = (None if part is None else xp.widest_float(part) for part in boxes[:3])
    boxes = Boxes(coordinates, labels, extra, *boxes[3:])
    sound = screen_boxes(xp, counts, boxes, label_limit, is_target)
    box = split_boxes(xp, coordinates, boxes.box_format)
    if labels is None:
        labels = xp.full_like(box[4], -1)
    if extra is None:
        extra = xp.full_like(box[4], 0 if is_target else xp.inf)
    sizes = xp.like(boxes.starts[1:] - boxes.starts[:-1], labels)
    return _subset(Side(box, labels, extra, xp.repeat(xp.arange(len(sizes), sizes), sizes)), sound)


def _subset(side: Side, keep: Array) -> Side:
    return Side(pick(side.box, keep), side.labels[keep], side.extra[keep], side.images[keep])


def image_pairs(xp: Any, left_images: Array, right_images: Array) -> Iterator[tuple[Array, Array]]:
    """Yield, in bounded runs, all index pairs that share an image. `right_images` is sorted."""
    first = xp.searchsorted(right_images, left_images)
    partners = xp.searchsorted(right_images, left_images, side="right") - first
    step = max(1, xp.block_size(first) // max(1, int(partners.max()))) if len(partners) else 1
    for start in range(0, len(partners), step):
        sizes = partners[start : start + step]
        left = xp.repeat(xp.arange(len(sizes), sizes), sizes)
        yield left + start, xp.arange(len(left), left) + (first[start : start + step] - sizes.cumsum(0) + sizes)[left]


def _pairs(xp: Any, true: Side, predicted: Side, class_agnostic: bool) -> Iterator[tuple[Array, Array]]:
    for target, pred in image_pairs(xp, true.images, predicted.images):
        alike = slice(None) if class_agnostic else true.labels[target] == predicted.labels[pred]
        yield target[alike], pred[alike]


def match_sides(xp: Any, true: Side, predicted: Side, class_agnostic: bool) -> tuple[Array, Array]:
    """Return the IoU of each target, and of each prediction, with its match."""
    target_iou, pred_iou = xp.zeros_like(true.box[4]), xp.zeros_like(predicted.box[4])
    found = []
    for target, pred in _pairs(xp, true, predicted, class_agnostic):
        overlap = iou(xp, pick(true.box, target), pick(predicted.box, pred))
        found.append([column[overlap > 0] for column in (target, pred, overlap)])
    if not found:
        return target_iou, pred_iou
    target, pred, overlap = (xp.concatenate(column) for column in zip(*found, strict=True))
    waiting = xp.stable_argsort(-overlap)  # pairs were made in order of target, then prediction
    # A pair that is the best left for both of its boxes is one that highest-first would take.
    while len(waiting):
        merit = len(waiting) - xp.arange(len(waiting), waiting)
        leading = merit > 0
        for side, boxes in ((true, target[waiting]), (predicted, pred[waiting])):
            best = xp.zeros_like(side.images)
            xp.maximum_at(best, boxes, merit)
            leading &= best[boxes] == merit
        taken = waiting[leading]
        target_iou[target[taken]] = pred_iou[pred[taken]] = overlap[taken]
        waiting = waiting[(target_iou[target[waiting]] == 0) & (pred_iou[pred[waiting]] == 0)]
    return target_iou, pred_iou
