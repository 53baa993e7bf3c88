"""Moving batches, and giving every rank equally many."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from itertools import count
from typing import Any

import torch
from torch import Tensor

from ..metrics.repeats import Repeats
from ..metrics.workspaces import CPU
from ..sampling.loaders import Epoch, Marked


def in_step(epoch: Epoch, gather: Callable[[Any], list[Any]]) -> Iterator[Marked]:
    """A rank that has run out runs its last batch again, uncounted, since a sharded model needs all ranks."""
    agreed = min(gather(epoch.length))  # up to here, no rank needs to ask the others
    spare: list[object] = []
    for number in count():
        marked = next(epoch.batches, None)
        if marked is not None:
            spare = [moved(marked.batch, None)]  # a step may empty the dict that it gets
        if number == 0 or number >= agreed:
            busy = gather(marked is not None)
            if not any(busy):
                return
            if number == 0 and not all(busy):  # some rank has no batch at all, and borrows one
                lent = gather(moved(spare, CPU))
                spare = spare or lent[busy.index(True)]
        yield marked or Marked(moved(spare[0], None), Repeats())


def moved(batch: object, device: torch.device | None) -> object:
    """In new lists and dicts."""
    if isinstance(batch, Tensor):
        return batch if device is None else batch.to(device, non_blocking=device.type == "cuda")
    if isinstance(batch, Mapping):
        entries = {key: moved(value, device) for key, value in batch.items()}
        if not isinstance(batch, MutableMapping):
            return batch if all(value is batch[key] for key, value in entries.items()) else entries
        batch = copy.copy(batch)  # keeps a BatchFeature's attributes
        batch.update(entries)
        return batch
    if isinstance(batch, list | tuple):
        items = [moved(item, device) for item in batch]
        return batch._make(items) if hasattr(batch, "_make") else type(batch)(items)
    return batch.to(device) if device is not None and hasattr(batch, "to") else batch
