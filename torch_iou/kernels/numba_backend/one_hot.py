"""From one-hot channels to labels, 64 pixels at a time."""

from __future__ import annotations

import numpy as np

from ..arrays import FLOAT16, HostArray
from ..pixel_spec import NO_CHANNEL, NOT_BINARY, SEVERAL_CHANNELS
from ..threads import share_out, thread_limit
from .compiling import inlined, kernel
from .label_blocks import BLOCK, fill_where, zeros_and_ones
from .memory import element, look_ahead, lowest_bit, scratch
from .runs import PIECE
from .tiling import piece_at

_BLOCKS = PIECE // BLOCK
_BYTES_PER_THREAD = 1 << 21


def hot_channels(values: HostArray, ignored: tuple[int, ...]) -> HostArray:
    values = values.view(FLOAT16) if values.dtype.char == "e" else values
    labels, voids = np.empty((len(values), values.shape[2]), np.int16), np.array(ignored, np.float64)
    # Where a pixel's channels lie side by side, a narrow piece stays in cache for them all.
    width = PIECE if values.strides[2] == values.itemsize else 2 * BLOCK
    pieces = len(labels) * -(-values.shape[2] // width)
    threads = min(thread_limit(), values.nbytes // _BYTES_PER_THREAD)
    share_out(lambda _, first, last: _hot_channels(values, voids, labels, width, first, last), pieces, threads)
    return labels


@kernel
def _hot_channels(values: HostArray, ignored: HostArray, labels: HostArray, width: int, first: int, last: int) -> None:
    bits = scratch(4, _BLOCKS, np.uint64)
    seen, several = bits[0], bits[1]
    odd, void = bits[2], bits[3]
    for number in range(first, last):
        image, _, start, stop = piece_at((len(labels), 1, labels.shape[1]), 1, width, number)
        found = labels[image, start:stop]
        bits[:, : width // BLOCK] = 0
        for channel in range(values.shape[1]):
            row = values[image, channel, start:stop]
            for block in range((len(row) + BLOCK - 1) // BLOCK):
                look_ahead(row, block * BLOCK, BLOCK)
                zeros, ones = zeros_and_ones(row, block * BLOCK)
                if ones:
                    fill_where(found, block * BLOCK, channel, ones)
                    several[block] |= seen[block] & ones
                    seen[block] |= ones
                others = ~(zeros | ones)
                if others:
                    odd[block] |= others
                    if len(ignored):
                        void[block] |= _ignored_among(row, block * BLOCK, others & ~void[block], ignored)
        for block in range((len(found) + BLOCK - 1) // BLOCK):
            if several[block] | odd[block]:
                fill_where(found, block * BLOCK, SEVERAL_CHANNELS, several[block])
                fill_where(found, block * BLOCK, NOT_BINARY, odd[block])
            fill_where(found, block * BLOCK, NO_CHANNEL, void[block] | ~(seen[block] | odd[block]))


@inlined
def _ignored_among(row: HostArray, start: int, left: np.uint64, ignored: HostArray) -> np.uint64:
    found = np.uint64(0)
    while left:
        rest = left & (left - np.uint64(1))
        for value in ignored:
            if element(row, start + lowest_bit(left)) == value:
                found |= left ^ rest
        left = rest
    return found
