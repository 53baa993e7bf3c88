"""The array operations of the portable kernels, in torch."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from .arrays import HostArray

_SIGNED_TWINS = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}

amax, arctan2, broadcast_to, clip = torch.amax, torch.arctan2, torch.broadcast_to, torch.clip
divide, floor, isfinite, minimum = torch.divide, torch.floor, torch.isfinite, torch.minimum
searchsorted, zeros_like = torch.searchsorted, torch.zeros_like
absolute, cos, sin = torch.abs, torch.cos, torch.sin


def block_size(like: Tensor) -> int:
    return 1 << 18 if like.is_cpu else 1 << 23


def is_float(values: Tensor) -> bool:
    return values.is_floating_point()


def constant(values: Tensor) -> Tensor:
    return values.detach()


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """Move a tensor, without making the host wait for a GPU."""
    if device.type == "mps" and tensor.dtype == torch.float64:
        tensor = tensor.float()
    if device.type == "cuda" and tensor.is_cpu:
        # A copy of our own, since the caller may refill its buffer before the transfer runs.
        staged = torch.empty_like(tensor, pin_memory=True).copy_(tensor)
        return staged.to(device, non_blocking=True)
    return tensor.to(device)


def from_host(values: HostArray, like: Tensor) -> Tensor:
    return upload(torch.from_numpy(values), like.device)


def contiguous(values: Tensor) -> Tensor:
    return values.contiguous()


def empty(shape: tuple[int, ...], dtype: str, like: Tensor) -> Tensor:
    return torch.empty(shape, dtype=getattr(torch, "float32" if like.is_mps else dtype), device=like.device)


def zeros(shape: tuple[int, ...], dtype: str, like: Tensor) -> Tensor:
    return torch.zeros(shape, dtype=getattr(torch, dtype), device=like.device)


def arange(size: int, like: Tensor) -> Tensor:
    return torch.arange(size, device=like.device)


def astype(values: Tensor, dtype: str) -> Tensor:
    return widest_float(values) if dtype == "float64" else values.to(getattr(torch, dtype))


def widen(values: Tensor) -> Tensor:
    """Half floats become float32."""
    return values.float() if values.is_floating_point() and values.itemsize < 4 else values


def widest_float(values: Tensor) -> Tensor:
    return values.float() if values.is_mps else values.double()


def float_copy(values: Tensor) -> Tensor:
    return values.to(
        torch.float32 if values.is_mps else torch.float64, memory_format=torch.contiguous_format, copy=True
    )


def nan_for_zero(counts: Tensor) -> Tensor:
    return torch.where(counts > 0, widest_float(counts), torch.nan)


def as_int64(values: Tensor) -> Tensor:
    signed = values.long()
    return torch.where(signed < 0, 1 << 62, signed) if values.dtype == torch.uint64 else signed


def float64_bits(values: Tensor) -> Tensor:
    return values.cpu().double().view(torch.int64)


def where(condition: Tensor, a: Tensor | float, b: Tensor | float) -> Tensor:
    return torch.where(condition, a, b)


def concatenate(parts: Sequence[Tensor]) -> Tensor:
    return torch.cat(list(parts))


def maximum(values: Tensor, least: Tensor | float) -> Tensor:
    return torch.maximum(values, least) if isinstance(least, Tensor) else values.clamp(min=least)


def repeat(values: Tensor, times: Tensor) -> Tensor:
    return values.repeat_interleave(times)


def take(values: Tensor, index: HostArray, axis: int) -> Tensor:
    signed = values.view(_SIGNED_TWINS.get(values.dtype, values.dtype))  # torch cannot index the wide unsigned types
    if not values.is_cpu:
        return signed.index_select(axis, from_host(index, values)).view(values.dtype)
    return signed[(slice(None),) * axis + (from_host(index, values),)].view(values.dtype)


def take_clipped(table: Tensor, index: Tensor) -> Tensor:
    return table.index_select(0, index.clamp_(0, len(table) - 1).reshape(-1)).reshape(index.shape)


def max_and_argmax(scores: Tensor) -> tuple[Tensor, Tensor]:
    return scores.max(1)


def row_sums(matrix: Tensor) -> Tensor:
    return matrix.sum(1)


def count_common(first: Tensor, second: Tensor) -> Tensor:
    with torch.autocast(first.device.type, enabled=False):  # half floats cannot count
        return (first.float() @ second.float().T).long()


def stable_argsort(values: Tensor) -> Tensor:
    return values.argsort(stable=True)


def add_at(totals: Tensor, index: Tensor, amounts: Tensor | None) -> None:
    if amounts is None:
        totals += torch.bincount(index, minlength=len(totals))
    else:
        totals.index_add_(0, index, amounts)


def maximum_at(best: Tensor, index: Tensor, values: Tensor) -> None:
    best.scatter_reduce_(0, index, values, "amax")


def merge_runs(preds: Tensor, target: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor, Tensor | None, None]:
    return preds, target, mask, None  # finding runs costs torch more than it saves
