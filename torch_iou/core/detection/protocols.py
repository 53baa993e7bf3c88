"""The benchmarks' rules for AP."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ...kernels.arrays import Floats

ProtocolName: TypeAlias = Literal["coco", "voc07", "voc12", "dota"]


class Rules(NamedTuple):
    thresholds: Floats
    caps: tuple[int, ...]  # with none, there are no figures by size either
    recall_points: Floats
    whole_curve: bool = False  # AP is the area under the curve, and not its mean at `recall_points`
    added_pixel: bool = False  # an upright box includes its last row and column
    # A detection tries only its best target, and must pass the threshold. Difficult targets are ignored, as are crowds.
    voc_matching: bool = False

    def least_overlaps(self, thresholds: Sequence[float]) -> Floats:
        """What an overlap must reach. As in COCO, a threshold of 1 passes one that rounding has put just below it."""
        least: Floats = np.minimum(thresholds, 1 - 1e-10)
        return np.nextafter(least, 2) if self.voc_matching else least


_HALF, _PERCENTS = np.array([0.5]), np.linspace(0, 1, 101)
_TENTHS = np.linspace(0, 1, 11)  # as in the Python ports, 0.3, 0.6 and 0.7 are one rounding step high

PROTOCOLS: dict[str, Rules] = {
    "coco": Rules(np.linspace(0.5, 0.95, 10), (1, 10, 100), _PERCENTS),
    "voc07": Rules(_HALF, (), _TENTHS, added_pixel=True, voc_matching=True),
    "voc12": Rules(_HALF, (), _PERCENTS, whole_curve=True, added_pixel=True, voc_matching=True),
    "dota": Rules(_HALF, (), _TENTHS, voc_matching=True),
}
