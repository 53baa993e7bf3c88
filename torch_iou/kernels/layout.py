"""What kernels are given, and where in the int64 state they write."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a numpy array or a torch tensor, whichever the backend takes

# numpy has no bfloat16 and Numba no float16, so on the host both travel as tagged bits.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
FLOAT16 = np.dtype([("float16", np.uint16)])

# Every state starts with two slots for each kind of bad value: the `order_key` of minus its minimum, then that of
# its maximum. They merge by maximum, with 0 for "none seen". The rest of a state merges by addition.
EXTREMES = 16
BAD_TARGET_LABEL, BAD_PRED_LABEL, BAD_TARGET_BOX, BAD_PRED_BOX, INVERTED_TARGET, BAD_SCORE = range(6)
KEY_BIAS = 1 << 62
MAGNITUDE_BITS = (1 << 63) - 1


def order_key(bits: Array) -> Array:
    """Turn a float64's bits into a positive int64 that sorts as the float does. The last two bits are lost."""
    return ((bits ^ ((bits >> 63) & MAGNITUDE_BITS)) >> 2) + KEY_BIAS


def key_value(key: int) -> float:
    """Undo `order_key`."""
    signed = (key - KEY_BIAS) << 2
    bits = signed if signed >= 0 else (signed ^ MAGNITUDE_BITS) & ~3
    return float(np.int64(bits).view(np.float64))


def add_counts(total: Array, parts: Array) -> None:
    """Merge one host state, or several as rows, into another, in place."""
    for part in np.atleast_2d(parts):
        np.maximum(total[:EXTREMES], part[:EXTREMES], out=total[:EXTREMES])
        total[EXTREMES:] += part[EXTREMES:]


class Lookup(NamedTuple):
    """Stored value -> code, as `table[value - low]`. The first and last entries also serve values outside the table.

    The `span` values from `span_value` on have the codes from `span_code` on, so a kernel may add instead of looking.
    """

    table: Array  # int16
    low: int
    span: int
    span_value: int
    span_code: int


class LabelTables(NamedTuple):
    """Codes below `num_classes` are classes, `num_classes` is "ignored" and the next is "unknown".

    After the extremes, a state is the square matrix of (target code, predicted code).
    """

    preds: Lookup
    target: Lookup
    num_classes: int


class Reading(NamedTuple):
    """How a pixel's predicted value is found."""

    scores: bool = False  # preds have a channel axis 1: take the argmax, or NaN if any score is NaN
    threshold: float | None = None  # with one channel: 1 above this, else 0
    resize: str | None = None  # all axes after the batch and channel axes are resized to the target's
    align_corners: bool = False


# Infinite scores are clamped to this before blending, since 0 * inf would make NaN of them.
LARGEST_SCORE = 2.0**126

XYXY, XYWH, CXCYWH = range(3)
IOU, GIOU, DIOU, CIOU = range(4)


class OverlapRequest(NamedTuple):
    """For [B, N, 4] and [B, M, 4] boxes of one float dtype. The result is [B, N, M], or [B, N, 1] if aligned."""

    format1: int
    format2: int
    kind: int
    aligned: bool
    float32_result: bool


class Boxes(NamedTuple):
    """One side of a batch, with its images laid end to end."""

    coordinates: Array  # [N, 4]
    labels: Array | None  # [N]
    extra: Array | None  # [N]: scores of predictions, crowd flags of targets
    starts: Array  # [B + 1] int64, on the host: image i holds rows starts[i]:starts[i + 1]
    box_format: int
    padded: bool  # rows labelled -1 are not boxes


class MatchRules(NamedTuple):
    thresholds: Array  # [T]
    score_threshold: float
    label_limit: float  # labels are whole numbers from 0 to below this
    num_classes: int  # the state has a row for each class, and a last one for other boxes
    class_agnostic: bool


# After the extremes, a box state holds a count for each kind of bad value, the count of low scores, and the rows.
LOW_SCORES = EXTREMES + 6
BOX_ROWS = LOW_SCORES + 1
# A row holds these columns, then these three for each threshold.
TARGETS, PREDS, IOU_SUM, MATCHED_IOU_SUM, FIXED_COLUMNS = range(5)
FOUND_TARGETS, RIGHT_PREDS, EXCUSED_PREDS, THRESHOLD_COLUMNS = range(4)
IOU_UNIT = 2.0**32  # IoU is summed in fixed point, so that order does not matter


class Detections(NamedTuple):
    """The predictions of one class, best score first."""

    boxes: Array  # [4, D] float64: x, y, width, height
    images: Array  # [D] int32


class SweepTargets(NamedTuple):
    """The targets of one class, sorted by image."""

    boxes: Array  # [4, G]
    crowd: Array  # [G] bool
    counted: Array  # [A, G] bool: the others are ignored in that area range
    images: Array  # [G] int32


class SweepRules(NamedTuple):
    thresholds: Array  # [T] ascending
    area_ranges: Array  # [A, 2], both ends included
    caps: Array  # [K] ascending: detections kept for each image
    recall_points: Array  # [R]
    num_images: int


class Curves(NamedTuple):
    """One class's result. Entries of an area range with no target are 0."""

    precision: Array  # [A, T, R]: the best precision at each recall or above, under the last cap
    found: Array  # [A, K, T] int64: true positives
    outcomes: Array  # [D] int8, at the first range and threshold: 1 right, 0 wrong, -1 not counted
