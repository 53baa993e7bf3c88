"""Rotated boxes: their formats, and the overlaps of a batch of images."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from ...kernels import numpy_ops
from ...kernels.api import ArrayOps
from ...kernels.arrays import ArrayT, Floats, HostArray, Rows
from ...kernels.portable.rotated import box_around, split_shapes
from ...kernels.rotated import crosses_itself
from ...kernels.shape_spec import WIDTHS, XYXYXYXY, RotatedRequest
from ..workspace import HostWorkspace
from .shape_overlaps import Labels, Namer, Overlaps, by_index, in_blocks, near_pairs, place_of, without_empty_pairs

RotatedFormat: TypeAlias = Literal["xywhr", "cxcywhr", "obb", "xyxyxyxy"]
ALL_FORMATS = ("xyxy", "xywh", "cxcywh", "xywhr", "cxcywhr", "obb", "xyxyxyxy")  # in the order of the kernels' codes
_SHAPES_AT_ONCE = 1 << 14  # their temporaries stay in cache
_PAIRS_AT_ONCE = 1 << 18


def as_corners(boxes: HostArray, box_format: str) -> Floats:
    """[..., K] boxes of any format as [..., 8], for drawing."""
    with numpy_ops.quietly():
        return np.stack(split_shapes(numpy_ops, numpy_ops.widest_float(boxes), ALL_FORMATS.index(box_format), True), -1)


def refuse_crossing(xp: ArrayOps[ArrayT], quads: ArrayT, name: Callable[[int], str]) -> None:
    """For float [N, 8] corners. `name` takes a row."""
    with numpy_ops.quietly():
        crossed = crosses_itself(xp, tuple(quads[:, column] for column in range(8)))
    if crossed.any():
        row = crossed.tolist().index(True)
        points = ", ".join(f"({x:g}, {y:g})" for x, y in quads[row].reshape(4, 2).tolist())
        raise ValueError(f"{name(row)} is a quadrilateral that crosses itself: {points}. List its corners in order.")


def rotated_overlaps(
    host: HostWorkspace,
    preds: Rows[HostArray],
    target: Rows[HostArray],
    formats: tuple[str, str],
    *,
    labels: Labels | None = None,
    name: Namer = by_index,
) -> Overlaps[HostArray]:
    """For [N, K] "boxes" of any format, in float64. Pairs are of any two classes, or with `labels`, of one.

    A box with a number that is not finite has area NaN, and is in no pair.
    """
    request = RotatedRequest(ALL_FORMATS.index(formats[0]), ALL_FORMATS.index(formats[1]), True, False, as_area=True)

    def block(first: int, last: int, own_labels: Labels | None) -> Overlaps[HostArray]:
        predicted = _measured(preds, first, last, request.format1, request.quads, partial(name, "preds"))
        true = _measured(target, first, last, request.format2, request.quads, partial(name, "target"))
        left, right = near_pairs(host, predicted, true, own_labels)
        shared = np.empty(len(left))
        for start in range(0, len(left), _PAIRS_AT_ONCE):
            part = slice(start, start + _PAIRS_AT_ONCE)
            a, b = predicted.columns["given"].take(left[part], 0), true.columns["given"].take(right[part], 0)
            shared[part] = host.kernels.rotated_overlaps(a[None], b[None], request)[0, :, 0]
        return without_empty_pairs(Overlaps(predicted.columns["area"], true.columns["area"], left, right, shared))

    return in_blocks(block, preds.starts, target.starts, labels, _SHAPES_AT_ONCE)


def _measured(
    side: Rows[HostArray], first: int, last: int, box_format: int, quads: bool, name: Callable[[int], str]
) -> Rows[HostArray]:
    """These images' boxes as they were given, their areas, and the upright boxes around them."""
    starts = side.starts[first : last + 1]
    given = numpy_ops.widest_float(side.columns["boxes"][starts[0] : starts[-1]])
    given = given.reshape(len(given), WIDTHS[box_format])
    with numpy_ops.quietly():
        *bounds, area = box_around(numpy_ops, split_shapes(numpy_ops, given, box_format, quads))
        bounds[0] += area * 0  # a NaN meets nothing

    def name_box(row: int) -> str:
        image, place = place_of(starts[0] + row, side.starts)
        return f"Box {place} of {name(image)}"

    if box_format == XYXYXYXY and np.isnan(area).any():
        refuse_crossing(numpy_ops, given, name_box)
    return Rows(starts - starts[0], {"given": given, "boxes": np.stack(bounds, 1), "area": area})
