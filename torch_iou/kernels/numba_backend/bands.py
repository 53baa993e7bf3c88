"""Counting the pixels near the edges of classes, with a bit for each pixel. One band serves all classes.

A plane of bits has its rows end to end, and is widened by doubling shifts. What spills from one row into the next
lands within the band at the image's edge.
"""

from __future__ import annotations

import numpy as np

from ..arrays import HostArray, Shape
from .compiling import helper, inlined, kernel
from .label_blocks import BLOCK, differs
from .memory import count_bits, element, lowest_bit

_MARGIN = 128  # words after a plane: each shift spoils one more of them
_ONE = np.uint64(1)
_ALL = np.uint64(2**BLOCK - 1)


class BandCounter:
    """The buffers for images of one size. The caller writes each image's `codes`."""

    def __init__(self, shape: Shape, classes: int, band_width: int) -> None:
        height, self._columns = shape
        self._band_width = min(band_width, min(shape) // 2 + 1)  # from here on, all is band
        words = -(-self._columns // BLOCK)
        dtype = np.uint8 if classes + 2 <= 255 else np.uint16
        self.codes = np.empty((2, height, (words + 1) * BLOCK), dtype)
        self.codes[:, :, self._columns :] = np.iinfo(dtype).max  # unlike any code, so the image's edge is a change
        self._planes = np.empty((5, height * words + 3 * (self._band_width // BLOCK) + _MARGIN), np.uint64)

    def count(self, totals: HostArray) -> None:
        """Add to [3 * C]: each class's pixels in both bands, in the target's, and in the prediction's."""
        _count_bands(totals, self.codes, self._columns, self._band_width, self._planes)


@kernel
def _count_bands(totals: HostArray, codes: HostArray, columns: int, width: int, planes: HostArray) -> None:
    height, words, classes = codes.shape[1], codes.shape[2] // BLOCK - 1, len(totals) // 3
    changes = planes[0]  # where either side differs from the pixel to its right
    changes[:] = 0
    for side in range(2):
        _find_band(codes[side], columns, width, changes, planes[1], planes[3 + side], planes[2])
    guessed_band, true_band = planes[3], planes[4]
    for y in range(height):
        is_inner = width <= y < height - width
        for word in range(words):
            in_guessed = in_true = _ALL
            if is_inner:
                in_guessed, in_true = guessed_band[(y - width) * words + word], true_band[(y - width) * words + word]
            left = (in_guessed | in_true) & (_ALL >> np.uint64(max(0, (word + 1) * BLOCK - columns)))
            while left:
                first = lowest_bit(left)
                ends = changes[y * words + word] & (_ALL << np.uint64(first))
                run = left & (ends ^ (ends - _ONE))
                left ^= run
                guessed, true = (
                    element(codes, (0, y, word * BLOCK + first)),
                    element(codes, (1, y, word * BLOCK + first)),
                )
                if true < classes:
                    totals[np.uint64(true)] += count_bits(run & in_true & in_guessed) * (true == guessed)
                    totals[np.uint64(classes + true)] += count_bits(run & in_true)
                if guessed < classes:
                    totals[np.uint64(2 * classes + guessed)] += count_bits(run & in_guessed)


@helper
def _find_band(
    codes: HostArray, columns: int, width: int, changes: HostArray, down: HostArray, bits: HostArray, spare: HostArray
) -> None:
    """Into `bits`, from row `width` on. A square is uniform if each of its rows is, and its middle column."""
    height, words = codes.shape[0], codes.shape[1] // BLOCK - 1
    lead = width // BLOCK + 1  # words, which stand for the first row's left edge
    bits[:lead] = _ALL
    bits[lead + height * words :] = _ALL
    for y in range(height):
        row, below = codes[y], codes[min(y + 1, height - 1)]
        for word in range(words):
            at = np.uint64(y * words + word)
            across = differs(row, word * BLOCK, row, word * BLOCK + 1)
            changes[at] |= across
            down[at] = differs(row, word * BLOCK, below, word * BLOCK)
            bits[at + np.uint64(lead)] = across
        bits[lead + (y + 1) * words - 1] |= _ALL << np.uint64((columns - 1) % BLOCK)  # the next row's left edge
    _any_of_next(bits, spare, 1, 2 * width)
    _or_shifted(bits, bits, words * BLOCK, spare)  # a row and the next
    _or_shifted(down, spare, lead * BLOCK - width, bits)
    _any_of_next(bits, spare, words * BLOCK, 2 * width)


@inlined
def _any_of_next(bits: HostArray, spare: HostArray, stride: int, length: int) -> None:
    """For each window of so many bits, `stride` apart."""
    covered = 1
    while covered < length:
        for source, result in ((bits, spare), (spare, bits)):
            step = min(covered, length - covered)
            _or_shifted(source, source, step * stride, result)
            covered += step


@helper
def _or_shifted(kept: HostArray, bits: HostArray, shift: int, result: HostArray) -> None:
    """Bit i is bit i of `kept`, or bit `i + shift` of `bits`. Past the end, all are set."""
    low, high, rest = bits[shift // BLOCK :], bits[shift // BLOCK + 1 :], np.uint64(shift % BLOCK)
    for word in range(len(high)):
        result[word] = kept[word] | low[word] >> rest | high[word] << _ONE << (np.uint64(BLOCK - 1) - rest)
    result[len(high) :] = _ALL
