"""What a metric has seen, on every device that has had a batch."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from ..kernels import numpy_ops
from ..kernels.arrays import ArrayT, HostArray, Rows
from ..kernels.portable.merging import add_counts, as_increase, first_copy, fold_copies
from .parts import Parts, Snapshot, without_padding
from .workspace import HostWorkspace, Workspace

AnyWorkspace: TypeAlias = Workspace[Any]
_Batch: TypeAlias = tuple[AnyWorkspace, Mapping[str, Rows[Any]]]


class State:
    """Counts never move, so CUDA graphs stay valid. Appended rows stay on their device until a result is asked for."""

    def __init__(self, parts: Parts, host: HostWorkspace) -> None:
        self._parts, self._host = parts, host
        self._counts: dict[AnyWorkspace, Any] = {}
        self._batches: list[_Batch] = []

    def counts(self, workspace: Workspace[ArrayT]) -> ArrayT:
        counts: ArrayT | None = self._counts.get(workspace)
        if counts is None:
            counts = self._counts[workspace] = workspace.new_counts(self._parts.size, lasting=True)
        return counts

    def append(self, workspace: AnyWorkspace, batch: Mapping[str, Rows[Any]]) -> None:
        if workspace.host is workspace:
            batch = {name: without_padding(rows) for name, rows in batch.items()}
        self._batches.append((workspace, batch))

    def commit(self, workspace: Workspace[ArrayT], own: ArrayT, batch: Mapping[str, Rows[ArrayT]]) -> None:
        """Add a batch's own counts and append its rows: both or neither, even if a signal comes between them."""
        counts, maxed, before = self.counts(workspace), self._parts.maxed, len(self._batches)
        if not self._parts.size:
            self.append(workspace, batch)
        elif workspace.shortcuts is None:
            counts = first_copy(counts)
            own = as_increase(workspace.xp, counts, fold_copies(workspace.xp, own, maxed), maxed)
            steps = counts.__iadd__, self._batches.append
            list(map(operator.call, steps, (own, (workspace, batch))))  # type: ignore[arg-type]  # no Python between
        else:
            try:
                workspace.kernels.add_counts(counts, own, maxed)
                self._batches.append((workspace, batch))
            except BaseException:
                workspace.kernels.add_counts(counts, own, maxed)  # Triton's clears `own`, so nothing is added twice
                self._batches[before:] = [(workspace, batch)]
                raise

    def reset(self) -> None:
        self._batches = []
        for counts in self._counts.values():
            counts[...] = 0

    def absorb(self, other: Snapshot[HostArray]) -> None:
        add_counts(numpy_ops, self.counts(self._host), other.counts.copy(), self._parts.maxed)
        if other.rows:
            self.append(self._host, other.rows)

    def snapshot(self) -> Snapshot[HostArray]:
        """Its counts are not always a copy."""
        held = [workspace.to_host([counts])[0] for workspace, counts in self._counts.items()]
        counts = held[0] if len(held) == 1 else np.vstack([np.zeros(self._parts.size, np.int64), *held])
        counts = fold_copies(numpy_ops, counts, self._parts.maxed)
        if not self._parts.appended:
            return Snapshot(counts)
        rows = self._parts.joined(on_host(self._batches))
        self._batches = [(self._host, rows)]
        return Snapshot(counts, rows)


def on_host(batches: Sequence[_Batch]) -> list[Mapping[str, Rows[HostArray]]]:
    """All that a device holds travels at once."""
    columns: dict[AnyWorkspace, list[object]] = {}
    for workspace, batch in (each for each in batches if each[0].host is not each[0]):
        held = (values for rows in batch.values() for values in rows.columns.values())
        columns.setdefault(workspace, []).extend(values for values in held if not isinstance(values, np.ndarray))
    moved = {workspace: iter(workspace.to_host(arrays)) for workspace, arrays in columns.items()}

    def arrived(workspace: AnyWorkspace, rows: Rows[Any]) -> Rows[HostArray]:
        pairs = rows.columns.items()
        return replace(
            rows, columns={key: old if isinstance(old, np.ndarray) else next(moved[workspace]) for key, old in pairs}
        )

    return [
        {name: arrived(workspace, rows) for name, rows in batch.items()} if workspace in moved else batch
        for workspace, batch in batches
    ]
