"""Putting images in their data set's order, whichever ranks and batches they came in.

A scorer whose results are by image declares the part `order=ORDER`, and returns `unplaced(images)` for it. A training
loop that knows the samples of a batch then has their indices filled in, and `in_order` sorts every appended part.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..kernels.arrays import HostArray, Integers, Rows
from .parts import Column, Part, Snapshot, in_turns

ORDER = Part("append", columns={"index": Column("int64", fill=-1)})
Indices: TypeAlias = Sequence[int] | int  # of a batch's samples; or of the first, if the others follow it


def unplaced(images: int) -> Rows[Any]:
    return Rows(np.arange(images + 1), {})


def place(batch: Mapping[str, Rows[Any]], indices: Indices) -> None:
    """Unless the metric got other rows than the batch's samples, such as one of them, or their slices."""
    if (rows := batch.get("order")) is not None:
        images = len(rows.sizes)
        known = np.arange(indices, indices + images) if isinstance(indices, int) else np.array(indices, np.int64)
        if len(known) == images:
            rows.columns["index"] = known


def known_indices(state: Snapshot[HostArray]) -> Integers | None:
    """None unless every image has an index of its own. Those of two data sets would repeat."""
    indices = state.rows["order"].columns["index"] if "order" in state.rows else ()
    return (
        np.array(indices) if len(indices) and np.min(indices) >= 0 and len(np.unique(indices)) == len(indices) else None
    )


def in_order(state: Snapshot[HostArray]) -> Snapshot[HostArray]:
    if (indices := known_indices(state)) is None:
        return state
    return Snapshot(state.counts, {name: in_turns(rows, indices) for name, rows in state.rows.items()})
