"""The arguments of `box_overlaps`, `match_boxes` and `match_aligned`, and where the last two write."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, NamedTuple

from .arrays import ArrayT, Rows
from .bad_values import EXTREMES

XYXY, XYWH, CXCYWH = range(3)
IOU, GIOU, DIOU, CIOU = range(4)


class OverlapRequest(NamedTuple):
    """For [B, N, 4] and [B, M, 4] boxes of one float dtype. The result is [B, N, M], or [B, N, 1] if aligned."""

    format1: int
    format2: int
    kind: int
    aligned: bool
    float32_result: bool


@dataclass(slots=True)
class Boxes(Rows[ArrayT]):
    """One side of a batch. Its columns are "boxes" [N, 4], and any of "labels", "scores", "iscrowd" and "area"."""

    box_format: int
    padded: bool = False  # the images are of one size, and rows labelled -1 are not boxes


class MatchRules(NamedTuple, Generic[ArrayT]):
    thresholds: ArrayT  # [T] float64
    score_threshold: float
    label_limit: float  # labels are whole numbers from 0 to below this
    num_classes: int  # the counts have a row for each class, and a last one for other boxes
    class_agnostic: bool


# After the extremes come the boxes left out: for each kind of bad value, then for a low score. The rows follow.
LOW_SCORE = 6
BOX_ROWS = EXTREMES + LOW_SCORE + 1
# A row holds these columns, then these three for each threshold.
TARGETS, PREDS, IOU_SUM, MATCHED_IOU_SUM, FIXED_COLUMNS = range(5)
FOUND_TARGETS, RIGHT_PREDS, EXCUSED_PREDS, THRESHOLD_COLUMNS = range(4)
IOU_UNIT = 2.0**32  # IoU is summed in fixed point, so that order does not matter


def threshold_start(step: int) -> int:
    """The first column of a threshold. One past the last threshold, that is the width of a row."""
    return FIXED_COLUMNS + THRESHOLD_COLUMNS * step
