"""Overlaps of rotated shapes: one program fills a tile of the result, and skips the formula if no boxes in it meet."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..shape_spec import RotatedRequest, rounding_noise
from .launching import Launch, kernel, run
from .overlaps import locate_tile
from .shared import XP, rotated


def rotated_overlaps(boxes1: Tensor, boxes2: Tensor, request: RotatedRequest) -> Tensor:
    format1, format2, aligned, float32_result, as_area = request
    batch, rows, _ = boxes1.shape
    columns = 1 if aligned else boxes2.shape[1]
    result = boxes1.new_empty((batch, rows, columns), dtype=torch.float32 if float32_result else torch.float64)
    tile = (128, 1) if aligned else (8, 16)  # a pair for each thread, as the formula takes most of its registers
    programs = batch * -(-rows // tile[0]) * -(-columns // tile[1])
    layouts = format1, boxes1.shape[2], format2, boxes2.shape[2]
    constants = *layouts, request.quads, rounding_noise(boxes1.itemsize), as_area, aligned, *tile
    arguments = boxes1.contiguous(), boxes2.contiguous(), result, rows, columns, *constants
    run(result.device, Launch(_fill_rotated, programs, 4, arguments))
    return result


@triton.jit
def _load_shape(
    boxes: tl.tensor,
    index: tl.tensor,
    inside: tl.tensor,
    FORMAT: tl.constexpr,
    WIDTH: tl.constexpr,
    QUADS: tl.constexpr,
) -> tl.tuple:
    numbers = (tl.load(boxes + WIDTH * index, inside, other=0),)
    for column in tl.static_range(1, WIDTH):
        numbers += (tl.load(boxes + WIDTH * index + column, inside, other=0),)  # type: ignore[assignment]
    if QUADS:
        shape = rotated.make_quad(XP, numbers, FORMAT)
        box = rotated.quad_box(XP, shape)
    else:
        shape = rotated.make_rectangle(XP, numbers, FORMAT)
        box = rotated.rectangle_box(XP, shape)
    return shape, box


@kernel("rows", "columns")
def _fill_rotated(
    boxes1: tl.tensor,
    boxes2: tl.tensor,
    result: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    FORMAT1: tl.constexpr,
    WIDTH1: tl.constexpr,
    FORMAT2: tl.constexpr,
    WIDTH2: tl.constexpr,
    QUADS: tl.constexpr,
    NOISE: tl.constexpr,
    AS_AREA: tl.constexpr,
    ALIGNED: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    image, row, column = locate_tile(rows, columns, ROWS, COLUMNS)
    a, box_a = _load_shape(boxes1, image * rows + row, row < rows, FORMAT1, WIDTH1, QUADS)
    if ALIGNED:
        b, box_b = _load_shape(boxes2, image * rows + row, row < rows, FORMAT2, WIDTH2, QUADS)
    else:
        b, box_b = _load_shape(boxes2, image * columns + column, column < columns, FORMAT2, WIDTH2, QUADS)
    shared = tl.zeros((ROWS, COLUMNS), boxes1.dtype.element_ty)
    if tl.max(rotated.boxes_meet(box_a, box_b).to(tl.int32)) > 0:
        shared = rotated.quads_share(XP, a, b) if QUADS else rotated.rectangles_share(XP, a, b)
    overlap = rotated.finish(XP, shared, box_a, box_b, NOISE, AS_AREA)
    tl.store(result + (image * rows + row) * columns + column, overlap, (row < rows) & (column < columns))
