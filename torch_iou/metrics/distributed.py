"""Combining state across the ranks of a `torch.distributed` group."""

from __future__ import annotations

import json
import zlib
from contextlib import nullcontext

import numpy as np
import torch
import torch.distributed as dist

from ..core.options import Options
from ..core.parts import Parts, Snapshot
from ..kernels.arrays import HostArray
from .workspaces import CPU


def is_distributed() -> bool:
    return dist.is_available() and dist.is_initialized()


def combine_ranks(
    options: Options, parts: Parts, own: Snapshot[HostArray], group: dist.ProcessGroup | None, used: torch.device
) -> Snapshot[HostArray]:
    """`used` is the metric's device. A process outside the group keeps its own state."""
    size = dist.get_world_size(group)
    if size < 0:
        return own
    device = _sending_device(group, used)
    digest = zlib.crc32(json.dumps([options.metric, options.stored() | {"headline": None}]).encode())
    gathered = [(digest, own.counts[: parts.maxed], dict(own.rows))] * size
    # Gloo's threads cannot write inference tensors, and objects travel from the current device.
    with torch.inference_mode(False), torch.cuda.device(device) if device.type == "cuda" else nullcontext():
        dist.all_gather_object(gathered, gathered[0], group)
        digests, maxima, rows = zip(*gathered, strict=True)
        if len(set(digests)) > 1:  # counts of unequal size would abort or hang
            raise ValueError("The ranks computed different metrics, or the same metric with different options.")
        totals = torch.tensor(own.counts, device=device)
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
