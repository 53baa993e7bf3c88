"""Counting one row of label pairs, 64 pixels at a time, by whichever method suits each block."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arrays import HostArray
from ..bad_values import BAD_PRED_LABEL, BAD_TARGET_LABEL, EXTREMES
from .compiling import helper, inlined
from .extremes import note_extremes
from .label_blocks import BLOCK, above, run_ends, same_as, span_cells, zeros_and_ones
from .memory import count_bits, element, look_ahead, lowest_bit, scratch, whole_number

PIECE = 4096  # pixels: their runs, labels and best scores stay in the first-level cache
_ONE = np.uint64(1)
_ALL = np.uint64(2**BLOCK - 1)
_MANY_RUNS = 24  # in a block: from here on, looking up each run is the slower way


@inlined
def _codes(preds: HostArray, target: HostArray, mask: HostArray | None, tables: Any, x: int) -> tuple[int, int]:
    row, column = look_up(element(target, x), tables[1]), look_up(element(preds, x), tables[0])
    if mask is not None:
        row = row if element(mask, x) else tables[2]
    return row, column


@inlined
def look_up(value: Any, lookup: Any) -> Any:
    table, low = lookup[0], lookup[1]
    return element(table, min(np.uint64(whole_number(value) - low), np.uint64(len(table) - 1)))


@inlined
def _add(
    counts: HostArray, preds: HostArray, target: HostArray, mask: HostArray | None, tables: Any, x: int, amount: int
) -> int:
    """Count `amount` pixels like pixel x. The result is negative if either code is "unknown"."""
    row, column = _codes(preds, target, mask, tables, x)
    counts[np.uint64(EXTREMES + row * (tables[2] + 2) + column)] += amount
    return tables[2] - max(row, column)


@helper
def count_row(counts: HostArray, preds: HostArray, target: HostArray, mask: HostArray | None, tables: Any) -> None:
    """Real masks are long runs, and only the last pixel of each is looked up. A row has at most `PIECE` pixels."""
    lists = scratch(3, PIECE, np.uint32)
    ends, cells, lengths = lists[0], lists[1], lists[2]
    unknown = 0
    start = 0
    while start < len(target):
        # Listing the runs first leaves both loops with branches that the CPU can predict.
        previous, runs = start - 1, 0
        while start < len(target):
            look_ahead(preds, start, BLOCK)
            look_ahead(target, start, BLOCK)
            bits = run_ends(preds, start) | run_ends(target, start) | run_ends(mask, start)
            bits |= _ONE << np.uint64(min(BLOCK, len(target) - start) - 1)  # lanes past the row all read 0
            found = count_bits(bits)
            if found > _MANY_RUNS and start + BLOCK <= len(target):
                break
            for batch in range(runs, runs + found, 8):
                for slot in range(8):  # spare entries are overwritten or never read
                    ends[np.uint64(batch + slot)] = start + lowest_bit(bits)
                    bits &= bits - _ONE
            runs += found
            start += BLOCK
        for run in range(runs):  # apart from the adding, since some CPUs let no load pass a store of unknown address
            end = element(ends, run)
            row, column = _codes(preds, target, mask, tables, end)
            cells[run], lengths[run] = EXTREMES + row * (tables[2] + 2) + column, end - previous
            unknown |= tables[2] - max(row, column)
            previous = end
        for run in range(runs):
            counts[cells[run]] += lengths[run]
        if start < len(target):
            stop = min(start + 4 * BLOCK, len(target) // BLOCK * BLOCK)  # noise seldom ends with the block
            unknown |= _count_noise(counts, preds, target, mask, tables, start, stop)
            start = stop
    if unknown < 0:
        _note_unknown(counts, preds, target, mask, tables)


@helper
def _count_noise(
    counts: HostArray, preds: HostArray, target: HostArray, mask: HostArray | None, tables: Any, first: int, stop: int
) -> int:
    cells = scratch(1, BLOCK, np.uint32)[0]
    matrix = counts[EXTREMES:]
    unknown = 0
    for start in range(first, stop, BLOCK):
        look_ahead(preds, start, BLOCK)
        look_ahead(target, start, BLOCK)
        left = _ALL
        if tables[2] <= 2:  # few different pairs: adding to one cell again and again would stall on it
            while left:
                x = start + lowest_bit(left)
                group = same_as(preds, start, x) & same_as(target, start, x) & same_as(mask, start, x)
                unknown |= _add(counts, preds, target, mask, tables, x, count_bits(group))
                left &= ~group
            continue
        left = span_cells(preds, target, mask, start, tables, cells)
        for lane in range(BLOCK):
            matrix[cells[lane]] += 1
        matrix[0] -= count_bits(left)
        while left:
            unknown |= _add(counts, preds, target, mask, tables, start + lowest_bit(left), 1)
            left &= left - _ONE
    return unknown


@helper
def _note_unknown(counts: HostArray, preds: HostArray, target: HostArray, mask: HostArray | None, tables: Any) -> None:
    for x in range(len(target)):
        row, column = _codes(preds, target, mask, tables, x)
        if row > tables[2]:
            note_extremes(counts, BAD_TARGET_LABEL, float(element(target, x)))
        elif row < tables[2] < column:
            note_extremes(counts, BAD_PRED_LABEL, float(element(preds, x)))


@helper
def count_binary(counts: HostArray, scores: HostArray, threshold: float, target: HostArray, tables: Any) -> bool:
    """Count a row of thresholded scores, unless it holds a NaN or a target other than 0 and 1."""
    both = guessed = true = 0
    for start in range(0, len(target), BLOCK):
        look_ahead(scores, start, BLOCK)
        look_ahead(target, start, BLOCK)
        (high, nan), (zeros, ones) = above(scores, start, threshold), zeros_and_ones(target, start)
        if nan | ~(zeros | ones):
            return False
        high &= _ALL >> np.uint64(max(0, start + BLOCK - len(target)))
        both, guessed, true = both + count_bits(high & ones), guessed + count_bits(high), true + count_bits(ones)
    rows, columns = (look_up(0, tables[1]), look_up(1, tables[1])), (look_up(0, tables[0]), look_up(1, tables[0]))
    if max(rows[0], rows[1], columns[0], columns[1]) > tables[2]:
        return False
    amounts = len(target) - guessed - true + both, guessed - both, true - both, both
    for cell in range(4):
        counts[EXTREMES + rows[cell >> 1] * (tables[2] + 2) + columns[cell & 1]] += amounts[cell]
    return True


@inlined
def count_piece(
    counts: HostArray, preds: HostArray, target: HostArray, mask: HostArray | None, tables: Any, piece: Any
) -> None:
    """Count 1-D `preds` against a piece of a row of the 3-D target."""
    plane, row, start, stop = piece
    if mask is None:
        count_row(counts, preds, target[plane, row, start:stop], None, tables)
    else:
        count_row(counts, preds, target[plane, row, start:stop], mask[plane, row, start:stop], tables)
