"""The real data sets beside the repository, as tensors."""

import json

import numpy as np
import torch
from PIL import Image

from .places import DATA


def camvid_masks(count):
    """uint8 predictions and targets."""
    return [
        torch.from_numpy(
            np.stack([Image.open(path) for path in sorted((DATA / "camvid-unet" / side).iterdir())[:count]])
        )
        for side in ("pred_index", "target")
    ]


def coco_images(name):
    truth, results = (json.loads((DATA / name / file).read_text()) for file in ("target.json", "pred.json"))
    ids = sorted(image["id"] for image in truth["images"])

    def images(rows, **keys):
        return [
            {k: torch.from_numpy(np.array([r[v] for r in rows if r["image_id"] == i])) for k, v in keys.items()}
            for i in ids
        ]

    keys = {"boxes": "bbox", "labels": "category_id"}
    return images(results, scores="score", **keys), images(truth["annotations"], iscrowd="iscrowd", area="area", **keys)
