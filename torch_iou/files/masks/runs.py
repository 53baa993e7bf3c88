"""Working on a mask's runs of one colour or value, of which real masks have few."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import DTypeLike

from ...kernels.numpy_ops import merge_runs, sparse_nonzero
from .mask import Mask, Pixels

GREY = 0x010101
_BLOCK = 1 << 19  # pixels
_PAIRED_BLOCK = 1 << 21


def _runs(mask: Mask) -> Iterator[tuple[Pixels, Pixels]]:
    """Block by block, the value or 0xRRGGBB of each run, and where the runs start and the last one ends."""
    channels = mask.values.shape[-1] if mask.coloured else 1
    flat = mask.values.reshape(-1)
    for start in range(0, len(flat), _BLOCK * channels):
        block = flat[start : start + _BLOCK * channels]
        changes = sparse_nonzero(block[channels:] != block[:-channels]) // channels + 1
        edges = np.concatenate([[0], changes, [len(block) // channels]])
        edges = edges[np.concatenate([[True], edges[1:] != edges[:-1]])]  # a pixel may differ in several channels
        first = edges[:-1] * channels
        if mask.coloured:
            red, green, blue = (block[first + channel].astype(np.int32) for channel in range(3))
            yield red << 16 | green << 8 | blue, edges
        else:
            yield block[first], edges


def value_pairs(preds: Pixels, target: Pixels) -> Iterator[tuple[Pixels, Pixels, Pixels | None]]:
    """Block by block, two flat masks as pairs of values, with the pixels of each pair unless that is always one."""
    for start in range(0, len(target), _PAIRED_BLOCK):
        block = slice(start, start + _PAIRED_BLOCK)
        guessed, true, _, lengths = merge_runs(preds[block], target[block], None)
        if guessed.dtype == true.dtype == np.uint8:  # so few pairs are possible that a histogram finds them
            totals = np.bincount(true.astype(np.uint16) << 8 | guessed, lengths)
            true, guessed = np.divmod(np.flatnonzero(totals > 0), 256)
            lengths = totals[true * 256 + guessed]
        yield guessed, true, lengths


def distinct(mask: Mask) -> Pixels:
    """The values of a mask, or its colours as 0xRRGGBB."""
    return np.unique(np.concatenate([np.unique(values) for values, _ in _runs(mask)]))


def translate(mask: Mask, convert: Callable[[Pixels], Pixels], dtype: DTypeLike) -> Pixels:
    """Replace each value or 0xRRGGBB by what `convert` makes of it."""
    result = np.empty(mask.shape, dtype)
    flat, start = result.reshape(-1), 0
    for values, edges in _runs(mask):
        flat[start : start + edges[-1]] = convert(values).astype(dtype).repeat(np.diff(edges))
        start += edges[-1]
    return result
