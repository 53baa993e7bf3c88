"""Counting pixels: one program reads a tile of a [batch, depth, height, width] target, and predicts its pixels."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from ..arrays import Shape
from ..axes import channels_last, fold_axes, fold_images
from ..pixel_spec import LabelTables, PredictionRule
from ..portable.resizing import source_step
from .bilinear import bilinear_launch
from .launching import Launch, kernel, run
from .ops import widen
from .runs import count_tile, counts_of_image, tally_arguments
from .scores import predict_interleaved, predict_planes


class Tile(NamedTuple):
    pixels: int
    warps: int
    sharers: int = 0  # lanes that read one pixel's interleaved channels
    registers: int | None = None


def _tile(channels: int, interleaved: bool, itemsize: int) -> Tile:
    if not channels:  # 2048 pairs of int64 take over 140 registers, and so leave too few programs to hide the loads
        return Tile(1024, 4, registers=128) if itemsize == 8 else Tile(2048, 4)
    if not interleaved or channels < 8:
        return Tile(512, 4)
    return Tile(256, 4, 4) if channels < 32 else Tile(64, 4, 16)


def count_pixels(
    counts: Tensor,
    preds: Tensor,
    target: Tensor,
    mask: Tensor | None,
    tables: LabelTables[Tensor],
    rule: PredictionRule,
) -> None:
    run(counts.device, *pixel_launches(counts, preds, target, mask, tables, rule))


def pixel_launches(
    counts: Tensor,
    preds: Tensor,
    target: Tensor,
    mask: Tensor | None,
    tables: LabelTables[Tensor],
    rule: PredictionRule,
) -> Iterable[Launch]:
    tally = tally_arguments(counts, tables)
    if rule.resize == "bilinear":
        return [bilinear_launch(preds, target, mask, rule, tally)]
    return _launches(preds, target, mask, rule, tally)


def _launches(
    preds: Tensor, target: Tensor, mask: Tensor | None, rule: PredictionRule, tally: tuple[object, ...]
) -> Iterator[Launch]:
    """One, unless more than four axes are left after folding."""
    # Only sizes and strides are worked out here: a view would cost the host more than the kernel costs the GPU.
    pred_shape, pred_strides = preds.shape, preds.stride()
    channels, channel_stride = (pred_shape[1], pred_strides[1]) if rule.scores else (0, 0)
    first = 2 if rule.scores else 1
    strides = pred_strides[:1] + pred_strides[first:], target.stride(), (target if mask is None else mask).stride()
    nearest, by_image = None, tally[-1]
    if rule.resize:
        gap = 4 - target.ndim
        shape: Shape = (target.shape[0], *(1,) * gap, *target.shape[1:])
        folded = tuple((steps[0], *(0,) * gap, *steps[1:]) for steps in strides)
        pairs = zip((*(1,) * gap, *pred_shape[first:]), shape[1:], strict=True)
        nearest = tuple((source, source_step(source, size)) for source, size in pairs)
    else:
        order, shape, folded = (fold_images if by_image else fold_axes)(target.shape, strides, 4)
    if len(shape) > 4 and by_image:
        yield from _launches(
            preds.contiguous(), target.contiguous(), None if mask is None else mask.contiguous(), rule, tally
        )
        return
    if len(shape) > 4:
        preds = preds.permute(channels_last(order) if rule.scores else order)
        preds = preds.reshape(*shape, *preds.shape[target.ndim :])
        target = target.permute(order).reshape(shape)
        mask = None if mask is None else mask.permute(order).reshape(shape)
        for index in itertools.product(*map(range, shape[:-4])):
            predicted = preds[index].movedim(-1, 1) if rule.scores else preds[index]
            yield from _launches(predicted, target[index], None if mask is None else mask[index], rule, tally)
        return

    pixels, warps, sharers, registers = _tile(channels, channel_stride == 1, max(preds.itemsize, target.itemsize))
    images, rows, width = (shape[0], shape[1] * shape[2], shape[3]) if by_image else (1, math.prod(shape[:3]), shape[3])
    columns = pixels if rows == 1 or width >= 8 * pixels else min(pixels, 128)
    constants = channels, rule.threshold, sharers, pixels // columns, columns, min(pixels, 32 * warps)
    arguments = preds, target, mask, rows, *shape[1:], *folded, channel_stride, nearest, *constants, *tally
    programs = images * -(-rows // (pixels // columns)) * -(-width // columns)
    yield Launch(_count_pixels, programs, warps, arguments, registers=registers)


@triton.jit
def _offset(strides: tl.tuple, image: tl.tensor, z: tl.tensor, y: tl.tensor, x: tl.tensor) -> tl.tensor:
    return image * strides[0] + z * strides[1] + y * strides[2] + x * strides[3]


@triton.jit
def _nearest_source(position: tl.tensor, size_and_step: tl.tuple) -> tl.tensor:
    return tl.minimum((position.to(tl.float32) * size_and_step[1]).to(tl.int64), size_and_step[0] - 1)


@kernel("rows", "copies", "classes")
def _count_pixels(
    preds: tl.tensor,
    target: tl.tensor,
    mask: tl.tensor,
    rows: tl.tensor,
    depth: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    pred_strides: tl.tuple,
    target_strides: tl.tuple,
    mask_strides: tl.tuple,
    channel_stride: tl.tensor,
    nearest: tl.tuple,
    CHANNELS: tl.constexpr,
    THRESHOLD: tl.constexpr,
    SHARERS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    LANES: tl.constexpr,
    counts: tl.tensor,
    copies: tl.tensor,
    classes: tl.tensor,
    pred_lookup: tl.tuple,
    target_lookup: tl.tuple,
    BINS: tl.constexpr,
    BY_IMAGE: tl.constexpr,
) -> None:
    program = tl.program_id(0).to(tl.uint32)
    tiles_across = ((tl.cast(width, tl.int64) + COLUMNS - 1) // COLUMNS).to(tl.uint32)
    if BY_IMAGE:  # `rows` are those of one image, so that no tile holds two
        tiles = tiles_across * tl.cdiv(rows, ROWS).to(tl.uint32)
        own_image, program = (program // tiles).to(tl.int64), program % tiles
        counts = counts_of_image(counts, copies, classes, own_image)
    # Offsets pass 2^31 on large inputs.
    row = (program // tiles_across).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    start = (program % tiles_across).to(tl.int64) * COLUMNS
    column = tl.arange(0, COLUMNS)[None, :]
    x, columns = start + column, tl.minimum(width - start, COLUMNS).to(tl.int32)
    inside = (row < rows) & (column < columns)
    row = tl.minimum(row, rows - 1).to(rows.dtype)
    image, z, y = (
        (row // height // depth).to(tl.int64),
        (row // height % depth).to(tl.int64),
        (row % height).to(tl.int64),
    )
    if BY_IMAGE:
        image += own_image

    true = widen(tl.load(target + _offset(target_strides, image, z, y, x), inside, other=0))
    counted = None if mask is None else tl.load(mask + _offset(mask_strides, image, z, y, x), inside, other=0)
    if SHARERS:  # its many loads go unmasked
        x = start + tl.minimum(column, columns - 1)
    if nearest is not None:
        z, y, x = _nearest_source(z, nearest[0]), _nearest_source(y, nearest[1]), _nearest_source(x, nearest[2])
    source = preds + _offset(pred_strides, image, z, y, x)
    if SHARERS:
        predicted = predict_interleaved(source, CHANNELS, SHARERS)
    elif CHANNELS:
        predicted = predict_planes(source, inside, channel_stride, CHANNELS, THRESHOLD)
    else:
        predicted = widen(tl.load(source, inside, other=0))
    count_tile(predicted, true, counted, inside, (counts, copies, classes, pred_lookup, target_lookup), BINS, LANES)
