"""COCO's way of drawing a polygon, for numpy arrays and Numba's scalars.

Corners move to a grid five times as fine as the pixels. An edge then flips each column whose middle it passes, from
some row down.
"""

from __future__ import annotations

import numpy as np

from .api import Arithmetic
from .arrays import HostArray


def fine(points: HostArray) -> HostArray:
    return np.trunc(points * 5.0 + 0.5)


def columns_before(x: HostArray, width: HostArray) -> HostArray:
    """How many columns have their middle, between 5c + 2 and 5c + 3, left of a fine x."""
    return np.clip((x.astype(np.int64) + 2) // 5, 0, width)


def flipped_row(
    xp: Arithmetic[HostArray], x1: HostArray, y1: HostArray, x2: HostArray, y2: HostArray, column: HostArray
) -> HostArray:
    """COCO steps along the longer axis from its lower end, and rounds the other. This finds the step at `column`."""
    steep = np.abs(x2 - x1) < np.abs(y2 - y1)
    backwards = xp.where(steep, y2 - y1, x2 - x1) < 0
    x, y, middle = xp.where(backwards, x2, x1), xp.where(backwards, y2, y1), column * 5.0 + 2.0
    slope = xp.where(steep, x2 - x1, y2 - y1) / xp.where(steep, y2 - y1, x2 - x1)
    level_y = y + slope * (middle - x + (slope < 0)) + 0.5
    # The estimate may be a step out either way, since it rounds otherwise than the steps do.
    step = np.floor((middle + 0.5 - x) / xp.where(steep, slope, 1.0))
    short = (x + slope * step + 0.5 < middle + 1.0) == (slope > 0)
    next_short = (x + slope * (step + 1.0) + 0.5 < middle + 1.0) == (slope > 0)
    return np.ceil((xp.where(steep, y + step - 1.0 + short + next_short, np.floor(level_y)) - 2.0) / 5.0)
