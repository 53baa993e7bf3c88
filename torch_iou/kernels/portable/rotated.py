"""Overlaps of rotated shapes by broadcasting."""

from __future__ import annotations

from ..api import ArrayOps
from ..arrays import ArrayT
from ..axes import blocks
from ..geometry import Box
from ..rotated import (
    Numbers,
    boxes_meet,
    finish,
    make_quad,
    make_rectangle,
    quad_box,
    quads_share,
    rectangle_box,
    rectangles_share,
)
from ..shape_spec import WIDTHS, XYXYXYXY, RotatedRequest, rounding_noise

_SHEAR = 389 / 1024


def split_shapes(xp: ArrayOps[ArrayT], boxes: ArrayT, box_format: int, quads: bool) -> Numbers[ArrayT]:
    numbers = tuple([xp.contiguous(boxes[..., column]) for column in range(WIDTHS[box_format])])
    return make_quad(xp, numbers, box_format) if quads else make_rectangle(xp, numbers, box_format)


def box_around(xp: ArrayOps[ArrayT], shape: Numbers[ArrayT]) -> Box[ArrayT]:
    return quad_box(xp, shape) if len(shape) == 8 else rectangle_box(xp, shape)


def _overlap(xp: ArrayOps[ArrayT], a: Numbers[ArrayT], b: Numbers[ArrayT], request: RotatedRequest) -> ArrayT:
    shared = quads_share(xp, a, b) if len(a) == 8 else rectangles_share(xp, a, b)
    noise = rounding_noise(shared.dtype.itemsize)
    return finish(xp, shared, box_around(xp, a), box_around(xp, b), noise, request.as_area)


def _sheared(q: Numbers[ArrayT], x: ArrayT, y: ArrayT) -> Numbers[ArrayT]:
    """Areas stay the same, but level edges tilt. A level edge spans no row, and so would get no gradient."""
    return tuple([q[at] - y + (q[at - 1] - x) * _SHEAR if at % 2 else q[at] - x for at in range(8)])


def broadcast_rotated(xp: ArrayOps[ArrayT], boxes1: ArrayT, boxes2: ArrayT, request: RotatedRequest) -> ArrayT:
    """One expression that names no size, for autograd, compilers and tracers."""
    if not request.aligned:
        boxes1, boxes2 = boxes1[..., :, None, :], boxes2[..., None, :, :]
    quads = XYXYXYXY in (request.format1, request.format2)  # old compilers cannot read a named tuple's property
    a, b = split_shapes(xp, boxes1, request.format1, quads), split_shapes(xp, boxes2, request.format2, quads)
    if quads:
        x, y = xp.constant(a[0]), xp.constant(a[1])
        a, b = _sheared(a, x, y), _sheared(b, x, y)
    return xp.astype(_overlap(xp, a, b, request), "float32" if request.float32_result else "float64")


def rotated_overlaps(xp: ArrayOps[ArrayT], boxes1: ArrayT, boxes2: ArrayT, request: RotatedRequest) -> ArrayT:
    """A block at a time, and only for the pairs whose boxes meet."""
    shape = (*boxes1.shape[:2], 1 if request.aligned else boxes2.shape[1])
    result = xp.empty(shape, "float32" if request.float32_result else "float64", boxes1)
    first = split_shapes(xp, boxes1[:, :, None], request.format1, request.quads)  # [B, N, 1]
    second = split_shapes(
        xp, boxes2[:, :, None] if request.aligned else boxes2[:, None], request.format2, request.quads
    )
    for batch, rows, columns in blocks(shape, xp.block_size(boxes1)):
        a = tuple(each[batch, rows] for each in first)
        b = tuple(each[batch, rows] if request.aligned else each[batch, :, columns] for each in second)
        box_a, box_b = box_around(xp, a), box_around(xp, b)
        meet, block = boxes_meet(box_a, box_b), (box_a[4] + box_b[4]) * 0.0
        a, b = (tuple(xp.broadcast_to(each, meet.shape)[meet] for each in side) for side in (a, b))
        block[meet] = _overlap(xp, a, b, request)
        result[batch, rows, columns] = block
    return result
