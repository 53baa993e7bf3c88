"""Box overlaps: one program fills a tile of the result from a column of boxes and a row of boxes."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .. import torch_ops
from ..geometry import aspect_angle
from ..layout import CIOU, OverlapRequest
from ..portable.overlaps import split_boxes
from .launching import launch
from .shared import XP, geometry

_TILE = 2048  # pairs: 96 registers a thread on sm_90, where twice as many take 162


def box_overlaps(boxes1: Tensor, boxes2: Tensor, request: OverlapRequest) -> Tensor:
    batch, rows, _ = boxes1.shape
    columns = 1 if request.aligned else boxes2.shape[1]
    result = boxes1.new_empty((batch, rows, columns), dtype=torch.float32 if request.float32_result else torch.float64)
    angles = [  # Triton's interpreter has no arctangent, and this is one for each box, not each pair
        aspect_angle(torch_ops, split_boxes(torch_ops, boxes, box_format), CIOU) if request.kind == CIOU else None
        for boxes, box_format in ((boxes1, request.format1), (boxes2, request.format2))
    ]
    tile_rows, tile_columns = (256, 1) if request.aligned else (128, 8) if columns <= 32 else (_TILE // 128, 128)
    launch(
        _fill,
        batch * -(-rows // tile_rows) * -(-columns // tile_columns),
        boxes1.device,
        boxes1.contiguous(),
        boxes2.contiguous(),
        *angles,
        result,
        rows,
        columns,
        FORMAT1=request.format1,
        FORMAT2=request.format2,
        KIND=request.kind,
        ALIGNED=request.aligned,
        ROWS=tile_rows,
        COLUMNS=tile_columns,
    )
    return result


@triton.jit
def _load_box(
    boxes: tl.tensor, angles: tl.tensor, index: tl.tensor, inside: tl.tensor, FORMAT: tl.constexpr
) -> tl.tuple:
    first = boxes + 4 * index
    a, b = tl.load(first, inside, other=0), tl.load(first + 1, inside, other=0)
    c, d = tl.load(first + 2, inside, other=0), tl.load(first + 3, inside, other=0)
    angle = a
    if angles is not None:
        angle = tl.load(angles + index, inside, other=0)
    return geometry.make_box(XP, a, b, c, d, FORMAT), angle


@triton.jit(do_not_specialize=["rows"])
def _fill(
    boxes1: tl.tensor,
    boxes2: tl.tensor,
    angles1: tl.tensor,
    angles2: tl.tensor,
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
    program = tl.program_id(0)
    tiles_across, tiles_down = (columns + COLUMNS - 1) // COLUMNS, (rows + ROWS - 1) // ROWS
    image = (program // tiles_across // tiles_down).to(tl.int64)  # offsets pass 2^31 on large results
    row = program // tiles_across % tiles_down * ROWS + tl.arange(0, ROWS)[:, None]
    column = program % tiles_across * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    first, first_angle = _load_box(boxes1, angles1, image * rows + row, row < rows, FORMAT1)
    if ALIGNED:
        second, second_angle = _load_box(boxes2, angles2, image * rows + row, row < rows, FORMAT2)
    else:
        second, second_angle = _load_box(boxes2, angles2, image * columns + column, column < columns, FORMAT2)
    overlap = geometry.overlap(XP, first, second, first_angle, second_angle, KIND)
    tl.store(result + (image * rows + row) * columns + column, overlap, (row < rows) & (column < columns))
