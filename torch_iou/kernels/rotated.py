"""The overlap of rotated rectangles and of quadrilaterals, written once for all backends as `geometry` is.

Nothing is clipped: each area is an integral along the edges, with no branch.
"""

from __future__ import annotations

import math
from typing import TypeAlias

from .api import Arithmetic
from .arrays import ArrayT
from .box_spec import CXCYWH
from .geometry import Box, corners
from .shape_spec import OBB, XYWHR, XYXYXYXY

Numbers: TypeAlias = tuple[ArrayT, ...]  # of a box as it was given, a rectangle, a quadrilateral or an edge

CLOCKWISE_RADIANS = -math.pi / 180
INFINITY = math.inf
FLAT = 5e-5  # a quadrilateral about this thin for its length may seem to cross itself through rounding alone


def make_rectangle(xp: Arithmetic[ArrayT], n: Numbers[ArrayT], box_format: int) -> Numbers[ArrayT]:
    """The centre, half the size, and the cosine and sine of the clockwise angle. A negative size becomes 0."""
    if box_format <= CXCYWH:
        x, y, right, bottom = corners(n[0], n[1], n[2], n[3], box_format)
        width, height, cos, sin = right - x, bottom - y, x * 0.0 + 1.0, x * 0.0
    else:
        x, y, width, height = n[0], n[1], n[2], n[3]
        angle = n[4] if box_format == OBB else n[4] * CLOCKWISE_RADIANS
        cos, sin = xp.cos(angle), xp.sin(angle)
    across, down = xp.where(width < 0.0, 0.0, width * 0.5), xp.where(height < 0.0, 0.0, height * 0.5)
    if box_format <= XYWHR:  # x and y are a corner
        x, y = x + (across * cos - down * sin), y + (across * sin + down * cos)
    return x, y, across, down, cos, sin


def make_quad(xp: Arithmetic[ArrayT], n: Numbers[ArrayT], box_format: int) -> Numbers[ArrayT]:
    """x1, y1 to x4, y4. One that crosses itself gets an infinite x1, and so an area of NaN."""
    if box_format == XYXYXYXY:
        quad = xp.where(crosses_itself(xp, n), INFINITY, n[0]), n[1], n[2], n[3], n[4], n[5], n[6], n[7]
    else:
        x, y, across, down, cos, sin = make_rectangle(xp, n, box_format)
        x1, y1 = across * cos - down * sin, across * sin + down * cos
        x2, y2 = across * cos + down * sin, across * sin - down * cos
        quad = x - x1, y - y1, x + x2, y + y2, x + x1, y + y1, x - x2, y - y2
    return quad


def crosses_itself(xp: Arithmetic[ArrayT], q: Numbers[ArrayT]) -> ArrayT:
    """Then it turns opposite ways at each pair of opposite corners."""
    x1, y1, x2, y2 = q[2] - q[0], q[3] - q[1], q[4] - q[2], q[5] - q[3]
    x3, y3, x4, y4 = q[6] - q[4], q[7] - q[5], q[0] - q[6], q[1] - q[7]
    least = (x1 * x1 + y1 * y1 + x2 * x2 + y2 * y2 + x3 * x3 + y3 * y3 + x4 * x4 + y4 * y4) * FLAT
    a, b, c, d = x1 * y2 - y1 * x2, x2 * y3 - y2 * x3, x3 * y4 - y3 * x4, x4 * y1 - y4 * x1
    left, right = xp.minimum(xp.maximum(a, c), xp.maximum(b, d)), xp.maximum(xp.minimum(a, c), xp.minimum(b, d))
    return (left > least) & (right < 0.0 - least)


def rectangle_box(xp: Arithmetic[ArrayT], r: Numbers[ArrayT]) -> Box[ArrayT]:
    """The upright box around a shape, with the shape's own area. That is NaN unless every number is finite."""
    cos, sin = xp.absolute(r[4]), xp.absolute(r[5])
    across, down = r[2] * cos + r[3] * sin, r[2] * sin + r[3] * cos
    area = r[2] * r[3] * 4.0 + (r[0] + r[1] + across) * 0.0
    return r[0] - across, r[1] - down, r[0] + across, r[1] + down, area


