"""The boxes and the outlines around RLEs and polygons."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from ...kernels.arrays import Floats, HostArray, Integers
from ...kernels.portable.rle import ragged_range
from ..limits import MAX_MASK_PIXELS
from ..workspace import HostWorkspace
from .coco_masks import CocoMasks, Listed, known_sizes, read_image

_ANY_IMAGE = math.isqrt(MAX_MASK_PIXELS)  # the side of the largest square


def mask_boxes(host: HostWorkspace, images: Sequence[Listed], name: Callable[[int], str]) -> Floats:
    """The xywh box around each mask's pixels. A polygon is not cut at its image's far edges."""
    side, sizes = CocoMasks(host, images, name), np.zeros((len(images), 2), np.int64)
    side.share_sizes(sizes)
    sizes[sizes[:, 0] == 0] = _ANY_IMAGE
    runs, places = side.read(sizes)
    heights = np.empty(len(places), np.int32)
    heights[places] = sizes[:, 0].repeat(np.diff(side.starts))
    real = np.flatnonzero(runs.spans[:, 0] < runs.spans[:, 1])
    starts, boxes = real.searchsorted(runs.starts), np.zeros((len(places), 4))
    heights, filled = heights.repeat(np.diff(starts)), np.flatnonzero(runs.areas)
    (left, top), (right, bottom) = (np.divmod(runs.spans[real, end] - end, heights) for end in (0, 1))
    top[left < right], bottom[left < right] = 0, heights[left < right] - 1  # it goes on into the next column
    for axis, (low, high) in enumerate(((left, right), (top, bottom))):
        boxes[filled, axis] = np.minimum.reduceat(low, starts[filled])
        boxes[filled, axis + 2] = np.maximum.reduceat(high, starts[filled]) + 1 - boxes[filled, axis]
    return boxes[places]


def mask_outlines(
    host: HostWorkspace, masks: Listed, size: Sequence[int] | None = None, name: str = "the image"
) -> list[Floats]:
    """For each of an image's RLEs or lists of polygons, [K, 2] points along the edges of its pixels.

    Points are (x, y), where pixel (0, 0) reaches from 0 to 1. Each ring, a hole's too, is followed by a row of NaN.
    """
    runs, places = read_image(host, masks, known := known_sizes([size], 1, lambda _: name), lambda _: name)
    height = int(known[0, 0])
    return [_outline(runs.spans[runs.starts[place] : runs.starts[place + 1]], height) for place in places]


def _unpaired(values: Integers) -> Integers:
    """In order, those that occur an odd number of times."""
    distinct, times = np.unique(values, return_counts=True)
    return distinct.compress(times % 2 == 1)


def _outline(spans: HostArray, height: int) -> Floats:
    first, stop = spans[spans[:, 0] < spans[:, 1]].astype(np.int64).T
    run, step = ragged_range((stop - 1) // height - first // height + 1)  # a piece of a run in each of its columns
    column = first[run] // height + step
    ends = np.clip([first[run] - column * height, stop[run] - column * height], 0, height)
    level = _unpaired(column * (height + 1) + ends)  # where a column enters or leaves the mask
    upright = _unpaired(np.concatenate([level, level + height + 1]))  # where two columns start or stop differing
    points = _rings(np.concatenate([np.stack([level, level + height + 1], 1), upright.reshape(-1, 2)]))
    return np.where(points[:, None] < 0, np.nan, np.stack(np.divmod(points, height + 1), -1))


def _rings(edges: Integers) -> Integers:
    """From [S, 2] numbered corners to closed walks, each ending in -1. An even number of edges meet at a corner."""
    unwalked, walks = defaultdict[int, list[int]](list), []
    for first, second in edges.tolist():
        unwalked[first].append(second)
        unwalked[second].append(first)
    for start in unwalked:
        corner = start
        while unwalked[corner]:
            walks.append(corner)
            corner = unwalked[corner].pop()
            unwalked[corner].remove(walks[-1])
            walks += [] if unwalked[corner] else [-1]
    return np.array(walks, np.int64)
