"""Each image's own counts, as the pixel kernels find them: from what the matrix gains meanwhile."""

from __future__ import annotations

from typing import Any

from ..arrays import HostArray
from ..bad_values import EXTREMES
from .compiling import helper, inlined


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
