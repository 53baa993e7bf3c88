"""Recording bad values."""

from __future__ import annotations

import math

import numpy as np

from .. import bad_values
from ..arrays import HostArray
from ..bad_values import order_key
from .compiling import helper, inlined
from .memory import float_bits


@helper
def note_extremes(counts: HostArray, fault: int, value: float) -> None:
    is_nan = value != value
    counts[2 * fault] = max(counts[2 * fault], order_key(float_bits(math.nan if is_nan else -value)))
    counts[2 * fault + 1] = max(counts[2 * fault + 1], order_key(float_bits(math.nan if is_nan else value)))


@inlined
def charge_box(counts: HostArray, fault: int, value: float) -> None:
    counts[bad_values.EXTREMES + fault] += 1
    note_extremes(counts, fault, value)


@inlined
def screen_box(counts: HostArray, corners: tuple[float, float, float, float], is_target: bool | np.bool_) -> bool:
    """Whether the box is sound. If not, it is counted as bad."""
    x1, y1, x2, y2 = corners
    if not math.isfinite(x1 + y1 + x2 + y2):
        charge_box(counts, bad_values.BAD_TARGET_BOX if is_target else bad_values.BAD_PRED_BOX, x1 + y1 + x2 + y2)
    elif is_target and min(x2 - x1, y2 - y1) < 0:
        charge_box(counts, bad_values.INVERTED_TARGET, min(x2 - x1, y2 - y1))
    else:
        return True
    return False
