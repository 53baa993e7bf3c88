"""Overlaps of rotated shapes by broadcasting, and the pairs of boxes that meet."""

from __future__ import annotations

import numpy as np

from .. import numpy_ops
from ..api import ArrayOps
from ..arrays import ArrayT, HostArray, Integers, Rows
from ..axes import blocks
from ..geometry import Box
from ..rotated import Numbers, boxes_meet, finish, quad_box, quads_share, rectangle_box, rectangles_share
from ..shape_spec import QUAD, RotatedRequest, rounding_noise
from .matching import image_pairs

_SHEAR = 389 / 1024


def columns_of(xp: ArrayOps[ArrayT], shapes: ArrayT) -> Numbers[ArrayT]:
    return tuple([xp.contiguous(shapes[..., column]) for column in range(shapes.shape[-1])])


def _box(xp: ArrayOps[ArrayT], shape: Numbers[ArrayT]) -> Box[ArrayT]:
    return quad_box(xp, shape) if len(shape) == QUAD else rectangle_box(xp, shape)


def _overlap(xp: ArrayOps[ArrayT], a: Numbers[ArrayT], b: Numbers[ArrayT], as_area: bool) -> ArrayT:
    shared = quads_share(xp, a, b) if len(a) == QUAD else rectangles_share(xp, a, b)
    return finish(xp, shared, _box(xp, a), _box(xp, b), rounding_noise(shared.dtype.itemsize), as_area)


def _sheared(q: Numbers[ArrayT], x: ArrayT, y: ArrayT) -> Numbers[ArrayT]:
    """Areas stay the same, but level edges tilt. A level edge spans no row, and so would get no gradient."""
    return tuple([q[at] - y + (q[at - 1] - x) * _SHEAR if at % 2 else q[at] - x for at in range(QUAD)])


def broadcast_rotated(xp: ArrayOps[ArrayT], a: Numbers[ArrayT], b: Numbers[ArrayT], request: RotatedRequest) -> ArrayT:
    """One expression that names no size, for autograd, compilers and tracers."""
    if not request.aligned:
        a, b = tuple([each[..., :, None] for each in a]), tuple([each[..., None, :] for each in b])
    if len(a) == QUAD:
        x, y = xp.constant(a[0]), xp.constant(a[1])
        a, b = _sheared(a, x, y), _sheared(b, x, y)
    return xp.astype(_overlap(xp, a, b, request.as_area), "float32" if request.float32_result else "float64")


def rotated_overlaps(xp: ArrayOps[ArrayT], shapes1: ArrayT, shapes2: ArrayT, request: RotatedRequest) -> ArrayT:
    """A block at a time, and only for the pairs whose boxes meet."""
    shape = (*shapes1.shape[:2], 1 if request.aligned else shapes2.shape[1])
    result = xp.empty(shape, "float32" if request.float32_result else "float64", shapes1)
    for batch, rows, columns in blocks(shape, xp.block_size(shapes1) // 4):
        a = columns_of(xp, shapes1[batch, rows, None])
        b = columns_of(xp, shapes2[batch, rows, None] if request.aligned else shapes2[batch, None, columns])
        box_a, box_b = _box(xp, a), _box(xp, b)
        meet, block = boxes_meet(box_a, box_b), (box_a[4] + box_b[4]) * 0.0
        a, b = (tuple(xp.broadcast_to(each, meet.shape)[meet] for each in side) for side in (a, b))
        block[meet] = _overlap(xp, a, b, request.as_area)
        result[batch, rows, columns] = block
    return result


def meeting_pairs(first: Rows[HostArray], second: Rows[HostArray]) -> tuple[Integers, Integers]:
    found = [np.empty((2, 0), np.int64)]
    for left, right in image_pairs(numpy_ops, first.images, second.images):
        a, b = (side.columns["boxes"][index].T for side, index in ((first, left), (second, right)))
        found.append(np.stack([left, right])[:, boxes_meet(a, b)])  # type: ignore[arg-type]
    left, right = np.concatenate(found, 1)
    return left, right
