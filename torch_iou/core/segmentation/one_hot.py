"""Reading one-hot masks, and refusing an epoch of them that was not declared, since it would pass as labels 0 and 1.

No one batch gives them away: three images may well hold only two of three classes.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ...kernels import numpy_ops
from ...kernels.arrays import ArrayT, HostArray, Shape
from ...kernels.bad_values import EXTREMES
from ...kernels.pixel_spec import NO_CHANNEL, NOT_BINARY
from ..dtypes import dtype_name
from ..workspace import Workspace
from .labels import LabelRules
from .messages import if_one_image
from .options import SegmentationOptions

# Whether there was a batch of each kind. No kernel writes the last slots for bad values, and they merge as these must.
WITH_CLASS_AXIS, WITHOUT_CLASS_AXIS = EXTREMES - 2, EXTREMES - 1


def is_watched(options: SegmentationOptions) -> bool:
    is_mapped = options.target_map or options.labels.moves_preds
    return options.one_hot is None and options.num_classes > 2 and not is_mapped


def needs_background(options: SegmentationOptions) -> bool:
    """Whether, without a mask, only the lack of a channel can drop a pixel."""
    is_declared = options.ignore_index or options.target_map or options.pred_map or options.unknown == "ignore"
    return bool(options.one_hot) and not is_declared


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
            f"batch had an axis of {classes} or {classes - 1} entries. For [B, C, ...] masks pass one_hot=True, or "
            "use MultilabelIoU if the background has no channel. If these are labels, pass one_hot=False."
        )


def check_background(matrix: HostArray) -> None:
    """A background with no channel would be ignored, and with it every false positive there."""
    ignored, unassigned = matrix[-2].sum(), matrix[:-2, -2].sum()
    if ignored and (unassigned or ignored > matrix[:-2].sum()):
        also = f", and {unassigned:,} others have none in the predictions" if unassigned else ""
        raise ValueError(
            f"The background seems to have no channel: {ignored:,} of {matrix.sum():,} pixels have none set in the "
            f"target{also}. To count false positives there, use MultilabelIoU. If those pixels are unlabelled, pass "
            "mask=target.any(1) to update."
        )


def label_rules(labels: LabelRules) -> LabelRules:
    """For what `as_labels` gives, in which a few negative values are the kernels' own."""
    own = range(NOT_BINARY, 0)
    target_map, pred_map = (
        table and {channel: code for channel, code in table.items() if channel not in own}
        for table in (labels.target_map, labels.pred_map)
    )
    ignored = (NO_CHANNEL, *(value for value in labels.ignored if value not in own))
    return replace(labels, ignored=ignored, target_map=target_map, pred_map=pred_map)


def as_labels(
    workspace: Workspace[ArrayT], options: SegmentationOptions, preds: ArrayT, target: ArrayT
) -> tuple[ArrayT, ArrayT]:
    """The target as labels [B, 1, ...], and one-hot predictions as labels [B, ...]."""
    if preds.shape == target.shape == (0,):
        return preds, target
    given = f"preds has shape {list(preds.shape)} and target has shape {list(target.shape)}"
    dtype_name(target.dtype)
    is_float = "float" in dtype_name(preds.dtype)
    has_channels: bool = preds.ndim == target.ndim > 1 and preds.shape[1] > 1
    sides: list[tuple[Shape, object]] = [(target.shape, options.target_map), (preds.shape, options.labels.moves_preds)]
    for shape, is_mapped in sides[: 1 + has_channels]:
        if len(shape) < 2 or not (shape[1] == options.num_classes or (is_mapped and 0 < shape[1] < 1 << 15)):
            raise ValueError(
                f"{given}. With one_hot=True, masks are [B, C, ...] with num_classes={options.num_classes} channels "
                "on axis 1. If the background has no channel, or classes overlap, use MultilabelIoU."
                + if_one_image(options.num_classes, shape)
            )
    ignored = tuple(value for value in options.labels.ignored if value not in (0, 1))
    true = _hot_channels(workspace, target, ignored)[:, None]
    is_blended = options.resize == "bilinear" and preds.shape[2:] != target.shape[2:]
    if not has_channels or (is_float and (is_blended or options.threshold is not None or _are_scores(preds))):
        return preds, true
    if not is_float or 0 in preds.shape:
        return _hot_channels(workspace, preds, ignored), true
    # Floats are one-hot in an image that holds only 0 and 1. Both readings are made, so that the host need not wait.
    xp, hot = workspace.xp, _hot_channels(workspace, preds, ())
    are_scores = (hot == NOT_BINARY).reshape(hot.shape[0], -1).any(1).reshape(-1, *(1,) * (hot.ndim - 1))
    if isinstance(are_scores, np.ndarray) and not are_scores.any():
        return hot, true
    best, labels = xp.max_and_argmax(xp.widen(preds) if isinstance(preds, np.ndarray) else preds)
    return xp.where(best != best, math.nan, xp.astype(xp.where(are_scores, labels, hot), "float32")), true


def _hot_channels(workspace: Workspace[ArrayT], values: ArrayT, ignored: tuple[int, ...]) -> ArrayT:
    batch, channels, *size = values.shape
    labels = workspace.kernels.hot_channels(values.reshape(batch, channels, math.prod(size)), ignored)
    return labels.reshape(batch, *size)


def _are_scores(preds: object) -> bool:
    """Whether each image's first pixel shows it, where looking costs no wait."""
    if not isinstance(preds, np.ndarray) or not preds.size:
        return False
    corner = numpy_ops.widen(preds.T[(0,) * (preds.ndim - 2)])  # [C, B]
    return bool(((corner != 0) & (corner != 1)).any(0).all())
