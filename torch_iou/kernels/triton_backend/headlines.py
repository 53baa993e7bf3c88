"""The end of a call that returns a batch's own score, in one launch.

Program 0 finds the batch's mean IoU, or NaN if it holds bad values. The others add the batch's counts to the totals.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .launching import Launch, kernel, run
from .shared import layout

_SLOTS = tl.constexpr(1024)
_SIDE = tl.constexpr(64)


def merge_pixel_batch(totals: Tensor, batch: Tensor, in_means: Tensor) -> Tensor:
    return _merge(totals, batch, in_means, in_means.shape[0] + 2)


def merge_box_batch(totals: Tensor, batch: Tensor, row_width: int) -> Tensor:
    return _merge(totals, batch, None, row_width)


def _merge(totals: Tensor, batch: Tensor, in_means: Tensor | None, width: int) -> Tensor:
    score, (copies, size) = totals.new_empty((), dtype=torch.float32), batch.shape
    arguments = totals, batch, copies, size, width, in_means, score
    run(totals.device, Launch(_merge_batch, 1 + -(-size // _SLOTS.value), 8, arguments))
    return score


@triton.jit
def _mean_class_iou(
    batch: tl.tensor, copies: tl.tensor, size: tl.tensor, width: tl.tensor, in_means: tl.tensor
) -> tl.tensor:
    classes, matrix = width - 2, batch + layout.EXTREMES
    total, defined = tl.zeros([], tl.float64), tl.zeros([], tl.int32)
    for first in range(0, classes, _SIDE):
        own = first + tl.arange(0, _SIDE)[:, None]
        right, union = tl.zeros([_SIDE, 1], tl.int64), tl.zeros([_SIDE, _SIDE], tl.int64)
        for copy in range(copies):
            cells = matrix + copy * size
            right += tl.load(cells + own * (width + 1), own < classes, other=0)
            for start in range(0, width, _SIDE):
                other = start + tl.arange(0, _SIDE)[None, :]
                union += tl.load(cells + own * width + other, (own < classes) & (other < width), other=0)
                union += tl.load(cells + other * width + own, (own < classes) & (other < classes), other=0)
        whole = tl.sum(union, 1, keep_dims=True) - right
        used = (whole > 0) & (tl.load(in_means + own, own < classes, other=0) != 0)
        total += tl.sum(tl.where(used, right.to(tl.float64) / whole.to(tl.float64), 0.0))
        defined += tl.sum(used.to(tl.int32))
    return total / defined


@triton.jit
def _mean_box_iou(batch: tl.tensor, copies: tl.tensor, size: tl.tensor, width: tl.tensor) -> tl.tensor:
    rows = (size - layout.BOX_ROWS) // width
    overlaps, targets = tl.zeros([_SLOTS], tl.int64), tl.zeros([_SLOTS], tl.int64)
    for start in range(0, copies * rows, _SLOTS):
        index = start + tl.arange(0, _SLOTS)
        row = batch + index // rows * size + layout.BOX_ROWS + index % rows * width
        overlaps += tl.load(row + layout.IOU_SUM, index < copies * rows, other=0)
        targets += tl.load(row + layout.TARGETS, index < copies * rows, other=0)
    return tl.sum(overlaps).to(tl.float64) / tl.sum(targets).to(tl.float64) / layout.IOU_UNIT


@kernel("copies", "size", "width")
def _merge_batch(
    totals: tl.tensor,
    batch: tl.tensor,
    copies: tl.tensor,
    size: tl.tensor,
    width: tl.tensor,
    in_means: tl.tensor,
    score: tl.tensor,
) -> None:
    if tl.program_id(0) == 0:
        extremes = tl.zeros([layout.EXTREMES], tl.int64)
        for copy in range(copies):
            extremes = tl.maximum(extremes, tl.load(batch + copy * size + tl.arange(0, layout.EXTREMES)))
        tl.atomic_max(totals + tl.arange(0, layout.EXTREMES), extremes, extremes > 0, sem="relaxed")
        if in_means is None:
            mean = _mean_box_iou(batch, copies, size, width)
        else:
            mean = _mean_class_iou(batch, copies, size, width, in_means)
        tl.store(score, tl.where(tl.max(extremes) > 0, float("nan"), mean.to(tl.float32)))
    else:
        slot = layout.EXTREMES + (tl.program_id(0) - 1) * _SLOTS + tl.arange(0, _SLOTS)
        amounts = tl.zeros([_SLOTS], tl.int64)
        for copy in range(copies):
            amounts += tl.load(batch + copy * size + slot, slot < size, other=0)
        tl.atomic_add(totals + slot, amounts, amounts != 0, sem="relaxed")
