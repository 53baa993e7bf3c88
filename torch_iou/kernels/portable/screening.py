"""Which boxes are sound."""

from __future__ import annotations

from .. import bad_values
from ..api import ArrayOps
from ..arrays import ArrayT
from ..box_spec import Boxes
from ..geometry import corners
from .extremes import note_extremes


def screen_boxes(
    xp: ArrayOps[ArrayT], counts: ArrayT, side: Boxes[ArrayT], label_limit: float, is_target: bool
) -> ArrayT:
    """Count the bad values in float columns, and return which rows are sound. A box is charged with its first fault."""
    boxes, labels, scores = side.columns["boxes"], side.columns.get("labels"), side.columns.get("scores")
    x1, y1, x2, y2 = corners(boxes[:, 0], boxes[:, 1], boxes[:, 2], boxes[:, 3], side.box_format)
    sound = side.columns["labels"] != -1 if side.padded else xp.zeros_like(x1) == 0

    def charge(fault: int, bad: ArrayT, values: ArrayT) -> None:
        bad = bad & sound
        if bad.any():
            counts[bad_values.EXTREMES + fault] += bad.sum()
            note_extremes(xp, counts, fault, values[bad])
            sound[bad] = False

    if labels is not None:
        known = (labels >= 0) & (labels < label_limit) & (xp.floor(labels) == labels)
        charge(bad_values.BAD_TARGET_LABEL if is_target else bad_values.BAD_PRED_LABEL, ~known, labels)
    total = x1 + y1 + x2 + y2
    charge(bad_values.BAD_TARGET_BOX if is_target else bad_values.BAD_PRED_BOX, ~xp.isfinite(total), total)
    if is_target:
        shorter_side = xp.minimum(x2 - x1, y2 - y1)
        charge(bad_values.INVERTED_TARGET, shorter_side < 0, shorter_side)
    elif scores is not None:
        charge(bad_values.BAD_SCORE, scores != scores, scores)
    return sound
