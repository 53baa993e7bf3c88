"""One image's instance masks as other libraries hold them. None is imported."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...kernels.arrays import ArrayT, Integers, Shape
from ..workspace import Workspace
from .images import Image, as_image


def as_mask_image(workspace: Workspace[ArrayT], value: Any, name: str) -> Image:
    if isinstance(value, Mapping):
        if "segments_info" in value:
            return _from_segments(workspace, value, name)
        if len(value) == 1 and "image_id" in value:  # torchvision's wrapped COCO, for an image with no object
            return {"masks": ()}
        image = as_image(value, name)
        masks = image.get("masks", image.get("mask_labels"))
        if isinstance(masks, list | tuple) and masks and _are_dense(masks):
            masks = workspace.join([mask[None] for mask in masks])
        return image if masks is image.get("masks") else {**image, "masks": masks}
    if hasattr(value, "orig_shape") and getattr(value, "boxes", None) is not None:  # Ultralytics' Results
        labels, scores, size = value.boxes.cls, value.boxes.conf, tuple(value.orig_shape)
        masks = None if value.masks is None else _out_of_letterbox(workspace, value.masks.data, size)
        return {
            "masks": masks if len(labels) else np.empty((0, size[0], size[1]), bool),
            "labels": labels,
            "scores": scores,
        }
    if hasattr(value, "mask") and hasattr(value, "class_id"):  # supervision
        return {"masks": value.mask if len(value) else (), "labels": value.class_id, "scores": value.confidence}
    raise ValueError(f"{name} must be a dict with 'masks' and 'labels', not a {type(value).__name__}.")


def _are_dense(masks: Sequence[Any]) -> bool:
    """[H, W] arrays of one size, as albumentations and SAM list them. [K, 2] could be points."""
    shape: Shape = getattr(masks[0], "shape", ())
    return len(shape) == 2 and shape[1] != 2 and all(getattr(mask, "shape", None) == shape for mask in masks)


def _from_segments(workspace: Workspace[ArrayT], image: Mapping[str, Any], name: str) -> Image:
    """The post-processing of transformers gives a map of ids, or with `return_binary_maps` a mask for each segment."""
    segments = image["segments_info"]
    given: Any = image.get("segmentation")
    if not segments:
        return {"masks": np.empty((0, given.shape[-2], given.shape[-1]), bool) if hasattr(given, "shape") else ()}
    if not hasattr(given, "shape"):
        raise ValueError(f"{name}['segmentation'] must be a tensor. Leave out return_coco_annotation.")
    if not all(isinstance(segment, Mapping) and {"id", "label_id"} <= segment.keys() for segment in segments):
        raise ValueError(f"Each of {name}['segments_info'] must be a dict with 'id', 'label_id' and 'score'.")
    masks, scores = workspace.convert(given), [segment.get("score") for segment in segments]
    if masks.ndim == 2:
        # Segments that compete for each pixel are numbered from 1. Those from 0 were painted one over another.
        if len(segments) > 1 and segments[0]["id"] == 0 and None not in scores:
            raise ValueError(
                f"{name}['segmentation'] is a map of ids, in which each instance has cut those before it. Pass "
                "return_binary_maps=True to post_process_instance_segmentation, or give 'masks', 'labels' and 'scores'."
            )
        masks = masks == workspace.convert([segment["id"] for segment in segments]).reshape(-1, 1, 1)
    labels = [segment["label_id"] for segment in segments]
    return {"masks": masks, "labels": labels, "scores": None if None in scores else scores}


def _out_of_letterbox(workspace: Workspace[ArrayT], given: object, size: tuple[int, ...]) -> ArrayT:
    """Unless it has `retina_masks`, Ultralytics leaves masks at the size of the model's padded input."""
    masks = workspace.convert(given)
    if tuple(masks.shape[1:]) == size:
        return masks
    gain = min(masks.shape[1] / size[0], masks.shape[2] / size[1])

    def nearest(axis: int) -> Integers:
        inner = max(round(size[axis] * gain), 1)
        padding = (masks.shape[1 + axis] - inner) // 2
        return np.asarray(padding + (2 * np.arange(size[axis]) + 1) * inner // (2 * size[axis]))

    if isinstance(masks, np.ndarray):  # its own `take` is the quickest, and leaves the rows contiguous
        return masks.take(nearest(1), 2).take(nearest(0), 1)
    return workspace.xp.take(workspace.xp.take(masks, nearest(1), 2), nearest(0), 1)
