"""One image's boxes as other libraries hold them. They are known by their attributes, so none is imported."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

BOX_KEYS = ("boxes", "labels", "scores", "iscrowd", "area", "difficult")  # all that a metric reads of an image
Image: TypeAlias = Mapping[str, object]


class Corners(dict[str, object]):
    """An image whose boxes are xyxy, whatever `box_format` says."""

    format = "xyxy"


def is_image(value: object) -> bool:
    return isinstance(value, (dict, Mapping)) or hasattr(value, "xyxy") or hasattr(value, "orig_shape")


def as_image(value: Any, name: str) -> Image:
    if isinstance(value, Mapping):
        if "labels" not in value and "class_labels" in value:  # transformers
            return {**value, "labels": value["class_labels"]}
        if len(value) == 1 and "image_id" in value:  # torchvision's wrapped COCO, for an image with no object
            return {"boxes": ()}
        return value
    if getattr(value, "obb", None) is not None or hasattr(value, "xywhr"):
        raise ValueError(f"{name} holds rotated boxes. To score the upright boxes round them, pass those in a dict.")
    found = getattr(value, "boxes", value)  # Ultralytics' Results hold Boxes
    for labels, scores in (("cls", "conf"), ("class_id", "confidence")):  # Ultralytics, supervision
        if hasattr(found, "xyxy") and hasattr(found, labels):
            return Corners(boxes=found.xyxy, labels=getattr(found, labels), scores=getattr(found, scores))
    raise ValueError(f"{name} has no 'boxes': it is a {type(value).__name__}, not a dict.")
