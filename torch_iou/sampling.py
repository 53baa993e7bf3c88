"""Sharing a data set among ranks so that each sample counts once, where `DistributedSampler` repeats some."""

from __future__ import annotations

from collections.abc import Iterator, Sized
from contextlib import contextmanager
from typing import cast

import torch.distributed as dist
from torch.utils.data import DistributedSampler

from .core.public import public
from .metrics.distributed import is_distributed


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
        self.total_size, self.num_samples = _exact_sizes(self)


def _exact_sizes(sampler: DistributedSampler[int]) -> tuple[int, int]:
    """The samples of all ranks, and of this one."""
    total = len(cast(Sized, sampler.dataset))
    return total, len(range(sampler.rank, total, sampler.num_replicas))


def _find_sampler(loader: object) -> DistributedSampler[int] | None:
    samplers = (getattr(holder, "sampler", None) for holder in (getattr(loader, "batch_sampler", None), loader))
    return next((sampler for sampler in samplers if isinstance(sampler, DistributedSampler)), None)


@contextmanager
def without_repeats(loader: object) -> Iterator[None]:
    """Within the block, a loader's stock `DistributedSampler` pads nothing."""
    sampler = _find_sampler(loader)
    if sampler is None or type(sampler).__iter__ is not DistributedSampler.__iter__:
        yield
        return
    padded_sizes = sampler.total_size, sampler.num_samples
    sampler.total_size, sampler.num_samples = _exact_sizes(sampler)
    try:
        yield
    finally:
        sampler.total_size, sampler.num_samples = padded_sizes


def find_repeat(loader: object) -> tuple[int, int] | None:
    """The batch that holds this rank's repeated sample, and its position, which is the last. A rank has one at most."""
    sampler = _find_sampler(loader)
    if sampler is None or (own := _exact_sizes(sampler)[1]) >= sampler.num_samples:
        return None
    return divmod(own, getattr(getattr(loader, "batch_sampler", None), "batch_size", 1))
