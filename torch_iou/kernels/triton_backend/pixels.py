"""Counting pixels: one program reads a tile of a [batch, depth, height, width] target, and predicts its pixels."""

import itertools
import math
from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from ..axes import Shape, channels_last, fold_axes
from ..layout import LabelTables, Reading
from ..portable.resizing import source_step
from .counting import count_tile, look_up
from .launching import launch
from .ops import widen
from .scores import linear_taps, nearest_source, predict_bilinear, predict_interleaved, predict_planes
from .shared import layout


def count_pixels(
    counts: Tensor, preds: Tensor, target: Tensor, mask: Tensor | None, tables: LabelTables, reading: Reading
) -> None:
    # Only sizes and strides are worked out here: a view would cost the host more than the kernel costs the GPU.
    first = 2 if reading.scores else 1
    sources: Shape = preds.shape[:1] + preds.shape[first:]
    strides = [
        preds.stride()[:1] + preds.stride()[first:],
        target.stride(),
        (target if mask is None else mask).stride(),
    ]
    if reading.resize:
        gap = 4 - target.ndim
        shape, sources = ((sizes[0], *(1,) * gap, *sizes[1:]) for sizes in (target.shape, sources))
        strides = [(steps[0], *(0,) * gap, *steps[1:]) for steps in strides]
    else:
        order, shape, folded = fold_axes(target.shape, tuple(strides), 4)
        if len(shape) > 4:
            preds = preds.permute(channels_last(order) if reading.scores else order)
            preds = preds.reshape(*shape, *preds.shape[target.ndim :])
            target = target.permute(order).reshape(shape)
            mask = None if mask is None else mask.permute(order).reshape(shape)
            for index in itertools.product(*map(range, shape[:-4])):
                predicted = preds[index].movedim(-1, 1) if reading.scores else preds[index]
                count_pixels(counts, predicted, target[index], None if mask is None else mask[index], tables, reading)
            return
        sources, strides = (1, 1, 1, 1), list(folded)

    channels = preds.shape[1] if reading.scores else 0
    interleaved = channels >= 8 and preds.stride(1) == 1 and reading.resize != "bilinear"
    tile = 256 if interleaved else 512 if reading.scores else 1024
    rows, width = math.prod(shape[:3]), shape[3]
    columns = tile if rows == 1 or width >= 8 * tile else 128
    steps = [
        source_step(*sizes, reading.align_corners) if reading.resize else 0.0
        for sizes in zip(sources[1:], shape[1:], strict=True)
    ]
    launch(
        _count,
        -(-rows // (tile // columns)) * -(-width // columns),
        target.device,
        counts,
        preds,
        target,
        mask,
        tables.preds.table,
        tables.target.table,
        rows,
        *shape[1:],
        *sources[1:],
        *steps,
        *strides,
        preds.stride(1) if reading.scores else 0,
        COPIES=counts.shape[0],
        CLASSES=tables.num_classes,
        PRED_LOOKUP=_constants(tables.preds),
        TARGET_LOOKUP=_constants(tables.target),
        CHANNELS=channels,
        INTERLEAVED=interleaved,
        THRESHOLD=reading.threshold,
        RESIZE=reading.resize,
        ALIGN_CORNERS=reading.align_corners,
        ROWS=tile // columns,
        COLUMNS=columns,
    )


def _constants(lookup: Any) -> tuple[int, ...]:
    return lookup.table.shape[0], *lookup[1:]


@triton.jit
def _row_offset(strides: tl.tuple, image: tl.tensor, z: tl.tensor, y: tl.tensor) -> tl.tensor:
    return image * strides[0] + z * strides[1] + y * strides[2]


@triton.jit(do_not_specialize=["rows", "source_depth", "source_height", "source_width"])
def _count(
    counts: tl.tensor,
    preds: tl.tensor,
    target: tl.tensor,
    mask: tl.tensor,
    pred_table: tl.tensor,
    target_table: tl.tensor,
    rows: tl.tensor,
    depth: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    source_depth: tl.tensor,
    source_height: tl.tensor,
    source_width: tl.tensor,
    depth_step: tl.tensor,
    height_step: tl.tensor,
    width_step: tl.tensor,
    pred_strides: tl.tuple,
    target_strides: tl.tuple,
    mask_strides: tl.tuple,
    channel_stride: tl.tensor,
    COPIES: tl.constexpr,
    CLASSES: tl.constexpr,
    PRED_LOOKUP: tl.constexpr,
    TARGET_LOOKUP: tl.constexpr,
    CHANNELS: tl.constexpr,
    INTERLEAVED: tl.constexpr,
    THRESHOLD: tl.constexpr,
    RESIZE: tl.constexpr,
    ALIGN_CORNERS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    program = tl.program_id(0).to(tl.int64)  # offsets pass 2^31 on large inputs
    tiles_across = (tl.cast(width, tl.int64) + COLUMNS - 1) // COLUMNS
    row = program // tiles_across * ROWS + tl.arange(0, ROWS)[:, None]
    x = program % tiles_across * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    inside = (row < rows) & (x < width)
    row = tl.minimum(row, rows - 1)
    image, z, y = row // height // depth, row // height % depth, row % height

    true = widen(tl.load(target + _row_offset(target_strides, image, z, y) + x * target_strides[3], inside, other=0))
    if RESIZE == "bilinear":
        above, below, down = linear_taps(y, height_step, source_height, ALIGN_CORNERS)
        left, right, across = linear_taps(x, width_step, source_width, ALIGN_CORNERS)
        upper, lower = (
            preds + _row_offset(pred_strides, image, z, above),
            preds + _row_offset(pred_strides, image, z, below),
        )
        left, right = left * pred_strides[3], right * pred_strides[3]
        predicted = predict_bilinear(upper, lower, down, left, right, across, channel_stride, CHANNELS, THRESHOLD)
    else:
        if RESIZE == "nearest":
            source_z, source_y = (
                nearest_source(z, depth_step, source_depth),
                nearest_source(y, height_step, source_height),
            )
            source = preds + _row_offset(pred_strides, image, source_z, source_y)
            source = source + nearest_source(x, width_step, source_width) * pred_strides[3]
        else:
            source = preds + _row_offset(pred_strides, image, z, y) + x * pred_strides[3]
        if INTERLEAVED:
            predicted = predict_interleaved(source, inside, CHANNELS)
        elif CHANNELS > 0:
            predicted = predict_planes(source, inside, channel_stride, CHANNELS, THRESHOLD)
        else:
            predicted = widen(tl.load(source, inside, other=0))

    true_codes = look_up(true, target_table, TARGET_LOOKUP)
    if mask is not None:
        counted = tl.load(mask + _row_offset(mask_strides, image, z, y) + x * mask_strides[3], inside, other=0)
        true_codes = tl.where(counted != 0, true_codes, CLASSES)
    copy = counts + program % COPIES * (layout.EXTREMES + (CLASSES + 2) * (CLASSES + 2))
    count_tile(copy, predicted, true, look_up(predicted, pred_table, PRED_LOOKUP), true_codes, inside, CLASSES)
