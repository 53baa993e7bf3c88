"""`IoUCallback`."""

from __future__ import annotations

import copy
import sys
from collections.abc import Mapping, Sized
from typing import TYPE_CHECKING, Any

from ..core.detection.inputs import BOX_KEYS
from ..core.public import public
from ..core.reports import Report
from ..loop import Metrics, named_metrics
from ..sampling import find_repeat

# Lightning has two package names, and each refuses the other's callbacks.
if TYPE_CHECKING or "lightning" in sys.modules or "pytorch_lightning" not in sys.modules:
    from lightning.pytorch import Callback, LightningModule, Trainer
else:
    from pytorch_lightning import Callback

_WHAT_TO_RETURN = "IoUCallback needs the step to return (preds, target), or a dict with those keys."


@public("torch_iou.lightning")
class IoUCallback(Callback):
    """Feeds a metric, or a dict of them, from `validation_step` and `test_step`, and logs its report.

    The step returns `(preds, target)`, or a dict with those keys; a `mask` may follow. The samples that Lightning's
    distributed sampler repeats are left out. Keys are "val/mean_iou", "test/iou/road" and so on. A metric of a dict
    adds its name, as in "val/boxes/mean_iou", and with several loaders each key ends in "/dataloader_idx_0" and so on.

    Attributes:
        reports: The latest reports, keyed like their headlines.
    """

    def __init__(self, metric: Metrics, *, prog_bar: bool = True) -> None:
        self._metrics = [named_metrics(metric)]  # for each loader
        self._repeats: list[tuple[int, int] | None] = []
        self._steps_returned: set[bool] = set()
        self.prog_bar = prog_bar
        self.reports: dict[str, Report] = {}

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._start(
            trainer.val_dataloaders,
            trainer.num_sanity_val_batches if trainer.sanity_checking else trainer.num_val_batches,
        )

    def on_test_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._start(trainer.test_dataloaders, trainer.num_test_batches)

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
        repeat = self._repeats[dataloader_idx]
        if repeat is not None and repeat[0] == batch_idx:
            if repeat[1] == 0:
                return
            arguments = [_first_samples(part, repeat[1]) for part in arguments]
        for metric in self._metrics[dataloader_idx].values():
            metric.update(*arguments)

    on_test_batch_end = on_validation_batch_end

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._log("val", pl_module)

    def on_test_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._log("test", pl_module)

    def _start(self, loaders: object, lengths: Sized) -> None:
        self._steps_returned.clear()
        listed = _flattened(loaders)
        if len(listed) != len(lengths):  # plain lists of batches stand in for loaders
            listed = [None] * len(lengths)
        self._repeats = [find_repeat(loader) for loader in listed]
        for metrics in self._metrics:
            for metric in metrics.values():
                metric.reset()
        self._metrics += [copy.deepcopy(self._metrics[0]) for _ in self._repeats[len(self._metrics) :]]

    def _log(self, stage: str, module: LightningModule) -> None:
        if self._steps_returned == {False}:
            raise ValueError(_WHAT_TO_RETURN)
        for index, metrics in enumerate(self._metrics[: len(self._repeats)]):
            suffix = f"/dataloader_idx_{index}" if len(self._repeats) > 1 else ""
            for name, metric in metrics.items():
                report = metric.report()
                prefix = f"{stage}/{name}/" if name else f"{stage}/"
                figures, headline = report.to_dict(prefix), prefix + metric.options["headline"]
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


def _flattened(loaders: object) -> list[object]:
    if isinstance(loaders, Mapping):
        loaders = list(loaders.values())
    if isinstance(loaders, list | tuple):
        return [loader for item in loaders for loader in _flattened(item)]
    return getattr(loaders, "flattened", [loaders])


def _arguments(outputs: object) -> list[object]:
    if isinstance(outputs, Mapping) and {"preds", "target"} <= set(outputs):
        return [outputs[key] for key in ("preds", "target", "mask") if key in outputs]
    if isinstance(outputs, tuple | list) and len(outputs) in (2, 3):
        return list(outputs)
    raise ValueError(_WHAT_TO_RETURN)


def _first_samples(batch: Any, count: int) -> object:
    if isinstance(batch, Mapping):
        return {key: _first_samples(batch[key], count) for key in BOX_KEYS if key in batch}
    if batch is not None and len(batch) != count + 1:
        raise ValueError(
            f"The last of this batch's {count + 1} samples is a repeat, but the step returned {len(batch)} rows, so it "
            "cannot be left out. Return one row or list entry for each sample, or give the loader an EvalSampler."
        )
    return None if batch is None else batch[:count]
