"""Finding the pixels far from the edges of classes, with a bit for each pixel. One band serves all classes.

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


class Interiors:
    """The buffers for images of one size. The caller writes each image's `codes`."""

    def __init__(self, shape: Shape, classes: int, band_width: int) -> None:
        height, self._columns = shape
        self._band_width = min(band_width, min(shape) // 2 + 1)  # from here on, all is band
        words = -(-self._columns // BLOCK)
        dtype = np.uint8 if classes + 2 <= 256 else np.uint16
        self.codes = np.empty((2, height, (words + 1) * BLOCK), dtype)
        self._planes = np.empty((4, height * words + 3 * (self._band_width // BLOCK) + _MARGIN), np.uint64)

    def subtract(self, totals: HostArray) -> None:
        """Take from [3 * C] each class's right pixels that lie outside either band, and each side's outside its own."""
        _subtract_interiors(totals, self.codes, self._columns, self._band_width, self._planes)


@kernel
def _subtract_interiors(totals: HostArray, codes: HostArray, columns: int, width: int, planes: HostArray) -> None:
    """Interiors have far fewer runs than bands, since both sides' ragged edges lie in the bands."""
    height, words, classes = codes.shape[1], codes.shape[2] // BLOCK - 1, len(totals) // 3
    for side in range(2):
        _find_band(codes[side], columns, width, planes[2], planes[side], planes[3])
    for y in range(width, height - width):
        guessed, true = codes[0, y], codes[1, y]
        for word in range(words):
            at = np.uint64((y - width) * words + word)
            inside_guessed, inside_true = ~planes[0, at], ~planes[1, at]
            if inside_guessed | inside_true:
                agree = ~differs(guessed, word * BLOCK, true, word * BLOCK)
                _subtract_runs(totals, classes, true, word * BLOCK, inside_true, agree, classes)
                _subtract_runs(
                    totals, classes, guessed, word * BLOCK, inside_guessed, agree & ~inside_true, 2 * classes
                )


@inlined
def _subtract_runs(
    totals: HostArray, classes: int, codes: HostArray, start: int, inside: np.uint64, right: np.uint64, side: int
) -> None:
    """Neighbours in an interior are of one class."""
    while inside:
        code = element(codes, start + lowest_bit(inside))
        rest = inside & ((inside | (inside - _ONE)) + _ONE)
        if code < classes:
            totals[np.uint64(code)] -= count_bits((inside ^ rest) & right)
            totals[np.uint64(side + code)] -= count_bits(inside ^ rest)
        inside = rest


@helper
def _find_band(codes: HostArray, columns: int, width: int, down: HostArray, bits: HostArray, spare: HostArray) -> None:
    """Into `bits`, from row `width` on. A square is uniform if each of its rows is, and its middle column."""
    height, words = codes.shape[0], codes.shape[1] // BLOCK - 1
    lead = width // BLOCK + 1  # words, which stand for the first row's left edge
    bits[:lead] = _ALL
    bits[lead + height * words :] = _ALL
    for y in range(height):
        row, below = codes[y], codes[min(y + 1, height - 1)]
        for word in range(words):
            at = np.uint64(y * words + word)
            down[at] = differs(row, word * BLOCK, below, word * BLOCK)
            bits[at + np.uint64(lead)] = differs(row, word * BLOCK, row, word * BLOCK + 1)
        bits[lead + (y + 1) * words - 1] |= _ALL << np.uint64((columns - 1) % BLOCK)  # the edges of two rows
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
