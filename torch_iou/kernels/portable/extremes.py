"""Recording the range of bad values."""

from __future__ import annotations

from math import nan

from ..api import ArrayOps
from ..arrays import ArrayT
from ..bad_values import order_key


def note_extremes(xp: ArrayOps[ArrayT], counts: ArrayT, fault: int, values: ArrayT) -> None:
    if len(values):
        for slot, extreme in enumerate((-values, values), 2 * fault):
            keys = order_key(xp.float64_bits(xp.where(values != values, nan, extreme)))
            counts[slot] = max(int(counts[slot]), int(keys.max()))
