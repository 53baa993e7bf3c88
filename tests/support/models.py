"""A model whose output does not depend on the batch, and data for it."""

import lightning
import numpy as np
import torch
from torch.utils.data import TensorDataset

from torch_iou import SegmentationMIoU
from torch_iou import lightning as iou_lightning

from . import scenes

SIZES = (1, 5, 7)  # none divides among two or three ranks


class Passthrough(torch.nn.Module):
    """Returns its input, plus a buffer that DDP should share from rank 0."""

    def __init__(self):
        super().__init__()
        self.unused_gain = torch.nn.Parameter(torch.zeros(1))
        self.register_buffer("bias", torch.zeros(3, 1, 1))

    def forward(self, scores):
        return scores + self.bias + 0 * self.unused_gain


def pixel_set(size):
    rng = np.random.default_rng(size)
    return TensorDataset(
        scenes.labels(rng, (size, 3, 8, 8), range(9)).float(), scenes.labels(rng, (size, 8, 8), range(3))
    )


def whole_report(dataset):
    metric = SegmentationMIoU(3, sync=False)
    metric.update(*dataset.tensors)
    return metric.report()


def assert_whole(report, dataset):
    assert np.array_equal(report.confusion, whole_report(dataset).confusion)


class Segmenter(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = Passthrough()
        self.miou = iou_lightning.SegmentationMIoU(3)

    def training_step(self, batch):
        return self.model(batch[0]).mean()

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        scores = self.model(batch[0])
        self.miou(scores, batch[1])
        self.log("object", self.miou)
        return scores, batch[1]

    def test_step(self, batch, batch_idx, dataloader_idx=0):
        return {"preds": self.model(batch[0]), "target": batch[1]}

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def trainer(folder, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return lightning.Trainer(default_root_dir=folder, accelerator="cpu", **quiet, **options)
