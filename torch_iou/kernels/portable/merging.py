"""Adding to counts in one step, which no signal can part."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ..api import ArrayOps
from ..arrays import ArrayT
from ..bad_values import EXTREMES


def add_counts(xp: ArrayOps[ArrayT], counts: ArrayT, batch: ArrayT, maxed: int) -> None:
    counts += as_increase(xp, counts, batch, maxed)


def as_increase(xp: ArrayOps[ArrayT], counts: ArrayT, batch: ArrayT, maxed: int) -> ArrayT:
    """Turn `batch` into what is to be added to `counts`: for a maximum, its rise."""
    batch[:maxed] = xp.maximum(batch[:maxed] - counts[:maxed], 0)
    return batch


def first_copy(counts: ArrayT) -> ArrayT:
    return counts if counts.ndim == 1 else counts[0]


def fold_copies(xp: ArrayOps[ArrayT], copies: ArrayT, maxed: int) -> ArrayT:
    """[copies, size] or [size], as [size]."""
    if copies.ndim == 1:
        return copies
    if len(copies) == 1:
        return copies[0]
    folded = copies.sum(0)
    folded[:maxed] = xp.amax(copies[:, :maxed], 0)
    return folded


@contextmanager
def all_or_nothing(xp: ArrayOps[ArrayT], counts: ArrayT) -> Iterator[ArrayT]:
    """Fresh counts for a job of several steps. They are added if it ends well."""
    batch = xp.zeros_like(counts)
    yield batch
    add_counts(xp, counts, batch, EXTREMES)
