"""`IoUCallback`."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from typing import Any

from ..core.public import public
from ..core.reports import PixelReport, Report
from ..core.reports.segmentation import checked_by_class
from ..loop import Metrics, named_metrics
from .base import Callback, LightningModule, Trainer
from .repeats import SkipRepeats, lead
from .reports import register, send_home

_WHAT_TO_RETURN = "IoUCallback needs the step to return (preds, target), or a dict with those keys."


@public("torch_iou.lightning")
class IoUCallback(Callback):
    """Feeds a metric, or a dict of them, from `validation_step` and `test_step`, and logs its report.

    The step returns `(preds, target)`, or a dict with those keys; a `mask` may follow. The samples that Lightning's
    distributed sampler repeats are left out. Keys are "val/mean_iou", "test/iou/road" and so on. A metric of a dict
    adds its name, as in "val/boxes/mean_iou", and with several loaders each key ends in "/dataloader_idx_0" and so on.
    `by_class` chooses what segmentation logs for each class, as in the report's `to_dict`.

    Attributes:
        reports: The latest reports, keyed like their headlines.
    """

    def __init__(self, metric: Metrics, *, prog_bar: bool = True, by_class: str | Iterable[str] = "iou") -> None:
        self._metrics = [named_metrics(metric)]  # for each loader
        self._steps_returned: set[bool] = set()
        self.prog_bar, self.by_class = prog_bar, checked_by_class(by_class)
        self.reports: dict[str, Report] = {}
        self._address = register(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"by_class": ["iou"]} | state)
        self._address = register(self, state.get("_address"))

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        lead(trainer)

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._steps_returned.clear()
        for metrics in self._metrics:
            for metric in metrics.values():
                metric.reset()
        self._metrics += [copy.deepcopy(self._metrics[0]) for _ in range(len(self._metrics), _count_loaders(trainer))]

    on_test_epoch_start = on_validation_epoch_start

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: object,
        batch: object,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        self._steps_returned.add(outputs is not None)
        if outputs is None:  # the step has nothing to score, as for another task's loader
            return
        arguments = _arguments(outputs)
        repeats = next(each.current_repeats for each in trainer.callbacks if isinstance(each, SkipRepeats))  # type: ignore[attr-defined]
        for metric in self._metrics[dataloader_idx].values():
            if repeats is not None:  # those without `sync` have not been told
                metric._repeats = repeats
            metric.update(*arguments)

    on_test_batch_end = on_validation_batch_end

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._log("val", trainer, pl_module)

    def on_test_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._log("test", trainer, pl_module)

    def _log(self, stage: str, trainer: Trainer, module: LightningModule) -> None:
        if self._steps_returned == {False}:
            raise ValueError(_WHAT_TO_RETURN)
        loaders = _count_loaders(trainer)
        for index, metrics in enumerate(self._metrics[:loaders]):
            suffix = f"/dataloader_idx_{index}" if loaders > 1 else ""
            for name, metric in metrics.items():
                report = metric.report()
                prefix = f"{stage}/{name}/" if name else f"{stage}/"
                figures = (
                    report.to_dict(prefix, self.by_class) if isinstance(report, PixelReport) else report.to_dict(prefix)
                )
                headline = prefix + metric.options["headline"]
                if headline not in figures:  # it is a vector
                    headline = next(iter(figures))
                self.reports[headline + suffix] = report
                for key, value in figures.items():
                    # The ranks agree already. Their maximum keeps every bit, and Lightning warns if nothing is synced.
                    shown = self.prog_bar and key == headline
                    module.log(
                        key + suffix,
                        value,
                        prog_bar=shown,
                        sync_dist=metric.sync,
                        reduce_fx="max",
                        add_dataloader_idx=False,
                    )
        send_home(trainer, self._address, self.reports)


def _count_loaders(trainer: Any) -> int:
    """A `CombinedLoader` that is not sequential gives its step a batch of each at once, and so is one loader."""
    loop = trainer._active_loop
    return int(loop.num_dataloaders) if loop._is_sequential else 1


def _arguments(outputs: object) -> list[object]:
    if isinstance(outputs, Mapping) and {"preds", "target"} <= set(outputs):
        return [outputs[key] for key in ("preds", "target", "mask") if key in outputs]
    if isinstance(outputs, tuple | list) and len(outputs) in (2, 3):
        return list(outputs)
    raise ValueError(_WHAT_TO_RETURN)
