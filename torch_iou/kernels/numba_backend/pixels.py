"""Counting pixels: rows are cut into pieces, and the pieces shared among threads."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import numpy_ops
from ..arrays import FLOAT16, HostArray
from ..axes import channels_last, fold_axes
from ..pixel_spec import LabelTables, PredictionRule
from ..portable.merging import all_or_nothing
from ..portable.resizing import linear_taps, nearest_sources
from .compiling import inlined, kernel
from .label_blocks import BLOCK
from .memory import element, scratch
from .runs import PIECE, count_piece
from .scores import predict, predict_between, stretch
from .sharing import count_pieces
from .simd import LANES

_STRETCHED_SCORES = 1 << 15  # floats in the two stretched rows of a bilinear piece


def count_pixels(
    counts: HostArray,
    preds: HostArray,
    target: HostArray,
    mask: HostArray | None,
    tables: LabelTables[HostArray],
    rule: PredictionRule,
) -> None:
    if preds.dtype.char == "e":
        preds = preds.view(FLOAT16)
    if target.dtype.char == "e":
        target = target.view(FLOAT16)
    lookup = tables.preds[:], tables.target[:], tables.num_classes  # Numba recognises a plain tuple much sooner
    if not (rule.scores or rule.resize) and mask is None and preds.flags.c_contiguous and target.flags.c_contiguous:
        cost = preds.nbytes + target.nbytes + 4 * target.size
        _run(_count_labels, counts, preds.reshape(1, 1, -1), target.reshape(1, 1, -1), None, lookup, PIECE, cost)
        return
    threshold = math.nan if rule.threshold is None else rule.threshold
    if rule.resize == "bilinear":
        rows, columns = (linear_taps(preds.shape[i + 1], target.shape[i], rule.align_corners) for i in (1, 2))
        width = max(LANES, min(PIECE, _STRETCHED_SCORES // (2 * preds.shape[1])) // LANES * LANES)
        cost = target.size * preds.shape[1]

        def count(*arguments: Any) -> None:
            _count_bilinear(*arguments, np.empty((2, preds.shape[1], width), np.float32))

        _run(count, counts, preds, target, mask, lookup, width, cost, threshold, tuple(rows), tuple(columns))
    elif rule.resize == "nearest":
        with all_or_nothing(numpy_ops, counts) as batch:
            _count_each_nearest(batch, preds, target, mask, lookup, rule.scores, threshold)
    elif len(planes := _as_planes(preds, target, mask, rule.scores)) == 1:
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
    lookup: Any,
    scores: bool,
    threshold: float,
) -> None:
    # Where one side is transposed, narrow pieces let the next row use the same cache lines.
    crossed = target.shape[1] > 1 and abs(target.strides[2]) > abs(target.strides[1])
    parts = counts, preds, target, mask, lookup, BLOCK if crossed else PIECE
    cost = preds.nbytes + target.nbytes + 4 * target.size
    if scores:
        _run(_count_scores, *parts, cost, threshold)
    else:
        _run(_count_labels, *parts, cost)


def _as_planes(
    preds: HostArray, target: HostArray, mask: HostArray | None, scores: bool
) -> list[tuple[HostArray, HostArray, HostArray | None]]:
    """View the arrays as [planes, rows, width], with the channels of scores last."""
    pred_strides = preds.strides[:1] + preds.strides[2:] if scores else preds.strides
    strides = (pred_strides, target.strides) if mask is None else (pred_strides, target.strides, mask.strides)
    order, shape, _ = fold_axes(target.shape, strides, 3)
    channels = preds.shape[1:2] if scores else ()
    preds = preds.transpose(channels_last(order) if scores else order).reshape(shape + channels)
    target = target.transpose(order).reshape(shape)
    mask = None if mask is None else mask.transpose(order).reshape(shape)
    if len(shape) == 3:
        return [(preds, target, mask)]
    return [(preds[index], target[index], None if mask is None else mask[index]) for index in np.ndindex(shape[:-3])]


def _run(
    count: Callable[..., None],
    counts: HostArray,
    preds: HostArray,
    target: HostArray,
    mask: HostArray | None,
    lookup: Any,
    width: int,
    cost: int,
    *extra: Any,
) -> None:
    planes, rows, columns = target.shape
    pieces = planes * rows * -(-columns // width)
    count_pieces(count, counts, pieces, cost, preds, target, mask, lookup, width, *extra)


def _count_each_nearest(
    counts: HostArray,
    preds: HostArray,
    target: HostArray,
    mask: HostArray | None,
    lookup: Any,
    scores: bool,
    threshold: float,
) -> None:
    for index, source in enumerate(preds):
        if scores:  # the argmax is taken before the resize, where there are fewer pixels
            source = _predict_image(np.moveaxis(source, 0, -1), threshold)
        volume = (None,) * (3 - source.ndim)
        source, true = source[volume], target[index][volume]
        sources = tuple(nearest_sources(*sizes) for sizes in zip(source.shape, true.shape, strict=True))
        counted = None if mask is None else mask[index][volume]
        _run(_count_nearest, counts, source, true, counted, lookup, PIECE, true.nbytes + 4 * true.size, sources)


def _predict_image(scores: HostArray, threshold: float) -> HostArray:
    labels = np.empty(scores.shape[:-1], np.float32)
    volume = (None,) * (3 - labels.ndim)
    _predict_volume(scores[volume], threshold, labels[volume])
    return labels


@inlined
def _piece(shape: tuple[int, int, int], width: int, number: int) -> tuple[int, int, int, int]:
    """Return (plane, row, start, stop). Consecutive pieces go down a strip of the plane."""
    _, rows, columns = shape
    strip, row = divmod(number, rows)
    plane, across = divmod(strip, (columns + width - 1) // width)
    return plane, row, across * width, min(across * width + width, columns)


@kernel
def _count_labels(
    counts: HostArray,
    first: int,
    last: int,
    preds: HostArray,
    target: HostArray,
    mask: HostArray | None,
    lookup: Any,
    width: int,
) -> None:
    for number in range(first, last):
        plane, row, start, stop = piece = _piece(target.shape, width, number)
        count_piece(counts, preds[plane, row, start:stop], target, mask, lookup, piece)


@kernel
def _count_scores(
    counts: HostArray,
    first: int,
    last: int,
    scores: HostArray,
    target: HostArray,
    mask: HostArray | None,
    lookup: Any,
    width: int,
    threshold: float,
) -> None:
    labels, best = scratch(1, PIECE, np.float32)[0], scratch(1, PIECE, scores)[0]
    for number in range(first, last):
        plane, row, start, stop = piece = _piece(target.shape, width, number)
        predict(scores[plane, row, start:stop], threshold, labels, best)
        count_piece(counts, labels[: stop - start], target, mask, lookup, piece)


@kernel
def _count_bilinear(
    counts: HostArray,
    first: int,
    last: int,
    scores: HostArray,
    target: HostArray,
    mask: HostArray | None,
    lookup: Any,
    width: int,
    threshold: float,
    rows: Any,
    columns: Any,
    stretched: HostArray,
) -> None:
    """Source row y is stretched into `stretched[y % 2]`, where it serves all the rows next to it."""
    labels = scratch(1, PIECE, np.float32)[0]
    newest = -1  # the lowest source row stretched for this strip
    for number in range(first, last):
        plane, row, start, stop = piece = _piece(target.shape, width, number)
        above, below = rows[0][row], rows[1][row]
        before, after, weight = columns[0][start:stop], columns[1][start:stop], columns[2][start:stop]
        for source in range(max(above, newest + 1) if row else above, below + 1):
            stretch(scores[plane, :, source], before, after, weight, stretched[source % 2])
        newest = below
        predict_between(stretched[above % 2], stretched[below % 2], rows[2][row], threshold, labels[: stop - start])
        count_piece(counts, labels[: stop - start], target, mask, lookup, piece)


@kernel
def _count_nearest(
    counts: HostArray,
    first: int,
    last: int,
    preds: HostArray,
    target: HostArray,
    mask: HostArray | None,
    lookup: Any,
    width: int,
    sources: Any,
) -> None:
    labels = scratch(1, PIECE, np.float64)[0]
    held = (-1, -1, -1)
    for number in range(first, last):
        plane, row, start, stop = piece = _piece(target.shape, width, number)
        wanted = (sources[0][plane], sources[1][row], start)
        if wanted != held:
            held = wanted
            source, columns = preds[wanted[0], wanted[1]], sources[2][start:stop]
            for x in range(stop - start):
                labels[x] = element(source, element(columns, x))
        count_piece(counts, labels[: stop - start], target, mask, lookup, piece)


@kernel
def _predict_volume(scores: HostArray, threshold: float, labels: HostArray) -> None:
    best = scratch(1, PIECE, scores)[0]
    planes, rows, columns = labels.shape
    for number in range(planes * rows * ((columns + PIECE - 1) // PIECE)):
        plane, row, start, stop = _piece(labels.shape, PIECE, number)
        predict(scores[plane, row, start:stop], threshold, labels[plane, row, start:stop], best)
