"""The arguments of the jobs on rotated boxes and instance masks."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arrays import Integers

RECTANGLE, QUAD = 6, 8  # the numbers in a row: x, y, half width, half height, cosine, sine; or four corners
POSITION_BITS = 31  # a pixel's position and its mask's number fit one int64, which sorts by both
LONGEST_COUNT = 7  # characters of a compressed RLE


class RotatedRequest(NamedTuple):
    """For [B, N, K] and [B, M, K] shapes of one float dtype. The result is [B, N, M], or [B, N, 1] if aligned."""

    aligned: bool
    float32_result: bool
    as_area: bool = False  # the intersection, not the IoU


def rounding_noise(itemsize: int) -> float:
    """An IoU this near to that of apart or nested shapes is taken for it."""
    return 1e-14 if itemsize == 8 else 5e-7


class Runs(NamedTuple):
    """Masks as runs of pixels, which are numbered down the columns. Runs ascend, and may touch or be empty."""

    starts: Integers  # [N + 1]: mask i has `spans[starts[i]:starts[i + 1]]`
    spans: NDArray[np.int32]  # [R, 2]: a run's first pixel, and the one after its last
    areas: Integers  # [N]
