"""Filling the table of `partners` from the two sides of a batch."""

import triton
import triton.language as tl

from . import partners
from .box_tally import (
    ABSENT,
    CROWD,
    LOW_SCORE,
    SOUND,
    charge,
    load_float,
    read_boxes,
)
from .launching import kernel
from .partners import CHOICES, GROUP, LABEL, NOBODY, OVERLAP, STATUS, doubles, integers
from .shared import bad_values


@triton.jit
def image_spans(
    starts: tl.tensor, image: tl.tensor, images: tl.tensor, num_preds: tl.tensor, boxes: tl.tensor
) -> tl.tuple:
    """The columns of an image's predictions, and of its targets. Without `starts`, all images are of one size."""
    if starts is None:
        preds, targets = num_preds // images, (boxes - num_preds) // images
        return (image * preds, (image + 1) * preds), (num_preds + image * targets, num_preds + (image + 1) * targets)
    else:
        own, later = starts + image, starts + images + 1 + image
        return (tl.load(own), tl.load(own + 1)), (tl.load(later), tl.load(later + 1))


@triton.jit
def _read_side(
    table: tl.tuple,
    column: tl.tensor,
    inside: tl.tensor,
    others: tl.tuple,
    row: tl.tensor,
    side: tl.tuple,
    rules: tl.tuple,
    FORMAT: tl.constexpr,
    PADDED: tl.constexpr,
    IS_TARGET: tl.constexpr,
) -> None:
    score_threshold, label_limit, agnostic = rules
    status, culprit = tl.where(inside, SOUND, ABSENT), tl.zeros(row.shape, tl.float64)
    label = tl.full(row.shape, -1, tl.float64)
    if side[1] is not None:
        label = load_float(side[1] + row, inside)
        if PADDED:
            status = tl.where(label == -1, ABSENT, status)
        known = (label >= 0) & (label < label_limit) & (tl.floor(label) == label)
        fault: tl.constexpr = bad_values.BAD_TARGET_LABEL if IS_TARGET else bad_values.BAD_PRED_LABEL
        status, culprit = charge(status, culprit, ~known, fault, label)
    box, status, culprit = read_boxes(side[0] + 4 * row.to(tl.int64), status, culprit, FORMAT, IS_TARGET)
    if side[2] is not None:
        value = load_float(side[2] + row, inside)
        if IS_TARGET:
            status, culprit = charge(status, culprit, value != 0, CROWD, culprit)
        else:
            status, culprit = charge(status, culprit, value != value, bad_values.BAD_SCORE, value)
            status, culprit = charge(status, culprit, value < score_threshold, LOW_SCORE, culprit)

    for part in tl.static_range(5):
        tl.store(doubles(table, part) + column, box[part], inside)
    for part in tl.static_range(4):
        tl.store(partners.singles(table, partners.ROUGH + part) + column, box[part].to(tl.float32), inside)
    group = tl.where(agnostic, 0, tl.maximum(label.to(tl.int32), 0))
    tl.store(doubles(table, OVERLAP) + column, culprit, inside)
    tl.store(integers(table, STATUS) + column, status, inside)
    tl.store(integers(table, LABEL) + column, label.to(tl.int32), inside)
    # A crowd's group is kept as its complement, which no other box has.
    tl.store(integers(table, GROUP) + column, tl.where(status == SOUND, group, -1 - group), inside)
    tl.store(integers(table, partners.FIRST) + column, others[0], inside)
    tl.store(integers(table, partners.STOP) + column, others[1], inside)
    tl.store(integers(table, CHOICES) + column, tl.where(status == SOUND, partners.UNDECIDED, NOBODY), inside)


@kernel("boxes", "images", "num_preds")
def fill_table(
    memory: tl.tensor,
    boxes: tl.tensor,
    starts: tl.tensor,
    images: tl.tensor,
    num_preds: tl.tensor,
    pred_boxes: tl.tensor,
    pred_labels: tl.tensor,
    scores: tl.tensor,
    target_boxes: tl.tensor,
    target_labels: tl.tensor,
    crowds: tl.tensor,
    score_threshold: tl.float64,
    label_limit: tl.float64,
    agnostic: tl.tensor,
    PRED_FORMAT: tl.constexpr,
    PREDS_PADDED: tl.constexpr,
    TARGET_FORMAT: tl.constexpr,
    TARGET_PADDED: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    table, rules = (memory, boxes), (score_threshold, label_limit, agnostic)
    preds, target = image_spans(starts, tl.program_id(0) % images, images, num_preds, boxes)
    place = tl.program_id(0) // images * LANES + tl.arange(0, LANES)
    column = preds[0] + place
    _read_side(
        table,
        column,
        column < preds[1],
        target,
        column,
        (pred_boxes, pred_labels, scores),
        rules,
        PRED_FORMAT,
        PREDS_PADDED,
        False,
    )
    column = target[0] + place
    _read_side(
        table,
        column,
        column < target[1],
        preds,
        column - num_preds,
        (target_boxes, target_labels, crowds),
        rules,
        TARGET_FORMAT,
        TARGET_PADDED,
        True,
    )
