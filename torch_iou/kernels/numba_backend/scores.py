"""From a row of scores to a row of float32 labels, NaN where a score is NaN."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..arrays import HostArray
from ..pixel_spec import LARGEST_SCORE
from . import simd
from .compiling import helper, inlined
from .memory import flattened, look_ahead, scratch
from .simd import LANES, either_nan, load, load_whole, store, store_whole, where

_FOUR_VECTORS = 4 * LANES


@inlined
def _challenge(best: Any, label: Any, score: Any, channel: Any) -> tuple[Any, Any]:
    """A NaN in `best` stays, but one in `score` is passed over."""
    return simd.maximum(score, best), where(score > best, channel, label)


@inlined
def _challenge_four(best: Any, label: Any, scores: Any, first: int) -> tuple[Any, Any]:
    """A channel that is repeated, to fill the last four, cannot beat itself."""
    a, b, c, d = scores
    channel = simd.like(best, np.float32(first))
    best, label = _challenge(best, label, a, channel)
    best, label = _challenge(best, label, b, channel + 1.0)
    best, label = _challenge(best, label, c, channel + 2.0)
    best, label = _challenge(best, label, d, channel + 3.0)
    return where(either_nan(a, b) | either_nan(c, d), math.nan, best), label


@inlined
def _verdict(best: Any, label: Any, threshold: float) -> Any:
    if not math.isnan(threshold):
        label = where(best > threshold, simd.like(best, 1.0), 0.0)
    return where(best != best, best, label)


@helper
def predict(scores: HostArray, threshold: float, labels: HostArray, best_so_far: HostArray) -> None:
    """`scores` is [W, C]. `threshold` is NaN for a plain argmax."""
    (width, channels), (pixel_step, channel_step) = scores.shape, scores.strides
    dense = done = 0
    if channels > 1 and channel_step == scores.itemsize and (channels > 3 or pixel_step == channels * channel_step):
        done = (width - (channels < 4)) // LANES * LANES  # reading four channels reaches into the next pixel
        _predict_interleaved(scores, done, labels)
    elif pixel_step == scores.itemsize:
        dense = done = width // LANES * LANES
    for first in range(0, channels, 4):
        _four_planes(scores.T, first, 0, dense, True, threshold, labels, best_so_far)
        _four_planes(scores.T, first, done, width, False, threshold, labels, best_so_far)


@inlined
def _four_planes(
    planes: HostArray,
    first: int,
    start: int,
    stop: int,
    whole: bool,
    threshold: float,
    labels: HostArray,
    best_so_far: HostArray,
) -> None:
    """More channels at a time outrun the prefetcher, and fewer rewrite the best values too often."""
    last = len(planes) - 1
    b, c, d = min(first + 1, last), min(first + 2, last), min(first + 3, last)
    for x in range(start, stop, LANES):
        scores = (
            _stream(planes, (first, x), whole),
            _stream(planes, (b, x), whole),
            _stream(planes, (c, x), whole),
            _stream(planes, (d, x), whole),
        )
        best, label = scores[0], simd.like(scores[0], 0.0)
        if first:
            best = simd.like(best, load_whole(best_so_far, x))
            label = simd.like(best, load_whole(labels, x) if whole else load(labels, x))
        best, label = _challenge_four(best, label, scores, first)
        label = _verdict(best, label, threshold) if d == last else label
        store_whole(best_so_far, x, best)
        if whole:
            store_whole(labels, x, label)
        else:
            store(labels, x, label)


@inlined
def _stream(array: HostArray, index: Any, whole: bool) -> Any:
    look_ahead(array, index, LANES)
    return load_whole(array, index) if whole else load(array, index)


@inlined
def _predict_interleaved(scores: HostArray, stop: int, labels: HostArray) -> None:
    """For channels that lie side by side. Turning them four at a time gives each lane a pixel of its own."""
    channels, memory = scores.shape[1], flattened(scores)
    for x in range(0, stop, LANES):
        a, b, c, d = simd.load_four_columns(scores, (x, 0))
        look_ahead(memory, min((x + LANES) * channels, len(memory) - 1), _FOUR_VECTORS)
        own = a, b, c if channels > 2 else a, d if channels > 3 else a
        best, label = _challenge_four(a, simd.like(a, 0.0), own, 0)
        for start in range(4, channels, 4):
            look_ahead(memory, min((x + LANES) * channels + start * LANES, len(memory) - 1), _FOUR_VECTORS)
            first = min(start, channels - 4)
            best, label = _challenge_four(best, label, simd.load_four_columns(scores, (x, first)), first)
        store_whole(labels, x, _verdict(best, label, math.nan))


@helper
def stretch(scores: HostArray, before: HostArray, after: HostArray, weight: HostArray, stretched: HostArray) -> None:
    """Blend one source row of `scores` [C, w] into `stretched` [C, W], where W is whole vectors."""
    places = scratch(2, LANES, np.int64)
    for x in range(0, len(weight), LANES):
        last, share, base = min(x + LANES, len(weight)) - 1, load(weight, x), before[x]
        if after[last] - base < LANES and scores.strides[1] == scores.itemsize:  # one vector holds every source
            lefts, rights = simd.steps_from(before, x, base), simd.steps_from(after, x, base)
            for channel in range(len(scores)):
                sources = _finite(simd.like(share, load(scores, (channel, base))))
                store_whole(
                    stretched, (channel, x), _blend(simd.pick(sources, lefts), simd.pick(sources, rights), share)
                )
            continue
        for lane in range(LANES):
            places[0, lane], places[1, lane] = before[min(x + lane, last)], after[min(x + lane, last)]
        for channel in range(len(scores)):
            left = _finite(simd.like(share, simd.gather(scores[channel], places[0])))
            right = _finite(simd.like(share, simd.gather(scores[channel], places[1])))
            store_whole(stretched, (channel, x), _blend(left, right, share))


@inlined
def _blend(first: Any, second: Any, share: Any) -> Any:
    return first * (1.0 - share) + second * share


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
        best = nans = load_whole(upper, (0, x)) * rest + load_whole(lower, (0, x)) * weight
        label = channels = simd.like(best, 0.0)
        for channel in range(1, len(upper)):
            score = load_whole(upper, (channel, x)) * rest + load_whole(lower, (channel, x)) * weight
            channels = channels + 1.0
            best, label = _challenge(best, label, score, channels)
            nans = where(score != score, score, nans)
        store(labels, x, _verdict(where(nans != nans, nans, best), label, threshold))
