"""Counting a batch image by image."""

from __future__ import annotations

from ..api import ArrayOps
from ..arrays import ArrayT
from ..bad_values import EXTREMES
from ..pixel_spec import ImageRules, LabelTables, PredictionRule
from .bands import count_bands
from .merging import add_counts
from .pixels import count_pixels


def count_images(
    xp: ArrayOps[ArrayT],
    counts: ArrayT,
    preds: ArrayT,
    target: ArrayT,
    mask: ArrayT | None,
    tables: LabelTables[ArrayT],
    rule: PredictionRule,
    images: ImageRules[ArrayT],
) -> ArrayT:
    classes, members = tables.num_classes, images.members
    rows = xp.zeros((len(target), 3 * classes + len(members)), "int64", target)
    for index, row in enumerate(rows):
        own, image = xp.zeros_like(counts), slice(index, index + 1)
        count_pixels(xp, own, preds[image], target[image], None if mask is None else mask[image], tables, rule)
        matrix = own[EXTREMES : EXTREMES + classes * (classes + 2)].reshape(classes, -1)
        row[: 3 * classes] = xp.concatenate([matrix.diagonal(), xp.row_sums(matrix), matrix.sum(0)[:classes]])
        for group, inside in enumerate(members, 3 * classes):
            row[group] = matrix[inside][:, :classes][:, inside].sum()
        add_counts(xp, counts, own, EXTREMES)
    if images.band_width:
        counts[-3 * classes :] += count_bands(xp, preds, target, mask, tables, rule, images.band_width)
    return rows
