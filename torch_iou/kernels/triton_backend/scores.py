"""From a tile of scores to float32 labels, NaN where a score is NaN. `tl.argmax` treats NaN differently by version."""

import triton
import triton.language as tl

from .ops import widen
from .shared import layout


@triton.jit
def _challenge(best: tl.tensor, label: tl.tensor, score: tl.tensor, channel: tl.tensor) -> tl.tuple:
    wins = (score > best) | (score != score)  # nothing beats a NaN, so it stays
    return tl.where(wins, score, best), tl.where(wins, channel, label)


@triton.jit
def _verdict(best: tl.tensor, label: tl.tensor, THRESHOLD: tl.constexpr) -> tl.tensor:
    if THRESHOLD is not None:
        label = (best > tl.full([1, 1], THRESHOLD, best.dtype)).to(tl.int32)
    return tl.where(best != best, float("nan"), label.to(tl.float32))


@triton.jit
def predict_planes(
    scores: tl.tensor, inside: tl.tensor, step: tl.tensor, CHANNELS: tl.constexpr, THRESHOLD: tl.constexpr
) -> tl.tensor:
    """`scores` points at each pixel's first channel, and `step` leads to the next."""
    best = widen(tl.load(scores, inside, other=0))
    label = tl.zeros(best.shape, tl.int32)
    for channel in tl.range(1, CHANNELS, loop_unroll_factor=4):
        scores += step
        best, label = _challenge(best, label, widen(tl.load(scores, inside, other=0)), channel)
    return _verdict(best, label, THRESHOLD)


@triton.jit
def predict_interleaved(scores: tl.tensor, inside: tl.tensor, CHANNELS: tl.constexpr) -> tl.tensor:
    """For at least 8 channels that lie side by side: 8 lanes share a pixel, so that loads use whole sectors."""
    lane = tl.arange(0, 8)[None, None, :]
    scores, inside = scores[:, :, None] + lane, inside[:, :, None]
    best = widen(tl.load(scores, inside, other=0))
    first = tl.zeros(best.shape, tl.int32)
    for start in tl.range(8, CHANNELS, 8, loop_unroll_factor=2):
        channel = tl.minimum(start, CHANNELS - 8)  # the last group overlaps the one before
        best, first = _challenge(best, first, widen(tl.load(scores + channel, inside, other=0)), channel)
    top = tl.max(tl.where(best != best, float("-inf"), best), 2, keep_dims=True)
    label = tl.min(tl.where(best != best, -1, tl.where(best == top, first + lane, CHANNELS)), 2)
    return tl.where(label < 0, float("nan"), label.to(tl.float32))


@triton.jit
def nearest_source(position: tl.tensor, step: tl.tensor, size: tl.tensor) -> tl.tensor:
    return tl.minimum((position.to(tl.float32) * step).to(tl.int64), size - 1)


@triton.jit
def linear_taps(position: tl.tensor, step: tl.tensor, size: tl.tensor, ALIGN_CORNERS: tl.constexpr) -> tl.tuple:
    """As `resizing.linear_taps`: the source before, the source after, and the latter's weight."""
    half: tl.constexpr = 0.0 if ALIGN_CORNERS else 0.5
    exact = (position.to(tl.float64) + half) * tl.cast(step, tl.float64) - half
    source = tl.maximum(exact.to(tl.float32), 0.0)
    before = tl.minimum(source.to(tl.int64), size - 1)
    return before, tl.minimum(before + 1, size - 1), source - before.to(tl.float32)


@triton.jit
def _blend_row(row: tl.tensor, left: tl.tensor, right: tl.tensor, weight: tl.tensor) -> tl.tensor:
    limit: tl.constexpr = layout.LARGEST_SCORE
    a = tl.clamp(tl.load(row + left).to(tl.float32), -limit, limit, tl.PropagateNan.ALL)
    b = tl.clamp(tl.load(row + right).to(tl.float32), -limit, limit, tl.PropagateNan.ALL)
    return a * (1 - weight) + b * weight


@triton.jit
def predict_bilinear(
    upper: tl.tensor,
    lower: tl.tensor,
    down: tl.tensor,
    left: tl.tensor,
    right: tl.tensor,
    across: tl.tensor,
    step: tl.tensor,
    CHANNELS: tl.constexpr,
    THRESHOLD: tl.constexpr,
) -> tl.tensor:
    """`upper` and `lower` point at source rows; `left` and `right` are offsets in them. All lie inside the scores."""
    best = tl.full([down.shape[0], across.shape[1]], float("-inf"), tl.float32)
    label = tl.zeros(best.shape, tl.int32)
    for channel in range(CHANNELS):
        score = _blend_row(upper, left, right, across) * (1 - down) + _blend_row(lower, left, right, across) * down
        best, label = _challenge(best, label, score, channel)
        upper += step
        lower += step
    return _verdict(best, label, THRESHOLD)
