"""From a row of scores to a row of float32 labels, NaN where a score is NaN."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..layout import LARGEST_SCORE, Array
from . import simd
from .compiling import helper, inlined
from .memory import element
from .simd import LANES, load, store, where

_STREAMS = 4  # channels read side by side: more outrun the prefetcher, fewer rewrite the best values too often


@inlined
def _challenge(best: Any, label: Any, score: Any, channel: Any) -> tuple[Any, Any]:
    wins = (score > best) | (score != score)  # nothing beats a NaN, so it stays
    return where(wins, score, best), where(wins, channel, label)


@inlined
def _verdict(best: Any, label: Any, threshold: float) -> Any:
    if not math.isnan(threshold):
        label = where(best > threshold, simd.like(best, 1.0), 0.0)
    return where(best != best, best, label)


@helper
def predict(scores: Array, threshold: float, labels: Array, best_so_far: Array) -> None:
    """`scores` is [W, C]. `threshold` is NaN for a plain argmax."""
    width, channels = scores.shape
    if channels >= LANES and scores.strides[1] == scores.itemsize:
        for x in range(width):
            labels[x] = _pixel_argmax(scores, x)
        return
    planes = scores.T
    for first in range(0, channels, _STREAMS):
        last = min(first + _STREAMS, channels)
        for x in range(0, width, LANES):
            best = load(planes, (first, x))
            label = simd.like(best, first)
            if first:
                earlier = simd.like(best, load(best_so_far, x)), simd.like(best, load(labels, x))
                best, label = _challenge(earlier[0], earlier[1], best, label)
            for channel in range(first + 1, last):
                best, label = _challenge(best, label, load(planes, (channel, x)), np.float32(channel))
            store(best_so_far, x, best)
            store(labels, x, _verdict(best, label, threshold) if last == channels else label)


@inlined
def _pixel_argmax(scores: Array, x: int) -> Any:
    """For channels that lie side by side. The last vector overlaps the one before, so none is partial."""
    last = scores.shape[1] - LANES
    best = load(scores, (x, 0))
    offsets = simd.like(best, 0.0)
    for start in range(LANES, last + LANES, LANES):
        channel = min(start, last)
        best, offsets = _challenge(best, offsets, load(scores, (x, channel)), np.float32(channel))
    if simd.lane_bits(best != best):
        return np.float32(math.nan)
    tied = best == simd.largest(best)
    first = simd.largest(where(tied, 0.0 - offsets - simd.lane_numbers(best), -math.inf))
    return np.float32(0.0 - simd.first_lane(first))


@helper
def stretch(scores: Array, before: Array, after: Array, weight: Array, stretched: Array) -> None:
    """Blend one source row of `scores` [C, w] into `stretched` [C, W]."""
    for x in range(0, len(weight), LANES):
        stop = min(x + LANES, len(weight))
        if after[stop - 1] - before[x] < LANES:  # when upsampling, one vector holds every source
            share, base = load(weight, x), before[x]
            for channel in range(len(scores)):
                sources = _finite(simd.like(share, load(scores, (channel, base))))
                left, right = simd.pick(sources, before, x, base), simd.pick(sources, after, x, base)
                store(stretched, (channel, x), left * (1.0 - share) + right * share)
            continue
        for channel in range(len(scores)):
            for at in range(x, stop):
                left_score = np.float32(_finite(element(scores, (channel, before[at]))))
                right_score = np.float32(_finite(element(scores, (channel, after[at]))))
                stretched[channel, at] = left_score * (np.float32(1) - weight[at]) + right_score * weight[at]


@inlined
def _finite(score: Any) -> Any:
    return simd.minimum(LARGEST_SCORE, simd.maximum(-LARGEST_SCORE, score))


@helper
def predict_between(upper: Array, lower: Array, weight: Any, threshold: float, labels: Array) -> None:
    """Labels for a row that lies `weight` of the way between two stretched rows [C, W]."""
    rest = np.float32(1) - weight
    for x in range(0, len(labels), LANES):
        best = load(upper, (0, x)) * rest + load(lower, (0, x)) * weight
        label = simd.like(best, 0.0)
        for channel in range(1, len(upper)):
            score = load(upper, (channel, x)) * rest + load(lower, (channel, x)) * weight
            best, label = _challenge(best, label, score, np.float32(channel))
        store(labels, x, _verdict(best, label, threshold))
