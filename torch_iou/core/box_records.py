"""The state of `BoxMAP`: a record for each box."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..kernels import numpy_ops
from ..kernels.geometry import corners
from ..kernels.layout import XYWH, XYXY, Array
from .box_inputs import Packed

# A side's columns are x, y, width and height, then these.
LABEL = 4
SCORE = 5  # of a prediction
CROWD, AREA = 5, 6  # of a target; an area of NaN stands for width times height
PRED_COLUMNS, TARGET_COLUMNS = 6, 7


class SideRecords(NamedTuple):
    columns: Array  # [columns, N] float64, on any device
    sizes: Array  # [images] int64, on the host
    padded: bool = False


class Records(NamedTuple):
    preds: SideRecords
    target: SideRecords


def record_side(xp: Any, packed: Packed, defaults: Sequence[float]) -> SideRecords:
    """Copy a side, with no wait for its device."""
    coordinates = packed.coordinates
    columns = xp.empty((4 + len(defaults), len(coordinates)), "float64", coordinates)
    columns[:4] = xp.widen(coordinates).T
    if packed.box_format == XYXY:
        columns[2:4] -= columns[:2]
    elif packed.box_format != XYWH:
        columns[0], columns[1], _, _ = corners(columns[0], columns[1], columns[2], columns[3], packed.box_format)
    for column, values, default in zip(columns[4:], packed.fields, defaults, strict=True):
        xp.fill(column, default if values is None else xp.widen(values))
    side = SideRecords(columns, np.array(packed.sizes, np.int64), packed.padded)
    return without_padding(side) if xp is numpy_ops else side


def without_padding(side: SideRecords) -> SideRecords:
    if not side.padded:
        return side
    real = side.columns[LABEL] != -1
    return SideRecords(side.columns.compress(real, 1), real.reshape(len(side.sizes), -1).sum(1))


def join_records(parts: Sequence[Records]) -> Records:
    """One after another. The parts are on the host, without padding."""
    if len(parts) == 1:
        return parts[0]
    sides = (
        SideRecords(
            np.concatenate([np.empty((width, 0)), *(part[side].columns for part in parts)], 1),
            np.concatenate([np.empty(0, np.int64), *(part[side].sizes for part in parts)]),
        )
        for side, width in enumerate((PRED_COLUMNS, TARGET_COLUMNS))
    )
    return Records(*sides)


def interleave_records(parts: Sequence[Records]) -> Records:
    """Every part's first image, then every part's second: the order in which samplers deal images to ranks."""
    turns = np.concatenate([np.arange(len(part.preds.sizes)) for part in parts])
    images = np.argsort(turns, kind="stable")
    sides = (
        SideRecords(side.columns.take(np.argsort(turns.repeat(side.sizes), kind="stable"), 1), side.sizes[images])
        for side in join_records(parts)
    )
    return Records(*sides)
