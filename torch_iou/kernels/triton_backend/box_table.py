"""One image's way into the table of `partners`, and out of it into the counts."""

import triton
import triton.language as tl

from . import box_tally, partners
from .box_tally import ABSENT, CROWD, LOW_SCORE, SOUND, charge, load_float
from .partners import CHOICES, GROUP, LABEL, LIST, NOBODY, OVERLAP, STATUS, box_at, doubles, integers
from .shared import XP, bad_values, box_spec, geometry


@triton.jit
def read_side(
    table: tl.tensor,
    span: tl.tuple,
    others: tl.tuple,
    side: tl.tuple,
    rules: tl.tuple,
    FORMAT: tl.constexpr,
    PADDED: tl.constexpr,
    IS_TARGET: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """`side` is its boxes, labels, scores or crowd flags, and the column of its first row."""
    score_threshold, label_limit, agnostic = rules
    fault: tl.constexpr = bad_values.BAD_TARGET_LABEL if IS_TARGET else bad_values.BAD_PRED_LABEL
    for start in range(span[0], span[1], LANES):
        column = start + tl.arange(0, LANES)
        row, inside = column - side[3], column < span[1]
        status, culprit = tl.where(inside, SOUND, ABSENT), tl.zeros([LANES], tl.float64)
        label = tl.full([LANES], -1, tl.float64)
        if side[1] is not None:
            label = load_float(side[1] + row, inside)
            if PADDED:
                status = tl.where(label == -1, ABSENT, status)
            known = (label >= 0) & (label < label_limit) & (tl.floor(label) == label)
            status, culprit = charge(status, culprit, ~known, fault, label)
        box, status, culprit = box_tally.read_boxes(side[0] + 4 * row.to(tl.int64), status, culprit, FORMAT, IS_TARGET)
        if side[2] is not None:
            value = load_float(side[2] + row, inside)
            if IS_TARGET:
                status, culprit = charge(status, culprit, value != 0, CROWD, culprit)
            else:
                status, culprit = charge(status, culprit, value != value, bad_values.BAD_SCORE, value)
                status, culprit = charge(status, culprit, value < score_threshold, LOW_SCORE, culprit)

        for part in tl.static_range(5):
            tl.store(doubles(table, part, column), box[part], inside)
        for part in tl.static_range(4):
            tl.store(partners.singles(table, partners.ROUGH + part, column), box[part].to(tl.float32), inside)
        group = tl.where(agnostic, 0, tl.maximum(label.to(tl.int32), 0))
        tl.store(doubles(table, OVERLAP, column), culprit, inside)
        tl.store(integers(table, STATUS, column), status, inside)
        tl.store(integers(table, LABEL, column), label.to(tl.int32), inside)
        tl.store(integers(table, GROUP, column), tl.where(status == SOUND, group, NOBODY), inside)
        tl.store(integers(table, partners.FIRST, column), others[0], inside)
        tl.store(integers(table, partners.STOP, column), others[1], inside)
        tl.store(integers(table, CHOICES, column), tl.where(status == SOUND, partners.UNDECIDED, NOBODY), inside)


@triton.jit
def _outcomes(table: tl.tensor, column: tl.tensor, stop: tl.tensor, counts: tl.tensor, rules: tl.tuple) -> tl.tuple:
    """Tally the faults of these boxes. Return their status, label, row of the counts, and the IoU of their match."""
    _, num_thresholds, classes, _ = rules
    status = tl.load(integers(table, STATUS, column), column < stop, other=ABSENT)
    overlap = tl.load(doubles(table, OVERLAP, column), column < stop, other=0)
    label = tl.load(integers(table, LABEL, column), column < stop, other=0)
    box_tally.tally_faults(counts, status, overlap)
    settled = (status == SOUND) & (tl.load(integers(table, GROUP, column), column < stop, other=0) == NOBODY)
    row = tl.where((label >= 0) & (label < classes), label, classes) * box_spec.threshold_start(num_thresholds)
    return status, label, counts + box_spec.BOX_ROWS + row, tl.where(settled, overlap, 0.0)


@triton.jit
def tally_image(
    table: tl.tensor, preds: tl.tuple, target: tl.tuple, counts: tl.tensor, rules: tl.tuple, LANES: tl.constexpr
) -> None:
    thresholds, num_thresholds, _, agnostic = rules
    crowds = 0
    for start in range(target[0], target[1], LANES):
        column = start + tl.arange(0, LANES)
        status, label, row, overlap = _outcomes(table, column, target[1], counts, rules)
        box_tally.tally_targets(row, status == SOUND, overlap, thresholds, num_thresholds)
        crowds = partners.append(table, target[0], crowds, column, status == CROWD)[1]
    tl.debug_barrier()
    for start in range(preds[0], preds[1], LANES):
        column = start + tl.arange(0, LANES)
        status, label, row, overlap = _outcomes(table, column, preds[1], counts, rules)
        in_crowd = tl.zeros([LANES], tl.float64)
        if crowds > 0:
            box = box_at(table, column, status == SOUND)
            for index in range(crowds):
                crowd = tl.load(integers(table, LIST, target[0] + index))
                share = geometry.share_inside(XP, box, box_at(table, crowd, True))
                alike = agnostic | (tl.load(integers(table, LABEL, crowd)) == label)
                in_crowd = tl.where(alike & (share > in_crowd), share, in_crowd)
        box_tally.tally_preds(row, status == SOUND, overlap, in_crowd, thresholds, num_thresholds)
