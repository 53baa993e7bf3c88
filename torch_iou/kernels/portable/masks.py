"""Overlaps of dense masks, as products of blocks of pixels."""

from __future__ import annotations

from ..api import ArrayOps
from ..arrays import ArrayT
from ..axes import blocks


def inside_mask(
    xp: ArrayOps[ArrayT], pixels: ArrayT, threshold: float | None, inner: ArrayT | None = None
) -> tuple[ArrayT, ArrayT | None]:
    """Which of [N, P] pixels are in their mask, and unless they are bools, which masks hold a stray value.

    `inner` carries each mask's integer from block to block. It is 0 until one is seen.
    """
    pixels = xp.widen(pixels)
    if str(pixels.dtype).endswith("bool") or not pixels.shape[1]:
        return pixels != 0, None
    if not xp.is_float(pixels):
        pixels = xp.as_int64(pixels) if pixels.itemsize > 1 else pixels  # torch can do little with uint16
        inside, own = pixels != 0, xp.as_int64(xp.amax(pixels, 1) | ~xp.amax(~pixels, 1))  # the highest or the lowest
        if inner is not None:
            inner += (inner == 0) * own
        return inside, (inside & (pixels != (own if inner is None else inner)[:, None])).any(1)
    if threshold is None:
        return pixels == 1, ((pixels != 0) & (pixels != 1)).any(1)
    return pixels > threshold, (pixels != pixels).any(1)


def mask_overlaps(
    xp: ArrayOps[ArrayT], masks1: ArrayT, masks2: ArrayT, threshold: float | None, aligned: bool
) -> tuple[ArrayT, ArrayT, ArrayT]:
    areas = [xp.arange(len(masks), masks) * 0 for masks in (masks1, masks2)]
    inners = [area * 0 for area in areas]
    shared = areas[0][:, None] * 0 if aligned else areas[0][:, None] * areas[1]
    step = min(1 << 22, max(1024, 16 * xp.block_size(masks1) // max(1, len(masks1) + len(masks2))))
    for rows, columns in blocks(masks1.shape[1:], step):
        sides = []
        for masks, cut, area, inner in zip((masks1, masks2), (threshold, None), areas, inners, strict=True):
            block = masks[:, rows, columns]
            inside, stray = inside_mask(xp, block.reshape(len(block), block.shape[1] * block.shape[2]), cut, inner)
            area += inside.sum(1) if stray is None else inside.sum(1) - xp.as_int64(stray) * (1 << 40)
            sides.append(inside)
        shared += (sides[0] & sides[1]).sum(1)[:, None] if aligned else xp.count_common(*sides)
    return areas[0], areas[1], shared
