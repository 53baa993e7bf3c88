"""Turning what users pass into the arrays that a backend takes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from ..kernels import numpy_ops
from ..kernels.layout import BFLOAT16, Array

_NUMERIC = {"bool", "bfloat16", "float16", "float32", "float64"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


@cache
def dtype_name(dtype: Any) -> str:
    """One spelling for numpy's and torch's dtypes. Refuses any that holds no real numbers."""
    name = "bfloat16" if isinstance(dtype, np.dtype) and dtype == BFLOAT16 else str(dtype).removeprefix("torch.")
    if name not in _NUMERIC:
        raise ValueError(f"Expected bool, integer or 16- to 64-bit float values, but the dtype is {name}.")
    return name


def round_like(value: float, dtype: str) -> float:
    """Round a threshold to the scores' dtype, as `scores > 0.3` does, so that a stored 0.3 is not above 0.3."""
    if dtype == "bfloat16":
        bits = int(np.float32(value).view(np.uint32))
        return float(np.uint32((bits + 0x7FFF + (bits >> 16 & 1)) >> 16 << 16).view(np.float32))
    return float(np.dtype(dtype).type(value)) if dtype.startswith("float") else value


class HostArrays:
    """Makes numpy arrays. The metrics add tensors and devices."""

    xp: Any = numpy_ops
    device: Any = None

    def convert(self, value: Any) -> Array:
        try:
            array = np.asarray(value)
        except ValueError as error:
            raise ValueError(f"Nested lists must have rows of equal length: {error}") from None
        if array is not value and hasattr(value, "fill_value") and value.mask.any():
            raise ValueError("A masked array would lose its mask. Fill it with an ignore_index: array.filled(255).")
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))

    def join(self, values: Sequence[Any]) -> Array:
        arrays = [self.convert(value) for value in values]
        if len({array.dtype for array in arrays}) > 1:
            arrays = [self.xp.widen(array) for array in arrays]
        return self.xp.concatenate(arrays)

    def settle(self) -> None:
        """Wait until what was just made on the device is ready for every stream."""


HOST = HostArrays()
