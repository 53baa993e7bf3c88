"""Recording the range of bad values."""

import triton
import triton.language as tl

from .shared import bad_values


@triton.jit
def _wider(low: tl.tensor, high: tl.tensor, other_low: tl.tensor, other_high: tl.tensor) -> tl.tuple:
    return (
        tl.where((other_low < low) | (other_low != other_low), other_low, low),
        tl.where((other_high > high) | (other_high != other_high), other_high, high),
    )


@triton.jit
def note_extremes(counts: tl.tensor, fault: tl.tensor, values: tl.tensor, bad: tl.tensor) -> None:
    """The range is found in the values' own dtype: as float64, a tile would take the registers of the usual path."""
    if values.dtype.primitive_bitwidth < 32:
        values = values.to(tl.int32)
    if tl.max(bad.to(tl.int32)) > 0:
        if values.dtype.is_floating():
            least, most = float("-inf"), float("inf")
        else:
            least, most = values.dtype.get_int_min_value(), values.dtype.get_int_max_value()
        lows, highs = (
            tl.where(bad, values, tl.full([], most, values.dtype)),
            tl.where(bad, values, tl.full([], least, values.dtype)),
        )
        extremes = tl.reduce((lows, highs), None, _wider)
        for side in tl.static_range(2):
            value = extremes[side].to(tl.float64) * (2 * side - 1)
            bits = tl.where(value != value, 0x7FF8000000000000, value.to(tl.int64, bitcast=True))  # one NaN for all
            tl.atomic_max(counts + 2 * fault + side, bad_values.order_key(bits), sem="relaxed")
