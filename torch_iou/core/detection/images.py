"""One image's boxes as other libraries hold them. They are known by their attributes, so none is imported."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

BOX_KEYS = ("boxes", "labels", "scores", "iscrowd", "area", "difficult")  # all that is read of an image
DENSE_KEYS = ("masks", "mask_labels", "segmentation")
# The last two are of RLEs and of "segments_info": a compiled step must meet them to refuse them.
MASK_KEYS = (*DENSE_KEYS, "labels", "scores", "iscrowd", "area", "size", "segments_info", "label_id", "counts")
Image: TypeAlias = Mapping[str, object]


class OwnFormat(dict[str, object]):
    """An image whose boxes are in this format, whatever `box_format` says."""

    format: str


class Corners(OwnFormat):
    format = "xyxy"


class Turned(OwnFormat):
    format = "obb"


class Quads(OwnFormat):
    format = "xyxyxyxy"


def is_image(value: object) -> bool:
    return isinstance(value, (dict, Mapping)) or hasattr(value, "xyxy") or hasattr(value, "orig_shape")


def as_image(value: Any, name: str) -> Image:
    if isinstance(value, Mapping):
        if "labels" not in value and "class_labels" in value:  # transformers
            return {**value, "labels": value["class_labels"]}
        if len(value) == 1 and "image_id" in value:  # torchvision's wrapped COCO, for an image with no object
            return {"boxes": ()}
        return value
    turned = value if hasattr(value, "xywhr") else getattr(value, "obb", None)  # Ultralytics' OBB, or its Results
    if turned is not None:
        return Turned(boxes=turned.xywhr, labels=turned.cls, scores=turned.conf)
    if isinstance(more := getattr(value, "data", None), dict) and "xyxyxyxy" in more:  # supervision
        return Quads(boxes=more["xyxyxyxy"].reshape(-1, 8), labels=value.class_id, scores=value.confidence)
    found = getattr(value, "boxes", value)  # Ultralytics' Results hold Boxes
    for labels, scores in (("cls", "conf"), ("class_id", "confidence")):  # Ultralytics, supervision
        if hasattr(found, "xyxy") and hasattr(found, labels):
            return Corners(boxes=found.xyxy, labels=getattr(found, labels), scores=getattr(found, scores))
    raise ValueError(f"{name} has no 'boxes': it is a {type(value).__name__}, not a dict.")
