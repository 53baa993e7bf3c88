"""Which of the samples that a loader gives this rank are its own."""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from itertools import islice, zip_longest
from typing import Any, NamedTuple, TypeAlias, cast

from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    SubsetRandomSampler,
)

from ..core.checks import as_list
from ..metrics.repeats import Repeats

Batches: TypeAlias = list[list[int]]
_HEAP_TYPE = 1 << 9  # the flag of a class that was written in Python


class Share(NamedTuple):
    """Indices of the data set."""

    own: list[int]
    padding: list[int]

    @classmethod
    def dealt(cls, order: list[int], rank: int, ranks: int) -> Share:
        own = order[rank::ranks]
        return cls(own, order[:1] if len(own) * ranks < len(order) else [])

    def repeats_in(self, batches: Batches) -> dict[int, Repeats]:
        """By batch, however a batch sampler has ordered them."""
        if self.padding and not {index for batch in batches for index in batch} <= {*self.own, *self.padding}:
            raise ValueError(
                "The sampler repeats samples, but they cannot be found, because the batch sampler yields other "
                "indices than it. Give the loader an EvalSampler."
            )
        left, found = list(self.padding), {}
        for number, batch in reversed(list(enumerate(batches))):
            kept = list(range(len(batch)))
            for row in reversed(range(len(batch)) if left else ()):
                if batch[row] in left:
                    left.remove(batch[row])
                    kept.remove(row)
                    found[number] = Repeats(kept, len(batch))
        return found


def sorted_if_unordered(sampler: object) -> list[int] | None:
    """The samples of a sampler whose order means nothing. Each rank might shuffle them in another way."""
    if type(sampler) is SubsetRandomSampler:
        return sorted(map(int, sampler.indices))
    if type(sampler) is SequentialSampler or (
        isinstance(sampler, RandomSampler) and not sampler.replacement and len(sampler) == len(sampler.data_source)
    ):
        return list(range(len(sampler)))
    return None


def wrapped_order(sampler: DistributedSampler[int]) -> list[int] | None:
    """The same, for the sampler inside Lightning's `DistributedSamplerWrapper`."""
    return sorted_if_unordered(getattr(sampler.dataset, "_sampler", None))


def share_of(sampler: DistributedSampler[int]) -> Share:
    """Of what the sampler yields."""
    total, drawn = len(cast(Sized, sampler.dataset)), list(sampler)
    count = len(range(sampler.rank, total, sampler.num_replicas))
    if type(sampler).__iter__ is not DistributedSampler.__iter__ and not hasattr(sampler.dataset, "_sampler"):
        # A subclass may deal in runs, and pad elsewhere. See what it gives every rank.
        owners: dict[int | None, tuple[int, int]] = {}
        streams = [_as_rank(sampler, rank=rank) for rank in range(sampler.num_replicas)]
        for turn, indices in enumerate(zip_longest(*streams)):
            for rank, index in enumerate(indices):
                owners.setdefault(index, (turn, rank))
        # Not if it dealt when it was made, or draws at random.
        if streams[sampler.rank] == drawn and (streams[0] != streams[-1] or len(owners.keys() - {None}) == total):
            share = Share([], [])
            for turn, index in enumerate(drawn):
                (share.own if owners[index] == (turn, sampler.rank) else share.padding).append(index)
            return share
    return Share(drawn[:count], drawn[count:])


def whole_share_of(sampler: DistributedSampler[int]) -> Share:
    """As `share_of`, but with the samples that it drops, and with padding even if it has none."""
    order = wrapped_order(sampler)
    if type(sampler).__iter__ is DistributedSampler.__iter__:
        total = len(cast(Sized, sampler.dataset))
        order = _as_rank(sampler, rank=0, num_replicas=1, total_size=total, num_samples=total)
    return share_of(sampler) if order is None else Share.dealt(order, sampler.rank, sampler.num_replicas)


def _as_rank(sampler: DistributedSampler[int], **attributes: int) -> list[int]:
    twin = copy.copy(sampler)
    vars(twin).update(attributes)
    return list(twin)


def as_indices(samples: object) -> list[int] | None:
    """Of what a batch sampler or a sampler yields, unless the data set's keys are no integers."""
    items = as_list(samples)
    return list(map(operator.index, items)) if all(hasattr(item, "__index__") for item in items) else None


def listed_batches(loader: Any, limit: int | None = None) -> tuple[Any, list[Any] | None]:
    """The sampler whose items are a loader's batches, and one epoch of them. A stream has none."""
    if not isinstance(loader, DataLoader) or isinstance(loader.dataset, IterableDataset):
        return None, None
    if isinstance(loader.sampler if loader.batch_sampler is None else loader.batch_sampler, Iterator):
        return None, None  # listing would use it up
    if loader.batch_sampler is None:
        return loader.sampler, list(islice(loader.sampler, limit))
    return loader.batch_sampler, [list(batch) for batch in islice(loader.batch_sampler, limit)]


def is_sequential(loader: object) -> bool:
    """Whether it gives a whole data set in its own order."""
    batch_sampler = getattr(loader, "batch_sampler", None)
    return is_stock(batch_sampler) and type(getattr(batch_sampler, "sampler", None)) is SequentialSampler


def is_repeatable(loader: object) -> bool:
    """Whether it gives the same batches each time within an epoch."""
    batch_sampler = getattr(loader, "batch_sampler", None)
    draw = getattr(type(getattr(batch_sampler, "sampler", None)), "__iter__", None)
    return is_stock(batch_sampler) and draw in (SequentialSampler.__iter__, DistributedSampler.__iter__)


def is_stock(batch_sampler: object) -> bool:
    return getattr(type(batch_sampler), "__iter__", None) is BatchSampler.__iter__


def is_steerable(sampler: object) -> bool:
    """A list, range or array cannot change its class, but then it gives the same order every time."""
    return bool(type(sampler).__flags__ & _HEAP_TYPE)


@contextmanager
def yielding(sampler: Iterable[Any], items: Sequence[object]) -> Iterator[None]:
    """Within the block, a sampler yields `items`.

    Its class is swapped, because a `DataLoader` takes no new sampler, and its wrappers and workers keep the old one.
    """
    kind = type(sampler)
    methods = {"__iter__": lambda _: iter(items), "__len__": lambda _: len(items), "__slots__": ()}
    sampler.__class__ = type(kind.__name__, (kind,), methods)
    try:
        yield
    finally:
        sampler.__class__ = kind