def quad_box(xp: Arithmetic[ArrayT], q: Numbers[ArrayT]) -> Box[ArrayT]:
    area = xp.absolute((q[4] - q[0]) * (q[7] - q[3]) - (q[6] - q[2]) * (q[5] - q[1])) * 0.5
    return (
        xp.minimum(xp.minimum(q[0], q[2]), xp.minimum(q[4], q[6])),
        xp.minimum(xp.minimum(q[1], q[3]), xp.minimum(q[5], q[7])),
        xp.maximum(xp.maximum(q[0], q[2]), xp.maximum(q[4], q[6])),
        xp.maximum(xp.maximum(q[1], q[3]), xp.maximum(q[5], q[7])),
        area + area * 0.0,
    )


def boxes_meet(a: Box[ArrayT], b: Box[ArrayT]) -> ArrayT:
    return (a[0] < b[2]) & (b[0] < a[2]) & (a[1] < b[3]) & (b[1] < a[3])


def clamp(xp: Arithmetic[ArrayT], value: ArrayT, low: ArrayT, high: ArrayT) -> ArrayT:
    return xp.minimum(xp.maximum(value, low), high)


def inverse(xp: Arithmetic[ArrayT], cosine: ArrayT) -> ArrayT:
    """A parallel edge meets a line very far away."""
    return xp.divide(cosine * 0.0 + 1.0, xp.where(xp.absolute(cosine) < 1e-15, 1e-15, cosine))


def along_edge(
    xp: Arithmetic[ArrayT], x: ArrayT, y: ArrayT, edge: Numbers[ArrayT], width: ArrayT, height: ArrayT
) -> ArrayT:
    """The integral of x, clamped to ±width, over the part within ±height of an edge whose middle is (x, y).

    `edge` holds half its length, the x of its direction, and the inverses of that x and y.
    """
    half, step, per_x, per_y = edge
    top, bottom = (0.0 - height - y) * per_y, (height - y) * per_y
    start = clamp(xp, xp.minimum(top, bottom), 0.0 - half, half)
    stop = clamp(xp, xp.maximum(top, bottom), 0.0 - half, half)
    left, right = (0.0 - width - x) * per_x, (width - x) * per_x
    enters, leaves = clamp(xp, xp.minimum(left, right), start, stop), clamp(xp, xp.maximum(left, right), start, stop)
    middle = (enters + leaves) * 0.5
    before, after = clamp(xp, x + enters * step, 0.0 - width, width), clamp(xp, x + leaves * step, 0.0 - width, width)
    return before * (middle - start) + after * (stop - middle)


def rectangles_share(xp: Arithmetic[ArrayT], a: Numbers[ArrayT], b: Numbers[ArrayT]) -> ArrayT:
    """In b's frame, a's outline pressed into b encloses just their intersection, whose area is the integral of x dy."""
    across, down = a[0] - b[0], a[1] - b[1]
    x, y = across * b[4] + down * b[5], down * b[4] - across * b[5]
    cos, sin = a[4] * b[4] + a[5] * b[5], a[5] * b[4] - a[4] * b[5]
    per_cos, per_sin = inverse(xp, cos), inverse(xp, sin)
    upright, level = (a[3], 0.0 - sin, 0.0 - per_sin, per_cos), (a[2], cos, per_cos, per_sin)
    right = along_edge(xp, x + a[2] * cos, y + a[2] * sin, upright, b[2], b[3])
    left = along_edge(xp, x - a[2] * cos, y - a[2] * sin, upright, b[2], b[3])
    top = along_edge(xp, x + a[3] * sin, y - a[3] * cos, level, b[2], b[3])
    bottom = along_edge(xp, x - a[3] * sin, y + a[3] * cos, level, b[2], b[3])
    return (right - left) * cos + (top - bottom) * sin


