"""Overlaps of dense masks: one kernel packs 32 pixels into a word, and another counts the bits that words share."""

import torch
import triton.language as tl
from torch import Tensor
from triton.language.extra import libdevice

from .launching import Launch, kernel, run
from .ops import widen
from .overlaps import locate_tile

_PACKED_WORDS = 128  # by one program. A mask's words are padded to a multiple of it
_COUNTED_WORDS = 512  # by one program, for a tile of pairs


def mask_overlaps(
    masks1: Tensor, masks2: Tensor, threshold: float | None, aligned: bool
) -> tuple[Tensor, Tensor, Tensor]:
    rows, columns, pixels = len(masks1), 1 if aligned else len(masks2), masks1.shape[1] * masks1.shape[2]
    lengths = [rows, len(masks2), rows, len(masks2), rows * columns]
    areas1, areas2, inner1, inner2, shared = masks1.new_zeros(sum(lengths), dtype=torch.int64).split(lengths)
    blocks = -(-pixels // (32 * _PACKED_WORDS))
    words, launches, packed = blocks * _PACKED_WORDS, [], []
    for masks, cut, areas, inner in ((masks1, threshold, areas1, inner1), (masks2, None, areas2, inner2)):
        packed.append(masks.new_empty((len(masks), words), dtype=torch.int32))
        values = masks.contiguous().view(torch.uint8 if masks.dtype == torch.bool else masks.dtype)
        rules = float(cut or 0), cut is not None, masks.dtype == torch.bool
        arguments = values, packed[-1], areas, inner, pixels, blocks, *rules, _PACKED_WORDS
        launches.append(Launch(_pack_masks, len(masks) * blocks, 4, arguments))
    tile = (16, 1) if aligned else (8, 8)
    programs = -(-words // _COUNTED_WORDS) * -(-rows // tile[0]) * -(-columns // tile[1])
    sizes = rows, columns, words, aligned, *tile, _COUNTED_WORDS
    run(shared.device, *launches, Launch(_count_shared, programs, 4, (*packed, shared, *sizes)))
    return areas1, areas2, shared.view(rows, columns)


@kernel("areas", "inner", "blocks")
def _pack_masks(
    masks: tl.tensor,
    packed: tl.tensor,
    areas: tl.tensor,
    inner: tl.tensor,
    pixels: tl.tensor,
    blocks: tl.tensor,
    threshold: tl.float64,
    HAS_THRESHOLD: tl.constexpr,
    IS_BOOL: tl.constexpr,
    WORDS: tl.constexpr,
) -> None:
    program = tl.program_id(0).to(tl.int64)
    mask, bit = program // blocks, tl.arange(0, 32)[None, :]
    pixel = (program % blocks * WORDS + tl.arange(0, WORDS)[:, None]) * 32 + bit
    values = widen(tl.load(masks + mask * pixels + pixel, pixel < pixels, other=0))
    if IS_BOOL:
        inside = values != 0
    elif not values.dtype.is_floating():
        # If only one integer is inside, it is the highest or the lowest. A mask's programs compare theirs in `inner`.
        inside, own = values != 0, tl.max(values) | tl.min(values)
        other = tl.atomic_xchg(inner + mask, own.to(tl.int64), own != 0, sem="relaxed")
        stray = inside & ((values != own) | ((other != 0) & (other != own.to(tl.int64))))
    elif HAS_THRESHOLD:
        inside, stray = (values > tl.cast(threshold, values.dtype)) & (pixel < pixels), values != values
    else:
        inside, stray = values == 1, (values != 0) & (values != 1)
    words = tl.sum(inside.to(tl.int32) << bit, 1)
    tl.store(packed + program * WORDS + tl.arange(0, WORDS), words)
    area = tl.sum(libdevice.popc(words)).to(tl.int64)
    if not IS_BOOL:
        area -= tl.max(stray.to(tl.int32)).to(tl.int64) << 40
    tl.atomic_add(areas + mask, area, area != 0, sem="relaxed")


@kernel("shared", "rows", "columns")
def _count_shared(
    packed1: tl.tensor,
    packed2: tl.tensor,
    shared: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    words: tl.tensor,
    ALIGNED: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    WORDS: tl.constexpr,
) -> None:
    part, row, column = locate_tile(rows, columns, ROWS, COLUMNS)
    other, others = (row, rows) if ALIGNED else (column, columns)
    totals = tl.zeros((ROWS, COLUMNS, 32), tl.int32)
    for first in range(part * WORDS, tl.minimum(part * WORDS + WORDS, words), 32):
        word = tl.multiple_of(first, 32) + tl.arange(0, 32)[None, None, :]
        a = tl.load(packed1 + row[:, :, None].to(tl.int64) * words + word, row[:, :, None] < rows, other=0)
        b = tl.load(packed2 + other[:, :, None].to(tl.int64) * words + word, other[:, :, None] < others, other=0)
        totals += libdevice.popc(a & b)
    total = tl.sum(totals, 2).to(tl.int64)  # 0 past the last row and column
    tl.atomic_add(shared + row.to(tl.int64) * columns + column, total, total != 0, sem="relaxed")
