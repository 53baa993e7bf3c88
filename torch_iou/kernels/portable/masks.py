"""Overlaps of dense masks, as products of blocks of pixels."""

from __future__ import annotations

from ..api import ArrayOps
from ..arrays import ArrayT
from ..axes import blocks


def inside_mask(xp: ArrayOps[ArrayT], pixels: ArrayT, threshold: float | None) -> tuple[ArrayT, ArrayT | None]:
    """Which of [N, P] pixels are in their mask, and for floats, which masks hold a value that says neither."""
    pixels = xp.widen(pixels)
    if not xp.is_float(pixels):
        return pixels != 0, None
    if threshold is None:
        return pixels == 1, ((pixels != 0) & (pixels != 1)).any(1)
    return pixels > threshold, (pixels != pixels).any(1)


def mask_overlaps(
    xp: ArrayOps[ArrayT], masks1: ArrayT, masks2: ArrayT, threshold: float | None, aligned: bool
) -> tuple[ArrayT, ArrayT, ArrayT]:
    areas = [xp.arange(len(masks), masks) * 0 for masks in (masks1, masks2)]
    shared = areas[0][:, None] * 0 if aligned else areas[0][:, None] * areas[1]
    step = min(1 << 22, max(1024, 16 * xp.block_size(masks1) // max(1, len(masks1) + len(masks2))))
    for rows, columns in blocks(masks1.shape[1:], step):
        sides = []
        for masks, cut, area in zip((masks1, masks2), (threshold, None), areas, strict=True):
            block = masks[:, rows, columns]
            inside, stray = inside_mask(xp, block.reshape(len(block), block.shape[1] * block.shape[2]), cut)
            area += inside.sum(1) if stray is None else inside.sum(1) - xp.as_int64(stray) * (1 << 40)
            sides.append(inside)
        shared += (sides[0] & sides[1]).sum(1)[:, None] if aligned else xp.count_common(*sides)
    return areas[0], areas[1], shared