def make_edge(xp: Arithmetic[ArrayT], x1: ArrayT, y1: ArrayT, x2: ArrayT, y2: ArrayT) -> Numbers[ArrayT]:
    """Its start, its range of y, x's slope, and whether it goes down or up."""
    drop = y2 - y1
    slope = xp.divide(x2 - x1, xp.where(xp.absolute(drop) < 1e-25, 1.0, drop))
    return x1, y1, xp.minimum(y1, y2), xp.maximum(y1, y2), slope, xp.where(drop < 0.0, -1.0, drop * 0.0 + 1.0)


def between_edges(xp: Arithmetic[ArrayT], a: Numbers[ArrayT], b: Numbers[ArrayT]) -> ArrayT:
    """Twice the area between two edges, over the rows that both cross, with the sign of b's direction."""
    top, bottom = xp.maximum(a[2], b[2]), xp.minimum(a[3], b[3])
    first = (a[0] - b[0]) + ((top - a[1]) * a[4] - (top - b[1]) * b[4])
    last = (a[0] - b[0]) + ((bottom - a[1]) * a[4] - (bottom - b[1]) * b[4])
    total = xp.absolute(first) + xp.absolute(last)
    crossing = first * last < 0.0  # then the trapezium is two triangles
    gaps = xp.where(crossing, xp.divide(first * first + last * last, xp.where(crossing, total, 1.0)), total)
    return xp.where(top < bottom, gaps * (bottom - top) * b[5], 0.0)


def beside_quad(xp: Arithmetic[ArrayT], edge: Numbers[ArrayT], q: Numbers[ArrayT]) -> ArrayT:
    total = between_edges(xp, edge, make_edge(xp, q[0], q[1], q[2], q[3]))
    total = total + between_edges(xp, edge, make_edge(xp, q[2], q[3], q[4], q[5]))
    total = total + between_edges(xp, edge, make_edge(xp, q[4], q[5], q[6], q[7]))
    return (total + between_edges(xp, edge, make_edge(xp, q[6], q[7], q[0], q[1]))) * edge[5]


def quads_share(xp: Arithmetic[ArrayT], a: Numbers[ArrayT], b: Numbers[ArrayT]) -> ArrayT:
    """In each row, two sets of intervals share half the signed sum of the distances between their ends."""
    total = beside_quad(xp, make_edge(xp, a[0], a[1], a[2], a[3]), b)
    total = total + beside_quad(xp, make_edge(xp, a[2], a[3], a[4], a[5]), b)
    total = total + beside_quad(xp, make_edge(xp, a[4], a[5], a[6], a[7]), b)
    total = total + beside_quad(xp, make_edge(xp, a[6], a[7], a[0], a[1]), b)
    same = (a[0] == b[0]) & (a[1] == b[1]) & (a[2] == b[2]) & (a[3] == b[3])
    same = same & (a[4] == b[4]) & (a[5] == b[5]) & (a[6] == b[6]) & (a[7] == b[7])
    return xp.where(same, quad_box(xp, a)[4], xp.absolute(total) * 0.25)  # exact, however thin they are


def finish(
    xp: Arithmetic[ArrayT], shared: ArrayT, a: Box[ArrayT], b: Box[ArrayT], noise: float, as_area: bool
) -> ArrayT:
    """The intersection or the IoU. Rounding is undone for shapes that are apart, nested or the same."""
    least, both = xp.minimum(a[4], b[4]), a[4] + b[4]
    slack = xp.minimum(xp.maximum(a[4], b[4]) * noise, least * 0.5)
    shared = xp.where(boxes_meet(a, b) & (shared > slack), xp.where(shared > least - slack, least, shared), 0.0)
    union = xp.where(both == 0.0, 1.0, both - shared)
    return shared if as_area else xp.divide(shared, union)
