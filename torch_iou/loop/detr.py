"""The boxes of transformers' DETR and its kin, in the pixels of the original images."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ..core.detection.images import Corners
from ..metrics.functional import box_iou

# Given a pixel_mask, these predict within the image. The others predict within the padded canvas.
_MASKED = ("detr", "table-transformer", "conditional_detr", "deformable_detr", "dab-detr")
_UNMASKED = ("yolos", "rt_detr", "rt_detr_v2", "d_fine")
_MASKED_DETECTIONS = 100  # as their processors keep; the others keep as many as they have queries
_LEAST_EVIDENCE = 20  # targets


class Frames:
    """Fine-tuning on a processor's padded labels teaches a masked model the canvas, and its config does not say so."""

    def __init__(self) -> None:
        self._votes: Tensor | int = 0  # the targets that fit clearly better within the image, and within the canvas

    def weigh(self, in_image: Tensor, in_canvas: Tensor, true: Tensor) -> None:
        fits = box_iou(torch.stack([in_image, in_canvas]), true).amax(1)  # [2, targets]
        self._votes = self._votes + ((fits > 0.5) & (fits > fits.flip(0) + 0.05)).sum(1)

    def check(self) -> None:
        image, canvas = self._votes.tolist() if isinstance(self._votes, Tensor) else (0, 0)
        if canvas >= max(_LEAST_EVIDENCE, 3 * image):
            raise ValueError(
                f"The model's boxes seem to be relative to the padded canvas: {canvas} targets fit them better so, and "
                f"{image} within the image. Tuning on padded labels does that. Pass "
                "step=torch_iou.huggingface.padded_detr_step."
            )


def unpadded_size(pixel_mask: Tensor) -> Tensor:
    return torch.stack([pixel_mask.any(1).sum(), pixel_mask.any(0).sum()])


def detr_boxes(
    config: Any, batch: Mapping[str, Any], output: Any, frames: Frames | None, advice: str
) -> tuple[list[Corners], list[Corners]]:
    """With no `frames`, every model predicts within the canvas."""
    kind = getattr(config, "model_type", None)
    if kind not in _MASKED + _UNMASKED or not getattr(config, "use_focal_loss", True):
        raise ValueError(f"It is not known how a model of type {kind!r} scores and scales its boxes. {advice}")
    scores, labels, boxes = _detections(output.logits.float(), output.pred_boxes.float(), config.num_labels, kind)

    canvas = boxes.new_tensor(batch["pixel_values"].shape[-2:])  # every size is (height, width)
    masks, preds, target = batch.get("pixel_mask"), [], []
    for index, true in enumerate(batch["labels"]):
        # The processor normalises by `size`, which includes its own padding but not that of a collate function.
        size, image = (torch.as_tensor(true["size"]).to(canvas),) * 2 if "size" in true else (None, canvas)
        image = image if masks is None else unpadded_size(masks[index]).to(canvas)
        zoom = torch.as_tensor(true.get("orig_size", image)).to(canvas) / image
        wanted = _corners(true["boxes"].to(canvas).reshape(-1, 4), (image if size is None else size) * zoom)
        found = _corners(boxes[index], canvas * zoom)
        if frames and masks is not None and kind in _MASKED:
            in_canvas, found = found, _corners(boxes[index], image * zoom)
            if len(best := scores[index].argsort(descending=True)[: len(wanted)]):
                frames.weigh(found[best], in_canvas[best], wanted)
        preds.append(Corners(boxes=found, labels=labels[index], scores=scores[index]))
        target.append(
            Corners(
                boxes=wanted,
                labels=true["class_labels"],
                iscrowd=true.get("iscrowd"),
                difficult=true.get("difficult"),
                area=true["area"].to(canvas) * zoom.prod() if "area" in true else None,
            )
        )
    if frames:
        frames.check()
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
