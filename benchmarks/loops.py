"""Whole validation epochs. The model costs nothing, so these show what the metric and its loop add."""

import logging
import warnings

import torch

from torch_iou import SegmentationMIoU, validate

from .inputs import smooth_logits
from .scores import target_for
from .timing import FASTEST, Contender, Contest


def _batches():
    logits = smooth_logits(4, 19, 256, 256)
    return [(logits, target_for(logits, (256, 256)))] * 25


def _jaccard():
    from torchmetrics.classification import MulticlassJaccardIndex

    return MulticlassJaccardIndex(19, validate_args=False)


def with_validate():
    batches, metric, peer = _batches(), SegmentationMIoU(19), _jaccard()

    def by_hand(metric):
        metric.reset()
        for batch in batches:
            metric.update(*batch)
        return metric.compute()

    ours = Contender(lambda: validate(torch.nn.Identity(), batches, metric, progress=False).mean_iou)
    floors = {"a loop of updates": lambda: by_hand(metric)}
    return Contest(ours, {"torchmetrics": Contender(lambda: by_hand(peer))}, floors, {FASTEST: 2}, tolerance=1e-6)


def with_lightning(use_callback):
    import lightning

    from torch_iou import lightning as ours

    for name in ("lightning.pytorch", "lightning.pytorch.utilities.rank_zero"):
        logging.getLogger(name).setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="lightning")
    loader = torch.utils.data.DataLoader(_batches(), batch_size=None)

    class Module(lightning.LightningModule):
        def __init__(self, metric):
            super().__init__()
            self.metric = metric

        def validation_step(self, batch):
            if self.metric is not None:
                self.metric.update(*batch)
                self.log("val/mean_iou", self.metric)
            return batch

    def epoch(metric, *callbacks):
        quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
        trainer = lightning.Trainer(accelerator="cpu", callbacks=list(callbacks), **quiet)
        return lambda: trainer.validate(Module(metric), loader, verbose=False)[0].get("val/mean_iou")

    run = epoch(None, ours.IoUCallback(SegmentationMIoU(19))) if use_callback else epoch(ours.SegmentationMIoU(19))
    peers = {"torchmetrics": Contender(epoch(_jaccard()))}
    return Contest(Contender(run), peers, {"no metric": epoch(None)}, {FASTEST: 2}, tolerance=1e-6)


CASES = {
    "validate, 25 batches of 4x19x256x256": with_validate,
    "Lightning, IoUCallback": lambda: with_lightning(True),
    "Lightning, self.log": lambda: with_lightning(False),
}
