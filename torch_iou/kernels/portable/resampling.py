"""One class's AP in many resamples of the images, in numpy. Arrays are [resamples, detections]."""

from __future__ import annotations

import numpy as np

from ..arrays import Floats, HostArray
from ..sweep_spec import Ranking


def resampled_ap(ranking: Ranking, weights: HostArray, steps: int, points: int) -> Floats:
    targets = weights[ranking.target_images].sum(0, dtype=np.float64)[:, None]
    drawn, copies = weights[ranking.images], ranking.copies[:, None]
    counts = np.ascontiguousarray(np.where(copies < 0, drawn, drawn > copies).T)
    seen, total = counts.cumsum(1, dtype=np.int32), np.zeros(weights.shape[1])
    for bit in np.uint64(1) << np.arange(steps, dtype=np.uint64):
        right, ignored = np.flatnonzero(ranking.right & bit), np.flatnonzero(ranking.ignored & bit)
        if not len(right):
            continue
        hits, judged = counts.take(right, 1).cumsum(1, dtype=np.float64), seen.take(right, 1)
        if len(ignored):
            excused = np.pad(counts.take(ignored, 1).cumsum(1, dtype=np.int32), ((0, 0), (1, 0)))
            judged -= excused.take(ignored.searchsorted(right), 1)
        best = np.maximum.accumulate((hits / np.maximum(judged, 1))[:, ::-1], 1)  # from the last detection back
        reached = hits / np.maximum(targets, 1)
        if points:
            reached = np.linspace(0, 1, points).searchsorted(reached, "right") - 1.0
        area = (best * np.diff(reached, prepend=0)[:, ::-1]).cumsum(1)[:, -1]
        total += (area + best[:, -1]) / points if points else area  # the point at recall 0 takes the best of all
    return np.where(targets[:, 0] > 0, total / steps, np.nan)
