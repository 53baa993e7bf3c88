"""Counting pixels: choosing a kernel for a batch, and viewing the batch as planes whose rows are cut into pieces."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import numpy_ops
from ..arrays import FLOAT16, HostArray
from ..axes import channels_last, fold_axes, fold_images
from ..pixel_spec import LabelTables, PredictionRule
from ..portable.merging import all_or_nothing
from ..portable.resizing import linear_taps, nearest_sources
from . import readers
from .label_blocks import BLOCK
from .runs import PIECE
from .sharing import ALONE_BELOW, count_pieces
from .simd import LANES
from .tiling import piece_count

_STRETCHED_SCORES = 1 << 15  # floats in the two stretched rows of a bilinear piece


class Outputs(NamedTuple):
    """For `count_images`. The rows of images lie in the counts, after `start` and a row for their sum."""

    members: HostArray
    start: int
    first_image: int
    images: int
    codes: HostArray | None = None  # [2, H, W], of the one image
    alone: bool = False  # the threads are taken

    def of_image(self, index: int) -> Outputs:
        return self._replace(first_image=self.first_image + index, images=1)


def count_pixels(
    counts: HostArray,
    preds: HostArray,
    target: HostArray,
    mask: HostArray | None,
    tables: LabelTables[HostArray],
    rule: PredictionRule,
    outputs: Outputs | None = None,
) -> None:
    if preds.dtype.char == "e":
        preds = preds.view(FLOAT16)
    if target.dtype.char == "e":
        target = target.view(FLOAT16)
    lookup = tables.preds[:], tables.target[:], tables.num_classes  # Numba recognises a plain tuple much sooner
    if not (rule.scores or rule.resize) and mask is None and preds.flags.c_contiguous and target.flags.c_contiguous:
        cost = preds.nbytes + target.nbytes + 4 * target.size
        shape = (1, 1, -1) if outputs is None else (len(target), 1, -1) if outputs.codes is None else target.shape
        preds, target = preds.reshape(shape), target.reshape(shape)
        if outputs is None and cost < ALONE_BELOW:  # so small that the calls between would show
            readers.count_labels(counts, 0, -(-target.size // PIECE), preds, target, None, lookup, None, None, PIECE)
        else:
            _run(readers.count_labels, counts, preds, target, None, lookup, outputs, PIECE, cost)
        return
    threshold = math.nan if rule.threshold is None else rule.threshold
    if rule.resize == "bilinear":
        sizes = zip(preds.shape[2:], target.shape[1:], strict=True)
        *depths, rows, columns = (tuple(linear_taps(*pair, rule.align_corners)) for pair in sizes)
        if depths:  # each slice of a volume is a plane
            target = target.reshape(-1, *target.shape[2:])
            mask = None if mask is None else mask.reshape(target.shape)
        width = max(LANES, min(PIECE, _STRETCHED_SCORES // (2 * preds.shape[1])) // LANES * LANES)
        cost, taps = target.size * preds.shape[1], (depths[0] if depths else None, rows, columns)

        def count(*arguments: Any) -> None:
            readers.count_bilinear(*arguments, np.empty((2 + len(depths), preds.shape[1], width), np.float32))

        _run(count, counts, preds, target, mask, lookup, outputs, width, cost, threshold, *taps)
    elif rule.resize == "nearest":
        with all_or_nothing(numpy_ops, counts) as batch:
            _count_each_nearest(batch, preds, target, mask, lookup, outputs, rule.scores, threshold)
    elif len(planes := _as_planes(preds, target, mask, rule.scores, outputs)) == 1:
        _count_planes(counts, *planes[0], lookup, rule.scores, threshold)
    else:
        with all_or_nothing(numpy_ops, counts) as batch:
            for part in planes:
                _count_planes(batch, *part, lookup, rule.scores, threshold)


def _count_planes(
    counts: HostArray,
    preds: HostArray,
    target: HostArray,
    mask: HostArray | None,
    outputs: Outputs | None,
    lookup: Any,
    scores: bool,
    threshold: float,
) -> None:
    # Where one side is transposed, narrow pieces let the next row use the same cache lines.
    crossed = target.shape[1] > 1 and abs(target.strides[2]) > abs(target.strides[1])
    parts = counts, preds, target, mask, lookup, outputs, BLOCK if crossed else PIECE
    cost = preds.nbytes + target.nbytes + 4 * target.size
    if not scores:
        _run(readers.count_labels, *parts, cost)
    elif math.isnan(threshold) or mask is not None or (outputs and outputs.codes is not None):
        _run(readers.count_scores, *parts, cost, threshold)
    else:
        _run(readers.count_thresholded, *parts, cost, threshold)


def _as_planes(
    preds: HostArray, target: HostArray, mask: HostArray | None, scores: bool, outputs: Outputs | None
) -> list[tuple[HostArray, HostArray, HostArray | None, Outputs | None]]:
    """View the arrays as [planes, rows, width], with the channels of scores last."""
    pred_strides = preds.strides[:1] + preds.strides[2:] if scores else preds.strides
    strides = (pred_strides, target.strides) if mask is None else (pred_strides, target.strides, mask.strides)
    if outputs is None:
        order, shape, _ = fold_axes(target.shape, strides, 3)
    elif outputs.codes is None:
        order, shape, _ = fold_images(target.shape, strides, 3)
    else:
        order, shape = (0, 1, 2), target.shape
    channels = preds.shape[1:2] if scores else ()
    preds = preds.transpose(channels_last(order) if scores else order).reshape(shape + channels)
    target = target.transpose(order).reshape(shape)
    mask = None if mask is None else mask.transpose(order).reshape(shape)
    if len(shape) == 3:
        return [(preds, target, mask, outputs)]
    return [
        (preds[index], target[index], None if mask is None else mask[index], outputs and outputs.of_image(index[0]))
        for index in np.ndindex(shape[:-3])
    ]


def _run(
    count: Callable[..., None],
    counts: HostArray,
    preds: HostArray,
    target: HostArray,
    mask: HostArray | None,
    lookup: Any,
    outputs: Outputs | None,
    width: int,
    cost: int,
    *extra: Any,
) -> None:
    pieces = piece_count(target.shape, 1, width)
    images = codes = None
    if outputs is not None:
        images, codes, cost = (*outputs[:3], pieces // outputs.images), outputs.codes, cost * (not outputs.alone)
    count_pieces(count, counts, pieces, cost, preds, target, mask, lookup, images, codes, width, *extra)


def _count_each_nearest(
    counts: HostArray,
    preds: HostArray,
    target: HostArray,
    mask: HostArray | None,
    lookup: Any,
    outputs: Outputs | None,
    scores: bool,
    threshold: float,
) -> None:
    for index, source in enumerate(preds):
        if scores:  # the argmax is taken before the resize, where there are fewer pixels
            source = _predict_image(np.moveaxis(source, 0, -1), threshold)
        volume = (None,) * (3 - source.ndim)
        source, true = source[volume], target[index][volume]
        sources = tuple(nearest_sources(*sizes) for sizes in zip(source.shape, true.shape, strict=True))
        counted, own = None if mask is None else mask[index][volume], outputs and outputs.of_image(index)
        _run(
            readers.count_nearest,
            counts,
            source,
            true,
            counted,
            lookup,
            own,
            PIECE,
            true.nbytes + 4 * true.size,
            sources,
        )


def _predict_image(scores: HostArray, threshold: float) -> HostArray:
    labels = np.empty(scores.shape[:-1], np.float32)
    volume = (None,) * (3 - labels.ndim)
    readers.predict_volume(scores[volume], threshold, labels[volume])
    return labels
