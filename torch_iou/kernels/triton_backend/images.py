"""Counting image by image: each gets a matrix of its own, which a second kernel sums up and adds to the totals."""

import torch
import triton.language as tl
from torch import Tensor

from .. import torch_ops
from ..axes import blocks
from ..pixel_spec import ImageRules, LabelTables, PredictionRule
from ..portable.bands import count_bands
from .launching import Launch, kernel, run
from .merging import add_counts
from .pixels import pixel_launches
from .shared import bad_values

_MOST_SLOTS = 1 << 22  # in the matrices of the images that are counted at once
_PIXELS_PER_COPY, _MOST_COPIES = 1 << 15, 16
_COLUMNS = tl.constexpr(128)


def count_images(
    counts: Tensor,
    preds: Tensor,
    target: Tensor,
    mask: Tensor | None,
    tables: LabelTables[Tensor],
    rule: PredictionRule,
    images: ImageRules[Tensor],
) -> Tensor:
    batch, classes, groups = target.shape[0], tables.num_classes, images.members.shape[0]
    size = bad_values.EXTREMES.value + (classes + 2) ** 2
    wanted = min(target.numel() // batch // max(_PIXELS_PER_COPY, 16 * size), _MOST_COPIES)
    copies = 1 << max(0, wanted.bit_length() - 1)
    parts = [part for (part,) in blocks([batch], _MOST_SLOTS // (copies * size))]
    totals = counts if len(parts) == 1 and not images.band_width else torch.zeros_like(counts[:1])
    rows = counts.new_zeros(batch, 3 * classes + groups)
    for part in parts:
        sides = [side if side is None or len(parts) == 1 else side[part] for side in (preds, target, mask)]
        matrices = counts.new_zeros(part.stop - part.start, copies, size)
        arguments = totals, matrices, rows, images.members if groups else None, part.start, copies, classes, groups
        summing = Launch(_sum_images, matrices.shape[0] * (classes + 2), 4, arguments)
        run(counts.device, *pixel_launches(matrices, *sides, tables, rule), summing)  # type: ignore[call-arg, arg-type]
    if images.band_width:
        totals[0, -3 * classes :] = count_bands(torch_ops, preds, target, mask, tables, rule, images.band_width)
    if totals is not counts:
        add_counts(counts, totals, bad_values.EXTREMES.value)
    return rows


@kernel("first_image", "copies", "classes", "groups")
def _sum_images(
    totals: tl.tensor,
    matrices: tl.tensor,
    rows: tl.tensor,
    members: tl.tensor,
    first_image: tl.tensor,
    copies: tl.tensor,
    classes: tl.tensor,
    groups: tl.tensor,
) -> None:
    """A program takes one row of one image's matrix."""
    side = classes + 2
    size = bad_values.EXTREMES + side * side
    image, true = (tl.program_id(0) // side).to(tl.int64), tl.program_id(0) % side
    matrices += image * copies * size
    rows += (first_image + image) * (3 * classes + groups)
    if true == 0:
        slot = tl.arange(0, bad_values.EXTREMES)
        extremes = tl.zeros([bad_values.EXTREMES], tl.int64)
        for copy in range(copies):
            extremes = tl.maximum(extremes, tl.load(matrices + copy * size + slot))
        tl.atomic_max(totals + slot, extremes, extremes > 0, sem="relaxed")
    for start in range(0, side, _COLUMNS):
        column = start + tl.arange(0, _COLUMNS)
        cell = bad_values.EXTREMES + true * side + column
        amounts = tl.zeros([_COLUMNS], tl.int64)
        for copy in range(copies):
            amounts += tl.load(matrices + copy * size + cell, column < side, other=0)
        tl.atomic_add(totals + cell, amounts, amounts > 0, sem="relaxed")
        support = tl.sum(amounts)
        if (true < classes) & (support > 0):
            tl.atomic_add(rows + column, amounts, column == true, sem="relaxed")
            tl.atomic_add(rows + classes + true, support, sem="relaxed")
            tl.atomic_add(rows + 2 * classes + column, amounts, (column < classes) & (amounts > 0), sem="relaxed")
            if members is not None:
                for group in range(groups):
                    if tl.load(members + group * classes + true) != 0:
                        inside = tl.load(members + group * classes + column, column < classes, other=0) != 0
                        tl.atomic_add(rows + 3 * classes + group, tl.sum(tl.where(inside, amounts, 0)), sem="relaxed")
