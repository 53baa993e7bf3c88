"""The named parts of a metric's state, and how each merges."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Generic, Literal, NamedTuple

import numpy as np

from ..kernels.arrays import ArrayT, HostArray, Integers, Rows, Shape, joined_starts, starts_of
from ..kernels.bad_values import EXTREMES

PRESENT = "present"  # a bool column that a batch may add, to have its padding dropped once it is on the host


class Column(NamedTuple):
    dtype: str
    shape: Shape = ()  # of one row
    fill: float = 0  # for a batch that lacks it
    optional: bool = False  # the state holds it only once a batch has brought it


class Part(NamedTuple):
    """int64 counts of a `shape`, which merge by "add" or "max"; or `columns` of `Rows`, which "append"."""

    merge: Literal["add", "max", "append"]
    shape: Shape = ()
    columns: Mapping[str, Column] = MappingProxyType({})
    # For batches that were appended in another form than `columns`, once they are on the host.
    settle: Callable[[Sequence[Rows[HostArray]]], list[Rows[HostArray]]] = list


BAD_VALUE_RANGES = Part("max", (EXTREMES,))  # kernels need it first


class Snapshot(NamedTuple, Generic[ArrayT]):
    counts: ArrayT  # [size]
    rows: Mapping[str, Rows[HostArray]] = MappingProxyType({})


class Parts:
    """Counts lie end to end in one buffer, the "max" parts first, so that a kernel needs one pointer."""

    def __init__(self, **parts: Part) -> None:
        self.appended = {name: part for name, part in parts.items() if part.merge == "append"}
        self.shapes = {
            name: part.shape for rule in ("max", "add") for name, part in parts.items() if part.merge == rule
        }
        self.maxed = sum(math.prod(part.shape) for part in parts.values() if part.merge == "max")
        self.size = 0
        self._slots = {}
        for name, shape in self.shapes.items():
            self._slots[name] = slice(self.size, self.size + math.prod(shape))
            self.size += math.prod(shape)

    def view(self, counts: ArrayT, name: str) -> ArrayT:
        return counts[self._slots[name]].reshape(self.shapes[name])

    def joined(self, batches: Sequence[Mapping[str, Rows[HostArray]]]) -> dict[str, Rows[HostArray]]:
        """One batch after another, with every column and no padding."""
        return {name: _joined([batch[name] for batch in batches], part) for name, part in self.appended.items()}

    def interleaved(self, ranks: Sequence[Mapping[str, Rows[HostArray]]]) -> dict[str, Rows[HostArray]]:
        """Every rank's first image, then every rank's second: the order in which samplers deal images to ranks."""
        return {
            name: in_turns(rows, np.concatenate([np.arange(len(rank[name].sizes)) for rank in ranks]))
            for name, rows in self.joined(ranks).items()
        }


def without_padding(rows: Rows[HostArray]) -> Rows[HostArray]:
    if PRESENT not in rows.columns:
        return rows
    present = rows.columns[PRESENT]
    columns = {key: values.compress(present, 0) for key, values in rows.columns.items() if key != PRESENT}
    return replace(rows, starts=starts_of(present)[rows.starts], columns=columns)


def _joined(batches: Sequence[Rows[HostArray]], part: Part) -> Rows[HostArray]:
    batches, columns = part.settle([without_padding(rows) for rows in batches]), part.columns
    kept = [key for key in columns if not columns[key].optional or any(key in rows.columns for rows in batches)]

    def values(key: str, rows: Rows[HostArray]) -> HostArray:
        dtype, shape, fill, _ = columns[key]
        if key in rows.columns:
            return rows.columns[key].astype(dtype, copy=False)
        return np.full((rows.starts[-1], *shape), fill, dtype)

    if len(batches) == 1:
        return Rows(batches[0].starts, {key: values(key, batches[0]) for key in kept})
    batches.append(Rows(np.zeros(1, np.int64), {}))  # so that there is one
    return Rows(joined_starts(batches), {key: np.concatenate([values(key, rows) for rows in batches]) for key in kept})


def in_turns(rows: Rows[HostArray], turns: Integers) -> Rows[HostArray]:
    order = np.argsort(turns.repeat(rows.sizes), kind="stable")
    columns = {key: values.take(order, 0) for key, values in rows.columns.items()}
    return Rows(starts_of(rows.sizes[np.argsort(turns, kind="stable")]), columns)
