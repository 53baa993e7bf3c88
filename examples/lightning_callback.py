"""Lightning, exact on any number of devices: python examples/lightning_callback.py"""

import lightning as L
import torch
from shapes import CLASS_NAMES, make_model, make_shapes
from torch.utils.data import DataLoader

from torch_iou import SegmentationMIoU
from torch_iou.lightning import IoUCallback


class Segmenter(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = make_model()

    def training_step(self, batch):
        return torch.nn.functional.cross_entropy(self.model(batch[0]), batch[1], ignore_index=255)

    def validation_step(self, batch):
        return {"preds": self.model(batch[0]), "target": batch[1]}

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.02)


scores = IoUCallback(SegmentationMIoU(3, ignore_index=255, class_names=CLASS_NAMES))
best = L.pytorch.callbacks.ModelCheckpoint(monitor="val/mean_iou", mode="max")
trainer = L.Trainer(max_epochs=4, callbacks=[scores, best])
trainer.fit(Segmenter(), DataLoader(make_shapes(96), 8, shuffle=True), DataLoader(make_shapes(21, seed=1), 8))
trainer.print(scores.reports["val/mean_iou"])
