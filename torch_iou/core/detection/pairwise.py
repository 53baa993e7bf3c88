"""`box_iou` and `mask_iou`: shapes, dtypes and options."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ...kernels.api import ArrayOps
from ...kernels.arrays import ArrayT, Shape
from ...kernels.box_spec import OverlapRequest
from ...kernels.shape_spec import WIDTHS, XYXYXYXY, RotatedRequest
from ..checks import one_of
from ..dtypes import dtype_name
from ..workspace import Workspace
from .inputs import check_coordinates
from .masks import dense_overlaps, read_dense, stray_values_error
from .options import ALL_FORMATS, format_code
from .rotated import refuse_crossing
from .units import check_pair_angles

KINDS = ("iou", "giou", "diou", "ciou")  # in the order of the kernels' codes
Side = tuple[Shape, object, object]  # the shape, dtype and format of boxes


class Comparison(NamedTuple):
    request: OverlapRequest | RotatedRequest
    dtype: str  # of the arithmetic
    shapes: tuple[Shape, Shape]  # as given, but an empty list is [0, K]


def _check_side(side: Side, number: int) -> tuple[int, Shape]:
    shape, dtype, given = side
    if isinstance(given, tuple) and len(given) == 2:
        given = given[number - 1]
    code = format_code(given)
    return code, check_coordinates(shape, dtype, f"boxes{number}", code)


def check_overlaps(first: Side, second: Side, aligned: bool, kind: str) -> Comparison:
    (format1, shape1), (format2, shape2) = _check_side(first, 1), _check_side(second, 2)
    fault = None
    if aligned and shape1[-2:-1] != shape2[-2:-1]:
        fault = "aligned=True compares row i with row i."
    elif not aligned and min(len(shape1), len(shape2)) < 2:
        fault = "each must have a row for each box. For one pair of boxes, pass aligned=True."
    elif any(a != 1 and b != 1 and a != b for a, b in zip(shape1[-3::-1], shape2[-3::-1], strict=False)):
        fault = "their batch axes do not broadcast."
    if fault:
        raise ValueError(f"boxes1 has shape {list(shape1)} and boxes2 has shape {list(shape2)}, but {fault}")
    names, code = (dtype_name(first[1]), dtype_name(second[1])), KINDS.index(one_of("kind", kind, KINDS))
    dtype = "float64" if "float64" in names or "int" in names[0] or "int" in names[1] else "float32"
    request: OverlapRequest | RotatedRequest
    if WIDTHS[format1] == WIDTHS[format2] == 4:
        request = OverlapRequest(format1, format2, code, bool(aligned), "float64" not in names)
    elif kind == "iou":
        request = RotatedRequest(format1, format2, bool(aligned), "float64" not in names)
    else:
        raise ValueError(f"kind={kind!r} is only defined for upright boxes. Rotated boxes take kind='iou'.")
    return Comparison(request, dtype, (shape1, shape2))


class _Arrangement(NamedTuple):
    """How both sides become [B, N, K] and [B, M, K] of one dtype."""

    request: OverlapRequest | RotatedRequest
    dtype: str | None  # None if they have it already
    broadcast: tuple[Shape, Shape] | None  # None if their batch axes are the same
    shapes: tuple[Shape, Shape]
    result_shape: Shape
    is_plain: bool  # two [N, K] of the right dtype, as in most small calls


@lru_cache(maxsize=1024)
def _arrange(first: Side, second: Side, aligned: bool, kind: str) -> _Arrangement:
    request, dtype, (shape1, shape2) = check_overlaps(first, second, aligned, kind)
    batch = np.broadcast_shapes(shape1[:-2], shape2[:-2])
    shapes: tuple[Shape, Shape]
    if aligned:
        result = batch + shape1[-2:-1]
        shapes = (1, math.prod(result), shape1[-1]), (1, math.prod(result), shape2[-1])
    else:
        result = (*batch, shape1[-2], shape2[-2])
        shapes = (math.prod(batch), *shape1[-2:]), (math.prod(batch), *shape2[-2:])
    broadcast = None if shape1[:-2] == shape2[:-2] else (batch + shape1[-2:], batch + shape2[-2:])
    is_ready = dtype_name(first[1]) == dtype_name(second[1]) == dtype
    is_plain = is_ready and not aligned and len(first[0]) == len(second[0]) == 2
    return _Arrangement(request, None if is_ready else dtype, broadcast, shapes, result, is_plain)


def box_overlaps(
    workspace: Workspace[ArrayT], given1: object, given2: object, box_format: object, aligned: bool, kind: str
) -> ArrayT:
    boxes1, boxes2 = workspace.convert(given1), workspace.convert(given2)
    first = boxes1.shape, boxes1.dtype, getattr(given1, "format", box_format)
    second = boxes2.shape, boxes2.dtype, getattr(given2, "format", box_format)
    request, dtype, broadcast, shapes, result_shape, is_plain = _arrange(first, second, aligned, kind)
    if is_plain and type(request) is OverlapRequest:
        return workspace.kernels.box_overlaps(boxes1[None], boxes2[None], request)[0, ...]
    if dtype:
        xp = workspace.xp
        boxes1, boxes2 = xp.astype(xp.widen(boxes1), dtype), xp.astype(xp.widen(boxes2), dtype)
    left, right = boxes1, boxes2
    if broadcast:
        left, right = (
            workspace.xp.broadcast_to(boxes.reshape(shape[-2:]) if boxes.shape == (0,) else boxes, shape)
            for boxes, shape in zip((boxes1, boxes2), broadcast, strict=True)
        )
    left, right = left.reshape(shapes[0]), right.reshape(shapes[1])
    if isinstance(request, OverlapRequest):
        return workspace.kernels.box_overlaps(left, right, request).reshape(result_shape)
    is_named = first[2] is second[2] is box_format and request.format1 == request.format2  # not by a `BoundingBoxes`
    if is_named and isinstance(left, np.ndarray) and isinstance(right, np.ndarray):  # a GPU is not waited for
        check_pair_angles(left, right, ALL_FORMATS[request.format1])
    result = workspace.kernels.rotated_overlaps(left, right, request)
    # A quadrilateral that crosses itself fills its row or column with NaN.
    if request.quads and math.isnan(result[:, :1].sum() + result[:, :, :1].sum()):
        check_quads(workspace.xp, (boxes1, boxes2), request)
    return result.reshape(result_shape)


def check_quads(xp: ArrayOps[ArrayT], sides: Sequence[ArrayT], request: RotatedRequest) -> None:
    def name(side: int, row: int) -> str:
        return f"boxes{side + 1}{list(map(int, np.unravel_index(row, sides[side].shape[:-1]))) or ''}"

    for side in (0, 1):
        if request[side] == XYXYXYXY:
            refuse_crossing(xp, xp.constant(sides[side]).reshape(-1, 8), partial(name, side))


def check_mask_pair(shape1: Shape, shape2: Shape, aligned: bool) -> None:
    fault = None
    if aligned and shape1[0] != shape2[0]:
        fault = "aligned=True compares mask i with mask i."
    elif shape1[1:] != shape2[1:] and shape1[0] and shape2[0]:
        fault = "all masks must be of one size. Resize one side first."
    if fault:
        raise ValueError(f"masks1 has shape {list(shape1)} and masks2 has shape {list(shape2)}, but {fault}")


def mask_ratios(xp: ArrayOps[ArrayT], areas1: ArrayT, areas2: ArrayT, shared: ArrayT, aligned: bool) -> ArrayT:
    shared, areas1 = (shared[:, 0], areas1) if aligned else (shared, areas1[:, None])
    union = xp.widest_float(areas1 + areas2 - shared)
    return xp.astype(xp.widest_float(shared) / xp.maximum(union, 1.0), "float32")


def pairwise_mask_iou(workspace: Workspace[ArrayT], given1: object, given2: object, aligned: bool) -> ArrayT:
    sides = read_dense(workspace, given1, "masks1"), read_dense(workspace, given2, "masks2")
    check_mask_pair(sides[0].shape, sides[1].shape, aligned)
    counts = dense_overlaps(workspace, *sides, None, aligned)
    for side, masks in enumerate(sides):
        if "float" in dtype_name(masks.dtype) and (stray := counts[side] < 0).any():  # only floats wait for a GPU
            name = f"masks{side + 1}"
            advice = f"Cut them first: {name} > 0.5 for probabilities, or {name} > 0 for logits."
            raise stray_values_error(f"{name}[{stray.tolist().index(True)}]", None, advice)
    return mask_ratios(workspace.xp, *counts, aligned)
