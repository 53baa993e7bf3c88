"""The array operations of the portable kernels, in numpy."""

from __future__ import annotations

import numpy as np

from .arrays import BFLOAT16, HostArray

amax, arctan2, clip, concatenate = np.amax, np.arctan2, np.clip, np.concatenate
divide, floor, isfinite, maximum = np.divide, np.floor, np.isfinite, np.maximum
minimum, repeat, searchsorted, where, zeros_like = np.minimum, np.repeat, np.searchsorted, np.where, np.zeros_like
absolute, cos, sin = np.absolute, np.cos, np.sin


def block_size(like: HostArray) -> int:
    return 1 << 16  # temporaries stay in the second-level cache


def quietly() -> np.errstate:
    """NaN and infinite input is counted, not warned about."""
    return np.errstate(invalid="ignore", over="ignore")


def is_float(values: HostArray) -> bool:
    return bool(values.dtype.kind == "f")


def constant(values: HostArray) -> HostArray:
    return values


def from_host(values: HostArray, like: HostArray) -> HostArray:
    return values


def contiguous(values: HostArray) -> HostArray:
    return np.ascontiguousarray(values)


def broadcast_to(values: HostArray, shape: tuple[int, ...]) -> HostArray:
    return np.broadcast_to(values, shape)


def empty(shape: tuple[int, ...], dtype: str, like: HostArray) -> HostArray:
    return np.empty(shape, dtype)


def zeros(shape: tuple[int, ...], dtype: str, like: HostArray) -> HostArray:
    return np.zeros(shape, dtype)


def arange(size: int, like: HostArray) -> HostArray:
    return np.arange(size)


def astype(values: HostArray, dtype: str) -> HostArray:
    return values.astype(dtype, copy=False)


def widen(values: HostArray) -> HostArray:
    """Half floats become float32."""
    if values.itemsize != 2:
        return values
    if values.dtype == BFLOAT16:
        return (values.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return values.astype(np.float32) if values.dtype == np.float16 else values


def widest_float(values: HostArray) -> HostArray:
    return np.ascontiguousarray(widen(values), np.float64)


def float_copy(values: HostArray) -> HostArray:
    return widen(values).astype(np.float64, order="C")


def nan_for_zero(counts: HostArray) -> HostArray:
    if counts.ndim:
        return np.where(counts, counts, np.nan)
    return counts * 1.0 if counts else counts * np.nan  # `where` takes microseconds over one number


def as_int64(values: HostArray) -> HostArray:
    if values.dtype == np.uint64:
        values = np.minimum(values, 1 << 62)  # not negative after the cast
    return values.astype(np.int64, copy=False)


def float64_bits(values: HostArray) -> HostArray:
    return values.view(np.int64)


def take(values: HostArray, index: HostArray, axis: int) -> HostArray:
    return values[(slice(None),) * axis + (index,)]  # ndarray.take would first copy strided input whole


def take_clipped(table: HostArray, index: HostArray) -> HostArray:
    return table.take(index, mode="clip")


def max_and_argmax(scores: HostArray) -> tuple[HostArray, HostArray]:
    if scores.strides[1] == scores.itemsize:
        labels = scores.argmax(1)
        return np.take_along_axis(scores, labels[:, None], 1)[:, 0], labels
    # Across planes `argmax` transposes, and takes several times as long as these passes.
    best, channels = scores.max(1, keepdims=True), scores.shape[1]
    merit = np.arange(channels, 0, -1, dtype=np.min_scalar_type(channels)).reshape(-1, *(1,) * (scores.ndim - 2))
    return best[:, 0], channels - ((scores == best) * merit).max(1)


def row_sums(matrix: HostArray) -> HostArray:
    return np.einsum("ij->i", matrix)  # a third quicker than sum(1)


def count_common(first: HostArray, second: HostArray) -> HostArray:
    return (first.astype(np.float32) @ second.astype(np.float32).T).astype(np.int64)


def stable_argsort(values: HostArray) -> HostArray:
    return np.argsort(values, kind="stable")


def add_at(totals: HostArray, index: HostArray, amounts: HostArray | None) -> None:
    if amounts is None and len(totals) < len(index):
        totals += np.bincount(index, minlength=len(totals))
    else:
        np.add.at(totals, index, 1 if amounts is None else amounts)


def maximum_at(best: HostArray, index: HostArray, values: HostArray) -> None:
    np.maximum.at(best, index, values)


def sparse_nonzero(flags: HostArray) -> HostArray:
    """`flatnonzero` for 1-D flags that are mostly False, skipping eight at a time."""
    whole = len(flags) // 8 * 8
    words = flags[:whole].view(np.uint64)
    busy = np.flatnonzero(words != 0)
    inside = np.flatnonzero(words[busy].view(bool))
    return np.concatenate([busy[inside >> 3] * 8 + (inside & 7), whole + np.flatnonzero(flags[whole:])])


def merge_runs(
    preds: HostArray, target: HostArray, mask: HostArray | None
) -> tuple[HostArray, HostArray, HostArray | None, HostArray | None]:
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
