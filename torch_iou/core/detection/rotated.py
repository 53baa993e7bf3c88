"""Rotated boxes: their records, and the overlaps of a batch of images."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ...kernels import numpy_ops
from ...kernels.api import ArrayOps
from ...kernels.arrays import ArrayT, Floats, HostArray, Integers, Rows
from ...kernels.portable.rotated import box_around, split_shapes
from ...kernels.rotated import CLOCKWISE_RADIANS, crosses_itself, make_rectangle
from ...kernels.shape_spec import CXCYWHR, OBB, WIDTHS, XYXYXYXY, RotatedRequest
from ...kernels.sweep_spec import PlacedBoxes
from ..workspace import HostWorkspace
from .options import ALL_FORMATS
from .shape_overlaps import Labels, Namer, Overlaps, by_index, in_blocks, near_pairs, place_of, without_empty_pairs

_SHAPES_AT_ONCE = 1 << 14  # their temporaries stay in cache
_PAIRS_AT_ONCE = 1 << 18


def as_corners(boxes: HostArray, box_format: str) -> Floats:
    """[..., K] boxes of any format as [..., 8], for drawing."""
    with numpy_ops.quietly():
        return np.stack(split_shapes(numpy_ops, numpy_ops.widest_float(boxes), ALL_FORMATS.index(box_format), True), -1)


def rotated_columns(numbers: HostArray, box_format: int) -> dict[str, HostArray]:
    """From float [K, N] to records: xywh "boxes" that an "angle" turns about their centres, or that enclose "corners".

    A box is finite only if all its numbers are, so records are screened as upright ones are. `numbers` is used up.
    """
    if box_format == XYXYXYXY:
        left, top, right, bottom, area = box_around(numpy_ops, tuple(numbers))
        boxes = np.stack([left + area * 0, top, right - left, bottom - top])
        return {"boxes": boxes.T, "corners": numbers.T}
    if box_format < CXCYWHR:
        numbers[0], numbers[1], *_ = make_rectangle(numpy_ops, tuple(numbers), box_format)
    x, position, angle = numbers[0], numbers[:2], numbers[4]
    position -= numbers[2:4] * 0.5
    x += angle * 0
    if box_format != OBB:
        angle *= CLOCKWISE_RADIANS
    return {"boxes": numbers[:4].T, "angle": angle}


def is_rotated(*sides: Rows[HostArray]) -> bool:
    return any("angle" in side.columns or "corners" in side.columns for side in sides)


def record_shapes(side: Rows[HostArray]) -> tuple[Floats, str]:
    """Records as rows of one format. Those of upright batches have angle 0, and corners of NaN."""
    boxes, corners = side.columns["boxes"], side.columns.get("corners")
    if corners is not None and not (missing := np.isnan(corners[:, :1])).any():
        return corners, "xyxyxyxy"
    rectangles = np.empty((5, len(boxes)))
    with numpy_ops.quietly():
        rectangles[2:4] = boxes.T[2:]
        np.multiply(rectangles[2:4], 0.5, out=rectangles[:2])
        rectangles[:2] += boxes.T[:2]
    rectangles[4] = side.columns.get("angle", 0)
    if corners is None:
        return rectangles.T, "obb"
    return np.where(missing, as_corners(rectangles.T, "obb"), corners), "xyxyxyxy"


def record_overlaps(
    host: HostWorkspace, preds: Rows[HostArray], target: Rows[HostArray], across_classes: bool, name: Namer = by_index
) -> Overlaps:
    (first, format1), (second, format2) = record_shapes(preds), record_shapes(target)
    sides = Rows(preds.starts, {"boxes": first}), Rows(target.starts, {"boxes": second})
    labels = None if across_classes else (preds.columns["labels"], target.columns["labels"])
    return rotated_overlaps(host, *sides, (format1, format2), labels=labels, name=name)


def box_namer(starts: Integers, name: Callable[[int], str]) -> Callable[[int], str]:
    """From words for an image to words for a row."""

    def name_box(row: int) -> str:
        image, place = place_of(row, starts)
        return f"Box {place} of {name(image)}"

    return name_box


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
) -> Overlaps:
    """For [N, K] "boxes" of any format, in float64. Pairs are of any two classes, or with `labels`, of one.

    A box with a number that is not finite has area NaN, and is in no pair.
    """
    request = RotatedRequest(ALL_FORMATS.index(formats[0]), ALL_FORMATS.index(formats[1]), True, False, as_area=True)

    def block(first: int, last: int, own_labels: Labels | None) -> Overlaps:
        predicted = _measured(preds, first, last, request.format1, request.quads, partial(name, "preds"))
        true = _measured(target, first, last, request.format2, request.quads, partial(name, "target"))
        left, right = near_pairs(host, predicted.around, true.around, own_labels)
        shared = np.empty(len(left))
        for start in range(0, len(left), _PAIRS_AT_ONCE):
            part = slice(start, start + _PAIRS_AT_ONCE)
            a, b = predicted.given[left[part]], true.given[right[part]]
            shared[part] = host.kernels.rotated_overlaps(a[None], b[None], request)[0, :, 0]
        return without_empty_pairs(Overlaps(predicted.areas, true.areas, left, right, shared))

    return in_blocks(block, preds.starts, target.starts, labels, _SHAPES_AT_ONCE)


class _Measured(NamedTuple):
    given: Floats
    areas: Floats
    around: PlacedBoxes


def _measured(
    side: Rows[HostArray], first: int, last: int, box_format: int, quads: bool, name: Callable[[int], str]
) -> _Measured:
    starts = side.starts[first : last + 1]
    given = numpy_ops.widen(side.columns["boxes"][starts[0] : starts[-1]]).astype(np.float64, copy=False)
    given = given.reshape(len(given), WIDTHS[box_format])
    with numpy_ops.quietly():
        left, top, right, bottom, area = box_around(numpy_ops, split_shapes(numpy_ops, given, box_format, quads))
        around = np.stack([left + area * 0, top, right - left, bottom - top])  # a NaN meets nothing
    if box_format == XYXYXYXY and np.isnan(area).any():
        refuse_crossing(numpy_ops, numpy_ops.widest_float(given), box_namer(side.starts - starts[0], name))
    return _Measured(given, area, PlacedBoxes(around, Rows(starts - starts[0], {}).images))
