"""Box overlaps by broadcasting."""

from __future__ import annotations

from typing import Any

from ..axes import blocks
from ..geometry import Box, aspect_angle, make_box, overlap
from ..layout import Array, OverlapRequest


def split_boxes(xp: Any, boxes: Array, box_format: int) -> Box:
    return make_box(xp, *(xp.contiguous(boxes[..., column]) for column in range(4)), box_format)  # type: ignore[call-arg]


def box_overlaps(xp: Any, boxes1: Array, boxes2: Array, request: OverlapRequest) -> Array:
    dtype = "float32" if request.float32_result else "float64"
    shape = (*boxes1.shape[:2], 1 if request.aligned else boxes2.shape[1])
    first = split_boxes(xp, boxes1[:, :, None], request.format1)  # [B, N, 1]
    second = split_boxes(xp, boxes2[:, :, None] if request.aligned else boxes2[:, None], request.format2)  # [B, 1, M]
    angles = aspect_angle(xp, first, request.kind), aspect_angle(xp, second, request.kind)
    if xp.is_traced(boxes1, boxes2):
        return xp.astype(overlap(xp, first, second, *angles, request.kind), dtype)
    result = xp.empty(shape, dtype, boxes1)
    for batch, rows, columns in blocks(shape, xp.block_size(boxes1)):
        left, right = (batch, rows), (batch, rows) if request.aligned else (batch, slice(None), columns)
        result[batch, rows, columns] = overlap(
            xp, pick(first, left), pick(second, right), angles[0][left], angles[1][right], request.kind
        )
    return result


def pick(box: Box, index: Any) -> Box:
    return box[0][index], box[1][index], box[2][index], box[3][index], box[4][index]
