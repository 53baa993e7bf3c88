"""One-to-one box matching: one program for each image, in rounds that pair the boxes which choose each other."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..layout import Boxes, MatchRules
from . import ops
from .faults import note_extremes
from .launching import launch
from .shared import XP, geometry, layout

TILE = tl.constexpr(32)
# Each box has a record of float64 working values: x1, y1, x2, y2, area, and these. A group is NaN where it does not
# apply: boxes of one GROUP may still match, and a prediction may lie in a target of its CROWD_GROUP.
GROUP, CROWD_GROUP, LABEL, MATCH_IOU, CHOICE, CHOICE_IOU, RECORD = map(tl.constexpr, range(5, 12))


def match_boxes(counts: Tensor, preds: Boxes, target: Boxes, rules: MatchRules) -> None:
    sides = [
        (
            *(None if part is None else part.contiguous() for part in side[:4]),
            counts.new_empty((side.coordinates.shape[0], RECORD.value), dtype=torch.float64),
        )
        for side in (preds, target)
    ]
    launch(
        _match_image,
        preds.starts.shape[0] - 1,
        counts.device,
        counts,
        *sides[0],
        *sides[1],
        rules.thresholds,
        COPIES=counts.shape[0],
        SIZE=counts.shape[1],
        PRED_FORM=(preds.box_format, preds.padded),
        TARGET_FORM=(target.box_format, target.padded),
        THRESHOLDS=rules.thresholds.shape[0],
        SCORE_THRESHOLD=rules.score_threshold,
        LABEL_LIMIT=rules.label_limit,
        CLASSES=rules.num_classes,
        AGNOSTIC=rules.class_agnostic,
    )


@triton.jit
def _load_float(pointers: tl.tensor, inside: tl.tensor) -> tl.tensor:
    return ops.widen(tl.load(pointers, inside, other=0)).to(tl.float64)


@triton.jit
def _screen(counts: tl.tensor, FAULT: tl.constexpr, sound: tl.tensor, bad: tl.tensor, values: tl.tensor) -> tl.tensor:
    bad = bad & sound
    total = tl.sum(bad.to(tl.int64))
    if total > 0:
        tl.atomic_add(counts + layout.EXTREMES + FAULT, total, sem="relaxed")
        note_extremes(counts, FAULT, values, bad)
    return sound & ~bad


@triton.jit
def _read_side(
    counts: tl.tensor,
    boxes: tl.tensor,
    labels: tl.tensor,
    extra: tl.tensor,
    records: tl.tensor,
    start: tl.tensor,
    stop: tl.tensor,
    IS_TARGET: tl.constexpr,
    FORM: tl.constexpr,
    SCORE_THRESHOLD: tl.constexpr,
    LABEL_LIMIT: tl.constexpr,
    AGNOSTIC: tl.constexpr,
) -> None:
    """Fill the records. LABEL is NaN for a box that is not tallied."""
    while start < stop:
        row = start + tl.arange(0, TILE)
        inside = row < stop
        sound = inside
        label = tl.full([TILE], -1, tl.float64)
        if labels is not None:
            label = _load_float(labels + row, inside)
            if FORM[1]:
                sound = sound & (label != -1)
            known = (label >= 0) & (label < tl.full([1], LABEL_LIMIT, tl.float64)) & (tl.floor(label) == label)
            sound = _screen(
                counts, layout.BAD_TARGET_LABEL if IS_TARGET else layout.BAD_PRED_LABEL, sound, ~known, label
            )
        a, b = _load_float(boxes + 4 * row, inside), _load_float(boxes + 4 * row + 1, inside)
        c, d = _load_float(boxes + 4 * row + 2, inside), _load_float(boxes + 4 * row + 3, inside)
        x1, y1, x2, y2 = geometry.corners(a, b, c, d, FORM[0])
        total = x1 + y1 + x2 + y2
        finite = tl.abs(total) < float("inf")
        sound = _screen(counts, layout.BAD_TARGET_BOX if IS_TARGET else layout.BAD_PRED_BOX, sound, ~finite, total)
        crowd = tl.zeros([TILE], tl.int1)
        if IS_TARGET:
            shorter_side = tl.minimum(x2 - x1, y2 - y1)
            sound = _screen(counts, layout.INVERTED_TARGET, sound, shorter_side < 0, shorter_side)
            if extra is not None:
                crowd = sound & (_load_float(extra + row, inside) != 0)
        elif extra is not None:
            score = _load_float(extra + row, inside)
            sound = _screen(counts, layout.BAD_SCORE, sound, score != score, score)
            low = sound & (score < tl.full([1], SCORE_THRESHOLD, tl.float64))
            tl.atomic_add(counts + layout.LOW_SCORES, tl.sum(low.to(tl.int64)), sem="relaxed")
            sound = sound & ~low

        record = records + RECORD * row
        box = geometry.make_box(XP, a, b, c, d, FORM[0])
        for part in tl.static_range(5):
            tl.store(record + part, box[part], inside)
        group = tl.zeros([TILE], tl.float64) if AGNOSTIC else label
        tl.store(record + GROUP, tl.where(sound & ~crowd, group, float("nan")), inside)
        tl.store(record + CROWD_GROUP, tl.where(crowd if IS_TARGET else sound, group, float("nan")), inside)
        tl.store(record + LABEL, tl.where(sound & ~crowd, label, float("nan")), inside)
        tl.store(record + MATCH_IOU, 0.0, inside)
        start += TILE


@triton.jit
def _box_of(record: tl.tensor, inside: tl.tensor) -> tl.tuple:
    x1, y1 = tl.load(record, inside, other=0), tl.load(record + 1, inside, other=0)
    x2, y2 = tl.load(record + 2, inside, other=0), tl.load(record + 3, inside, other=0)
    return x1, y1, x2, y2, tl.load(record + 4, inside, other=0)


@triton.jit
def _choose(own: tl.tuple, other: tl.tuple, KEY: tl.constexpr) -> None:
    """Give each box of `own`, a (records, start, stop), its CHOICE: the first of `other` that it overlaps most."""
    start = own[1]
    while start < own[2]:
        row = start + tl.arange(0, TILE)[:, None]
        record, inside = own[0] + RECORD * row, row < own[2]
        box, group = _box_of(record, inside), tl.load(record + KEY, inside, other=float("nan"))
        best, choice = tl.zeros([TILE, TILE], tl.float64), tl.zeros([TILE, TILE], tl.int32)
        first = other[1]
        while first < other[2]:
            column = first + tl.arange(0, TILE)[None, :]
            offer, offered = other[0] + RECORD * column, column < other[2]
            if KEY == GROUP:
                overlap = geometry.iou(XP, box, _box_of(offer, offered))
            else:
                overlap = geometry.share_inside(XP, box, _box_of(offer, offered))
            better = (group == tl.load(offer + KEY, offered, other=float("nan"))) & (overlap > best)
            best, choice = tl.where(better, overlap, best), tl.where(better, (column - other[1]).to(tl.int32), choice)
            first += TILE
        top = tl.max(best, 1, keep_dims=True)
        chosen = tl.min(tl.where(best == top, choice, 1 << 30), 1, keep_dims=True)
        tl.store(record + CHOICE, (other[1] + chosen).to(tl.float64), inside)
        tl.store(record + CHOICE_IOU, top, inside)
        start += TILE


@triton.jit
def _pair_off(preds: tl.tuple, target: tl.tuple) -> tl.tensor:
    """Match the boxes that chose each other, as highest-first would. Return how many targets were turned down."""
    start, refused = target[1], tl.zeros([TILE], tl.int32)
    while start < target[2]:
        row = start + tl.arange(0, TILE)
        record = target[0] + RECORD * row
        overlap = tl.load(record + CHOICE_IOU, row < target[2], other=0)
        partner = preds[0] + RECORD * tl.load(record + CHOICE, overlap > 0, other=0).to(tl.int64)
        mutual = tl.load(partner + CHOICE, overlap > 0, other=-1).to(tl.int64) == row
        tl.store(record + GROUP, float("nan"), mutual)
        tl.store(partner + GROUP, float("nan"), mutual)
        tl.store(record + MATCH_IOU, overlap, mutual)
        tl.store(partner + MATCH_IOU, overlap, mutual)
        refused += ((overlap > 0) & ~mutual).to(tl.int32)
        start += TILE
    return tl.sum(refused)


@triton.jit
def _tally(
    counts: tl.tensor,
    side: tl.tuple,
    thresholds: tl.tensor,
    IS_TARGET: tl.constexpr,
    THRESHOLDS: tl.constexpr,
    CLASSES: tl.constexpr,
) -> None:
    start = side[1]
    while start < side[2]:
        row = start + tl.arange(0, TILE)
        record = side[0] + RECORD * row
        label = tl.load(record + LABEL, row < side[2], other=float("nan"))
        counted = label == label
        overlap = tl.load(record + MATCH_IOU, counted, other=0)
        width: tl.constexpr = layout.FIXED_COLUMNS + layout.THRESHOLD_COLUMNS * THRESHOLDS
        totals = (
            counts + layout.BOX_ROWS + width * tl.where((label >= 0) & (label < CLASSES), label, CLASSES).to(tl.int64)
        )
        tl.atomic_add(totals + (layout.TARGETS if IS_TARGET else layout.PREDS), 1, counted, sem="relaxed")
        if IS_TARGET:
            fixed_point = (overlap * layout.IOU_UNIT + 0.5).to(tl.int64)
            tl.atomic_add(totals + layout.IOU_SUM, fixed_point, counted, sem="relaxed")
            tl.atomic_add(totals + layout.MATCHED_IOU_SUM, fixed_point, overlap >= tl.load(thresholds), sem="relaxed")
        for step in range(THRESHOLDS):
            threshold = tl.load(thresholds + step)
            columns = totals + layout.FIXED_COLUMNS + step * layout.THRESHOLD_COLUMNS
            hits = columns + (layout.FOUND_TARGETS if IS_TARGET else layout.RIGHT_PREDS)
            tl.atomic_add(hits, 1, overlap >= threshold, sem="relaxed")
            if not IS_TARGET:
                excused = (overlap < threshold) & (tl.load(record + CHOICE_IOU, counted, other=0) >= threshold)
                tl.atomic_add(columns + layout.EXCUSED_PREDS, 1, excused, sem="relaxed")
        start += TILE


@triton.jit
def _match_image(
    counts: tl.tensor,
    pred_boxes: tl.tensor,
    pred_labels: tl.tensor,
    scores: tl.tensor,
    pred_starts: tl.tensor,
    pred_records: tl.tensor,
    target_boxes: tl.tensor,
    target_labels: tl.tensor,
    crowds: tl.tensor,
    target_starts: tl.tensor,
    target_records: tl.tensor,
    thresholds: tl.tensor,
    COPIES: tl.constexpr,
    SIZE: tl.constexpr,
    PRED_FORM: tl.constexpr,
    TARGET_FORM: tl.constexpr,
    THRESHOLDS: tl.constexpr,
    SCORE_THRESHOLD: tl.constexpr,
    LABEL_LIMIT: tl.constexpr,
    CLASSES: tl.constexpr,
    AGNOSTIC: tl.constexpr,
) -> None:
    """No step reads what it writes itself, and a barrier parts it from the next."""
    image = tl.program_id(0)
    counts += image % COPIES * SIZE
    preds = pred_records, tl.load(pred_starts + image), tl.load(pred_starts + image + 1)
    target = target_records, tl.load(target_starts + image), tl.load(target_starts + image + 1)
    _read_side(
        counts,
        pred_boxes,
        pred_labels,
        scores,
        preds[0],
        preds[1],
        preds[2],
        False,
        PRED_FORM,
        SCORE_THRESHOLD,
        LABEL_LIMIT,
        AGNOSTIC,
    )
    _read_side(
        counts,
        target_boxes,
        target_labels,
        crowds,
        target[0],
        target[1],
        target[2],
        True,
        TARGET_FORM,
        0.0,
        LABEL_LIMIT,
        AGNOSTIC,
    )
    tl.debug_barrier()
    refused = tl.full([], 1, tl.int32)
    while refused > 0:
        _choose(preds, target, GROUP)
        _choose(target, preds, GROUP)
        tl.debug_barrier()
        refused = _pair_off(preds, target)
        tl.debug_barrier()
    _choose(preds, target, CROWD_GROUP)
    tl.debug_barrier()
    _tally(counts, preds, thresholds, False, THRESHOLDS, CLASSES)
    _tally(counts, target, thresholds, True, THRESHOLDS, CLASSES)
