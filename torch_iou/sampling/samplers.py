"""`EvalSampler`."""

from __future__ import annotations

from collections.abc import Sized

import torch.distributed as dist
from torch.utils.data import DistributedSampler

from ..core.public import public
from ..metrics.distributed import is_distributed


def own_rank() -> int:
    return dist.get_rank() if is_distributed() else 0


@public()
class EvalSampler(DistributedSampler[int]):
    """Deals samples to ranks in turn, with none repeated or dropped, so ranks may get different numbers of them.

    Without `torch.distributed`, it yields every sample.
    """

    def __init__(self, dataset: Sized, num_replicas: int | None = None, rank: int | None = None) -> None:
        if num_replicas is None:
            num_replicas = dist.get_world_size() if is_distributed() else 1
        super().__init__(dataset, num_replicas, own_rank() if rank is None else rank, shuffle=False)  # type: ignore[arg-type]
        self.total_size, self.num_samples = len(dataset), len(range(self.rank, len(dataset), num_replicas))
