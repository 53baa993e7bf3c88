"""Combining state across the ranks of a `torch.distributed` group."""

from __future__ import annotations

import json
import zlib
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from ..core.scorer import Scorer
from ..kernels.layout import EXTREMES, Array


def is_distributed() -> bool:
    return dist.is_available() and dist.is_initialized()


class Ranks:
    """Which processes a metric sums over."""

    def __init__(self, sync: bool, group: Any) -> None:
        self.sync, self.group, self._group_lost = sync, group, False

    def __deepcopy__(self, memo: Any) -> Ranks:
        copy = Ranks(self.sync, self.group)
        copy._group_lost = self._group_lost
        return copy

    def __getstate__(self) -> dict[str, Any]:
        # A group belongs to its process. Summing over the default one instead would be silently wrong.
        lost = self._group_lost or (self.group is not None and self.group is not dist.group.WORLD)
        return {"sync": self.sync, "group": None, "_group_lost": lost}

    @property
    def size(self) -> int:
        if not (self.sync and is_distributed()):
            return 1
        if self._group_lost:
            raise RuntimeError("A process group cannot be pickled. Set metric.process_group again on this copy.")
        return dist.get_world_size(self.group)

    def sum(self, scorer: Scorer, counts: Array, device: torch.device) -> Array:
        if self.size <= 1:
            return counts
        extremes = self._largest(scorer, counts[:EXTREMES], device)
        totals = torch.tensor(counts, device=self._device(device))
        dist.all_reduce(totals, group=self.group)
        result = totals.cpu().numpy()
        result[:EXTREMES] = extremes
        return result

    def gather(self, scorer: Scorer, values: Array, device: torch.device) -> list[Array]:
        """Every rank's 1-D float64 `values`, whose lengths may differ."""
        longest = int(self._largest(scorer, np.array([len(values)]), device)[0])
        padded = np.concatenate([[len(values)], values, np.zeros(longest - len(values))])
        own = torch.from_numpy(padded).to(self._device(device))
        parts = [torch.empty_like(own) for _ in range(self.size)]
        dist.all_gather(parts, own, group=self.group)
        return [part[1 : 1 + int(part[0])].cpu().numpy() for part in parts]

    def _largest(self, scorer: Scorer, values: Array, device: torch.device) -> Array:
        """The maximum over ranks. It also checks their options, since states of unequal size would abort or hang."""
        digest = zlib.crc32(json.dumps([scorer.name, scorer.options]).encode())
        message = torch.zeros(2 + EXTREMES, dtype=torch.int64, device="cpu")
        message[: 2 + len(values)] = torch.from_numpy(np.concatenate([[digest, -digest], values]))
        message = message.to(self._device(device))
        dist.all_reduce(message, dist.ReduceOp.MAX, group=self.group)
        largest = message.cpu().numpy()
        if largest[0] != -largest[1]:
            raise ValueError("The ranks computed different metrics, or the same metric with different options.")
        return largest[2 : 2 + len(values)]

    def _device(self, used: torch.device) -> torch.device:
        """A device that the group can send from: NCCL takes no CPU tensors."""
        kinds = [entry.split(":")[0] for entry in dist.get_backend_config(self.group).split(",")]
        if "cpu" in kinds:
            return torch.device("cpu")
        return used if used.type in kinds else torch.device(kinds[0], torch.accelerator.current_device_index())
