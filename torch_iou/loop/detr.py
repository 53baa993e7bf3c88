"""The boxes of transformers' DETR and its kin, in the pixels of the original images."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ..core.detection.images import Corners

# Given a pixel_mask, these predict within the image. The others predict within the padded canvas.
_MASKED = ("detr", "table-transformer", "conditional_detr", "deformable_detr", "dab-detr")
_UNMASKED = ("yolos", "rt_detr", "rt_detr_v2", "d_fine")
_MASKED_DETECTIONS = 100  # as their processors keep; the others keep as many as they have queries


def detr_boxes(model: Any, batch: Mapping[str, Any], output: Any, advice: str) -> tuple[list[Corners], list[Corners]]:
    modules = model.modules() if isinstance(model, torch.nn.Module) else [model]
    config: Any = next(
        (module.config for module in modules if hasattr(getattr(module, "config", 0), "model_type")), None
    )
    kind = getattr(config, "model_type", None)
    if kind not in _MASKED + _UNMASKED or not getattr(config, "use_focal_loss", True):
        raise ValueError(f"It is not known how a model of type {kind!r} scores and scales its boxes. {advice}")
    scores, labels, boxes = _detections(output.logits.float(), output.pred_boxes.float(), config.num_labels, kind)

    canvas = boxes.new_tensor(batch["pixel_values"].shape[-2:])  # every size is (height, width)
    masks, preds, target = batch.get("pixel_mask"), [], []
    for index, true in enumerate(batch["labels"]):
        # The processor normalises by `size`, which includes its own padding but not that of a collate function.
        size, image = (torch.as_tensor(true["size"]).to(canvas),) * 2 if "size" in true else (None, canvas)
        if masks is not None:
            image = torch.stack([masks[index].any(1).sum(), masks[index].any(0).sum()]).to(canvas)
        zoom = torch.as_tensor(true.get("orig_size", image)).to(canvas) / image
        frame = image if masks is not None and kind in _MASKED else canvas
        preds.append(Corners(boxes=_corners(boxes[index], frame * zoom), labels=labels[index], scores=scores[index]))
        target.append(
            Corners(
                boxes=_corners(true["boxes"].to(canvas).reshape(-1, 4), (image if size is None else size) * zoom),
                labels=true["class_labels"],
                iscrowd=true.get("iscrowd"),
                difficult=true.get("difficult"),
                area=true["area"].to(canvas) * zoom.prod() if "area" in true else None,
            )
        )
    return preds, target


def _detections(logits: Tensor, boxes: Tensor, classes: int, kind: str) -> tuple[Tensor, Tensor, Tensor]:
    """Scores [B, N], labels [B, N] and boxes [B, N, 4]."""
    if logits.shape[-1] > classes:  # the last class is "no object"
        scores, labels = logits.softmax(-1)[..., :-1].max(-1)
        return scores, labels, boxes
    each = logits.sigmoid().flatten(1)  # [B, queries * classes]
    scores, best = each.topk(min(_MASKED_DETECTIONS, each.shape[1]) if kind in _MASKED else logits.shape[1])
    return scores, best % classes, boxes.take_along_dim((best // classes)[..., None], 1)


def _corners(boxes: Tensor, size: Tensor) -> Tensor:
    """From normalised cxcywh."""
    centres, halves = boxes[:, :2], boxes[:, 2:] / 2
    return torch.cat([centres - halves, centres + halves], 1) * size.flip(0).repeat(2)
