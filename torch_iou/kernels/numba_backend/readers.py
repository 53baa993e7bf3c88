"""A kernel for each way to find a piece's predicted labels. All count the pieces from `first` up to `last`."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arrays import HostArray
from .codes import write_piece
from .compiling import inlined, kernel
from .image_rows import end_piece
from .memory import element, scratch
from .runs import PIECE, count_binary, count_piece
from .scores import blend_in, predict, predict_between, stretch
from .tiling import piece_at, piece_count


@inlined
def _take(
    counts: HostArray,
    labels: HostArray,
    target: HostArray,
    mask: HostArray | None,
    lookup: Any,
    images: Any,
    codes: HostArray | None,
    piece: Any,
    number: int,
    last: int,
) -> None:
    """Where every reader sends a piece's predicted labels."""
    count_piece(counts, labels, target, mask, lookup, piece)
    write_piece(codes, labels, target, mask, lookup, piece)
    end_piece(counts, lookup[2], images, number, last)


@kernel
def count_labels(
    counts: HostArray,
    first: int,
    last: int,
    preds: HostArray,
    target: HostArray,
    mask: HostArray | None,
    lookup: Any,
    images: Any,
    codes: HostArray | None,
    width: int,
) -> None:
    for number in range(first, last):
        plane, row, start, stop = piece = piece_at(target.shape, 1, width, number)
        _take(counts, preds[plane, row, start:stop], target, mask, lookup, images, codes, piece, number, last)


@kernel
def count_scores(
    counts: HostArray,
    first: int,
    last: int,
    scores: HostArray,
    target: HostArray,
    mask: HostArray | None,
    lookup: Any,
    images: Any,
    codes: HostArray | None,
    width: int,
    threshold: float,
) -> None:
    labels, best = scratch(1, PIECE, np.float32)[0], scratch(1, PIECE, scores)[0]
    for number in range(first, last):
        plane, row, start, stop = piece = piece_at(target.shape, 1, width, number)
        predict(scores[plane, row, start:stop], threshold, labels, best)
        _take(counts, labels[: stop - start], target, mask, lookup, images, codes, piece, number, last)


@kernel
def count_thresholded(
    counts: HostArray,
    first: int,
    last: int,
    scores: HostArray,
    target: HostArray,
    mask: None,
    lookup: Any,
    images: Any,
    codes: None,
    width: int,
    threshold: float,
) -> None:
    labels, best = scratch(1, PIECE, np.float32)[0], scratch(1, PIECE, scores)[0]
    for number in range(first, last):
        plane, row, start, stop = piece = piece_at(target.shape, 1, width, number)
        if not count_binary(
            counts, scores[plane, row, start:stop, 0], threshold, target[plane, row, start:stop], lookup
        ):
            predict(scores[plane, row, start:stop], threshold, labels, best)
            count_piece(counts, labels[: stop - start], target, None, lookup, piece)
        end_piece(counts, lookup[2], images, number, last)


@kernel
def count_bilinear(
    counts: HostArray,
    first: int,
    last: int,
    scores: HostArray,
    target: HostArray,
    mask: HostArray | None,
    lookup: Any,
    images: Any,
    codes: HostArray | None,
    width: int,
    threshold: float,
    depths: Any,
    rows: Any,
    columns: Any,
    stretched: HostArray,
) -> None:
    """Source row y is stretched into `stretched[y % 2]`, where it serves all the rows next to it."""
    labels = scratch(1, PIECE, np.float32)[0]
    newest = -1  # the lowest source row stretched for this strip
    for number in range(first, last):
        plane, row, start, stop = piece = piece_at(target.shape, 1, width, number)
        above, below = rows[0][row], rows[1][row]
        before, after, weight = columns[0][start:stop], columns[1][start:stop], columns[2][start:stop]
        for source in range(max(above, newest + 1) if row else above, below + 1):
            if depths is None:
                stretch(scores[plane, :, source], before, after, weight, stretched[source % 2])
            else:
                image, z = divmod(plane, len(depths[0]))
                stretch(scores[image, :, depths[0][z], source], before, after, weight, stretched[source % 2])
                stretch(scores[image, :, depths[1][z], source], before, after, weight, stretched[2])
                blend_in(stretched[source % 2], stretched[2], depths[2][z], stop - start)
        newest = below
        predict_between(stretched[above % 2], stretched[below % 2], rows[2][row], threshold, labels[: stop - start])
        _take(counts, labels[: stop - start], target, mask, lookup, images, codes, piece, number, last)


@kernel
def count_nearest(
    counts: HostArray,
    first: int,
    last: int,
    preds: HostArray,
    target: HostArray,
    mask: HostArray | None,
    lookup: Any,
    images: Any,
    codes: HostArray | None,
    width: int,
    sources: Any,
) -> None:
    labels = scratch(1, PIECE, np.float64)[0]
    held = (-1, -1, -1)
    for number in range(first, last):
        plane, row, start, stop = piece = piece_at(target.shape, 1, width, number)
        wanted = (sources[0][plane], sources[1][row], start)
        if wanted != held:
            held = wanted
            source, columns = preds[wanted[0], wanted[1]], sources[2][start:stop]
            for x in range(stop - start):
                labels[x] = element(source, element(columns, x))
        _take(counts, labels[: stop - start], target, mask, lookup, images, codes, piece, number, last)


@kernel
def predict_volume(scores: HostArray, threshold: float, labels: HostArray) -> None:
    best = scratch(1, PIECE, scores)[0]
    for number in range(piece_count(labels.shape, 1, PIECE)):
        plane, row, start, stop = piece_at(labels.shape, 1, PIECE, number)
        predict(scores[plane, row, start:stop], threshold, labels[plane, row, start:stop], best)
