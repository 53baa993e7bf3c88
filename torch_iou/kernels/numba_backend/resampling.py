"""One class's AP in many resamples of the images. Each resample is a lane of every inner loop."""

from __future__ import annotations

import numpy as np

from ..arrays import Floats, HostArray
from ..sweep_spec import Ranking
from .compiling import inlined, kernel
from .memory import lowest_bit

_ONE = np.uint64(1)


def resampled_ap(ranking: Ranking, weights: HostArray, steps: int, points: int) -> Floats:
    lanes = weights.shape[1]
    sums, by_step = np.zeros((3, lanes)), np.zeros((5, steps, lanes))
    _resampled_ap(*ranking, weights, points, sums, by_step, np.zeros(lanes, np.int32))
    return np.asarray(sums[2])


@inlined
def _reached(hits: float, targets: float, points: int) -> float:
    """The last of `linspace(0, 1, points)` that the recall reaches, rounded as they are; with no points, the recall."""
    recall = hits / targets
    nearest = np.floor(recall * (points - 1) + 0.5)
    return nearest - (nearest * (1 / (points - 1)) > recall) if points else recall


@inlined
def _count(counts: HostArray, drawn: HostArray, copy: int) -> None:
    for lane in range(len(counts)):
        counts[lane] = drawn[lane] if copy < 0 else drawn[lane] > copy


@inlined
def _add(sums: HostArray, counts: HostArray, sign: int) -> None:
    for lane in range(len(sums)):
        sums[lane] += sign * counts[lane]


@inlined
def _add_by_bit(sums: HostArray, bits: np.uint64, counts: HostArray, sign: int) -> None:
    while bits:
        _add(sums[lowest_bit(bits)], counts, sign)
        bits &= bits - _ONE


@kernel
def _resampled_ap(
    images: HostArray,
    copies: HostArray,
    right: HostArray,
    ignored: HostArray,
    target_images: HostArray,
    weights: HostArray,
    points: int,
    sums: HostArray,
    by_step: HostArray,
    seen: HostArray,
) -> None:
    """Count everything, then take it away again from the last detection back, with the best precision so far."""
    counts, targets, ap = sums[0], sums[1], sums[2]
    hits, excused, best, reached, area = by_step[0], by_step[1], by_step[2], by_step[3], by_step[4]
    for image in target_images:
        _add(targets, weights[image], 1)
    for index in range(len(images)):
        if right[index] or ignored[index] or copies[index] >= 0:
            _count(counts, weights[images[index]], copies[index])
            _add_by_bit(hits, right[index], counts, 1)
            _add_by_bit(excused, ignored[index], counts, 1)
            _add(seen, counts, 1)
        else:
            _add(seen, weights[images[index]], 1)
    for step in range(len(hits)):
        for lane in range(len(seen)):
            reached[step, lane] = _reached(hits[step, lane], targets[lane], points)

    for index in range(len(images) - 1, -1, -1):
        if not (right[index] or ignored[index] or copies[index] >= 0):
            _add(seen, weights[images[index]], -1)
            continue
        _count(counts, weights[images[index]], copies[index])
        bits = right[index]
        while bits:
            step = lowest_bit(bits)
            bits &= bits - _ONE
            found, spared, top, point, total = hits[step], excused[step], best[step], reached[step], area[step]
            for lane in range(len(seen)):
                top[lane] = max(top[lane], found[lane] / max(seen[lane] - spared[lane], 1.0))
            for lane in range(len(seen)):
                found[lane] -= counts[lane]
                before = _reached(found[lane], targets[lane], points)
                total[lane] += top[lane] * (point[lane] - before)
                point[lane] = before
        _add_by_bit(excused, ignored[index], counts, -1)
        _add(seen, counts, -1)

    for lane in range(len(seen)):
        for step in range(len(hits)):
            ap[lane] += (area[step, lane] + best[step, lane]) / points if points else area[step, lane]
        ap[lane] = ap[lane] / len(hits) if targets[lane] else np.nan
