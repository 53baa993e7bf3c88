"""Writing each pixel's predicted and true code, 64 at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arrays import HostArray
from .compiling import helper, inlined
from .label_blocks import BLOCK, fill_where, same_as, span_codes, zeros_and_ones
from .memory import element, lowest_bit
from .runs import look_up

_ALL = np.uint64(2**BLOCK - 1)


@inlined
def write_piece(
    codes: HostArray | None, preds: HostArray, target: HostArray, mask: HostArray | None, tables: Any, piece: Any
) -> None:
    """Into one image's `codes` [2, H, W], whose rows end in a spare block."""
    if codes is not None:
        plane, row, start, stop = piece
        end = stop + BLOCK * (stop == target.shape[2])
        guessed, true = codes[0, row, start:end], codes[1, row, start:end]
        if mask is None:
            _write_row(guessed, true, preds, target[plane, row, start:stop], None, tables)
        else:
            _write_row(guessed, true, preds, target[plane, row, start:stop], mask[plane, row, start:stop], tables)


@helper
def _write_row(
    guessed: HostArray, true: HostArray, preds: HostArray, target: HostArray, mask: HostArray | None, tables: Any
) -> None:
    """Where the target is no class, neither is the prediction."""
    for start in range(0, len(target), BLOCK):
        _write_block(guessed, preds, start, tables[0], tables[2])
        void = _write_block(true, target, start, tables[1], tables[2])
        if mask is not None:
            void |= zeros_and_ones(mask, start)[0]
            fill_where(true, start, tables[2], void)
        if void:
            fill_where(guessed, start, tables[2], void)


@inlined
def _write_block(codes: HostArray, values: HostArray, start: int, lookup: Any, classes: int) -> np.uint64:
    """Return which are no class. Values outside the span are looked up, once for all that are equal."""
    void = left = span_codes(values, start, lookup, classes, codes) & (
        _ALL >> np.uint64(max(0, start + BLOCK - len(values)))
    )
    while left:
        x = start + lowest_bit(left)
        group, code = same_as(values, start, x), look_up(element(values, x), lookup)
        if code < classes:
            fill_where(codes, start, code, group)
            void &= ~group
        left &= ~group
    return void
