"""The arguments of the jobs on rotated boxes and instance masks."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arrays import Integers

XYWHR, CXCYWHR, OBB, XYXYXYXY = range(3, 7)  # after the upright formats
WIDTHS = 4, 4, 4, 5, 5, 5, 8  # the numbers in a row of each format
POSITION_BITS = 31  # a pixel's position and its mask's number fit one int64, which sorts by both
LONGEST_COUNT = 7  # characters of a compressed RLE


class RotatedRequest(NamedTuple):
    """For [B, N, K] and [B, M, L] boxes of one float dtype. The result is [B, N, M], or [B, N, 1] if aligned."""

    format1: int
    format2: int
    aligned: bool
    float32_result: bool
    as_area: bool = False  # the intersection, not the IoU

    @property
    def quads(self) -> bool:
        """If not, both sides are rectangles, whose formula is quicker."""
        return self.format1 == XYXYXYXY or self.format2 == XYXYXYXY


def rounding_noise(itemsize: int) -> float:
    """An IoU this near to that of apart or nested shapes is taken for it."""
    return 1e-14 if itemsize == 8 else 5e-7


class Runs(NamedTuple):
    """Masks as runs of pixels, which are numbered down the columns. Runs ascend, and may touch or be empty."""

    starts: Integers  # [N + 1]: mask i has `spans[starts[i]:starts[i + 1]]`
    spans: NDArray[np.int32]  # [R, 2]: a run's first pixel, and the one after its last
    areas: Integers  # [N]
