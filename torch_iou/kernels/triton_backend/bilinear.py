"""Counting upsampled scores. Output rows that lie between the same two source rows share their horizontal blends."""

import triton
import triton.language as tl
from torch import Tensor

from ..pixel_spec import PredictionRule
from ..portable.resizing import source_step
from .launching import Launch, kernel
from .ops import widen
from .runs import count_tile, counts_of_image
from .scores import challenge, verdict
from .shared import pixel_spec

_WARPS = 4


def _rows_at_once(scale: float) -> int:
    return 1 if scale <= 1.25 else 2 if scale <= 2.5 else 4 if scale <= 4.5 else 8


def bilinear_launch(
    scores: Tensor, target: Tensor, mask: Tensor | None, rule: PredictionRule, tally: tuple[object, ...]
) -> Launch:
    batch, channels, *source_depth, source_height, source_width = scores.shape
    _, *depth, height, width = target.shape
    score_steps, target_steps, mask_steps = (
        list(side.stride()) for side in (scores, target, target if mask is None else mask)
    )
    volume = None
    if depth:  # each slice is like an image, whose scores are blended from two
        step = source_step(source_depth[0], depth[0], rule.align_corners)
        volume = source_depth[0], depth[0], step, score_steps.pop(2), target_steps.pop(1), mask_steps.pop(1)
        batch *= depth[0]
    steps = (source_step(*sizes, rule.align_corners) for sizes in ((source_height, height), (source_width, width)))
    strides = *score_steps, *target_steps, *mask_steps, volume
    sizes = source_height, source_width, height, width
    constants = channels, rule.threshold, rule.align_corners, _rows_at_once(height / source_height), 32 * _WARPS
    programs = batch * source_height * -(-width // (32 * _WARPS))
    return Launch(
        _count_bilinear, programs, _WARPS, (scores, target, mask, *sizes, *steps, *strides, *constants, *tally)
    )


@triton.jit
def _taps(position: tl.tensor, step: tl.tensor, size: tl.tensor, HALF: tl.constexpr) -> tl.tuple:
    """As `resizing.linear_taps`: the source before, and the weight of the source after."""
    source = tl.maximum(tl.fma(position.to(tl.float32) + HALF, step, -HALF), 0.0)
    before = tl.minimum(source.to(tl.int32), size - 1)
    return before, source - before.to(tl.float32)


@triton.jit
def _first_row(
    source: tl.tensor, step: tl.tensor, sources: tl.tensor, height: tl.tensor, HALF: tl.constexpr
) -> tl.tensor:
    """The first output row whose upper tap is `source` or later, or `height`: an estimate, then steps to the truth."""
    y = tl.minimum(tl.div_rn(source.to(tl.float32) + HALF, tl.maximum(step, 1e-30)), height.to(tl.float32)).to(tl.int32)
    y = tl.where(source == 0, 0, tl.minimum(y, height))
    while (y > 0) & (_taps(y - 1, step, sources, HALF)[0] >= source):
        y -= 1
    while (y < height) & (_taps(y, step, sources, HALF)[0] < source):
        y += 1
    return y


@triton.jit
def _blend(left: tl.tensor, right: tl.tensor, weight: tl.tensor) -> tl.tensor:
    limit: tl.constexpr = pixel_spec.LARGEST_SCORE
    a = tl.clamp(tl.load(left).to(tl.float32), -limit, limit, tl.PropagateNan.ALL)
    b = tl.clamp(tl.load(right).to(tl.float32), -limit, limit, tl.PropagateNan.ALL)
    return a * (1 - weight) + b * weight


@triton.jit
def _blend_row(left: tl.tensor, right: tl.tensor, weight: tl.tensor, behind: tl.tuple) -> tl.tensor:
    """In a volume, `behind` is the offset and the weight of the next slice."""
    score = _blend(left, right, weight)
    if behind is not None:
        score = score * (1 - behind[1]) + _blend(left + behind[0], right + behind[0], weight) * behind[1]
    return score


_SIZES = "source_height source_width height width copies classes"
_STRIDES = "score_image score_channel score_y score_x target_image target_y target_x mask_image mask_y mask_x"


@kernel(*_SIZES.split(), *_STRIDES.split())
def _count_bilinear(
    scores: tl.tensor,
    target: tl.tensor,
    mask: tl.tensor,
    source_height: tl.tensor,
    source_width: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    height_step: tl.tensor,
    width_step: tl.tensor,
    score_image: tl.tensor,
    score_channel: tl.tensor,
    score_y: tl.tensor,
    score_x: tl.tensor,
    target_image: tl.tensor,
    target_y: tl.tensor,
    target_x: tl.tensor,
    mask_image: tl.tensor,
    mask_y: tl.tensor,
    mask_x: tl.tensor,
    volume: tl.tuple,
    CHANNELS: tl.constexpr,
    THRESHOLD: tl.constexpr,
    ALIGN_CORNERS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    counts: tl.tensor,
    copies: tl.tensor,
    classes: tl.tensor,
    pred_lookup: tl.tuple,
    target_lookup: tl.tuple,
    BINS: tl.constexpr,
    BY_IMAGE: tl.constexpr,
) -> None:
    """A program takes `COLUMNS` columns of all the output rows whose upper tap is one source row."""
    half: tl.constexpr = 0.0 if ALIGN_CORNERS else 0.5
    tiles_across = tl.cdiv(width, COLUMNS)
    strip = tl.program_id(0) // tiles_across
    image, above = (strip // source_height).to(tl.int64), strip % source_height  # offsets pass 2^31 on large inputs
    x = tl.program_id(0) % tiles_across * COLUMNS + tl.arange(0, COLUMNS)[:, None]
    left, across = _taps(x, width_step, source_width, half)
    right = tl.minimum(left + 1, source_width - 1).to(tl.int64) * score_x
    left = left.to(tl.int64) * score_x
    behind = None
    if volume is not None:
        source_depth, depth, depth_step, score_z, target_z, mask_z = volume
        image, z = image // depth, image % depth
        front, deep = _taps(z, depth_step, source_depth, half)
        behind = (front + 1 < source_depth).to(tl.int64) * score_z, deep
        scores += front.to(tl.int64) * score_z
        target += z * target_z
        if mask is not None:
            mask += z * mask_z
    if BY_IMAGE:
        counts = counts_of_image(counts, copies, classes, image)
    scores += image * score_image
    upper = scores + above.to(tl.int64) * score_y
    lower = scores + tl.minimum(above + 1, source_height - 1).to(tl.int64) * score_y

    top = _first_row(above, height_step, source_height, height, half)
    while (top < height) & (_taps(top, height_step, source_height, half)[0] == above):
        y = top + tl.arange(0, ROWS)[None, :]
        before, down = _taps(y, height_step, source_height, half)
        inside = (before == above) & (y < height) & (x < width)
        best = tl.full([COLUMNS, ROWS], float("-inf"), tl.float32)
        label = tl.zeros(best.shape, tl.int32)
        taps = upper + left, upper + right, lower + left, lower + right
        for channel in range(CHANNELS):
            score = _blend_row(taps[0], taps[1], across, behind) * (1 - down)
            score += _blend_row(taps[2], taps[3], across, behind) * down
            best, label = challenge(best, label, score, channel)
            taps = taps[0] + score_channel, taps[1] + score_channel, taps[2] + score_channel, taps[3] + score_channel
        y, wide_x = y.to(tl.int64), x.to(tl.int64)
        true = widen(tl.load(target + image * target_image + y * target_y + wide_x * target_x, inside, other=0))
        counted = (
            None if mask is None else tl.load(mask + image * mask_image + y * mask_y + wide_x * mask_x, inside, other=0)
        )
        tally = counts, copies, classes, pred_lookup, target_lookup
        count_tile(verdict(best, label, THRESHOLD), true, counted, inside, tally, BINS, COLUMNS)
        top += ROWS
