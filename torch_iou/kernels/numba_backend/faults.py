"""Recording the range of bad values."""

from __future__ import annotations

import math

from ..layout import Array, order_key
from .compiling import helper
from .memory import float_bits


@helper
def note_extremes(counts: Array, fault: int, value: float) -> None:
    is_nan = value != value
    counts[2 * fault] = max(counts[2 * fault], order_key(float_bits(math.nan if is_nan else -value)))
    counts[2 * fault + 1] = max(counts[2 * fault + 1], order_key(float_bits(math.nan if is_nan else value)))
