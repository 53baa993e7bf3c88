"""Adding a batch's counts to the totals. In the same launch, program 0 may find the batch's own mean IoU."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .launching import Launch, kernel, run
from .shared import bad_values, box_spec

_SLOTS = tl.constexpr(1024)
_SIDE = tl.constexpr(64)


def add_counts(counts: Tensor, batch: Tensor, maxed: int) -> None:
    _merge(counts, batch, maxed, 0, None, None)


def merge_pixel_batch(counts: Tensor, batch: Tensor, in_means: Tensor) -> Tensor:
    score = counts.new_empty((), dtype=torch.float32)
    _merge(counts, batch, bad_values.EXTREMES.value, in_means.shape[0] + 2, in_means, score)
    return score


def merge_box_batch(counts: Tensor, batch: Tensor, row_width: int) -> Tensor:
    score = counts.new_empty((), dtype=torch.float32)
    _merge(counts, batch, bad_values.EXTREMES.value, row_width, None, score)
    return score


def _merge(
    counts: Tensor, batch: Tensor, maxed: int, width: int, in_means: Tensor | None, score: Tensor | None
) -> None:
    arguments = counts, batch, *batch.shape, maxed, width, in_means, score
    run(counts.device, Launch(_merge_batch, 1 + -(-batch.shape[1] // _SLOTS.value), 8, arguments))


@triton.jit
def _mean_class_iou(
    batch: tl.tensor, copies: tl.tensor, size: tl.tensor, width: tl.tensor, in_means: tl.tensor
) -> tl.tensor:
    classes, matrix = width - 2, batch + bad_values.EXTREMES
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
    rows = (size - box_spec.BOX_ROWS) // width
    overlaps, targets = tl.zeros([_SLOTS], tl.int64), tl.zeros([_SLOTS], tl.int64)
    for start in range(0, copies * rows, _SLOTS):
        index = start + tl.arange(0, _SLOTS)
        row = batch + index // rows * size + box_spec.BOX_ROWS + index % rows * width
        overlaps += tl.load(row + box_spec.IOU_SUM, index < copies * rows, other=0)
        targets += tl.load(row + box_spec.TARGETS, index < copies * rows, other=0)
    return tl.sum(overlaps).to(tl.float64) / tl.sum(targets).to(tl.float64) / box_spec.IOU_UNIT


@kernel("copies", "size", "maxed", "width")
def _merge_batch(
    counts: tl.tensor,
    batch: tl.tensor,
    copies: tl.tensor,
    size: tl.tensor,
    maxed: tl.tensor,
    width: tl.tensor,
    in_means: tl.tensor,
    score: tl.tensor,
) -> None:
    if tl.program_id(0) > 0:
        slot = (tl.program_id(0) - 1) * _SLOTS + tl.arange(0, _SLOTS)
        merged = tl.zeros([_SLOTS], tl.int64)
        for copy in range(copies):
            amounts = tl.load(batch + copy * size + slot, slot < size, other=0)
            if score is None:  # so that the launch can be repeated
                tl.store(batch + copy * size + slot, 0, (slot < size) & (amounts != 0))
            merged = tl.where(slot < maxed, tl.maximum(merged, amounts), merged + amounts)
        tl.atomic_max(counts + slot, merged, (merged > 0) & (slot < maxed), sem="relaxed")
        tl.atomic_add(counts + slot, merged, (merged > 0) & (slot >= maxed), sem="relaxed")
    elif score is not None:
        extremes = tl.zeros([bad_values.EXTREMES], tl.int64)
        for copy in range(copies):
            extremes |= tl.load(batch + copy * size + tl.arange(0, bad_values.EXTREMES))
        if in_means is None:
            mean = _mean_box_iou(batch, copies, size, width)
        else:
            mean = _mean_class_iou(batch, copies, size, width, in_means)
        tl.store(score, tl.where(tl.max(extremes) > 0, float("nan"), mean.to(tl.float32)))
