"""The arguments and result of `sweep_detections`. They are on the host."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arrays import Floats, Integers


class Detections(NamedTuple):
    """The predictions of one class, best score first."""

    boxes: Floats  # [4, D]: x, y, width, height
    images: NDArray[np.int32]  # [D]


class SweepTargets(NamedTuple):
    """The targets of one class, sorted by image."""

    boxes: Floats  # [4, G]
    crowd: NDArray[np.bool_]  # [G]
    counted: NDArray[np.bool_]  # [A, G]: the others are ignored in that area range
    images: NDArray[np.int32]  # [G]


class SweepRules(NamedTuple):
    thresholds: Floats  # [T] ascending
    area_ranges: Floats  # [A, 2], both ends included
    caps: Integers  # [K] ascending: detections kept for each image
    recall_points: Floats  # [R]
    num_images: int


class Curves(NamedTuple):
    """One class's result. Entries of an area range with no target are 0."""

    precision: Floats  # [A, T, R]: the best precision at each recall or above, under the last cap
    found: Integers  # [A, K, T]: true positives
    outcomes: NDArray[np.int8]  # [D], at the first range and threshold: 1 right, 0 wrong, -1 not counted
