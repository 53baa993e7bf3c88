"""The state of a metric that keeps a record for each box."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from ..core.box_records import PRED_COLUMNS, TARGET_COLUMNS, Records, SideRecords, join_records, without_padding
from ..kernels.layout import Array


class RecordLog:
    """Batches in order of arrival. They stay on their device until a result is asked for."""

    def __init__(self) -> None:
        self.batches: list[Records] = []

    def __getstate__(self) -> dict[str, Any]:
        return {"batches": [self.joined()]}

    def joined(self) -> Records:
        self.batches = [join_records(on_host(self.batches))]
        return self.batches[0]


def on_host(batches: list[Records]) -> list[Records]:
    """Without padding, after one transfer from each device."""
    sides = [side for batch in batches for side in batch]
    places: dict[torch.device, list[int]] = {}
    for index, side in enumerate(sides):
        if isinstance(side.columns, torch.Tensor):
            places.setdefault(side.columns.device, []).append(index)
    for indices in places.values():
        values = torch.cat([sides[index].columns.reshape(-1) for index in indices]).cpu().double().numpy()
        ends = np.cumsum([sides[index].columns.numel() for index in indices])
        for index, part in zip(indices, np.split(values, ends[:-1]), strict=True):
            sides[index] = without_padding(sides[index]._replace(columns=part.reshape(sides[index].columns.shape)))
    return [Records(*pair) for pair in zip(sides[::2], sides[1::2], strict=True)]


def to_arrays(records: Records) -> dict[str, Array]:
    return {
        "preds": records.preds.columns,
        "target": records.target.columns,
        "sizes": np.stack([side.sizes for side in records]),
    }


def from_arrays(arrays: dict[str, Array]) -> Records:
    return Records(SideRecords(arrays["preds"], arrays["sizes"][0]), SideRecords(arrays["target"], arrays["sizes"][1]))


def are_records(arrays: dict[str, Array]) -> bool:
    if {key: (getattr(value, "dtype", None), getattr(value, "ndim", None)) for key, value in arrays.items()} != {
        "preds": (np.float64, 2),
        "target": (np.float64, 2),
        "sizes": (np.int64, 2),
    }:
        return False
    sizes = arrays["sizes"]
    shapes = [arrays["preds"].shape, arrays["target"].shape]
    totals = [sum(side) for side in sizes.tolist()]
    return (
        bool((sizes >= 0).all())
        and len(totals) == 2
        and shapes == [(PRED_COLUMNS, totals[0]), (TARGET_COLUMNS, totals[1])]
    )


def to_message(records: Records) -> Array:
    """One float64 vector, to send between ranks."""
    arrays = to_arrays(records)
    return np.concatenate([[arrays["sizes"].shape[1]], *(arrays[key].ravel() for key in ("sizes", "preds", "target"))])


def from_message(message: Array) -> Records:
    start = 1 + 2 * int(message[0])
    sizes = message[1:start].astype(np.int64).reshape(2, -1)
    preds, target = np.split(message[start:], [PRED_COLUMNS * sizes[0].sum()])
    return from_arrays(
        {"sizes": sizes, "preds": preds.reshape(PRED_COLUMNS, -1), "target": target.reshape(TARGET_COLUMNS, -1)}
    )
