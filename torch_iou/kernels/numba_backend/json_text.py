"""From JSON of a known form straight to arrays. Whatever departs from the form gives None, and is left to a parser."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy import uint64

from ..arrays import Floats, HostArray, Integers
from ..shape_spec import NUMBER_MARK, STRING_MARK
from .compiling import helper, inlined, kernel
from .label_blocks import BLOCK, differs
from .memory import lowest_bit

_SPACE, _COMMA, _OPEN, _CLOSE, _PLUS, _MINUS, _POINT, _ZERO, _E = b" ,[]+-.0e"
_QUOTES, _BACKSLASHES = (np.full(BLOCK, ord(char), np.uint8) for char in '"\\')
_FULL, _MOST_DECIMALS = 10**17, 200  # int64 has room for one more digit, and no product below underflows
_TENS = np.array([float(10**power) for power in range(23)])  # those that are exact


def _in_two_floats(divisor: int) -> tuple[float, float]:
    """1 / divisor, and what that rounding left out."""
    above, below = (1 / divisor).as_integer_ratio()
    return above / below, (below - above * divisor) / (below * divisor)


_TENTHS = np.array([_in_two_floats(10**power) for power in range(_MOST_DECIMALS + 1)])


@inlined
def _char(text: HostArray, at: int) -> Any:
    return np.int64(text[uint64(at)]) if at < len(text) else 0


@inlined
def _read_digits(text: HostArray, at: int, value: int) -> tuple[int, int]:
    """Append them to `value`, and stop early before it overflows."""
    while uint64(_char(text, at) - _ZERO) < 10 and value < _FULL:
        value, at = 10 * value + _char(text, at) - _ZERO, at + 1
    return value, at


@inlined
def _halves(value: float) -> tuple[float, float]:
    """Of 26 bits each, so that their products are exact."""
    scaled = value * (2.0**27 + 1)
    high = scaled - (scaled - value)
    return high, value - high


@helper
def _nearest_float(digits: int, decimals: int) -> float:
    """digits / 10^decimals, from a product of about 100 bits. NaN if that is too near a tie to round."""
    whole, tenth = float(digits), _TENTHS[decimals, 0]
    (a, b), (c, d), product = _halves(whole), _halves(tenth), whole * tenth
    rest = a * c - product + a * d + b * c + b * d + (whole * _TENTHS[decimals, 1] + (digits - int(whole)) * tenth)
    doubt = product * 2.0**-90
    return product + rest if product + (rest - doubt) == product + (rest + doubt) else math.nan


@inlined
def _read_number(text: HostArray, at: int) -> tuple[float, int]:
    """The float that a parser would give, or NaN, and where the number ends."""
    negative = _char(text, at) == _MINUS
    first = at + negative
    digits, at = _read_digits(text, first, 0)
    sound, decimals = at == first + 1 or (at > first and _char(text, first) != _ZERO), 0
    if _char(text, at) == _POINT:
        digits, stop = _read_digits(text, at + 1, digits)
        decimals, at = stop - at - 1, stop
        sound &= decimals > 0
    if _char(text, at) | 32 == _E:
        sign = _char(text, at + 1)
        first = at + 1 + (sign in (_PLUS, _MINUS))
        power, at = _read_digits(text, first, 0)
        decimals += power if sign == _MINUS else -power
        sound &= at > first
    if not sound or not 0 <= decimals <= _MOST_DECIMALS or uint64(_char(text, at) - _ZERO) < 10:
        return math.nan, at
    if digits < 2**53 and decimals < len(_TENS):
        value = digits / _TENS[uint64(decimals)]
    else:  # an integer this large may be an id, which must not be rounded
        value = _nearest_float(digits, decimals) if decimals else math.nan
    return -value if negative else value, at


@inlined
def _read_string(text: HostArray, at: int) -> tuple[int, int]:
    """Halve its double backslashes in place. Return where it then ends and where its quote is, or -1."""
    written = at
    while at < len(text):
        plain = lowest_bit(~(differs(text, at, _QUOTES, 0) & differs(text, at, _BACKSLASHES, 0)))
        if written < at:
            for step in range(min(plain, len(text) - at)):
                text[uint64(written + step)] = text[uint64(at + step)]
        at, written = at + plain, written + plain
        if plain < BLOCK:
            if text[at] == _QUOTES[0]:
                return written, at
            if _char(text, at + 1) != text[at]:
                break
            text[written], at, written = text[at], at + 2, written + 1
    return -1, -1


@inlined
def _repeats(text: HostArray, start: int, stop: int, before: Floats) -> bool:
    """Whether a string equals the one from `before[0]` up to `before[1]`."""
    other = int(before[0])
    if stop - start != before[1] - other:
        return False
    while start < stop and text[uint64(start)] == text[uint64(other)]:
        start, other = start + 1, other + 1
    return start == stop


def scan_entries(text: HostArray, start: int, layout: bytes, gap: int) -> Floats | None:
    width = layout.count(NUMBER_MARK) + 2 * layout.count(STRING_MARK)
    cells = np.empty(((len(text) - start) // (len(layout) - layout.count(STRING_MARK)) + 2, width))
    padded = np.frombuffer(layout + bytes(BLOCK), np.uint8)
    rows = _scan_entries(text, start, padded, gap, cells)
    return cells[:rows] if rows > 0 else None


@kernel
def _scan_entries(text: HostArray, at: int, layout: HostArray, place: int, cells: Floats) -> int:
    end, row, column = len(layout) - BLOCK, 0, 0
    while at < len(text) and row < len(cells):
        same = min(lowest_bit(differs(text, at, layout, place)), end - place)
        at, place = at + same, place + same
        if place == end:
            if column < cells.shape[1]:  # the text held a mark
                return -1
            row, column, place = row + 1, 0, 0
        elif layout[place] == NUMBER_MARK:
            value, at = _read_number(text, at)
            if math.isnan(value):
                return -1
            cells[row, column], column, place = value, column + 1, place + 1
        elif layout[place] == STRING_MARK:
            start, (stop, at) = at, _read_string(text, at)
            if at < 0:
                return -1
            if row and _repeats(text, start, stop, cells[row - 1, column:]):
                start, stop = int(cells[row - 1, column]), int(cells[row - 1, column + 1])
            cells[row, column], cells[row, column + 1], column, place = start, stop, column + 2, place + 1
        elif same < BLOCK:
            return -1
    return row if at == len(text) and place == 0 else -1


def scan_polygons(text: HostArray) -> tuple[Floats, Integers, Integers] | None:
    numbers, rings, starts = np.empty(len(text) // 2), *np.empty((2, len(text) // 2 + 1), np.int64)
    masks = _scan_polygons(text, numbers, rings, starts)
    return (numbers[: rings[starts[masks]]], rings[: starts[masks] + 1], starts[: masks + 1]) if masks >= 0 else None


@kernel
def _scan_polygons(text: HostArray, numbers: Floats, rings: Integers, starts: Integers) -> int:
    at = depth = count = ring = mask = rings[0] = starts[0] = 0
    while at < len(text):
        char, at = text[uint64(at)], at + 1
        if char == _OPEN and depth < 2:
            depth += 1
        elif char == _CLOSE and depth == 2:
            rings[ring + 1], ring, depth = count, ring + 1, 1
        elif char == _CLOSE and depth == 1:
            starts[mask + 1], mask, depth = ring, mask + 1, 0
        elif char > _SPACE and char != _COMMA:
            value, at = _read_number(text, at - 1)
            if depth < 2 or math.isnan(value):
                return -1
            numbers[count], count = value, count + 1
    return mask
