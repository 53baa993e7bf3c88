"""Rotated boxes: their formats, and the overlaps of a batch of images."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from ...kernels import numpy_ops
from ...kernels.api import ArrayOps
from ...kernels.arrays import ArrayT, HostArray, Rows
from ...kernels.geometry import corners
from ...kernels.portable.rotated import columns_of
from ...kernels.rotated import Numbers, quad_box
from ...kernels.shape_spec import RotatedRequest
from ..workspace import HostWorkspace
from .shape_overlaps import Labels, Namer, Overlaps, by_index, in_blocks, near_pairs, place_of, without_empty_pairs

RotatedFormat: TypeAlias = Literal["xywhr", "cxcywhr", "obb", "xyxyxyxy"]
# The numbers in a row. The upright formats come first, in the order of the kernels' codes.
FORMAT_WIDTHS = {"xyxy": 4, "xywh": 4, "cxcywh": 4, "xywhr": 5, "cxcywhr": 5, "obb": 5, "xyxyxyxy": 8}
_FLAT = 1e-4  # of its length: a quadrilateral this thin may seem to cross itself through rounding alone
_SHAPES_AT_ONCE = 1 << 14  # their temporaries stay in cache
_PAIRS_AT_ONCE = 1 << 18


def as_rectangles(xp: ArrayOps[ArrayT], boxes: ArrayT, box_format: str) -> Numbers[ArrayT]:
    """The centre, half the size, and the cosine and sine of the clockwise angle. A negative size becomes 0."""
    x, y, width, height, *angle = columns_of(xp, boxes)
    if angle:
        turn = angle[0] if box_format == "obb" else angle[0] * (-math.pi / 180)
    else:
        x, y, right, bottom = corners(x, y, width, height, list(FORMAT_WIDTHS).index(box_format))
        width, height, turn = right - x, bottom - y, xp.zeros_like(x)
    cos, sin, across, down = xp.cos(turn), xp.sin(turn), xp.maximum(width, 0.0) * 0.5, xp.maximum(height, 0.0) * 0.5
    if box_format not in ("cxcywhr", "obb"):  # they start from a corner
        x, y = x + (across * cos - down * sin), y + (across * sin + down * cos)
    return x, y, across, down, cos, sin


def as_quads(xp: ArrayOps[ArrayT], boxes: ArrayT, box_format: str) -> Numbers[ArrayT]:
    """x1, y1 to x4, y4, for float [..., K] boxes of any format."""
    if box_format == "xyxyxyxy":
        return columns_of(xp, boxes)
    x, y, across, down, cos, sin = as_rectangles(xp, boxes, box_format)
    x1, y1 = across * cos - down * sin, across * sin + down * cos
    x2, y2 = across * cos + down * sin, across * sin - down * cos
    return x - x1, y - y1, x + x2, y + y2, x + x1, y + y1, x - x2, y - y2


def crosses_itself(q: Numbers[ArrayT]) -> ArrayT:
    """Such a quadrilateral turns left at two corners and right at the other two."""
    edges = [(q[at] - q[at - 2], q[at + 1] - q[at - 1]) for at in (0, 2, 4, 6)]
    turns = [edges[at - 1][0] * edges[at][1] - edges[at - 1][1] * edges[at][0] for at in range(4)]
    lengths = [x * x + y * y for x, y in edges]
    least = (lengths[0] + lengths[1] + lengths[2] + lengths[3]) * (_FLAT / 2)
    left, right = [turn > least for turn in turns], [turn < -least for turn in turns]
    return ((left[0] & right[2]) | (right[0] & left[2])) & ((left[1] & right[3]) | (right[1] & left[3]))


def crossing_error(name: str, quad: list[float]) -> ValueError:
    points = ", ".join(f"({x:g}, {y:g})" for x, y in zip(quad[::2], quad[1::2], strict=True))
    return ValueError(f"{name} is a quadrilateral that crosses itself: {points}. List its corners in order around it.")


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

    def block(first: int, last: int, own_labels: Labels | None) -> Overlaps[HostArray]:
        predicted, true = (
            _read_quads(rows, first, last, box_format, partial(name, side))
            for rows, box_format, side in zip((preds, target), formats, ("preds", "target"), strict=True)
        )
        left, right = near_pairs(host, predicted, true, own_labels)
        shared = np.empty(len(left))
        for start in range(0, len(left), _PAIRS_AT_ONCE):
            part = slice(start, start + _PAIRS_AT_ONCE)
            a, b = predicted.columns["quads"].take(left[part], 0), true.columns["quads"].take(right[part], 0)
            shared[part] = host.kernels.rotated_overlaps(a[None], b[None], RotatedRequest(True, False, True))[0, :, 0]
        return without_empty_pairs(Overlaps(predicted.columns["area"], true.columns["area"], left, right, shared))

    return in_blocks(block, preds.starts, target.starts, labels, _SHAPES_AT_ONCE)


def _read_quads(
    side: Rows[HostArray], first: int, last: int, box_format: str, name: Callable[[int], str]
) -> Rows[HostArray]:
    starts = side.starts[first : last + 1]
    boxes = side.columns["boxes"][starts[0] : starts[-1]].reshape(starts[-1] - starts[0], FORMAT_WIDTHS[box_format])
    with numpy_ops.quietly():
        quads = as_quads(numpy_ops, numpy_ops.widest_float(boxes), box_format)
        *bounds, area = quad_box(numpy_ops, quads)
        if box_format == "xyxyxyxy" and (crossed := crosses_itself(quads)).any():
            image, place = place_of(int(crossed.argmax()) + starts[0], side.starts)
            raise crossing_error(f"Box {place} of {name(image)}", boxes[crossed.argmax()].tolist())
        bounds[0] += area * 0  # a NaN meets nothing
    return Rows(starts - starts[0], {"quads": np.stack(quads, 1), "boxes": np.stack(bounds, 1), "area": area})
