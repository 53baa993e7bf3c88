"""`box_iou`: shapes, dtypes and options."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...kernels.arrays import ArrayT, Shape
from ...kernels.box_spec import OverlapRequest
from ..checks import one_of
from ..dtypes import dtype_name
from ..workspace import Workspace
from .inputs import check_coordinates
from .options import format_code

KINDS = ("iou", "giou", "diou", "ciou")  # in the order of the kernels' codes
Side = tuple[Shape, object, object]  # the shape, dtype and format of boxes


def check_overlaps(first: Side, second: Side, aligned: bool, kind: str) -> tuple[OverlapRequest, str]:
    """Return what to compute, and the dtype of the arithmetic."""
    shape1, shape2 = check_coordinates(*first[:2], "boxes1"), check_coordinates(*second[:2], "boxes2")
    fault = None
    if aligned and shape1[-2:] != shape2[-2:]:
        fault = "aligned=True compares row i with row i."
    elif not aligned and min(len(shape1), len(shape2)) < 2:
        fault = "each must be [..., N, 4]. For one pair of boxes, pass aligned=True."
    elif any(a != 1 and b != 1 and a != b for a, b in zip(shape1[-3::-1], shape2[-3::-1], strict=False)):
        fault = "their batch axes do not broadcast."
    if fault:
        raise ValueError(f"boxes1 has shape {list(shape1)} and boxes2 has shape {list(shape2)}, but {fault}")
    names = dtype_name(first[1]), dtype_name(second[1])
    codes = format_code(first[2]), format_code(second[2]), KINDS.index(one_of("kind", kind, KINDS))
    dtype = "float64" if "float64" in names or "int" in names[0] or "int" in names[1] else "float32"
    return OverlapRequest(*codes, bool(aligned), "float64" not in names), dtype


class _Arrangement(NamedTuple):
    """How both sides become [B, N, 4] and [B, M, 4] of one dtype."""

    request: OverlapRequest
    dtype: str | None  # None if they have it already
    broadcast: tuple[Shape, Shape] | None  # None if their batch axes are the same
    shapes: tuple[Shape, Shape]
    result_shape: Shape


@lru_cache(maxsize=1024)
def _arrange(first: Side, second: Side, aligned: bool, kind: str) -> _Arrangement:
    request, dtype = check_overlaps(first, second, aligned, kind)
    shape1, shape2 = ((0, 4) if shape == (0,) else tuple(shape) for shape, _, _ in (first, second))
    batch = np.broadcast_shapes(shape1[:-2], shape2[:-2])
    if aligned:
        result = batch + shape1[-2:-1]
        shapes = (1, math.prod(result), 4), (1, math.prod(result), 4)
    else:
        result = (*batch, shape1[-2], shape2[-2])
        shapes = (math.prod(batch), shape1[-2], 4), (math.prod(batch), shape2[-2], 4)
    broadcast = None if shape1[:-2] == shape2[:-2] else (batch + shape1[-2:], batch + shape2[-2:])
    is_ready = dtype_name(first[1]) == dtype_name(second[1]) == dtype
    return _Arrangement(request, None if is_ready else dtype, broadcast, shapes, result)


def box_overlaps(
    workspace: Workspace[ArrayT], given1: object, given2: object, box_format: str, aligned: bool, kind: str
) -> ArrayT:
    boxes1, boxes2 = workspace.convert(given1), workspace.convert(given2)
    first = boxes1.shape, boxes1.dtype, getattr(given1, "format", box_format)
    second = boxes2.shape, boxes2.dtype, getattr(given2, "format", box_format)
    request, dtype, broadcast, shapes, result_shape = _arrange(first, second, aligned, kind)
    xp = workspace.xp
    if dtype:
        boxes1, boxes2 = xp.astype(xp.widen(boxes1), dtype), xp.astype(xp.widen(boxes2), dtype)
    if broadcast:
        boxes1, boxes2 = (
            xp.broadcast_to(boxes.reshape(0, 4) if boxes.shape == (0,) else boxes, shape)
            for boxes, shape in zip((boxes1, boxes2), broadcast, strict=True)
        )
    return workspace.kernels.box_overlaps(boxes1.reshape(shapes[0]), boxes2.reshape(shapes[1]), request).reshape(
        result_shape
    )
