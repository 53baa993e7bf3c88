"""The metrics as `torchmetrics.Metric`s.

They register no state, so `MetricCollection` never merges two of them, and they bypass the wrappers that torchmetrics
puts round `update` and `compute`, which would cache a stale result and recompile at every call.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, NoReturn, Self

import torch
import torchmetrics
from numpy.typing import ArrayLike
from torch import Tensor

from ..core.atomic import PathLike
from ..core.detection import BoxIoUOptions, BoxMAPOptions, MaskMAPOptions
from ..core.presets import Encoding, preset_options
from ..core.public import public, takes
from ..core.reports import BoxDiagnosis, BoxIoUReport, BoxMAPReport, MultilabelReport, SegmentationReport
from ..core.scoring import ReportT
from ..core.segmentation import MultilabelOptions, SegmentationOptions
from ..metrics import boxes, segmentation
from ..metrics.base import InputT, Metric
from ..metrics.callers import calling_module

_NO_SYNCING = "compute() and report() cover all ranks by themselves. For this rank alone, set metric.sync = False."


class _Switch(int):
    """`sync` is a flag of ours, and a method of torchmetrics."""

    def __repr__(self) -> str:
        return repr(bool(self))

    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise NotImplementedError(_NO_SYNCING)


def _of_core(name: str, shown: Callable[[Any], object] = lambda value: value) -> Any:
    """An attribute that is the core's. torchmetrics sets and checks its own defaults before there is one."""

    def read(self: _Adapter[Any, Any]) -> object:
        return shown(getattr(self.core, name) if "core" in self._modules else None)

    def write(self: _Adapter[Any, Any], value: object) -> None:
        if "core" in self._modules:
            setattr(self.core, name, bool(value) if name == "sync" else value)

    return property(read, write)


class _Adapter(torchmetrics.Metric, Generic[InputT, ReportT]):
    is_differentiable = False
    higher_is_better = True
    full_state_update = False
    plot_lower_bound, plot_upper_bound, plot_legend_name = 0.0, 1.0, "Class"

    options, backend, process_group = _of_core("options"), _of_core("backend"), _of_core("process_group")
    sync, sync_on_compute = _of_core("sync", _Switch), _of_core("sync", bool)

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

    def merge_state(self, incoming_state: dict[str, Any] | torchmetrics.Metric) -> None:
        self.merge(incoming_state)  # type: ignore[arg-type]

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        """The headline, or given values of it, as torchmetrics draws them. `report().plot()` draws each class."""
        return self._plot(val, ax)

    def persistent(self, mode: bool = False) -> None:
        if mode:
            raise NotImplementedError(
                "The state is not in state_dict(), where every rank would load rank 0's. Use save and load, or pickle."
            )

    def unsync(self, *_: object, **__: object) -> NoReturn:
        raise NotImplementedError(_NO_SYNCING)

    sync_context = unsync

    @property
    def metric_state(self) -> dict[str, list[Tensor] | Tensor]:
        """A copy of this rank's."""
        return {name: torch.tensor(values) for name, values in self.core._stored().arrays.items()}

    @property
    def _defaults(self) -> dict[str, Any]:
        """Wrappers read this when they are made, which is the only chance to refuse one."""
        wrapper = calling_module().removeprefix("torchmetrics.wrappers.")
        if wrapper == "running":
            raise NotImplementedError(
                "Running swaps state tensors, and this metric has none. Call reset() after each window, or keep a "
                "metric for each batch and merge() the latest."
            )
        if wrapper == "classwise" and not self.core._scorer.headline_shape:
            by_class = self.core._scorer.by_class[0]
            raise ValueError(f"ClasswiseWrapper needs a value for each class. Give the metric headline={by_class!r}.")
        defaults: dict[str, Any] = vars(self)["_defaults"]
        return defaults

    @_defaults.setter
    def _defaults(self, defaults: dict[str, Any]) -> None:
        vars(self)["_defaults"] = defaults


class _PixelAdapter(_Adapter[ArrayLike, ReportT]):
    core: segmentation.PixelMetric[ReportT]

    def update(self, preds: ArrayLike, target: ArrayLike, mask: ArrayLike | None = None) -> None:
        self.core.update(preds, target, mask)
        self._note_batch(None)

    def forward(self, preds: ArrayLike, target: ArrayLike, mask: ArrayLike | None = None) -> Tensor:
        score: Tensor = self.core(preds, target, mask)
        self._note_batch(score)
        return score


@public("torch_iou.lightning")
class SegmentationMIoU(_PixelAdapter[SegmentationReport]):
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


@public("torch_iou.lightning")
class MultilabelIoU(_PixelAdapter[MultilabelReport]):
    """`torch_iou.MultilabelIoU`, with the same options and calls."""

    @takes(MultilabelOptions)
    def __init__(self, options: MultilabelOptions) -> None:
        super().__init__(segmentation.MultilabelIoU(**options.arguments()))


@public("torch_iou.lightning")
class BoxIoU(_Adapter[boxes.Images | ArrayLike, BoxIoUReport]):
    """`torch_iou.BoxIoU`, with the same options and calls."""

    @takes(BoxIoUOptions)
    def __init__(self, options: BoxIoUOptions) -> None:
        super().__init__(boxes.BoxIoU(**options.arguments()))


class _APAdapter(_Adapter[boxes.Images, BoxMAPReport]):
    core: boxes.APMetric

    def diagnose(self, score_threshold: float = 0.25, iou_threshold: float = 0.5) -> BoxDiagnosis:
        return self.core.diagnose(score_threshold, iou_threshold)


@public("torch_iou.lightning")
class BoxMAP(_APAdapter):
    """`torch_iou.BoxMAP`, with the same options and calls."""

    @takes(BoxMAPOptions)
    def __init__(self, options: BoxMAPOptions) -> None:
        super().__init__(boxes.BoxMAP(**options.arguments()))


@public("torch_iou.lightning")
class MaskMAP(_APAdapter):
    """`torch_iou.MaskMAP`, with the same options and calls."""

    @takes(MaskMAPOptions)
    def __init__(self, options: MaskMAPOptions) -> None:
        super().__init__(boxes.MaskMAP(**options.arguments()))
