"""Refusing an epoch of one-hot masks, which would pass as the labels 0 and 1.

No one batch gives them away: three images may well hold only two of three classes.
"""

from __future__ import annotations

from ...kernels.arrays import HostArray, Shape
from ...kernels.bad_values import EXTREMES
from .options import SegmentationOptions

# Whether there was a batch of each kind. No kernel writes the last slots for bad values, and they merge as these must.
WITH_CLASS_AXIS, WITHOUT_CLASS_AXIS = EXTREMES - 2, EXTREMES - 1


def is_watched(options: SegmentationOptions) -> bool:
    is_mapped = options.target_map or options.labels.moves_preds
    return options.one_hot is None and options.num_classes > 2 and not is_mapped


def mark(num_classes: int, preds: Shape, target: Shape) -> int:
    """A class axis may lack the background. Scores against labels, or a singleton channel axis, leave no doubt."""
    if len(preds) != len(target) or len(target) < 2 or (target[1] == 1 and (len(target) >= 4 or preds[1] != 1)):
        return WITHOUT_CLASS_AXIS
    found = any(size in (num_classes, num_classes - 1) for size in (*target[:2], target[-1]))
    return WITH_CLASS_AXIS if found else WITHOUT_CLASS_AXIS


def check_values(matrix: HostArray) -> None:
    classes = len(matrix) - 2
    if 0 < matrix[:2, :2].sum() == matrix[:classes, :classes].sum() and not matrix[2:classes].any():
        raise ValueError(
            f"The masks look one-hot: there are {classes} classes, yet neither side held a value above 1, and every "
            f"batch had an axis of {classes} or {classes - 1} entries. Take the argmax over that axis, after adding "
            "the background's channel if it has none. If these are labels, pass one_hot=False."
        )
