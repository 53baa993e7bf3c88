"""Recording the range of bad values."""

from __future__ import annotations

from typing import Any

from ..layout import Array, order_key


def note_extremes(xp: Any, counts: Array, fault: int, values: Array) -> None:
    if len(values):
        for slot, extreme in enumerate((-values, values), 2 * fault):
            keys = order_key(xp.float64_bits(xp.where(values != values, xp.nan, extreme)))
            counts[slot] = max(int(counts[slot]), int(keys.max()))
