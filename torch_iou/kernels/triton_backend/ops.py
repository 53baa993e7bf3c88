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
