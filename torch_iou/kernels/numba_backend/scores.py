"""From a row of scores to a row of float32 labels, NaN where a score is NaN."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..arrays import HostArray
from ..pixel_spec import LARGEST_SCORE
from . import simd
from .compiling import helper, inlined
from .memory import count_bits, element, flattened, look_ahead, lowest_bit
from .simd import LANES, load, store, where

_FEW_CHANNELS = 6  # up to here, unpacking 16 pixels by permutes beats a reduction for each pixel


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
def predict(scores: HostArray, threshold: float, labels: HostArray, best_so_far: HostArray) -> None:
    """`scores` is [W, C]. `threshold` is NaN for a plain argmax."""
    width, channels = scores.shape
    side_by_side = channels > 1 and scores.strides[1] == scores.itemsize
    if side_by_side and channels >= LANES:
        for x in range(width):
            labels[x] = _pixel_argmax(scores, x)
    elif side_by_side and scores.strides[0] == channels * scores.itemsize:
        _predict_packed(flattened(scores), channels, labels[:width])
    else:
        _predict_planes(scores.T, threshold, labels, best_so_far)


@inlined
def _predict_planes(planes: HostArray, threshold: float, labels: HostArray, best_so_far: HostArray) -> None:
    """Four channels at a time: more outrun the prefetcher, fewer rewrite the best values too often."""
    last = len(planes) - 1
    for first in range(0, len(planes), 4):
        # A channel that is repeated to fill the last four cannot beat itself.
        a, b, c, d = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
        row_a, row_b, row_c, row_d = planes[a], planes[b], planes[c], planes[d]
        for x in range(0, planes.shape[1], LANES):
            best = _stream(row_a, x)
            label = simd.like(best, a)
            if first:
                earlier = simd.like(best, load(best_so_far, x)), simd.like(best, load(labels, x))
                best, label = _challenge(earlier[0], earlier[1], best, label)
            if b > a:
                best, label = _challenge(best, label, _stream(row_b, x), np.float32(b))
                best, label = _challenge(best, label, _stream(row_c, x), np.float32(c))
                best, label = _challenge(best, label, _stream(row_d, x), np.float32(d))
            store(best_so_far, x, best)
            store(labels, x, _verdict(best, label, threshold) if d == last else label)


@inlined
def _stream(array: HostArray, index: Any) -> Any:
    look_ahead(array, index, LANES)
    return load(array, index)


@inlined
def _predict_packed(scores: HostArray, channels: int, labels: HostArray) -> None:
    """For fewer channels than lanes, with no gap between pixels."""
    lanes = simd.lane_numbers(load(scores, 0))
    if channels > _FEW_CHANNELS:
        for x in range(len(labels)):
            labels[x] = _first_largest(where(lanes < channels, _stream(scores, x * channels), -math.inf), lanes)
        return
    for x in range(0, len(labels), LANES):
        best, label = simd.like(lanes, -math.inf), simd.like(lanes, 0.0)
        for channel in range(channels):
            wanted, score = lanes * channels + channel, best
            for start in range(0, min(LANES, len(labels) - x) * channels, LANES):
                score = where(wanted < start, score, simd.pick(_stream(scores, x * channels + start), wanted))
            best, label = _challenge(best, label, score, np.float32(channel))
        store(labels, x, _verdict(best, label, math.nan))


@inlined
def _pixel_argmax(scores: HostArray, x: int) -> Any:
    """The last vector overlaps the one before, so none is partial."""
    last = scores.shape[1] - LANES
    best = _stream(scores, (x, 0))
    lanes = channels = simd.lane_numbers(best)
    for start in range(LANES, last + LANES, LANES):
        first = min(start, last)
        best, channels = _challenge(best, channels, _stream(scores, (x, first)), lanes + np.float32(first))
    return _first_largest(best, channels)


@inlined
def _first_largest(scores: Any, channels: Any) -> Any:
    """The lowest of the `channels` whose score is the largest."""
    if simd.lane_bits(scores != scores):
        return np.float32(math.nan)
    tied = scores == simd.largest(scores)
    if count_bits(simd.lane_bits(tied)) == 1:
        return np.float32(simd.lane(channels, lowest_bit(simd.lane_bits(tied))))
    return np.float32(0.0 - simd.lane(simd.largest(where(tied, 0.0 - channels, -math.inf)), 0))


@helper
def stretch(scores: HostArray, before: HostArray, after: HostArray, weight: HostArray, stretched: HostArray) -> None:
    """Blend one source row of `scores` [C, w] into `stretched` [C, W]."""
    for x in range(0, len(weight), LANES):
        stop = min(x + LANES, len(weight))
        if after[stop - 1] - before[x] < LANES:  # when upsampling, one vector holds every source
            share, base = load(weight, x), before[x]
            lefts, rights = simd.steps_from(before, x, base), simd.steps_from(after, x, base)
            for channel in range(len(scores)):
                sources = _finite(simd.like(share, load(scores, (channel, base))))
                left, right = simd.pick(sources, lefts), simd.pick(sources, rights)
                store(stretched, (channel, x), left * (1.0 - share) + right * share)
            continue
        for channel in range(len(scores)):
            for at in range(x, stop):
                left_score = np.float32(_finite(element(scores, (channel, before[at]))))
                right_score = np.float32(_finite(element(scores, (channel, after[at]))))
                stretched[channel, at] = left_score * (np.float32(1) - weight[at]) + right_score * weight[at]


@helper
def blend_in(stretched: HostArray, other: HostArray, weight: Any, width: int) -> None:
    """Move a stretched row [C, W] `weight` of the way to another."""
    rest = np.float32(1) - weight
    for channel in range(len(stretched)):
        for x in range(0, width, LANES):
            store(stretched, (channel, x), load(stretched, (channel, x)) * rest + load(other, (channel, x)) * weight)


@inlined
def _finite(score: Any) -> Any:
    return simd.minimum(LARGEST_SCORE, simd.maximum(-LARGEST_SCORE, score))


@helper
def predict_between(upper: HostArray, lower: HostArray, weight: Any, threshold: float, labels: HostArray) -> None:
    """Labels for a row that lies `weight` of the way between two stretched rows [C, W]."""
    rest = np.float32(1) - weight
    for x in range(0, len(labels), LANES):
        best = load(upper, (0, x)) * rest + load(lower, (0, x)) * weight
        label = simd.like(best, 0.0)
        for channel in range(1, len(upper)):
            score = load(upper, (channel, x)) * rest + load(lower, (channel, x)) * weight
            best, label = _challenge(best, label, score, np.float32(channel))
        store(labels, x, _verdict(best, label, threshold))
