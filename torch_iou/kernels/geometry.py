"""Box formulas, written once for numpy arrays, tensors, Numba's scalars and vectors, and Triton's tiles."""

from __future__ import annotations

import math
from typing import TypeAlias

from .api import Arithmetic
from .arrays import ArrayT
from .box_spec import CIOU, CXCYWH, GIOU, IOU, XYWH

Box: TypeAlias = tuple[ArrayT, ArrayT, ArrayT, ArrayT, ArrayT]  # x1, y1, x2, y2, area

ASPECT_SCALE = 4 / math.pi**2


def corners(a: ArrayT, b: ArrayT, c: ArrayT, d: ArrayT, box_format: int) -> tuple[ArrayT, ArrayT, ArrayT, ArrayT]:
    if box_format == XYWH:
        return a, b, a + c, b + d
    if box_format == CXCYWH:
        return a - c * 0.5, b - d * 0.5, a + c * 0.5, b + d * 0.5
    return a, b, c, d


def make_box(xp: Arithmetic[ArrayT], a: ArrayT, b: ArrayT, c: ArrayT, d: ArrayT, box_format: int) -> Box[ArrayT]:
    """An inverted box becomes flat. A NaN coordinate reaches the area, and through it every result."""
    x1, y1, x2, y2 = corners(a, b, c, d, box_format)
    x2 = xp.where(x2 < x1, x1, x2)
    y2 = xp.where(y2 < y1, y1, y2)
    return x1, y1, x2, y2, (x2 - x1) * (y2 - y1)


def coco_box(x: ArrayT, y: ArrayT, width: ArrayT, height: ArrayT) -> Box[ArrayT]:
    """COCO takes the area from the stated size, which can differ in the last bit from the corners' area."""
    return x, y, x + width, y + height, width * height


def ratio(xp: Arithmetic[ArrayT], part: ArrayT, whole: ArrayT) -> ArrayT:
    """`part / whole`, where 0 / 0 is 0."""
    return xp.divide(part, xp.where(whole == 0.0, 1.0, whole))


def intersection(xp: Arithmetic[ArrayT], a: Box[ArrayT], b: Box[ArrayT]) -> ArrayT:
    width = xp.minimum(a[2], b[2]) - xp.maximum(a[0], b[0])
    height = xp.minimum(a[3], b[3]) - xp.maximum(a[1], b[1])
    return xp.maximum(width, 0.0) * xp.maximum(height, 0.0)


def iou(xp: Arithmetic[ArrayT], a: Box[ArrayT], b: Box[ArrayT]) -> ArrayT:
    shared = intersection(xp, a, b)
    return ratio(xp, shared, a[4] + b[4] - shared)


def share_inside(xp: Arithmetic[ArrayT], box: Box[ArrayT], region: Box[ArrayT]) -> ArrayT:
    return ratio(xp, intersection(xp, box, region), box[4])


def aspect_angle(xp: Arithmetic[ArrayT], box: Box[ArrayT], kind: int) -> ArrayT:
    """What `overlap` needs of each box for CIoU. It is slow, so other kinds get a stand-in that they never read."""
    if kind != CIOU:
        return box[4]
    width, height = box[2] - box[0], box[3] - box[1]
    return xp.arctan2(width, xp.where(width + height == 0.0, 1.0, height))  # a point has no gradient otherwise


def overlap(
    xp: Arithmetic[ArrayT], a: Box[ArrayT], b: Box[ArrayT], angle_a: ArrayT, angle_b: ArrayT, kind: int
) -> ArrayT:
    plain = iou(xp, a, b)
    if kind == IOU:
        return plain
    hull_width = xp.maximum(a[2], b[2]) - xp.minimum(a[0], b[0])
    hull_height = xp.maximum(a[3], b[3]) - xp.minimum(a[1], b[1])
    if kind == GIOU:
        hull = hull_width * hull_height
        return plain - ratio(xp, hull - (a[4] + b[4] - intersection(xp, a, b)), hull)
    across = ((a[0] - b[0]) + (a[2] - b[2])) * 0.5
    down = ((a[1] - b[1]) + (a[3] - b[3])) * 0.5
    distance = plain - ratio(xp, across * across + down * down, hull_width * hull_width + hull_height * hull_height)
    if kind != CIOU:
        return distance
    aspect = (angle_a - angle_b) * (angle_a - angle_b) * ASPECT_SCALE
    return distance - aspect * xp.constant(ratio(xp, aspect, 1.0 - plain + aspect))
