"""Where resized pixels come from, rounded exactly as `F.interpolate` rounds it."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..arrays import HostArray


class Taps(NamedTuple):
    """Output i blends sources `before[i]` and `after[i]`, the latter with `weight[i]`."""

    before: HostArray
    after: HostArray
    weight: HostArray


def source_step(source_size: int, size: int, align_corners: bool = False) -> float:
    if align_corners:
        source_size, size = source_size - 1, max(size - 1, 1)
    return float(np.float32(source_size) / np.float32(size))


@lru_cache(maxsize=64)
def nearest_sources(source_size: int, size: int) -> HostArray:
    positions = np.arange(size, dtype=np.float32) * np.float32(source_step(source_size, size))
    return np.minimum(positions.astype(np.int64), source_size - 1)


@lru_cache(maxsize=64)
def linear_taps(source_size: int, size: int, align_corners: bool) -> Taps:
    half = 0.0 if align_corners else 0.5
    # Rounded to float32 once, like the fused multiply-add that torch uses.
    exact = source_step(source_size, size, align_corners) * (np.arange(size) + half) - half
    positions = np.maximum(exact, 0).astype(np.float32)
    before = np.minimum(positions.astype(np.int64), source_size - 1)
    return Taps(before, np.minimum(before + 1, source_size - 1), positions - before.astype(np.float32))
