"""The dtypes of numpy and torch, by name."""

from __future__ import annotations

import numpy as np

from ..kernels.arrays import BFLOAT16, Shape

_NUMERIC = {"bool", "bfloat16", "float16", "float32", "float64"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


_names: dict[object, str] = {}  # numpy is slow to spell them


def dtype_name(dtype: object) -> str:
    """One spelling for numpy's and torch's dtypes. Refuses any that holds no real numbers."""
    if not isinstance(dtype, np.dtype):
        name = str(dtype).removeprefix("torch.")
    elif not (name := _names.get(dtype, "")):
        name = _names[dtype] = "bfloat16" if dtype == BFLOAT16 else str(dtype)
    if name not in _NUMERIC:
        raise ValueError(f"Expected bool, integer or 16- to 64-bit float values, but the dtype is {name}.")
    return name


def shape_of(values: object) -> Shape:
    shape: Shape | None = getattr(values, "shape", None)
    return np.asarray(values).shape if shape is None else shape


def round_like(value: float, dtype: str) -> float:
    """Round a threshold to the scores' dtype, as `scores > 0.3` does, so that a stored 0.3 is not above 0.3."""
    if dtype == "bfloat16":
        bits = int(np.float32(value).view(np.uint32))
        return float(np.uint32((bits + 0x7FFF + (bits >> 16 & 1)) >> 16 << 16).view(np.float32))
    return float(np.dtype(dtype).type(value)) if dtype.startswith("float") else value
