"""The overlaps of RLEs and polygons, which never become pixels."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...kernels.arrays import Integers, Rows, starts_of
from ...kernels.shape_spec import Runs
from ...kernels.sweep_spec import PlacedBoxes
from ..workspace import HostWorkspace
from .coco_masks import CocoMasks, Listed, Sizes, TooLongError, known_sizes
from .shape_overlaps import (
    Labels,
    Namer,
    Overlaps,
    by_index,
    from_image,
    in_blocks,
    join_overlaps,
    near_pairs,
    without_empty_pairs,
)

_MASKS_AT_ONCE = 1 << 12


def coco_overlaps(
    host: HostWorkspace,
    preds: Sequence[Listed],
    target: Sequence[Listed],
    *,
    sizes: Sizes | None = None,
    labels: Labels | None = None,
    name: Namer = by_index,
) -> Overlaps:
    """Each image of a side is a list of COCO's `segmentation` values: RLEs, compressed or not, and lists of polygons.

    Polygons take their image's size from `sizes`, or else from its RLEs. Pairs are of any two classes, or with
    `labels`, of one. All results are int64.
    """
    known = known_sizes(sizes, len(target), partial(name, "target"))

    def whole(first: int, last: int) -> tuple[list[Runs], list[Integers], list[PlacedBoxes]]:
        own_name, own_sizes = from_image(name, first), known[first:last].copy()
        sides = [
            CocoMasks(host, images[first:last], partial(own_name, side))
            for side, images in (("preds", preds), ("target", target))
        ]
        sides[1].share_sizes(own_sizes)
        borrowed = own_sizes[:, 0] == 0
        sides[0].share_sizes(own_sizes)
        read = sides[0].read(own_sizes), sides[1].read(own_sizes, borrowed)
        runs, places = [each[0] for each in read], [each[1] for each in read]
        return runs, places, [_extents(*each) for each in zip(runs, places, sides, strict=True)]

    def block(first: int, last: int, own_labels: Labels | None) -> Overlaps:
        try:
            runs, places, extents = whole(first, last)
        except TooLongError:
            if last - first == 1:
                raise
            middle = (first + last) // 2
            cuts = [sum(map(len, side[first:middle])) for side in (preds, target)]
            early = own_labels and (own_labels[0][: cuts[0]], own_labels[1][: cuts[1]])
            late = own_labels and (own_labels[0][cuts[0] :], own_labels[1][cuts[1] :])
            return join_overlaps([block(first, middle, early), block(middle, last, late)])
        left, right = near_pairs(host, extents[0], extents[1], own_labels)
        shared = host.kernels.run_overlaps(runs[0], runs[1], places[0][left], places[1][right])
        return without_empty_pairs(Overlaps(runs[0].areas[places[0]], runs[1].areas[places[1]], left, right, shared))

    pred_starts, target_starts = (starts_of(list(map(len, side))) for side in (preds, target))
    return in_blocks(block, pred_starts, target_starts, labels, _MASKS_AT_ONCE)


def _extents(runs: Runs, places: Integers, side: CocoMasks) -> PlacedBoxes:
    """Each mask as a box one high, from its first pixel's position to its last."""
    boxes, filled = np.zeros((4, len(places))), np.flatnonzero(runs.areas)
    first, stop = runs.spans[runs.starts[filled], 0], runs.spans[runs.starts[filled + 1] - 1, 1]
    boxes[0, filled], boxes[2, filled], boxes[3, filled] = first, stop - first, 1
    return PlacedBoxes(boxes.take(places, 1), Rows(side.starts, {}).images)
