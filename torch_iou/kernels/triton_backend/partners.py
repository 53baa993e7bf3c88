"""The working table of box matching, and finding a box's best partner in it.

The table has a column for each prediction, then each target. Two boxes are matched once each is the other's choice:
highest-first would pair them too. A choice stands until its box is matched with another.
"""

import triton
import triton.language as tl
from triton.language.extra import libdevice

from .shared import XP, geometry

# Rows of float64: x1, y1, x2, y2, area, and the IoU with the choice (or, for a bad box, its bad value).
OVERLAP = tl.constexpr(5)
ROUGH = tl.constexpr(12)  # four rows of float32 corners. From here on, rows are counted in 32 bits
# Rows of int32. Boxes of one GROUP may match, and NOBODY's are out of play. FIRST and STOP enclose the other side of
# the image. Each round reads one row of choices and writes the other. CHOOSER leads back along a chain of choices.
STATUS, LABEL, GROUP, FIRST, STOP, CHOOSER, CHOICES = map(tl.constexpr, range(16, 23))
LIST = FIRST  # of columns, once the rounds are over
NOBODY, UNDECIDED = tl.constexpr(-1), tl.constexpr(-2)
_ROWS = tl.constexpr(CHOICES.value + 2)
_DEPTH = tl.constexpr(8)  # boxes that each lane screens at once


def table_size(boxes: int) -> int:
    """In 64-bit words."""
    return -(-boxes // 32) * 16 * int(_ROWS.value)


@triton.jit
def _cells(table: tl.tensor, row: tl.tensor, column: tl.tensor, DTYPE: tl.constexpr) -> tl.tensor:
    """The table lies in blocks of 32 columns, so that one address and constant offsets reach all of a box."""
    block = table + (column >> 5).to(tl.int64) * (16 * _ROWS)
    return block.to(tl.pointer_type(DTYPE)) + (column & 31) + row * 32


@triton.jit
def doubles(table: tl.tensor, row: tl.tensor, column: tl.tensor) -> tl.tensor:
    return _cells(table, row, column, tl.float64)


@triton.jit
def singles(table: tl.tensor, row: tl.tensor, column: tl.tensor) -> tl.tensor:
    return _cells(table, row, column, tl.float32)


@triton.jit
def integers(table: tl.tensor, row: tl.tensor, column: tl.tensor) -> tl.tensor:
    return _cells(table, row, column, tl.int32)


@triton.jit
def box_at(table: tl.tensor, column: tl.tensor, wanted: tl.tensor) -> tl.tuple:
    box: tl.tuple = ()
    for row in tl.static_range(5):
        box += (tl.load(doubles(table, row, column), wanted, other=0),)
    return box


@triton.jit
def choice_of(table: tl.tensor, choices: tl.tensor, column: tl.tensor, wanted: tl.tensor) -> tl.tensor:
    """`choices` is the row that holds them."""
    return tl.load(integers(table, choices, column), wanted, other=NOBODY)


@triton.jit
def is_matched(table: tl.tensor, choices: tl.tensor, column: tl.tensor, wanted: tl.tensor) -> tl.tensor:
    choice = choice_of(table, choices, column, wanted)
    return (choice >= 0) & (choice_of(table, choices, choice, choice >= 0) == column)


@triton.jit
def append(table: tl.tensor, start: tl.tensor, count: tl.tensor, column: tl.tensor, wanted: tl.tensor) -> tl.tuple:
    """Add columns to the `count` that are listed from `start` on. Return their places in the list, and its length."""
    place = count + tl.cumsum(wanted.to(tl.int32)) - 1
    tl.store(integers(table, LIST, start + place), column, wanted)
    return place, count + tl.sum(wanted.to(tl.int32))


@triton.jit
def _screen(
    table: tl.tensor,
    rough: tl.tuple,
    group: tl.tensor,
    first: tl.tensor,
    stop: tl.tensor,
    FROM: tl.constexpr,
    TO: tl.constexpr,
) -> tl.tensor:
    """A bit for each of a lane's boxes that is of the group, and touches the `rough` corners."""
    touching, groups, corners = tl.zeros_like(first), integers(table, GROUP, first), singles(table, ROUGH, first)
    for step in tl.static_range(FROM, TO):
        inside, ahead = first + step * first.shape[0] < stop, step * first.shape[0] * _ROWS  # whole blocks further
        touches = tl.load(groups + ahead, inside, other=NOBODY) == group
        for axis in tl.static_range(2):
            touches &= tl.load(corners + (ahead + 32 * axis), inside) <= rough[2 + axis]
            touches &= tl.load(corners + (ahead + 32 * (2 + axis)), inside) >= rough[axis]
        touching |= touches.to(tl.int32) << step
    return touching


@triton.jit
def best_partner(
    table: tl.tensor, own: tl.tensor, others: tl.tuple, choices: tl.tensor, LANES: tl.constexpr
) -> tl.tuple:
    """The first free box with the highest IoU, or NOBODY, and that IoU. In the rounds, `choices` say which are free.

    Most cards are slow in float64, so it is kept for boxes that touch in float32. Rounding keeps order, so those that
    overlap are among them.
    """
    box, group = box_at(table, own, True), tl.load(integers(table, GROUP, own))
    rough = box[0].to(tl.float32), box[1].to(tl.float32), box[2].to(tl.float32), box[3].to(tl.float32)
    start, stop = others
    best, partner = tl.zeros([LANES], tl.float64), tl.full([LANES], NOBODY, tl.int32)
    while start < stop:
        first = start + tl.arange(0, LANES)
        touching = _screen(table, rough, group, first, stop, 0, 1)
        if start + LANES < stop:
            touching |= _screen(table, rough, group, first, stop, 1, _DEPTH)
        for _ in range(tl.max(libdevice.popc(touching))):
            other = first + (libdevice.ffs(touching) - 1) * LANES
            overlap = geometry.iou(XP, box, box_at(table, other, touching > 0))
            better = (touching > 0) & (overlap > best)
            if choices is not None:
                better &= ~is_matched(table, choices, other, touching > 0)
            best, partner = tl.where(better, overlap, best), tl.where(better, other, partner)
            touching &= touching - 1
        start += _DEPTH * LANES
    top = tl.max(best)
    return tl.min(tl.where(best == top, partner, 0x7FFFFFFF)), top
