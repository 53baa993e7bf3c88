"""Running a loader so that each sample counts on one rank."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from typing import Any, NamedTuple

import torch.distributed as dist
from torch.utils.data import BatchSampler, IterableDataset

from ..core.order import Indices
from ..metrics.distributed import find_distributed_sampler, is_distributed
from ..metrics.repeats import Repeats
from .shares import (
    Batches,
    Share,
    as_indices,
    is_sequential,
    is_steerable,
    is_stock,
    listed_batches,
    sorted_if_unordered,
    whole_share_of,
    yielding,
)


class Marked(NamedTuple):
    batch: object
    repeats: Repeats | None = None
    indices: Indices | None = None  # of the samples that count


class Epoch(NamedTuple):
    batches: Iterator[Marked]
    length: int  # 0 if it is not known


def exact_epoch(loader: Any, stack: ExitStack, with_indices: bool) -> Epoch:
    """The loader's samplers are steered until `stack` closes. One that repeats nothing is read only `with_indices`."""
    sampler, batch_sampler = getattr(loader, "sampler", None), getattr(loader, "batch_sampler", None)
    outer: Any = sampler if batch_sampler is None and isinstance(sampler, BatchSampler) else batch_sampler
    is_prepared = hasattr(outer, "process_index")  # Accelerate deals out the batches of the user's batch sampler
    inner = outer.batch_sampler if is_prepared else outer
    dealer = find_distributed_sampler(inner if is_prepared else loader)
    if hasattr(loader, "slice_fn"):
        if dealer is not None and dealer.num_replicas > 1:
            raise ValueError("With dispatch_batches, rank 0 reads for all. Take the distributed sampler out.")
        return Epoch(_dispatched(loader), 0)
    if hasattr(getattr(loader, "dataset", None), "process_index") and hasattr(loader, "base_dataloader"):
        return Epoch(_streamed(loader), 0)

    if dealer is not None and dealer.num_replicas > 1:
        share = whole_share_of(dealer)
        stack.enter_context(yielding(dealer, share.own))
        if inner is None:
            return Epoch(_marked(loader, math.inf, share.own), _length(loader))
        own, spare = _batched(share, inner, len(dealer.dataset) // dealer.num_replicas)  # type: ignore[arg-type]
    elif is_prepared:
        own, spare = _dealt(inner, outer)
    else:
        source, batches = listed_batches(loader, _length(loader) or None) if with_indices else (None, None)
        if source is not None and batches and is_steerable(source):  # it may not give the same order twice
            stack.enter_context(yielding(source, batches))
        return Epoch(_marked(loader, math.inf, batches or []), _length(loader))
    if is_prepared and not own + spare and _length(loader.dataset):
        spare = [[0]]  # Accelerate 1.0 cannot run an empty loader
    stack.enter_context(yielding(outer, own + spare))
    return Epoch(_marked(loader, len(own), own), len(own + spare))


def _length(loader: Any) -> int:
    try:
        return len(loader)
    except (TypeError, NotImplementedError):
        return 0


def _marked(loader: Iterable[object], counted: float, samples: Sequence[object]) -> Iterator[Marked]:
    for number, batch in enumerate(loader):
        indices = as_indices(samples[number]) if number < len(samples) else None
        yield Marked(batch, None if number < counted else Repeats(), indices)


def _batched(share: Share, batch_sampler: Any, on_every_rank: int) -> tuple[Batches, Batches]:
    """The batches that count, and one that only keeps this rank in step."""
    if not is_stock(batch_sampler):
        batches = [list(batch) for batch in batch_sampler]
        if set(share.padding) - set(share.own):  # it may have read the sampler when it was made
            batches = [
                [index for index in batch if index not in share.padding or index in share.own] for batch in batches
            ]
        return [batch for batch in batches if batch], []
    if batch_sampler.drop_last:
        return list(BatchSampler(share.own, batch_sampler.batch_size, True)), []
    # The last round is a batch of its own. So ranks get batches of equal sizes, and each counts whole or not at all.
    size, rounds, rest = batch_sampler.batch_size, share.own[:on_every_rank], share.own[on_every_rank:]
    own = [*BatchSampler(rounds, size, False), *BatchSampler(rest, size, False)]
    return own, [share.padding[:1]] if share.padding else []


def _dealt(inner: Any, shard: Any) -> tuple[Batches, Batches]:
    """In place of Accelerate's dealing, which pads. Samples go in turn where they can, as ranks join their records."""
    rank, ranks = shard.process_index, shard.num_processes
    order = sorted_if_unordered(inner.sampler) if is_stock(inner) else None
    if order is not None and not inner.drop_last:
        sizing = BatchSampler(order, inner.batch_size // (ranks if shard.split_batches else 1), False)
        return _batched(Share.dealt(order, rank, ranks), sizing, len(order) // ranks)
    batches = _from_first_rank([list(batch) for batch in inner])  # each rank may shuffle in its own way
    own = [batch[rank::ranks] for batch in batches] if shard.split_batches else batches[rank::ranks]
    return [batch for batch in own if batch], []


def _from_first_rank(batches: Batches) -> Batches:
    shared = [batches]
    if is_distributed():
        dist.broadcast_object_list(shared, src=0)
    return shared[0]


def _dispatched(loader: Any) -> Iterator[Marked]:
    """Accelerate's rank 0 cuts each batch into equal runs, and pads the last."""
    rank, ranks = loader.state.process_index, loader.state.num_processes
    whole = _total_batch_size(loader)
    for number, batch in enumerate(loader):
        size = -(-loader.remainder // ranks) if loader.end_of_dataloader and not loader._drop_last else 0
        own = loader.remainder - rank * size
        first = whole and number * whole + rank * (size or whole // ranks)
        yield Marked(batch, Repeats(range(own), size) if size and own < size else None, first)


def _total_batch_size(loader: Any) -> int | None:
    """None unless the samples come in their own order, in batches of one size."""
    base = getattr(loader, "base_dataloader", loader)
    if not (is_sequential(base) or (isinstance(base.dataset, IterableDataset) and base.batch_size)):
        return None
    return int(base.batch_sampler.batch_size * (1 if loader.split_batches else loader.state.num_processes))


def _streamed(loader: Any) -> Iterator[Marked]:
    """Every rank reads all of a stream that Accelerate shards, so take whole batches in turn, with no padding."""
    shard, whole = loader.dataset, copy.copy(loader.base_dataloader)
    stream = copy.copy(shard)  # it still seeds the data set's shuffling alike on every rank
    vars(stream).update(num_processes=1, process_index=0, batch_size=1, epoch=loader.iteration)
    vars(whole).update(dataset=stream, _iterator=None)
    for number, batch in islice(enumerate(whole), shard.process_index, None, shard.num_processes):
        yield Marked(batch, None, number * (whole.batch_size or 1))
