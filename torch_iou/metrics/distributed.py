"""Combining state across the ranks of a `torch.distributed` group."""

from __future__ import annotations

import json
import zlib
from contextlib import nullcontext
from typing import TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch.utils.data import DistributedSampler

from ..core.options import Options
from ..core.parts import Parts, Snapshot
from ..kernels.arrays import HostArray
from .workspaces import CPU

Value = TypeVar("Value")
_DEALING = ("dataset", "rank", "num_replicas", "total_size")


def is_distributed() -> bool:
    return dist.is_available() and dist.is_initialized()


def find_distributed_sampler(loader: object) -> DistributedSampler[int] | None:
    """Or a sampler with its attributes, such as timm's."""
    holders = getattr(loader, "batch_sampler", None), loader, getattr(loader, "sampler", None)
    samplers = (getattr(holder, "sampler", None) for holder in holders)
    return next((sampler for sampler in samplers if all(hasattr(sampler, name) for name in _DEALING)), None)


def gather_objects(value: Value, group: dist.ProcessGroup | None, used: torch.device) -> list[Value]:
    """Every rank's value. A process outside the group has only its own."""
    if (size := dist.get_world_size(group)) < 0:
        return [value]
    gathered, device = [value] * size, _sending_device(group, used)
    # Gloo's threads cannot write inference tensors, and objects travel from the current device.
    with torch.inference_mode(False), torch.cuda.device(device) if device.type == "cuda" else nullcontext():
        dist.all_gather_object(gathered, value, group)
    return gathered


def combine_ranks(
    options: Options, parts: Parts, own: Snapshot[HostArray], group: dist.ProcessGroup | None, used: torch.device
) -> Snapshot[HostArray]:
    """`used` is the metric's device. A process outside the group keeps its own state."""
    if dist.get_world_size(group) < 0:
        return own
    digest = zlib.crc32(json.dumps([options.metric, options.stored() | {"headline": None}]).encode())
    gathered = gather_objects((digest, own.counts[: parts.maxed], dict(own.rows)), group, used)
    digests, maxima, rows = zip(*gathered, strict=True)
    if len(set(digests)) > 1:  # counts of unequal size would abort or hang
        raise ValueError("The ranks computed different metrics, or the same metric with different options.")
    with torch.inference_mode(False):
        totals = torch.tensor(own.counts, device=_sending_device(group, used))
        if parts.size:
            dist.all_reduce(totals, group=group)
    counts = totals.cpu().numpy()
    counts[: parts.maxed] = np.max(maxima, 0)
    return Snapshot(counts, parts.interleaved(rows))


def _sending_device(group: dist.ProcessGroup | None, used: torch.device) -> torch.device:
    """NCCL takes no CPU tensors. A rank that has seen no card takes the group's, or else the current one."""
    kinds = [entry.split(":")[0] for entry in dist.get_backend_config(group).split(",")]
    if "cpu" in kinds:
        return CPU
    bound = getattr(group or dist.group.WORLD, "bound_device_id", None)
    return used if used.type in kinds else bound or torch.device(kinds[0])
