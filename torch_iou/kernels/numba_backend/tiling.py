"""Cutting [planes, rows, columns] into numbered pieces of work. Consecutive pieces go down a strip of a plane."""

from __future__ import annotations

from ..arrays import Shape
from .compiling import inlined


@inlined
def piece_count(shape: Shape, height: int, width: int) -> int:
    return shape[0] * -(-shape[1] // height) * -(-shape[2] // width)


@inlined
def piece_at(shape: Shape, height: int, width: int, number: int) -> tuple[int, int, int, int]:
    """Its plane, its top row, its first column and the column after its last."""
    strip, band = divmod(number, (shape[1] + height - 1) // height)
    plane, across = divmod(strip, (shape[2] + width - 1) // width)
    return plane, band * height, across * width, min(across * width + width, shape[2])
