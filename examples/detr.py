"""DETR through validate, since Trainer's gather damages detection labels: python examples/detr.py

The weights are random, so the scores are near 0. Use DetrForObjectDetection.from_pretrained for real ones.
"""

import torch
from torch.utils.data import DataLoader
from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

import torch_iou

backbone = ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=["stage4"])
config = DetrConfig(backbone_config=backbone, num_labels=2, d_model=32, encoder_layers=1, decoder_layers=1)
model = DetrForObjectDetection(config)

# As DetrImageProcessor leaves them: boxes are normalised cxcywh, and orig_size is (height, width).
label = {
    "boxes": torch.tensor([[0.5, 0.5, 0.4, 0.6]]),
    "class_labels": torch.tensor([1]),
    "orig_size": torch.tensor([480, 640]),
}
samples = [{"pixel_values": torch.rand(3, 64, 64), "labels": label} for _ in range(5)]


def collate(batch):
    return {"pixel_values": torch.stack([s["pixel_values"] for s in batch]), "labels": [s["labels"] for s in batch]}


def step(model, batch):
    output = model(pixel_values=batch["pixel_values"])
    scores, labels = output.logits.softmax(-1)[..., :-1].max(-1)  # the last class is "no object"
    to_pixels = torch.stack([image["orig_size"].flip(0).repeat(2) for image in batch["labels"]])  # for AP by size
    preds = {"boxes": output.pred_boxes * to_pixels[:, None], "labels": labels, "scores": scores}
    target = [
        {"boxes": image["boxes"] * scale, "labels": image["class_labels"]}
        for image, scale in zip(batch["labels"], to_pixels, strict=True)
    ]
    return preds, target


metrics = {"iou": torch_iou.BoxIoU(2, box_format="cxcywh"), "ap": torch_iou.BoxMAP(2, box_format="cxcywh")}
reports = torch_iou.validate(model, DataLoader(samples, 2, collate_fn=collate), metrics, step)
print(*reports.values(), sep="\n\n")
