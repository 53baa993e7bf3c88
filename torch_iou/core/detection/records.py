"""Boxes as they are scored and stored: float64, with xywh "boxes" and, if they are rotated, an "angle" or "corners".

A batch is kept as it came, and becomes records on the host with all the others, which is much the quicker.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from ...kernels import numpy_ops
from ...kernels.api import ArrayOps
from ...kernels.arrays import ArrayT, HostArray, Rows, joined_starts
from ...kernels.box_spec import CXCYWH, XYWH, XYXY, Boxes
from ...kernels.geometry import corners
from ..parts import PRESENT
from .rotated import rotated_columns


def kept(xp: ArrayOps[ArrayT], side: Boxes[ArrayT]) -> Boxes[ArrayT]:
    """Safe from later writes to the caller's arrays, and in dtypes that numpy has."""
    were_joined = not side.padded and len(set(side.starts.tolist())) > 2  # from two images or more, and so copied
    keep = xp.widen if were_joined else xp.float_copy
    columns: dict[str, ArrayT] = {key: keep(values) for key, values in side.columns.items()}
    if side.padded:
        columns[PRESENT] = columns["labels"] != -1
    return Boxes(side.starts, columns, side.box_format)


def as_records(batches: Sequence[Rows[HostArray]]) -> list[Rows[HostArray]]:
    """Batches of `Boxes` that follow one another in one form are joined. Other rows are records already."""
    records: list[Rows[HostArray]] = []
    for (box_format, keys), run in groupby(batches, lambda rows: (getattr(rows, "box_format", None), [*rows.columns])):
        alike = list(run)
        if box_format is None:
            records += alike
        else:
            columns = {key: np.concatenate([rows.columns[key] for rows in alike], dtype=np.float64) for key in keys}
            with numpy_ops.quietly():
                records.append(Rows(joined_starts(alike), columns | _placed(columns["boxes"], box_format)))
    return records


def _placed(boxes: HostArray, box_format: int) -> dict[str, HostArray]:
    """`boxes` is used up."""
    numbers = boxes.T  # [K, N]
    if box_format == XYXY:
        numbers[2] -= numbers[0]
        numbers[3] -= numbers[1]
    elif box_format == CXCYWH:
        numbers[0], numbers[1], _, _ = corners(numbers[0], numbers[1], numbers[2], numbers[3], box_format)
    elif box_format != XYWH:
        return rotated_columns(numbers.copy(), box_format)
    return {}
