"""Boxes as they are kept: float64 copies, with xywh "boxes" and, if they are rotated, an "angle" or "corners"."""

from __future__ import annotations

from ...kernels import numpy_ops
from ...kernels.api import ArrayOps
from ...kernels.arrays import ArrayT, Rows
from ...kernels.box_spec import CXCYWH, XYWH, XYXY, Boxes
from ...kernels.geometry import corners
from ..parts import PRESENT
from .rotated import rotated_columns


def records(xp: ArrayOps[ArrayT], preds: Boxes[ArrayT], target: Boxes[ArrayT]) -> dict[str, Rows[ArrayT]]:
    """With no wait for their device."""
    with numpy_ops.quietly():
        return {"preds": _record(xp, preds), "target": _record(xp, target)}


def _record(xp: ArrayOps[ArrayT], side: Boxes[ArrayT]) -> Rows[ArrayT]:
    columns = {key: xp.float_copy(values.T if key == "boxes" else values) for key, values in side.columns.items()}
    boxes = columns["boxes"]  # [K, N]
    columns["boxes"] = boxes.T
    if side.box_format == XYXY:
        sizes = boxes[2:]
        sizes -= boxes[:2]
    elif side.box_format == CXCYWH:
        boxes[0], boxes[1], _, _ = corners(boxes[0], boxes[1], boxes[2], boxes[3], side.box_format)
    elif side.box_format != XYWH:
        columns |= rotated_columns(xp, boxes, side.box_format)
    if side.padded:
        columns[PRESENT] = columns["labels"] != -1
    return Rows(side.starts, columns)
