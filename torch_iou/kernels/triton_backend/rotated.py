"""Overlaps of rotated shapes: one program fills a tile of the result, and skips the formula if no boxes in it meet."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..shape_spec import QUAD, RotatedRequest, rounding_noise
from .launching import Launch, kernel, run
from .overlaps import locate_tile
from .shared import XP, rotated


def rotated_overlaps(shapes1: Tensor, shapes2: Tensor, request: RotatedRequest) -> Tensor:
    aligned, float32_result, as_area = request
    batch, rows, numbers = shapes1.shape
    columns = 1 if aligned else shapes2.shape[1]
    result = shapes1.new_empty((batch, rows, columns), dtype=torch.float32 if float32_result else torch.float64)
    tile = (128, 1) if aligned else (8, 16)  # a pair for each thread, as the formula takes most of its registers
    programs = batch * -(-rows // tile[0]) * -(-columns // tile[1])
    constants = numbers == QUAD, rounding_noise(shapes1.itemsize), as_area, aligned, *tile
    arguments = shapes1.contiguous(), shapes2.contiguous(), result, rows, columns, *constants
    run(result.device, Launch(_fill_rotated, programs, 4, arguments))
    return result


@triton.jit
def _load_pair(first: tl.tensor, inside: tl.tensor) -> tl.tuple:
    return tl.load(first, inside, other=0), tl.load(first + 1, inside, other=0)


@triton.jit
def _load_shape(shapes: tl.tensor, index: tl.tensor, inside: tl.tensor, QUADS: tl.constexpr) -> tl.tuple:
    first = shapes + (8 if QUADS else 6) * index
    numbers = _load_pair(first, inside) + _load_pair(first + 2, inside) + _load_pair(first + 4, inside)
    if QUADS:
        corners = numbers + _load_pair(first + 6, inside)
        return corners, rotated.quad_box(XP, corners)
    else:
        return numbers, rotated.rectangle_box(XP, numbers)


@kernel("rows", "columns")
def _fill_rotated(
    shapes1: tl.tensor,
    shapes2: tl.tensor,
    result: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    QUADS: tl.constexpr,
    NOISE: tl.constexpr,
    AS_AREA: tl.constexpr,
    ALIGNED: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    image, row, column = locate_tile(rows, columns, ROWS, COLUMNS)
    a, box_a = _load_shape(shapes1, image * rows + row, row < rows, QUADS)
    if ALIGNED:
        b, box_b = _load_shape(shapes2, image * rows + row, row < rows, QUADS)
    else:
        b, box_b = _load_shape(shapes2, image * columns + column, column < columns, QUADS)
    shared = tl.zeros((ROWS, COLUMNS), shapes1.dtype.element_ty)
    if tl.max(rotated.boxes_meet(box_a, box_b).to(tl.int32)) > 0:
        shared = rotated.quads_share(XP, a, b) if QUADS else rotated.rectangles_share(XP, a, b)
    overlap = rotated.finish(XP, shared, box_a, box_b, NOISE, AS_AREA)
    tl.store(result + (image * rows + row) * columns + column, overlap, (row < rows) & (column < columns))
