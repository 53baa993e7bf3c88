"""Metrics whose state is a fixed block of int64 counts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import HOST
from ..core.backends import BackendName
from ..core.box_iou import BoxIoUScorer
from ..core.segmentation import SegmentationScorer
from ..kernels.layout import EXTREMES, Array, add_counts
from .base import Metric, ReportType, scalar
from .placement import place

_MOST_COPIES = 16


class CountingMetric(Metric[ReportType]):
    """Each device that has seen a batch keeps counts of its own, which never move, so CUDA graphs stay valid."""

    _scorer: SegmentationScorer | BoxIoUScorer

    def __init__(
        self, scorer: SegmentationScorer | BoxIoUScorer, backend: BackendName, sync: bool, process_group: Any
    ) -> None:
        super().__init__(scorer, backend, sync, process_group)
        self._counts: dict[torch.device | None, Array] = {}  # a numpy array under None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_counts": {None: self._local_counts().copy()}}

    def reset(self) -> None:
        for device, counts in self._counts.items():
            counts.fill(0) if device is None else counts.zero_()

    def report(self) -> ReportType:
        return self._scorer.report(self._total_counts())  # type: ignore[return-value]

    def _add(self, scored: bool, device: torch.device, *batch: Any) -> Tensor | None:
        backend, arrays = place(self.backend, device)
        counts = self._counts.get(arrays.device)
        if counts is None:
            counts = self._make_counts(arrays.device)
        if not scored:
            self._scorer.add(counts, backend, arrays, *batch)
            return None
        own = np.zeros_like(counts) if arrays.device is None else counts.new_zeros(min(len(counts), 4), counts.shape[1])
        self._scorer.add(own, backend, arrays, *batch)
        if arrays.device is None:
            add_counts(counts, own)
            return scalar(math.nan if own[:EXTREMES].any() else float(self._scorer.headline(own, arrays)), device)
        if backend.name == "triton":
            return self._scorer.merge_batch(counts, own, backend, arrays)
        own = _fold(own)
        torch.maximum(counts[0, :EXTREMES], own[:EXTREMES], out=counts[0, :EXTREMES])
        counts[0, EXTREMES:] += own[EXTREMES:]
        return torch.where(own[:EXTREMES].any(), math.nan, self._scorer.headline(own, arrays).float())

    def _make_counts(self, device: torch.device | None) -> Array:
        if device is None:
            self._counts[None] = np.zeros(self._scorer.size, np.int64)
        else:
            # GPU programs add into different copies, so that their atomics seldom collide.
            copies = (
                max(1, min(_MOST_COPIES, (1 << 21) >> self._scorer.size.bit_length()))
                if device.type == "cuda" or self.backend == "triton"
                else 1
            )
            with torch.inference_mode(False):  # an inference tensor could not be reset outside that mode
                self._counts[device] = torch.zeros(copies, self._scorer.size, dtype=torch.int64, device=device)
        return self._counts[device]

    def _local_counts(self) -> Array:
        """Not always a copy."""
        parts = [part if device is None else _fold(part).cpu().numpy() for device, part in self._counts.items()]
        if len(parts) == 1:
            return parts[0]
        total = np.zeros(self._scorer.size, np.int64)
        for part in parts:
            add_counts(total, part)
        return total

    def _total_counts(self) -> Array:
        return self._ranks.sum(self._scorer, self._local_counts(), self._device)

    def _headline(self) -> float:
        counts = self._total_counts()
        self._scorer.check(counts)
        return float(self._scorer.headline(counts, HOST))

    def _export(self) -> dict[str, Array]:
        return {"counts": self._local_counts()}

    def _is_state(self, arrays: dict[str, Array]) -> bool:
        counts = arrays.get("counts")
        fits = isinstance(counts, np.ndarray) and counts.dtype == np.int64 and counts.shape == (self._scorer.size,)
        return fits and bool(arrays["counts"].min() >= 0)

    def _absorb(self, arrays: dict[str, Array]) -> None:
        add_counts(self._counts[None] if None in self._counts else self._make_counts(None), arrays["counts"])


def _fold(copies: Tensor) -> Tensor:
    if len(copies) == 1:
        return copies[0]
    return torch.cat([copies[:, :EXTREMES].amax(0), copies[:, EXTREMES:].sum(0)])
