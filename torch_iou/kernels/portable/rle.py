"""Masks as runs, in numpy: decoding COCO's strings, drawing polygons, and overlaps."""

from __future__ import annotations

import numpy as np

from .. import numpy_ops
from ..arrays import Floats, HostArray, Integers, starts_of
from ..polygons import columns_before, flipped_row
from ..shape_spec import LONGEST_COUNT, POSITION_BITS, Runs

_LAST_POSITION = (1 << POSITION_BITS) - 1


def ragged_range(sizes: Integers) -> tuple[Integers, Integers]:
    """For groups laid end to end, each element's group and its place in it."""
    group = np.arange(len(sizes)).repeat(sizes)
    return group, np.arange(len(group)) - starts_of(sizes)[group]


def group_sums(values: HostArray, starts: Integers) -> Integers:
    return np.diff(starts_of(values)[starts])


def runs_of_counts(counts: Integers, starts: Integers) -> tuple[Runs, Integers]:
    """Also the sum of each mask's counts, or -1 if one of them is impossible."""
    mask, place = ragged_range(np.diff(starts))
    ends = starts_of(counts)
    inside = np.flatnonzero(place & 1)
    spans = np.stack([ends[inside], ends[inside + 1]], 1) - ends[starts[mask[inside]], None]
    run_starts, totals = starts_of(np.diff(starts) // 2), np.diff(ends[starts])
    totals[mask[(counts < 0) | (counts > _LAST_POSITION)]] = -1
    return Runs(run_starts, spans.astype(np.int32), group_sums(counts[inside], run_starts)), totals


def decode_rles(text: HostArray, spans: Integers) -> tuple[Runs, Integers]:
    starts = starts_of(sizes := spans[:, 1] - spans[:, 0])
    if len(spans) and (spans[1:, 0] == spans[:-1, 1]).all():
        text = text[spans[0, 0] : spans[-1, 1]]
    else:
        text = text[(spans[:, 0] - starts[:-1]).repeat(sizes) + np.arange(starts[-1])]
    codes = text - np.uint8(48)  # five bits, lowest first, and a sixth if the count goes on
    last, bad = codes & 32 == 0, codes > 63
    ends = starts[1:][np.diff(starts) > 0] - 1
    bad[ends] |= ~last[ends]
    last[ends] = True
    stops = np.flatnonzero(last) + 1
    lengths = np.diff(stops, prepend=0)
    bad[stops[lengths > LONGEST_COUNT] - 1] = True
    counts = ((codes[stops - 1] & 31).astype(np.int64) ^ 16) - 16  # the highest five carry the sign
    for back in range(2, LONGEST_COUNT + 1):
        longer = np.flatnonzero(lengths >= back)
        counts[longer] = counts[longer] << 5 | codes[stops[longer] - back] & 31
    count_starts = np.searchsorted(stops, starts, "right")
    _, place = ragged_range(np.diff(count_starts))
    for parity in (0, 1):  # from the fourth on, a count is stored as its change from the last but one
        chain = np.flatnonzero((place & 1 == parity) & (place > 0))
        sums = starts_of(counts[chain])
        counts[chain] = sums[1:] - sums[np.arange(len(chain)) - (place[chain] - 1) // 2]
    runs, totals = runs_of_counts(counts, count_starts)
    totals[np.searchsorted(starts, np.flatnonzero(bad), "right") - 1] = -1
    return runs, totals


def draw_polygons(points: Floats, rings: Integers, starts: Integers, sizes: Integers, flips: int) -> Runs:
    ring, _ = ragged_range(np.diff(rings))
    mask, _ = ragged_range(np.diff(starts))
    following = np.arange(1, len(points) + 1)
    following[rings[1:] - 1] = rings[:-1]
    height, width = sizes[mask[ring]].T
    before = columns_before(points[:, 0], width)
    edge, column = ragged_range(np.abs(before[following] - before))
    column += np.minimum(before, before[following])[edge]
    row = flipped_row(numpy_ops, *points[edge].T, *points[following[edge]].T, column)  # type: ignore[call-arg]
    position = column * height[edge] + np.clip(row, 0, height[edge]).astype(np.int64)
    keys = np.sort(ring[edge] << POSITION_BITS | position)
    # A ring's flips pair up into runs. Over a mask's rings, a run begins where all that began before it have ended.
    keys = mask[keys >> POSITION_BITS] << POSITION_BITS | keys & _LAST_POSITION
    first, stop = np.sort(keys[::2]), np.sort(keys[1::2])
    begins = np.ones(len(first), bool)
    begins[1:] = first[1:] > stop[:-1]
    first, stop = first[begins], stop[np.roll(begins, -1)]
    run_starts = np.searchsorted(first >> POSITION_BITS, np.arange(len(starts)))
    spans = np.stack([first, stop], 1) & _LAST_POSITION
    return Runs(run_starts, spans.astype(np.int32), group_sums(stop - first, run_starts))


def run_overlaps(first: Runs, second: Runs, left: Integers, right: Integers) -> Integers:
    """Each run of a first mask looks up how many of the second's pixels lie before its two ends."""
    shared = np.zeros(len(left), np.int64)
    owner, _ = ragged_range(np.diff(second.starts))
    begins, stops = np.concatenate([[[-1, -1]], owner[:, None] << POSITION_BITS | second.spans]).T.copy()
    covered, sizes = np.cumsum(stops - begins), np.diff(first.starts)[left]
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) >> 18)) + 1
    for pairs in np.split(np.arange(len(left)), cuts):
        pair, place = ragged_range(sizes[pairs])
        keys = right[pairs][pair, None] << POSITION_BITS | first.spans[first.starts[left[pairs]][pair] + place]
        run = np.searchsorted(begins, keys, "right") - 1
        before = covered[run] - np.maximum(stops[run] - keys, 0)
        shared[pairs] = group_sums(before[:, 1] - before[:, 0], starts_of(sizes[pairs]))
    return shared


def paint_runs(runs: Runs, masks: Integers, height: int, width: int) -> HostArray:
    painted = np.empty((len(masks), height, width), bool)
    for canvas, mask in zip(painted, masks, strict=True):
        edges = runs.spans[runs.starts[mask] : runs.starts[mask + 1]].reshape(-1)
        lengths = np.diff(edges, prepend=0, append=height * width)
        canvas[:] = (np.arange(len(lengths)) & 1 == 1).repeat(lengths).reshape(width, height).T
    return painted
