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
ROUGH = tl.constexpr(6)  # four rows of float32 corners
# Rows of int32. Boxes of one GROUP may match. FIRST and STOP enclose the other side of the image. Each round reads one
# row of choices and writes the other. CHOOSER leads back along a chain of choices.
STATUS, LABEL, GROUP, FIRST, STOP, CHOOSER, CHOICES = map(tl.constexpr, range(10, 17))
TABLE_ROWS = CHOICES.value + 2
NOBODY, UNDECIDED = tl.constexpr(-1), tl.constexpr(-2)  # choices
_DEPTH = tl.constexpr(8)  # boxes that each lane screens at once


@triton.jit
def doubles(table: tl.tuple, row: tl.tensor) -> tl.tensor:
    """`table` is its memory and its number of columns."""
    return table[0] + row * table[1].to(tl.int64)


@triton.jit
def singles(table: tl.tuple, row: tl.tensor) -> tl.tensor:
    return doubles(table, row).to(tl.pointer_type(tl.float32))


@triton.jit
def integers(table: tl.tuple, row: tl.tensor) -> tl.tensor:
    return doubles(table, row).to(tl.pointer_type(tl.int32))


@triton.jit
def box_at(table: tl.tuple, column: tl.tensor, wanted: tl.tensor) -> tl.tuple:
    box: tl.tuple = ()
    for row in tl.static_range(5):
        box += (tl.load(doubles(table, row) + column, wanted, other=0),)
    return box


@triton.jit
def is_matched(choices: tl.tensor, column: tl.tensor, wanted: tl.tensor) -> tl.tensor:
    choice = tl.load(choices + column, wanted, other=NOBODY)
    return (choice >= 0) & (tl.load(choices + choice, choice >= 0, other=NOBODY) == column)


@triton.jit
def must_choose(choices: tl.tensor, own: tl.tensor, choice: tl.tensor) -> tl.tensor:
    taken = is_matched(choices, choice, choice >= 0) & (tl.load(choices + choice, choice >= 0, other=NOBODY) != own)
    return taken | (choice == UNDECIDED)


@triton.jit
def best_partner(table: tl.tuple, choices: tl.tensor, own: tl.tensor, LANES: tl.constexpr) -> tl.tuple:
    """The first free box with the highest IoU, or NOBODY, and that IoU.

    Most cards are slow in float64, so it is kept for boxes that touch in float32. Rounding keeps order, so those that
    overlap are among them.
    """
    box, group = box_at(table, own, True), tl.load(integers(table, GROUP) + own)
    rough = box[0].to(tl.float32), box[1].to(tl.float32), box[2].to(tl.float32), box[3].to(tl.float32)
    start, stop = tl.load(integers(table, FIRST) + own), tl.load(integers(table, STOP) + own)
    best, partner = tl.zeros([LANES], tl.float64), tl.full([LANES], NOBODY, tl.int32)
    while start < stop:
        first, touching = start + tl.arange(0, LANES), tl.zeros([LANES], tl.int32)  # a bit for each of a lane's boxes
        for step in tl.static_range(_DEPTH):
            other = first + step * LANES
            touches = tl.load(integers(table, GROUP) + other, other < stop, other=-1) == group
            for axis in tl.static_range(2):
                touches &= tl.load(singles(table, ROUGH + axis) + other, other < stop, other=0) <= rough[2 + axis]
                touches &= tl.load(singles(table, ROUGH + 2 + axis) + other, other < stop, other=0) >= rough[axis]
            touching |= touches.to(tl.int32) << step
        while tl.max(touching) > 0:
            other = first + (libdevice.ffs(touching) - 1) * LANES
            overlap = geometry.iou(XP, box, box_at(table, other, touching > 0))
            better = (touching > 0) & ~is_matched(choices, other, touching > 0) & (overlap > best)
            best, partner = tl.where(better, overlap, best), tl.where(better, other, partner)
            touching &= touching - 1
        start += _DEPTH * LANES
    top = tl.max(best)
    return tl.min(tl.where(best == top, partner, 0x7FFFFFFF)), top
