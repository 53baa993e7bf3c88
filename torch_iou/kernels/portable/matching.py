"""One-to-one box matching, highest IoU first, on the list of a batch's overlapping pairs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Generic, NamedTuple

import numpy as np

from .. import box_spec
from ..api import ArrayOps
from ..arrays import ArrayT
from ..bad_values import EXTREMES
from ..box_spec import Boxes, MatchRules
from ..geometry import Box, iou, share_inside
from .overlaps import pick, split_boxes
from .screening import screen_boxes

_PAIRS_AT_ONCE = 1 << 16  # as Python's integers


class Candidates(NamedTuple, Generic[ArrayT]):
    """The boxes of one side that take part."""

    box: Box[ArrayT]
    labels: ArrayT  # -1 for boxes of no class
    images: ArrayT  # ascending


def match_boxes(
    xp: ArrayOps[ArrayT], counts: ArrayT, preds: Boxes[ArrayT], target: Boxes[ArrayT], rules: MatchRules[ArrayT]
) -> None:
    preds, target = _in_floats(xp, preds), _in_floats(xp, target)
    confident = screen_boxes(xp, counts, preds, rules.label_limit, is_target=False)
    if "scores" in preds.columns:
        low = confident & (preds.columns["scores"] < rules.score_threshold)
        counts[EXTREMES + box_spec.LOW_SCORE] += low.sum()
        confident &= ~low
    sound = screen_boxes(xp, counts, target, rules.label_limit, is_target=True)
    is_crowd = target.columns["iscrowd"] != 0 if "iscrowd" in target.columns else xp.zeros_like(sound)
    predicted, true = candidates(xp, preds, confident), candidates(xp, target, sound & ~is_crowd)
    crowds = candidates(xp, target, sound & is_crowd)

    target_iou, pred_iou = match_candidates(xp, true, predicted, rules.class_agnostic)
    in_crowd = xp.zeros_like(pred_iou)
    for crowd, pred in _pairs(xp, crowds, predicted, rules.class_agnostic):
        xp.maximum_at(in_crowd, pred, share_inside(xp, pick(predicted.box, pred), pick(crowds.box, crowd)))
    tally(xp, counts, rules, (true.labels, target_iou), (predicted.labels, pred_iou, in_crowd))


def match_aligned(
    xp: ArrayOps[ArrayT],
    counts: ArrayT,
    preds: ArrayT,
    target: ArrayT,
    formats: tuple[int, int],
    rules: MatchRules[ArrayT],
) -> None:
    preds, target, starts = xp.widest_float(preds), xp.widest_float(target), np.array([0, len(target)])
    sound_preds = screen_boxes(xp, counts, Boxes(starts, {"boxes": preds}, formats[0]), 0, is_target=False)
    sound_targets = screen_boxes(xp, counts, Boxes(starts, {"boxes": target}, formats[1]), 0, is_target=True)
    overlap = iou(xp, split_boxes(xp, target, formats[1]), split_boxes(xp, preds, formats[0]))
    overlap = xp.where(sound_preds & sound_targets & (overlap > 0), overlap, 0.0)
    zeros = xp.zeros_like(overlap)
    true = zeros[sound_targets] - 1, overlap[sound_targets]
    tally(xp, counts, rules, true, (zeros[sound_preds] - 1, overlap[sound_preds], zeros[sound_preds]))


def _in_floats(xp: ArrayOps[ArrayT], side: Boxes[ArrayT]) -> Boxes[ArrayT]:
    columns = {key: xp.widest_float(values) for key, values in side.columns.items()}
    return Boxes(side.starts, columns, side.box_format, side.padded)


def candidates(xp: ArrayOps[ArrayT], side: Boxes[ArrayT], keep: ArrayT) -> Candidates[ArrayT]:
    box = split_boxes(xp, side.columns["boxes"][keep], side.box_format)
    labels = side.columns["labels"][keep] if "labels" in side.columns else xp.zeros_like(box[4]) - 1
    return Candidates(box, labels, xp.from_host(side.images, keep)[keep])


def image_pairs(xp: ArrayOps[ArrayT], left_images: ArrayT, right_images: ArrayT) -> Iterator[tuple[ArrayT, ArrayT]]:
    """Yield, in bounded runs, all index pairs that share an image. `right_images` is sorted."""
    first = xp.searchsorted(right_images, left_images)
    partners = xp.searchsorted(right_images, left_images + 1) - first
    step = max(1, xp.block_size(first) // max(1, int(partners.max()))) if len(partners) else 1
    for start in range(0, len(partners), step):
        sizes = partners[start : start + step]
        left = xp.repeat(xp.arange(len(sizes), sizes), sizes)
        yield left + start, xp.arange(len(left), left) + (first[start : start + step] - sizes.cumsum(0) + sizes)[left]


def _pairs(
    xp: ArrayOps[ArrayT], true: Candidates[ArrayT], predicted: Candidates[ArrayT], class_agnostic: bool
) -> Iterator[tuple[ArrayT, ArrayT]]:
    for target, pred in image_pairs(xp, true.images, predicted.images):
        alike = slice(None) if class_agnostic else true.labels[target] == predicted.labels[pred]
        yield target[alike], pred[alike]


def match_candidates(
    xp: ArrayOps[ArrayT], true: Candidates[ArrayT], predicted: Candidates[ArrayT], class_agnostic: bool
) -> tuple[ArrayT, ArrayT]:
    """Return the IoU of each target, and of each prediction, with its match."""
    target_iou, pred_iou = xp.zeros_like(true.box[4]), xp.zeros_like(predicted.box[4])
    found = []
    for target, pred in _pairs(xp, true, predicted, class_agnostic):
        overlap = iou(xp, pick(true.box, target), pick(predicted.box, pred))
        found.append([column[overlap > 0] for column in (target, pred, overlap)])
    if found:
        target, pred, overlap = (xp.concatenate(column) for column in zip(*found, strict=True))
        order = xp.stable_argsort(-overlap)  # ties stay in order of target, then prediction
        taken = order[list(_free_in_turn(target[order], pred[order]))]
        target_iou[target[taken]] = pred_iou[pred[taken]] = overlap[taken]
    return target_iou, pred_iou


def _free_in_turn(targets: ArrayT, preds: ArrayT) -> Iterator[int]:
    """The pairs whose boxes are both still free when their turn comes."""
    taken_targets: set[int] = set()
    taken_preds: set[int] = set()
    for start in range(0, len(targets), _PAIRS_AT_ONCE):
        part = slice(start, start + _PAIRS_AT_ONCE)
        for turn, (target, pred) in enumerate(zip(targets[part].tolist(), preds[part].tolist(), strict=True), start):
            if target not in taken_targets and pred not in taken_preds:
                taken_targets.add(target)
                taken_preds.add(pred)
                yield turn


def tally(
    xp: ArrayOps[ArrayT],
    counts: ArrayT,
    rules: MatchRules[ArrayT],
    true: tuple[ArrayT, ArrayT],
    predicted: tuple[ArrayT, ArrayT, ArrayT],
) -> None:
    (target_labels, target_iou), (pred_labels, pred_iou, in_crowd) = true, predicted
    table = counts[box_spec.BOX_ROWS :].reshape(rules.num_classes + 1, -1)
    target_rows, pred_rows = (
        xp.as_int64(xp.where((labels >= 0) & (labels < rules.num_classes), labels, rules.num_classes))
        for labels in (target_labels, pred_labels)
    )

    def add(column: int, rows: ArrayT, amounts: ArrayT) -> None:
        xp.add_at(table[:, column], rows, xp.as_int64(amounts))

    fixed_point = xp.floor(target_iou * box_spec.IOU_UNIT + 0.5)
    xp.add_at(table[:, box_spec.TARGETS], target_rows, None)
    xp.add_at(table[:, box_spec.PREDS], pred_rows, None)
    add(box_spec.IOU_SUM, target_rows, fixed_point)
    add(box_spec.MATCHED_IOU_SUM, target_rows, fixed_point * (target_iou >= rules.thresholds[0]))
    for step, threshold in enumerate(rules.thresholds):
        first = box_spec.threshold_start(step)
        add(first + box_spec.FOUND_TARGETS, target_rows, target_iou >= threshold)
        add(first + box_spec.RIGHT_PREDS, pred_rows, pred_iou >= threshold)
        add(first + box_spec.EXCUSED_PREDS, pred_rows, (pred_iou < threshold) & (in_crowd >= threshold))
