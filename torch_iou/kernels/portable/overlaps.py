"""Box overlaps by broadcasting."""

from __future__ import annotations

from ..api import ArrayOps
from ..arrays import ArrayT
from ..axes import blocks
from ..box_spec import OverlapRequest
from ..geometry import Box, aspect_angle, make_box, overlap


def split_boxes(xp: ArrayOps[ArrayT], boxes: ArrayT, box_format: int) -> Box[ArrayT]:
    a, b, c, d = (xp.contiguous(boxes[..., column]) for column in range(4))
    return make_box(xp, a, b, c, d, box_format)


def pick(box: Box[ArrayT], index: ArrayT | tuple[slice, ...]) -> Box[ArrayT]:
    return box[0][index], box[1][index], box[2][index], box[3][index], box[4][index]


def broadcast_overlaps(xp: ArrayOps[ArrayT], boxes1: ArrayT, boxes2: ArrayT, request: OverlapRequest) -> ArrayT:
    """One expression that names no size, for autograd, compilers and tracers."""
    if not request.aligned:
        boxes1, boxes2 = boxes1[..., :, None, :], boxes2[..., None, :, :]
    first, second = split_boxes(xp, boxes1, request.format1), split_boxes(xp, boxes2, request.format2)
    angles = aspect_angle(xp, first, request.kind), aspect_angle(xp, second, request.kind)
    return xp.astype(overlap(xp, first, second, *angles, request.kind), _result_dtype(request))


def box_overlaps(xp: ArrayOps[ArrayT], boxes1: ArrayT, boxes2: ArrayT, request: OverlapRequest) -> ArrayT:
    """The same a block at a time, so that memory stays bounded."""
    shape = (*boxes1.shape[:2], 1 if request.aligned else boxes2.shape[1])
    result = xp.empty(shape, _result_dtype(request), boxes1)
    first = split_boxes(xp, boxes1[:, :, None], request.format1)  # [B, N, 1]
    second = split_boxes(xp, boxes2[:, :, None] if request.aligned else boxes2[:, None], request.format2)  # [B, 1, M]
    angles = aspect_angle(xp, first, request.kind), aspect_angle(xp, second, request.kind)
    for batch, rows, columns in blocks(shape, xp.block_size(boxes1)):
        left, right = (batch, rows), (batch, rows) if request.aligned else (batch, slice(None), columns)
        result[batch, rows, columns] = overlap(
            xp, pick(first, left), pick(second, right), angles[0][left], angles[1][right], request.kind
        )
    return result


def _result_dtype(request: OverlapRequest) -> str:
    return "float32" if request.float32_result else "float64"
