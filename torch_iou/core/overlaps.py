"""`box_iou`: shapes, dtypes and options."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..kernels.axes import Shape
from ..kernels.layout import Array, OverlapRequest
from .arrays import dtype_name
from .box_inputs import check_coordinates, format_code
from .options import one_of

KINDS = ("iou", "giou", "diou", "ciou")  # in the order of the kernels' codes


class OverlapPlan(NamedTuple):
    request: OverlapRequest
    dtype: str  # of the arithmetic
    broadcast: tuple[Shape, Shape] | None  # what each side is first broadcast to, if their batch axes differ
    shapes: tuple[Shape, Shape]  # [B, N, 4] and [B, M, 4]
    result_shape: Shape
    converts: bool


def plan_overlaps(
    shape1: Shape, dtype1: Any, format1: Any, shape2: Shape, dtype2: Any, format2: Any, aligned: bool, kind: str
) -> OverlapPlan:
    shape1, shape2 = check_coordinates(shape1, dtype1, "boxes1"), check_coordinates(shape2, dtype2, "boxes2")
    given = f"boxes1 has shape {list(shape1)} and boxes2 has shape {list(shape2)}"
    if aligned and shape1[-2:] != shape2[-2:]:
        raise ValueError(f"{given}, but aligned=True compares row i with row i.")
    if not aligned and min(len(shape1), len(shape2)) < 2:
        raise ValueError(f"{given}, but each must be [..., N, 4]. For one pair of boxes, pass aligned=True.")
    batch = shape1[:-2]
    if shape2[:-2] != batch:
        try:
            batch = np.broadcast_shapes(batch, shape2[:-2])
        except ValueError:
            raise ValueError(f"{given}: their batch axes do not broadcast.") from None
    broadcast = None if shape1[:-2] == shape2[:-2] else (batch + shape1[-2:], batch + shape2[-2:])
    if aligned:
        result = batch + shape1[-2:-1]
        shapes = (1, math.prod(result), 4), (1, math.prod(result), 4)
    else:
        result = (*batch, shape1[-2], shape2[-2])
        shapes = (math.prod(batch), shape1[-2], 4), (math.prod(batch), shape2[-2], 4)
    names = dtype_name(dtype1), dtype_name(dtype2)
    dtype = "float64" if "float64" in names or "int" in names[0] or "int" in names[1] else "float32"
    codes = format_code(format1), format_code(format2)
    request = OverlapRequest(*codes, KINDS.index(one_of("kind", kind, KINDS)), bool(aligned), "float64" not in names)
    return OverlapPlan(request, dtype, broadcast, shapes, result, names != (dtype, dtype))


remembered_plan = lru_cache(maxsize=1024)(plan_overlaps)


def arrange(xp: Any, plan: OverlapPlan, boxes1: Array, boxes2: Array) -> tuple[Array, Array]:
    """Both sides as the kernels take them."""
    if plan.converts:
        boxes1, boxes2 = xp.astype(xp.widen(boxes1), plan.dtype), xp.astype(xp.widen(boxes2), plan.dtype)
    if plan.broadcast:
        boxes1, boxes2 = (
            xp.broadcast_to(boxes.reshape(0, 4) if boxes.shape == (0,) else boxes, shape)
            for boxes, shape in zip((boxes1, boxes2), plan.broadcast, strict=True)
        )
    return boxes1.reshape(plan.shapes[0]), boxes2.reshape(plan.shapes[1])
