"""What the pixel kernels may write beside the matrix: each image's own counts, and each pixel's codes."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arrays import HostArray
from ..bad_values import EXTREMES
from .compiling import helper, inlined
from .label_blocks import BLOCK, fill, run_ends
from .memory import lowest_bit
from .runs import codes_at


@inlined
def end_piece(counts: HostArray, classes: int, images: Any, number: int, last: int) -> None:
    """After an image's last piece, or a thread's, credit the image with all that the matrix has gained."""
    if images is not None:
        members, start, first_image, pieces = images
        if (number + 1) % pieces == 0 or number + 1 == last:
            width = 3 * classes + len(members)
            row = counts[start + (1 + first_image + number // pieces) * width :]
            _credit(counts[EXTREMES:], classes, members, counts[start : start + width], row)


@helper
def _credit(matrix: HostArray, classes: int, members: HostArray, credited: HostArray, row: HostArray) -> None:
    """`credited` is the sum of all rows so far."""
    for slot in range(len(credited)):
        row[slot] -= credited[slot]
        credited[slot] = 0
    predicted = credited[2 * classes :]
    for true in range(classes):
        cells, support = matrix[true * (classes + 2) :], 0
        for column in range(classes + 2):
            support += cells[column]
        if support:
            credited[true], credited[classes + true] = cells[true], support
            for column in range(classes):
                predicted[column] += cells[column]
            for group in range(len(members)):
                if members[group, true]:
                    right = 0
                    for column in range(classes):
                        right += cells[column] * members[group, column]
                    credited[3 * classes + group] += right
    for slot in range(len(credited)):
        row[slot] += credited[slot]


@inlined
def write_piece(
    codes: HostArray | None, preds: HostArray, target: HostArray, mask: HostArray | None, tables: Any, piece: Any
) -> None:
    """Into `codes` [2, H, W], for one image. Where the target is no class, neither is the prediction."""
    if codes is not None:
        plane, row, start, stop = piece
        sides = codes[0, row, start:stop], codes[1, row, start:stop]
        if mask is None:
            _write_row(sides, preds, target[plane, row, start:stop], None, tables)
        else:
            _write_row(sides, preds, target[plane, row, start:stop], mask[plane, row, start:stop], tables)


@helper
def _write_row(sides: Any, preds: HostArray, target: HostArray, mask: HostArray | None, tables: Any) -> None:
    """Each run fills a whole block, and the next run overwrites what was too much."""
    for start in range(0, len(target), BLOCK):
        begins = (run_ends(preds, start) | run_ends(target, start) | run_ends(mask, start)) << np.uint64(1)
        x = start
        while x < min(start + BLOCK, len(target)):
            row, column = codes_at(preds, target, mask, tables, x)
            fill(sides[0], x, column if row < tables[2] else row)
            fill(sides[1], x, row)
            x = start + lowest_bit(begins)
            begins &= begins - np.uint64(1)
