"""Working on a mask's runs of one colour or value, of which real masks have few."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ...kernels.arrays import Integers
from ...kernels.numpy_ops import merge_runs, sparse_nonzero
from .mask import Mask, Pixels

GREY = 0x010101
_BLOCK = 1 << 19  # pixels
_PAIRED_BLOCK = 1 << 21
_MOST_SHARED = 1 << 24  # numbers: in a noisy picture, each takes several times 8 bytes


def _edges(changed: NDArray[np.bool_], channels: int) -> Integers:
    """Where runs start and the last one ends, from whether each number differs from that of the pixel after it."""
    edges = np.concatenate([[0], sparse_nonzero(changed) // channels + 1, [len(changed) // channels + 1]])
    return edges.compress(np.concatenate([[True], edges[1:] != edges[:-1]]))  # a pixel may differ in several channels


def _runs(mask: Mask) -> Iterator[tuple[Pixels, Integers]]:
    """Block by block, the value or 0xRRGGBB of each run, and the runs' edges."""
    channels = mask.values.shape[-1] if mask.coloured else 1
    flat = mask.values.reshape(-1)
    for start in range(0, len(flat), _BLOCK * channels):
        block = flat[start : start + _BLOCK * channels]
        edges = _edges(block[channels:] != block[:-channels], channels)
        yield _numbers(mask, block.reshape(-1, channels).take(edges[:-1], 0)), edges


def _numbers(mask: Mask, pixels: Pixels) -> Pixels:
    """The value or 0xRRGGBB of each of [N, channels] pixels."""
    if not mask.coloured:
        return pixels[:, 0]
    red, green, blue = (pixels[:, channel].astype(np.int32) for channel in range(3))
    return red << 16 | green << 8 | blue


def shared_runs(preds: Mask, target: Mask) -> tuple[Mask, Mask, Integers | None]:
    """Of two pictures in colour, one pixel of each run in which neither changes, and the runs' lengths.

    Other masks come back as they are.
    """
    sides, shape = (preds, target), target.values.shape
    are_alike = all(side.coloured and side.hidden is None and side.values.shape == shape for side in sides)
    if not are_alike or len(shape) != 3 or target.values.size > _MOST_SHARED:
        return preds, target, None
    channels, (guessed, true) = shape[2], (side.values.reshape(-1) for side in sides)
    changed = true[channels:] != true[:-channels]
    for start in range(0, len(changed), _BLOCK):  # so that the second side's flags stay in the cache
        block = guessed[start : start + _BLOCK + channels]
        changed[start : start + _BLOCK] |= block[channels:] != block[:-channels]
    edges = _edges(changed, channels)
    preds, target = (side._replace(values=side.values.reshape(-1, channels).take(edges[:-1], 0)) for side in sides)
    return preds, target, np.diff(edges)


def value_pairs(preds: Pixels, target: Pixels, runs: Integers | None) -> Iterator[tuple[Pixels, Pixels, Pixels | None]]:
    """Block by block, two flat masks as pairs of values, with the pixels of each pair unless that is always one.

    Masks that are runs already come with their lengths.
    """
    for start in range(0, len(target), _PAIRED_BLOCK):
        block = slice(start, start + _PAIRED_BLOCK)
        guessed, true = preds[block], target[block]
        lengths: Pixels | None = None if runs is None else runs[block]
        if runs is None:
            guessed, true, _, lengths = merge_runs(guessed, true, None)
        if guessed.dtype == true.dtype == np.uint8:  # so few pairs are possible that a histogram finds them
            totals = np.bincount(true.astype(np.uint16) << 8 | guessed.astype(np.uint8, copy=False), lengths)
            pairs = np.flatnonzero(totals > 0)
            guessed, true, lengths = pairs % 256, pairs // 256, totals[pairs]
        yield guessed, true, lengths


def distinct(mask: Mask) -> Pixels:
    """The values of a mask, or its colours as 0xRRGGBB."""
    return np.unique(np.concatenate([np.unique(values) for values, _ in _runs(mask)]))


def translate(mask: Mask, convert: Callable[[Pixels], Pixels], dtype: DTypeLike) -> Pixels:
    """Replace each value or 0xRRGGBB by what `convert` makes of it."""
    if mask.coloured and len(mask.shape) == 1:  # it has one pixel of each run already
        return convert(_numbers(mask, mask.values)).astype(dtype)
    result = np.empty(mask.shape, dtype)
    flat, start = result.reshape(-1), 0
    for values, edges in _runs(mask):
        flat[start : start + edges[-1]] = convert(values).astype(dtype).repeat(np.diff(edges))
        start += edges[-1]
    return result
