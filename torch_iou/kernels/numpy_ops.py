"""The array operations of the portable kernels, in numpy."""

from __future__ import annotations

import numpy as np
from numpy import (  # noqa: F401
    arctan2,
    clip,
    concatenate,
    divide,
    floor,
    full_like,
    inf,
    isfinite,
    maximum,
    minimum,
    nan,
    ones_like,
    repeat,
    searchsorted,
    where,
    zeros_like,
)

from .layout import BFLOAT16, Array


def block_size(like: Array) -> int:
    return 1 << 16  # temporaries stay in the second-level cache


def is_traced(*arrays: Array) -> bool:
    return False


def is_float(values: Array) -> bool:
    return bool(values.dtype.kind == "f")


def constant(values: Array) -> Array:
    return values


def like(values: Array, other: Array) -> Array:
    return values


def contiguous(values: Array) -> Array:
    return np.ascontiguousarray(values)


def broadcast_to(values: Array, shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(values, shape)


def empty(shape: tuple[int, ...], dtype: str, like: Array) -> Array:
    return np.empty(shape, dtype)


def fill(array: Array, values: Array | float) -> None:
    array[...] = values


def arange(size: int, like: Array) -> Array:
    return np.arange(size)


def astype(values: Array, dtype: str) -> Array:
    return values.astype(dtype, copy=False)


def widen(values: Array) -> Array:
    """Half floats become float32."""
    if values.dtype == BFLOAT16:
        return (values.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return values.astype(np.float32) if values.dtype == np.float16 else values


def widest_float(values: Array) -> Array:
    return np.ascontiguousarray(widen(values), np.float64)


def as_int64(values: Array) -> Array:
    if values.dtype == np.uint64:
        values = np.minimum(values, 1 << 62)  # not negative after the cast
    return values.astype(np.int64, copy=False)


def float64_bits(values: Array) -> Array:
    return values.view(np.int64)


def take(values: Array, index: Array, axis: int) -> Array:
    return values[(slice(None),) * axis + (index,)]  # ndarray.take would first copy strided input whole


def take_clipped(table: Array, index: Array) -> Array:
    return table.take(index, mode="clip")


def max_and_argmax(scores: Array) -> tuple[Array, Array]:
    if scores.strides[1] == scores.itemsize:
        labels = scores.argmax(1)
        return np.take_along_axis(scores, labels[:, None], 1)[:, 0], labels
    # Across planes `argmax` transposes, and takes several times as long as these passes.
    best, channels = scores.max(1, keepdims=True), scores.shape[1]
    merit = np.arange(channels, 0, -1, dtype=np.min_scalar_type(channels)).reshape(-1, *(1,) * (scores.ndim - 2))
    return best[:, 0], channels - ((scores == best) * merit).max(1)


def row_sums(matrix: Array) -> Array:
    return np.einsum("ij->i", matrix)  # a third quicker than sum(1)


def stable_argsort(values: Array) -> Array:
    return np.argsort(values, kind="stable")


def add_at(totals: Array, index: Array, amounts: Array | None) -> None:
    if amounts is None and len(totals) < len(index):
        totals += np.bincount(index, minlength=len(totals))
    else:
        np.add.at(totals, index, 1 if amounts is None else amounts)


def maximum_at(best: Array, index: Array, values: Array) -> None:
    np.maximum.at(best, index, values)


def sparse_nonzero(flags: Array) -> Array:
    """`flatnonzero` for 1-D flags that are mostly False, skipping eight at a time."""
    whole = len(flags) // 8 * 8
    words = flags[:whole].view(np.uint64)
    busy = np.flatnonzero(words != 0)
    inside = np.flatnonzero(words[busy].view(bool))
    return np.concatenate([busy[inside >> 3] * 8 + (inside & 7), whole + np.flatnonzero(flags[whole:])])


def merge_runs(preds: Array, target: Array, mask: Array | None) -> tuple[Array, Array, Array | None, Array | None]:
    """Keep one pixel of each run of equal pixels, and its length, where that saves work."""
    last = np.empty(len(target), bool)
    last[-1] = True
    np.not_equal(target[:-1], target[1:], out=last[:-1])
    for values in (preds,) if mask is None else (preds, mask):
        last[:-1] |= values[:-1] != values[1:]
    if np.count_nonzero(last) > len(last) // 3:
        return preds, target, mask, None
    ends = sparse_nonzero(last)
    return preds[ends], target[ends], None if mask is None else mask[ends], np.diff(ends, prepend=-1)
