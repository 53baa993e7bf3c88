"""Seeded inputs, and real masks where there are some."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

CAMVID = Path(os.environ.get("CAMVID", Path(__file__).parents[2] / "shared/data/camvid-unet"))
VOID = 255


def seeded():
    return torch.Generator().manual_seed(0)


def mask_source():
    return "CamVid targets and a U-Net's predictions" if CAMVID.is_dir() else "generated blobs"


def smooth_logits(batch, classes, height, width):
    """Like a model's: a few classes win large regions, with ragged edges."""
    generator = seeded()
    coarse = 4 * torch.randn(batch, classes, height // 32 + 2, width // 32 + 2, generator=generator)
    logits = F.interpolate(coarse, (height, width), mode="bicubic")
    return logits.add_(torch.randn(logits.shape, generator=generator), alpha=0.1)


@cache
def _street_scenes():
    if CAMVID.is_dir():
        preds, target = (
            torch.from_numpy(np.stack([Image.open(path) for path in sorted((CAMVID / side).glob("*.png"))]))
            for side in ("pred_index", "target")
        )
    else:
        target = torch.cat([logits.argmax(1).byte() for logits in smooth_logits(16, 12, 360, 480).split(4)])
        preds = target.roll((3, 5), (1, 2))
    return preds % 11, torch.where(target == 11, VOID, target)  # the peers cannot take a predicted void


def real_masks(batch, height=360, width=480):
    """uint8 predictions and targets of 11 classes. Larger sizes are mosaics, so runs keep their length."""
    down, across = -(-height // 360), -(-width // 480)

    def mosaic(masks):
        tiles = masks[torch.arange(batch * down * across) % len(masks)].reshape(batch, down, across, 360, 480)
        return tiles.transpose(2, 3).reshape(batch, down * 360, -1)[:, -height:, -width:].contiguous()

    return [mosaic(masks) for masks in _street_scenes()]


def noise(classes, *shape):
    return list(torch.randint(classes, (2, *shape), generator=seeded()))


def boxes(count, generator, extent=600, size=200):
    corner = torch.rand(count, 2, generator=generator) * extent
    return torch.cat([corner, corner + 4 + size * torch.rand(count, 2, generator=generator) ** 2], 1)


def detections(images, preds_each=100, targets_each=7, classes=80, size=200):
    """Lists of xyxy boxes. Most targets have a few predictions near them, and the rest are junk with low scores."""
    generator, preds, target = seeded(), [], []
    for _ in range(images):
        count = int(torch.randint(targets_each // 2, targets_each * 3 // 2 + 2, (), generator=generator))
        true, labels = boxes(count, generator, size=size), torch.randint(classes, (count,), generator=generator)
        guesses = boxes(preds_each, generator, size=size)
        guessed, scores = (
            torch.randint(classes, (preds_each,), generator=generator),
            torch.rand(preds_each, generator=generator) ** 3,
        )
        near = torch.randint(count, (min(preds_each, 3 * count),), generator=generator)
        jitter = (
            0.4 * (torch.rand(len(near), 4, generator=generator) - 0.5) * (true[near, 2:] - true[near, :2]).repeat(1, 2)
        )
        guesses[: len(near)], guessed[: len(near)] = true[near] + jitter, labels[near]
        scores[: len(near)] **= 0.2
        preds.append({"boxes": guesses, "labels": guessed, "scores": scores})
        target.append({"boxes": true, "labels": labels})
    return preds, target


def coco_inputs(preds, target, classes):
    """A COCO data set, and the predictions as rows of image, x, y, width, height, score and class."""

    def rows(images, *keys):
        parts = [
            torch.column_stack(
                [torch.full((len(image["boxes"]),), number), image["boxes"], *(image[key] for key in keys)]
            )
            for number, image in enumerate(images, 1)
        ]
        table = torch.cat(parts).double().numpy()
        table[:, 3:5] -= table[:, 1:3]
        return table

    annotations = [
        {
            "id": number,
            "image_id": int(image),
            "bbox": box,
            "area": box[2] * box[3],
            "category_id": int(label),
            "iscrowd": 0,
        }
        for number, (image, *box, label) in enumerate(rows(target, "labels").tolist(), 1)
    ]
    dataset = {
        "info": {},
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 800, "height": 800} for n in range(1, len(target) + 1)],
        "categories": [{"id": label, "name": f"class {label}"} for label in range(classes)],
        "annotations": annotations,
    }
    return dataset, rows(preds, "scores", "labels")
