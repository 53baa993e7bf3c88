"""The state and the figures of `per_image=True`, for any metric of pixels."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ...kernels.arrays import ArrayT, Rows, Shape
from ..limits import MAX_PER_IMAGE_PIXELS
from ..order import ORDER, unplaced
from ..parts import Column, Part
from ..reports.segmentation import IMAGE_MEANS
from ..workspace import Workspace
from .messages import ONE_IMAGE

MEANS = tuple(f"per_image/{name}" for name in IMAGE_MEANS)
VECTORS = ("per_image/class_iou", "per_image/class_dice")


def image_parts(width: int) -> dict[str, Part]:
    """A row is as `ImageRules` describes it."""
    return {"images": Part("append", columns={"counts": Column("int32", (width,))}), "order": ORDER}


def check_image_size(shape: Shape) -> None:
    if math.prod(shape) > MAX_PER_IMAGE_PIXELS:
        raise ValueError(
            f"An image has {math.prod(shape):,} pixels, and with per_image the limit is {MAX_PER_IMAGE_PIXELS:,}."
        )


def check_batch_axis(shape: Shape, given: str) -> None:
    """For sides of one score or label a pixel, whose axis 0 could be a height."""
    if len(shape) in (1, 2) and shape[0] > 1:
        vectors = " For a batch of vectors, pass list(preds) and list(target)." if len(shape) == 2 else ""
        raise ValueError(f"{given}. With per_image, axis 0 counts the images. {ONE_IMAGE}{vectors}")


def image_rows(workspace: Workspace[ArrayT], rows: Sequence[ArrayT]) -> dict[str, Rows[ArrayT]]:
    counts = workspace.xp.astype(rows[0] if len(rows) == 1 else workspace.xp.concatenate(rows), "int32")
    order = unplaced(counts.shape[0])
    return {"images": Rows(order.starts, {"counts": counts}), "order": order}


def class_counts(workspace: Workspace[ArrayT], rows: ArrayT, classes: int) -> tuple[ArrayT, ArrayT, ArrayT]:
    """Right, own and given pixels, from the last axis."""
    wide = workspace.xp.as_int64(workspace.xp.contiguous(rows))  # one layout, so that means round alike in any order
    return wide[..., :classes], wide[..., classes : 2 * classes], wide[..., 2 * classes : 3 * classes]
