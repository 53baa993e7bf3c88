"""Recording the range of bad values."""

import triton
import triton.language as tl

from .shared import layout


@triton.jit
def note_extremes(counts: tl.tensor, FAULT: tl.constexpr, values: tl.tensor, bad: tl.tensor) -> None:
    values = values.to(tl.float64)
    for side in tl.static_range(2):
        bits = (values * (2 * side - 1)).to(tl.int64, bitcast=True)
        keys = layout.order_key(tl.where(values != values, 0x7FF8000000000000, bits))  # one NaN stands for all
        tl.atomic_max(counts + 2 * FAULT + side, tl.max(tl.where(bad, keys, 0)), sem="relaxed")
