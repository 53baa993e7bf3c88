"""Box overlaps: one program fills a tile of the result from a column of boxes and a row of boxes."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..box_spec import OverlapRequest
from .launching import Launch, kernel, run
from .shared import XP, geometry


def _tile(columns: int, aligned: bool) -> tuple[int, int]:
    return (256, 1) if aligned else (128, 8) if columns <= 32 else (16, 128)


def box_overlaps(boxes1: Tensor, boxes2: Tensor, request: OverlapRequest) -> Tensor:
    format1, format2, kind, aligned, float32_result = request
    batch, rows, _ = boxes1.shape
    columns = 1 if aligned else boxes2.shape[1]
    result = boxes1.new_empty((batch, rows, columns), dtype=torch.float32 if float32_result else torch.float64)
    tile = _tile(columns, aligned)
    programs = batch * -(-rows // tile[0]) * -(-columns // tile[1])
    arguments = boxes1.contiguous(), boxes2.contiguous(), result, rows, columns, format1, format2, kind, aligned, *tile
    run(result.device, Launch(_fill_overlaps, programs, 4, arguments))
    return result


@triton.jit
def locate_tile(rows: tl.tensor, columns: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tuple:
    """This program's matrix, and its rows and columns in it."""
    program = tl.program_id(0)
    tiles_across, tiles_down = (columns + COLUMNS - 1) // COLUMNS, (rows + ROWS - 1) // ROWS
    image = (program // tiles_across // tiles_down).to(tl.int64)  # offsets pass 2^31 on large results
    row = program // tiles_across % tiles_down * ROWS + tl.arange(0, ROWS)[:, None]
    return image, row, program % tiles_across * COLUMNS + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def _load_box(boxes: tl.tensor, index: tl.tensor, inside: tl.tensor, FORMAT: tl.constexpr) -> tl.tuple:
    first = boxes + 4 * index
    a, b = tl.load(first, inside, other=0), tl.load(first + 1, inside, other=0)
    c, d = tl.load(first + 2, inside, other=0), tl.load(first + 3, inside, other=0)
    return geometry.make_box(XP, a, b, c, d, FORMAT)


@kernel("rows")
def _fill_overlaps(
    boxes1: tl.tensor,
    boxes2: tl.tensor,
    result: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    FORMAT1: tl.constexpr,
    FORMAT2: tl.constexpr,
    KIND: tl.constexpr,
    ALIGNED: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    image, row, column = locate_tile(rows, columns, ROWS, COLUMNS)
    first = _load_box(boxes1, image * rows + row, row < rows, FORMAT1)
    if ALIGNED:
        second = _load_box(boxes2, image * rows + row, row < rows, FORMAT2)
    else:
        second = _load_box(boxes2, image * columns + column, column < columns, FORMAT2)
    angles = geometry.aspect_angle(XP, first, KIND), geometry.aspect_angle(XP, second, KIND)
    overlap = geometry.overlap(XP, first, second, angles[0], angles[1], KIND)
    tl.store(result + (image * rows + row) * columns + column, overlap, (row < rows) & (column < columns))
