"""DETR through validate, since Trainer's gather damages detection labels: python examples/detr.py [MODEL]

MODEL is a name such as facebook/detr-resnet-50. Without it the weights are random. Either way the photos are noise, so
the scores are near 0: put your own in `samples`.
"""

import sys

import numpy as np
from torch.utils.data import DataLoader
from transformers import DetrConfig, DetrForObjectDetection, DetrImageProcessor, ResNetConfig

import torch_iou

if __name__ == "__main__" and sys.argv[1:]:
    model, processor = (kind.from_pretrained(sys.argv[1]) for kind in (DetrForObjectDetection, DetrImageProcessor))
else:
    backbone = ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=["stage4"])
    unfetched = {"use_timm_backbone": False, "use_pretrained_backbone": False, "backbone": None}
    config = DetrConfig(backbone_config=backbone, num_labels=2, encoder_layers=1, decoder_layers=1, **unfetched)
    model, processor = (
        DetrForObjectDetection(config),
        DetrImageProcessor(size={"shortest_edge": 64, "longest_edge": 99}),
    )

# Photos of any sizes, each with its COCO annotations: xywh, in pixels.
box = {"bbox": [40, 30, 120, 100], "area": 12_000, "category_id": 1}
samples = [
    (
        np.random.default_rng(index).integers(256, size=(*size, 3), dtype=np.uint8),
        {"image_id": index, "annotations": [box]},
    )
    for index, size in enumerate([(240, 320), (320, 200), (200, 200), (150, 400), (240, 320)])
]


def collate(batch):
    """Gives pixel_values padded to one size, the pixel_mask that hides the padding, and labels."""
    photos, annotations = zip(*batch, strict=True)
    return processor(images=list(photos), annotations=list(annotations), return_tensors="pt")


# validate passes pixel_mask on, and brings both sides to the pixels of the original photos.
names = model.config.id2label
metrics = {"iou": torch_iou.BoxIoU(class_names=names), "ap": torch_iou.BoxMAP(class_names=names)}
reports = torch_iou.validate(model, DataLoader(samples, 3, collate_fn=collate), metrics)
print(*reports.values(), sep="\n\n")
