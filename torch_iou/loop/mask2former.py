"""The instance masks of transformers' MaskFormer and Mask2Former, at the size of their input less its padding."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .detr import unpadded_size

_Image = dict[str, Tensor]


def mask2former_masks(
    config: object, batch: Mapping[str, Any], output: Any, advice: str
) -> tuple[list[_Image], list[_Image]]:
    if (kind := getattr(config, "model_type", None)) not in ("maskformer", "mask2former"):
        raise ValueError(f"It is not known how a model of type {kind!r} scores and scales its masks. {advice}")
    canvas, masks, preds, target = batch["pixel_values"].shape[-2:], batch.get("pixel_mask"), [], []
    for index, true in enumerate(batch["mask_labels"]):
        height, width = canvas if masks is None else unpadded_size(masks[index]).tolist()
        if len(true) and true.shape[-2:] not in (canvas, (height, width)):
            raise ValueError(f"mask_labels are {list(true.shape[-2:])}, but the images are {list(canvas)}. {advice}")
        chances = output.class_queries_logits[index].float().softmax(-1)[:, :-1]  # the last class is "no object"
        scores, best = chances.flatten().topk(len(chances))
        logits = output.masks_queries_logits[index][best // chances.shape[1]].float()
        logits = F.interpolate(logits[None], canvas, mode="bilinear")[0, :, :height, :width]
        inside = logits > 0
        areas = inside.sum((1, 2))
        scores = scores * logits.sigmoid_().mul_(inside).sum((1, 2)) / areas  # by the mask's mean probability
        found = torch.nonzero(areas)[:, 0]
        preds.append({"masks": inside[found], "labels": best[found] % chances.shape[1], "scores": scores[found]})
        # The processor pads the masks with its ignore_index.
        target.append(
            {"masks": true[..., :height, :width] if len(true) else true, "labels": batch["class_labels"][index]}
        )
    return preds, target
