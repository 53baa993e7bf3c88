"""Floating-point operations that numpy lacks, or rounds in another way."""

import math
from fractions import Fraction

import numpy as np

WHOLE_ROUNDINGS = {"rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil, "rni": np.rint}


def from_bfloat16(bits):
    return (bits.astype("u4") << 16).view("f4")


def to_bfloat16(values):
    """The nearest bfloat16's bits."""
    if values.dtype != "f4":
        wide = values.astype(np.longdouble if values.dtype.kind != "f" else "f8")
        values = _to_odd(wide.astype("f4"), wide - wide.astype("f4"))
    bits = values.view("u4")
    return np.where(values != values, 0x7FFF, bits + 0x7FFF + (bits >> 16 & 1) >> 16).astype("u2")


def flushed(values):
    """Subnormal values become zeros of their sign."""
    return np.where(abs(values) < np.finfo(values.dtype).tiny, values * 0, values)


def extreme(name, keeps_nan):
    """PTX's min or max, in which -0 is less than +0."""
    choose = {"min": (np.fmin, np.minimum), "max": (np.fmax, np.maximum)}[name][keeps_nan]
    join = np.bitwise_or if name == "min" else np.bitwise_and

    def function(a, b):
        bits = f"u{a.itemsize}"
        return np.where(a == b, join(a.view(bits), b.view(bits)).view(a.dtype), choose(a, b))

    return function


def round_toward(values, dtype, rounding):
    nearest, exact = values.astype(dtype), values.astype(np.longdouble)
    toward = {"rz": 0, "rm": -np.inf, "rp": np.inf}[rounding]
    beyond = {"rz": abs(nearest) > abs(exact), "rm": nearest > exact, "rp": nearest < exact}[rounding]
    return np.where(beyond, np.nextafter(nearest, dtype.type(toward)), nearest)


def to_integer(whole, dtype):
    """Saturating. NaN gives the top bit if either type has 64 bits, and otherwise 0."""
    limits, wide = np.iinfo(dtype), whole.astype("f8")
    result = np.where(wide >= float(limits.max), dtype.type(limits.max), np.maximum(wide, limits.min).astype(dtype))
    not_a_number = np.array([1 << limits.bits - 1 if 8 in (whole.itemsize, dtype.itemsize) else 0], "u8")
    return np.where(whole != whole, not_a_number.astype(dtype), result)


def fused(a, b, c):
    """a * b + c, rounded once."""
    if a.itemsize < 8:
        return fused_wide(a, b, c).astype(a.dtype)
    # Boldo and Melquiond's emulation. It is exact while no part overflows or underflows.
    a, b, c = np.broadcast_arrays(a, b, c)
    product, product_error = _two_product(a, b)
    total, total_error = _two_sum(c, product)
    result = total + _to_odd(*_two_sum(total_error, product_error))
    plain = (a == 0) | (b == 0) | ~np.isfinite(a) | ~np.isfinite(b)
    result = np.where(plain, product + c, np.where(np.isfinite(c), result, c))
    extreme_size = np.maximum.reduce([abs(np.frexp(part)[1]) for part in (a, b, c)]) > 450
    rare = extreme_size & ~plain & np.isfinite(c)
    result[rare] = [_fused_exactly(*triple) for triple in zip(a[rare], b[rare], c[rare], strict=True)]
    return result


def fused_wide(a, b, c):
    """a * b + c of narrow floats, as a float64 that rounds to them as the exact value would."""
    return _to_odd(*_two_sum(a.astype("f8") * b.astype("f8"), c.astype("f8")))


def _fused_exactly(a, b, c):
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def _to_odd(nearest, error):
    """Of the two floats round an inexact value, the odd one: a second, coarser rounding of it makes no new error."""
    even = nearest.view(f"u{nearest.itemsize}") & 1 == 0
    toward = np.copysign(np.inf, error).astype(nearest.dtype)
    return np.where(even & (abs(error) > 0), np.nextafter(nearest, toward), nearest)


def _two_sum(a, b):
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _two_product(a, b):
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(value):
    scaled = value * (2.0**27 + 1)
    high = scaled - (scaled - value)
    return high, value - high
