"""The metrics as `torchmetrics.Metric`s.

They register no state, so `MetricCollection` never merges two of them, and they bypass the wrappers that torchmetrics
puts round `update` and `compute`, which would cache a stale result and recompile at every call.
"""

from __future__ import annotations

import inspect
from typing import Any, ClassVar, Generic, Self

import torchmetrics
from torch import Tensor

from ..core.atomic import PathLike
from ..core.presets import preset_options
from ..core.reports import BoxIoUReport, BoxMAPReport, SegmentationReport
from ..metrics import boxes, segmentation
from ..metrics.base import Metric, ReportType


class _Adapter(torchmetrics.Metric, Generic[ReportType]):
    is_differentiable = False
    higher_is_better = True
    full_state_update = False
    _core_type: ClassVar[Any]

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__()
        self.core: Metric[ReportType] = self._core_type(*arguments, **options)
        self._unwrap()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._unwrap()

    def _unwrap(self) -> None:
        del self.__dict__["update"], self.__dict__["compute"]

    def update(self, preds: Any, target: Any, *mask: Any, **named_mask: Any) -> None:
        self.core.update(preds, target, *mask, **named_mask)
        self._update_count = 1  # read as a flag; a growing count would recompile

    def forward(self, preds: Any, target: Any, *mask: Any, **named_mask: Any) -> Tensor:
        score: Tensor = self.core(preds, target, *mask, **named_mask)
        self._update_count, self._forward_cache = 1, score  # type: ignore[assignment]  # what on_step=True logs
        return score

    def compute(self) -> Tensor:
        return self.core.compute()

    def reset(self) -> None:
        super().reset()
        self.core.reset()

    def report(self) -> ReportType:
        return self.core.report()

    def merge(self, other: Any) -> None:
        self.core.merge(getattr(other, "core", other))

    def save(self, path: PathLike) -> None:
        self.core.save(path)

    def load(self, path: PathLike) -> None:
        self.core.load(path)

    def _filter_kwargs(self, **keywords: Any) -> dict[str, Any]:
        """`MetricCollection` offers every keyword to every metric."""
        taken = inspect.signature(self.core.update).parameters
        return {key: value for key, value in keywords.items() if key in taken}


class SegmentationMIoU(_Adapter[SegmentationReport]):
    """`torch_iou.SegmentationMIoU`, with the same options and calls."""

    _core_type = segmentation.SegmentationMIoU

    @classmethod
    def from_preset(
        cls, name: str, *, target_encoding: str | None = None, pred_encoding: str = "train", **options: Any
    ) -> Self:
        return cls(**preset_options(name, target_encoding, pred_encoding, options))


class BoxIoU(_Adapter[BoxIoUReport]):
    """`torch_iou.BoxIoU`, with the same options and calls."""

    _core_type = boxes.BoxIoU


class BoxMAP(_Adapter[BoxMAPReport]):
    """`torch_iou.BoxMAP`, with the same options and calls."""

    _core_type = boxes.BoxMAP
