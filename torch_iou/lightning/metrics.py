"""The metrics as `torchmetrics.Metric`s.

They register no state, so `MetricCollection` never merges two of them, and they bypass the wrappers that torchmetrics
puts round `update` and `compute`, which would cache a stale result and recompile at every call.
"""

from __future__ import annotations

from typing import Generic, Self

import torchmetrics
from numpy.typing import ArrayLike
from torch import Tensor

from ..core.atomic import PathLike
from ..core.detection import BoxIoUOptions, BoxMAPOptions
from ..core.presets import Encoding, preset_options
from ..core.public import public, takes
from ..core.reports import BoxIoUReport, BoxMAPReport, SegmentationReport
from ..core.scoring import ReportT
from ..core.segmentation import SegmentationOptions
from ..metrics import boxes, segmentation
from ..metrics.base import InputT, Metric


class _Adapter(torchmetrics.Metric, Generic[InputT, ReportT]):
    is_differentiable = False
    higher_is_better = True
    full_state_update = False

    def __init__(self, core: Metric[InputT, ReportT]) -> None:
        super().__init__()
        self.core = core
        self._unwrap()

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__(state)
        self._unwrap()

    def _unwrap(self) -> None:
        del self.__dict__["update"], self.__dict__["compute"]

    def update(self, preds: InputT, target: InputT) -> None:
        self.core.update(preds, target)
        self._note_batch(None)

    def forward(self, preds: InputT, target: InputT) -> Tensor:
        score: Tensor = self.core(preds, target)
        self._note_batch(score)
        return score

    def _note_batch(self, score: Tensor | None) -> None:
        self._update_count = 1  # read as a flag; a growing count would recompile
        if score is not None:
            self._forward_cache = score  # type: ignore[assignment]  # what on_step=True logs

    def compute(self) -> Tensor:
        return self.core.compute()

    def reset(self) -> None:
        super().reset()
        self.core.reset()

    def report(self) -> ReportT:
        return self.core.report()

    def merge(self, other: Self | Metric[InputT, ReportT]) -> None:
        self.core.merge(other.core if isinstance(other, _Adapter) else other)

    def save(self, path: PathLike) -> None:
        self.core.save(path)

    def load(self, path: PathLike) -> None:
        self.core.load(path)


@public("torch_iou.lightning")
class SegmentationMIoU(_Adapter[ArrayLike, SegmentationReport]):
    """`torch_iou.SegmentationMIoU`, with the same options and calls."""

    core: segmentation.SegmentationMIoU

    @takes(SegmentationOptions)
    def __init__(self, options: SegmentationOptions) -> None:
        super().__init__(segmentation.SegmentationMIoU(**options.arguments()))

    @classmethod
    def from_preset(
        cls, name: str, *, target_encoding: Encoding | None = None, pred_encoding: Encoding = "train", **options: object
    ) -> Self:
        return cls(**preset_options(name, target_encoding, pred_encoding, options))

    def update(self, preds: ArrayLike, target: ArrayLike, mask: ArrayLike | None = None) -> None:
        self.core.update(preds, target, mask)
        self._note_batch(None)

    def forward(self, preds: ArrayLike, target: ArrayLike, mask: ArrayLike | None = None) -> Tensor:
        score: Tensor = self.core(preds, target, mask)
        self._note_batch(score)
        return score


@public("torch_iou.lightning")
class BoxIoU(_Adapter[boxes.Images | ArrayLike, BoxIoUReport]):
    """`torch_iou.BoxIoU`, with the same options and calls."""

    @takes(BoxIoUOptions)
    def __init__(self, options: BoxIoUOptions) -> None:
        super().__init__(boxes.BoxIoU(**options.arguments()))


@public("torch_iou.lightning")
class BoxMAP(_Adapter[boxes.Images, BoxMAPReport]):
    """`torch_iou.BoxMAP`, with the same options and calls."""

    @takes(BoxMAPOptions)
    def __init__(self, options: BoxMAPOptions) -> None:
        super().__init__(boxes.BoxMAP(**options.arguments()))
