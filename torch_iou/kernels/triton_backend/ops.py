"""Operations on Triton values. This module is the `xp` of `geometry`."""

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def where(condition: tl.tensor, a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.where(condition, a, b)


@triton.jit
def maximum(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.maximum(a, b)


@triton.jit
def minimum(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.minimum(a, b)


@triton.jit
def absolute(value: tl.tensor) -> tl.tensor:
    return tl.abs(value)


@triton.jit
def divide(part: tl.tensor, whole: tl.tensor) -> tl.tensor:
    """Correctly rounded, which float32's `/` is not: equal boxes must give exactly 1."""
    zero = (part == 0) & (whole == whole)  # most pairs; a zero would send the division down its slow path
    part = tl.where(zero, 1.0, part)
    return tl.where(zero, 0.0, tl.div_rn(part, whole) if part.dtype == tl.float32 else part / whole)


@triton.jit
def _turned_sine(angle: tl.tensor, QUARTERS: tl.constexpr) -> tl.tensor:
    """By Taylor's series around the nearest quarter turn. libdevice's reads tables and uses the stack."""
    quarter = (angle * 0.6366197723675814 + tl.where(angle < 0, -0.5, 0.5)).to(tl.int64)
    turns = quarter.to(angle.dtype)
    rest = (angle - turns * 1.5703125) - turns * 4.838267948966192e-4  # pi / 2, in parts that round less
    square, sine = rest * rest, tl.zeros_like(rest) + 1
    cosine = sine
    for term in tl.static_range(16 if angle.dtype == tl.float64 else 10, 0, -2):
        sine = 1 - sine * square * (1 / (term * (term + 1)))
        cosine = 1 - cosine * square * (1 / (term * (term - 1)))
    quarter += QUARTERS
    return tl.where(quarter & 1 == 0, sine * rest, cosine) * tl.where(quarter & 2 == 0, 1, -1)


@triton.jit
def cos(angle: tl.tensor) -> tl.tensor:
    return _turned_sine(angle, 1)


@triton.jit
def sin(angle: tl.tensor) -> tl.tensor:
    return _turned_sine(angle, 0)


@triton.jit
def arctan2(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return libdevice.atan2(a, b)


@triton.jit
def constant(value: tl.tensor) -> tl.tensor:
    return value


@triton.jit
def widen(values: tl.tensor) -> tl.tensor:
    """Half floats become float32."""
    if values.dtype == tl.float16 or values.dtype == tl.bfloat16:
        values = values.to(tl.float32)
    return values
