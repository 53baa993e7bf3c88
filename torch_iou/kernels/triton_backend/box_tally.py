"""Reading a tile of boxes, and adding what became of them to the counts."""

import triton
import triton.language as tl

from . import ops
from .extremes import note_extremes
from .shared import XP, bad_values, box_spec, geometry

# What a row turned out to be. The kinds of bad value come first, and each of those up to LOW_SCORE has a count.
LOW_SCORE = box_spec.LOW_SCORE
CROWD, SOUND, ABSENT = (tl.constexpr(LOW_SCORE.value + step) for step in (1, 2, 3))


@triton.jit
def load_float(pointers: tl.tensor, inside: tl.tensor) -> tl.tensor:
    return ops.widen(tl.load(pointers, inside, other=0)).to(tl.float64)


@triton.jit
def charge(status: tl.tensor, culprit: tl.tensor, bad: tl.tensor, FAULT: tl.constexpr, values: tl.tensor) -> tl.tuple:
    """A box is charged with its first fault only."""
    bad &= status == SOUND
    return tl.where(bad, FAULT, status), tl.where(bad, values, culprit)


@triton.jit
def read_boxes(
    boxes: tl.tensor, status: tl.tensor, culprit: tl.tensor, FORMAT: tl.constexpr, IS_TARGET: tl.constexpr
) -> tl.tuple:
    """`boxes` points at first coordinates. Return the boxes, and each row's status and bad value."""
    inside = status != ABSENT
    a, b = load_float(boxes, inside), load_float(boxes + 1, inside)
    c, d = load_float(boxes + 2, inside), load_float(boxes + 3, inside)
    x1, y1, x2, y2 = geometry.corners(a, b, c, d, FORMAT)
    total = x1 + y1 + x2 + y2
    fault: tl.constexpr = bad_values.BAD_TARGET_BOX if IS_TARGET else bad_values.BAD_PRED_BOX
    status, culprit = charge(status, culprit, ~(tl.abs(total) < float("inf")), fault, total)
    if IS_TARGET:
        shorter_side = tl.minimum(x2 - x1, y2 - y1)
        status, culprit = charge(status, culprit, shorter_side < 0, bad_values.INVERTED_TARGET, shorter_side)
    return geometry.make_box(XP, a, b, c, d, FORMAT), status, culprit


@triton.jit
def tally_faults(counts: tl.tensor, status: tl.tensor, culprit: tl.tensor) -> None:
    fault = tl.min(status)
    while fault <= LOW_SCORE:
        _add(counts + bad_values.EXTREMES + fault, status == fault)
        if fault < LOW_SCORE:
            note_extremes(counts, fault, culprit, status == fault)
        fault = tl.min(tl.where(status > fault, status, ABSENT))


@triton.jit
def _add(slots: tl.tensor, amounts: tl.tensor) -> None:
    """Amounts that share one slot are summed first."""
    if len(slots.shape) == 0:
        amounts = tl.sum(amounts.to(tl.int32) if amounts.dtype == tl.int1 else amounts)
    tl.atomic_add(slots, amounts.to(tl.int64), amounts != 0, sem="relaxed")


@triton.jit
def tally_targets(
    row: tl.tensor, sound: tl.tensor, overlap: tl.tensor, thresholds: tl.tensor, num_thresholds: tl.tensor
) -> None:
    """`row` points at each box's row of the counts, or at one row for all. `overlap` is 0 for an unmatched box."""
    fixed_point = (overlap * box_spec.IOU_UNIT + 0.5).to(tl.int64)
    _add(row + box_spec.TARGETS, sound)
    _add(row + box_spec.IOU_SUM, fixed_point)
    _add(row + box_spec.MATCHED_IOU_SUM, tl.where(overlap >= tl.load(thresholds), fixed_point, 0))
    for step in range(num_thresholds):
        _add(row + box_spec.threshold_start(step) + box_spec.FOUND_TARGETS, overlap >= tl.load(thresholds + step))


@triton.jit
def tally_preds(
    row: tl.tensor,
    sound: tl.tensor,
    overlap: tl.tensor,
    in_crowd: tl.tensor,
    thresholds: tl.tensor,
    num_thresholds: tl.tensor,
) -> None:
    _add(row + box_spec.PREDS, sound)
    for step in range(num_thresholds):
        threshold = tl.load(thresholds + step)
        _add(row + box_spec.threshold_start(step) + box_spec.RIGHT_PREDS, overlap >= threshold)
        if in_crowd is not None:
            _add(
                row + box_spec.threshold_start(step) + box_spec.EXCUSED_PREDS,
                (overlap < threshold) & (in_crowd >= threshold),
            )
