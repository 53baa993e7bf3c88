"""Reading back the bad values that kernels counted, for messages."""

from __future__ import annotations

import math
from typing import NamedTuple

from ..kernels.arrays import HostArray
from ..kernels.bad_values import key_value


class BadValues(NamedTuple):
    total: int
    low: float
    high: float

    @classmethod
    def read(cls, counts: HostArray, fault: int, total: int) -> BadValues:
        return cls(int(total), -key_value(int(counts[2 * fault])), key_value(int(counts[2 * fault + 1])))

    @property
    def has_nan(self) -> bool:
        return math.isnan(self.high)

    @property
    def are_whole(self) -> bool:
        return self.low.is_integer() and self.high.is_integer()

    def __str__(self) -> str:
        low, high = (f"{value + 0:.{15 if self.are_whole else 7}g}" for value in (self.low, self.high))
        return "NaN" if self.has_nan else low if low == high else f"from {low} to {high}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
