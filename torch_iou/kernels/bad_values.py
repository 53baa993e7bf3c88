"""How kernels record bad values, which raise later so that the host need not wait for a GPU.

Counts start with two slots for each kind of bad value: the `order_key` of minus its minimum, then that of its
maximum. They merge by maximum, with 0 for "none seen".
"""

from __future__ import annotations

import numpy as np

from .arrays import ArrayT

EXTREMES = 16  # slots
BAD_TARGET_LABEL, BAD_PRED_LABEL, BAD_TARGET_BOX, BAD_PRED_BOX, INVERTED_TARGET, BAD_SCORE = range(6)
KEY_BIAS = 1 << 62
MAGNITUDE_BITS = (1 << 63) - 1


def order_key(bits: ArrayT) -> ArrayT:
    """Turn a float64's bits into a positive int64 that sorts as the float does. The last two bits are lost."""
    return ((bits ^ ((bits >> 63) & MAGNITUDE_BITS)) >> 2) + KEY_BIAS


def key_value(key: int) -> float:
    """Undo `order_key`."""
    signed = (key - KEY_BIAS) << 2
    bits = signed if signed >= 0 else (signed ^ MAGNITUDE_BITS) & ~3
    return float(np.int64(bits).view(np.float64))
