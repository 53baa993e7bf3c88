"""From a tile of scores to float32 labels, NaN where a score is NaN. `tl.argmax` treats NaN differently by version."""

import triton
import triton.language as tl

from .ops import widen


@triton.jit
def challenge(best: tl.tensor, label: tl.tensor, score: tl.tensor, channel: tl.tensor) -> tl.tuple:
    return tl.maximum(best, score, tl.PropagateNan.ALL), tl.where(score > best, channel, label)


@triton.jit
def verdict(best: tl.tensor, label: tl.tensor, THRESHOLD: tl.constexpr) -> tl.tensor:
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
        best, label = challenge(
            best, label, widen(tl.load(scores + tl.cast(step, tl.int64) * channel, inside, other=0)), channel
        )
    return verdict(best, label, THRESHOLD)


@triton.jit
def _larger_or_nan(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.maximum(a, b, tl.PropagateNan.ALL)


@triton.jit
def predict_interleaved(scores: tl.tensor, CHANNELS: tl.constexpr, SHARERS: tl.constexpr) -> tl.tensor:
    """For channels that lie side by side: `SHARERS` lanes read each pixel, so that a load uses whole sectors."""
    lane = tl.arange(0, SHARERS)[None, None, :]
    scores = scores[:, :, None] + lane
    best = widen(tl.load(scores))
    first = tl.zeros(best.shape, tl.int32)
    for start in tl.range(SHARERS, CHANNELS, SHARERS, loop_unroll_factor=min(8, (CHANNELS - 1) // SHARERS)):
        channel = tl.minimum(start, CHANNELS - SHARERS)  # the last group overlaps the one before
        best, first = challenge(best, first, widen(tl.load(scores + channel)), channel)
    top = tl.reduce(best, 2, _larger_or_nan, keep_dims=True)
    label = tl.min(tl.where(best == top, first + lane, CHANNELS), 2)  # no lane equals a NaN
    return tl.where(label == CHANNELS, float("nan"), label.to(tl.float32))
