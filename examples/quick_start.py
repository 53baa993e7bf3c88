"""A validation loop for masks and for boxes, on made-up data: python examples/quick_start.py"""

import torch
from shapes import CLASS_NAMES, make_shapes
from torch.utils.data import DataLoader

from torch_iou import BoxIoU, SegmentationMIoU

torch.manual_seed(0)
mask_iou = SegmentationMIoU(3, ignore_index=255, class_names=CLASS_NAMES)
box_iou = BoxIoU(class_names=["cat", "dog"], box_format="xywh")

for images, masks in DataLoader(make_shapes(32), batch_size=8):
    logits = torch.cat([torch.full_like(images[:, :1], 0.7), images[:, :2]], 1)  # a stand-in for model(images)
    mask_iou.update(logits, masks)

    target = [{"boxes": 20 + 80 * torch.rand(3, 4), "labels": torch.randint(2, (3,))} for _ in images]
    preds = [{**true, "boxes": true["boxes"] + 3 * torch.randn(3, 4), "scores": torch.rand(3)} for true in target]
    box_iou.update(preds, target)

print(mask_iou.report(), box_iou.report(), sep="\n\n")
