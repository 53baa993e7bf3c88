"""The three forms of box input, checked and laid end to end."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from ..kernels.axes import Shape
from ..kernels.layout import Array, Boxes
from .arrays import HostArrays, dtype_name
from .limits import MAX_BOX_CLASSES, MAX_BOXES_PER_IMAGE
from .options import as_list, checked_names, one_of, whole_number

BOX_FORMATS = ("xyxy", "xywh", "cxcywh")  # in the order of the kernels' codes
BOX_KEYS = ("boxes", "labels", "scores", "iscrowd", "area")  # all that a metric reads of an image


def format_code(box_format: Any) -> int:
    """For a name or a torchvision `BoundingBoxFormat`."""
    name = box_format.name.lower() if hasattr(box_format, "name") else box_format
    return BOX_FORMATS.index(one_of("box_format", name, BOX_FORMATS))


def checked_formats(box_format: Any) -> list[str | None]:
    """The formats of predictions and targets."""
    formats = as_list(box_format) or [None]
    if len(formats) > 2:
        raise ValueError(f"box_format must be one format or a (preds, target) pair, not {box_format!r}.")
    return [None if name is None else BOX_FORMATS[format_code(name)] for name in (formats[0], formats[-1])]


def checked_classes(num_classes: Any, class_names: Any) -> tuple[int | None, tuple[str, ...] | None]:
    if num_classes is None and class_names is None:
        return None, None
    count = whole_number("num_classes", len(class_names) if num_classes is None else num_classes, 1, MAX_BOX_CLASSES)
    return count, checked_names(class_names, count)


def check_coordinates(shape: Shape, dtype: Any, name: str) -> Shape:
    """Return the shape as [..., 4], where an empty list is no boxes."""
    if shape[-1:] != (4,) and shape != (0,):
        raise ValueError(f"{name} must have shape [..., 4], not {list(shape)}.")
    if dtype_name(dtype) == "bool":
        raise ValueError(f"{name} must hold coordinates, but its dtype is bool.")
    return (0, 4) if shape == (0,) else tuple(shape)


def _coordinates(arrays: HostArrays, boxes: Any, name: str) -> Array:
    array = arrays.convert(boxes)
    shape = check_coordinates(array.shape, array.dtype, name)
    return array if array.shape == shape else array.reshape(shape)


class Field(NamedTuple):
    """A value for each box. `default` stands in where an image lacks it; without one, it is required."""

    key: str
    default: float | None = None


class Packed(NamedTuple):
    coordinates: Array  # [N, 4]
    fields: list[Array | None]  # each [N], or None if no image has it
    sizes: list[int]
    box_format: int
    padded: bool

    def boxes(self) -> Boxes:
        starts = np.array([0, *accumulate(self.sizes)], np.int64)
        return Boxes(self.coordinates, self.fields[0], self.fields[1], starts, self.box_format, self.padded)


def holds_images(batch: Any) -> bool:
    """Whether this is a list of images or a padded batch, and not bare boxes."""
    if isinstance(batch, list | tuple):
        return not batch or isinstance(batch[0], Mapping)
    return isinstance(batch, Mapping)


def pack_images(
    arrays: HostArrays, preds: Any, target: Any, formats: Sequence[str | None], fields: Sequence[Sequence[Field]]
) -> tuple[Packed, Packed]:
    """`fields` lists what to read on each side, labels first."""
    sides = []
    for side, batch, box_format, wanted in zip(("preds", "target"), (preds, target), formats, fields, strict=True):
        if not holds_images(batch):
            raise ValueError(
                f"{side} must be a list with a dict for each image, or one dict of padded [B, N, ...] tensors."
            )
        packed = (_pack_padded if isinstance(batch, Mapping) else _pack_list)(arrays, side, batch, box_format, wanted)
        if (most := max(packed.sizes, default=0)) > MAX_BOXES_PER_IMAGE:
            raise ValueError(f"{side} has {most:,} boxes in one image; the limit is {MAX_BOXES_PER_IMAGE:,}.")
        for values in packed.fields:
            if values is not None:
                dtype_name(values.dtype)
        sides.append(packed)
    if len(sides[0].sizes) != len(sides[1].sizes):
        raise ValueError(
            f"The numbers of images differ: {len(sides[0].sizes)} in preds, {len(sides[1].sizes)} in target."
        )
    return sides[0], sides[1]


def pack_aligned(
    arrays: HostArrays, preds: Any, target: Any, formats: Sequence[str | None]
) -> tuple[Array, Array, tuple[int, int]]:
    """Both sides as [N, 4], and their formats."""
    if any(isinstance(side, list | tuple) and getattr(side[0], "ndim", 0) > 1 for side in (preds, target)):
        raise ValueError("A list of images needs a dict for each, with boxes and labels, not the boxes alone.")
    predicted, true = _coordinates(arrays, preds, "preds"), _coordinates(arrays, target, "target")
    if predicted.shape != true.shape:
        raise ValueError(
            f"Bare boxes are compared row by row, but preds has shape {list(predicted.shape)} and target has shape "
            f"{list(true.shape)}. To have boxes matched, pass a list with a dict of boxes and labels for each image."
        )
    codes = _shared_format("preds", [preds], formats[0]), _shared_format("target", [target], formats[1])
    return predicted.reshape(-1, 4), true.reshape(-1, 4), codes


def _shared_format(side: str, parts: Sequence[Any], box_format: str | None) -> int:
    formats = {getattr(part, "format", box_format) for part in parts}  # a torchvision BoundingBoxes brings its own
    if None in formats:
        raise ValueError(
            f"Pass box_format to say how the boxes of {side} are written: "
            "'xyxy' (corners), 'xywh' (COCO) or 'cxcywh' (YOLO)."
        )
    codes = {format_code(name) for name in formats}
    if len(codes) > 1:
        raise ValueError(f"The images of {side} have boxes in different formats.")
    return codes.pop() if codes else 0


def _missing(name: str, key: str, image: Any) -> ValueError:
    held = (
        f"its keys are {list(image)}" if isinstance(image, Mapping) else f"it is a {type(image).__name__}, not a dict"
    )
    return ValueError(f"{name} has no {key!r}: {held}.")


def _pack_padded(arrays: HostArrays, side: str, batch: Any, box_format: str | None, fields: Sequence[Field]) -> Packed:
    for key in ("boxes", "labels", *(field.key for field in fields if field.default is None)):
        if batch.get(key) is None:
            raise _missing(side, key, batch)
    coordinates = _coordinates(arrays, batch["boxes"], f"{side}['boxes']")
    if coordinates.ndim != 3:
        raise ValueError(
            f"{side} is one dict, so its boxes must be padded [B, N, 4], not {list(coordinates.shape)}. "
            "Put a single image in a list."
        )
    images, size, _ = coordinates.shape
    columns = []
    for key, _ in fields:
        values = None if batch.get(key) is None else arrays.convert(batch[key])
        if values is not None and values.shape != (images, size):
            raise ValueError(f"{side}[{key!r}] must have shape {[images, size]}, not {list(values.shape)}.")
        columns.append(None if values is None else values.reshape(-1))
    return Packed(
        coordinates.reshape(-1, 4), columns, [size] * images, _shared_format(side, [batch["boxes"]], box_format), True
    )


def _shape(values: Any) -> tuple[int, ...]:
    try:
        return values.shape  # type: ignore[no-any-return]
    except AttributeError:
        return tuple(np.shape(values))


def _pack_list(arrays: HostArrays, side: str, batch: Any, box_format: str | None, fields: Sequence[Field]) -> Packed:
    sizes, parts, filled = [], [], []
    for index, image in enumerate(batch):
        boxes = image.get("boxes") if hasattr(image, "get") else None
        if boxes is None:
            raise _missing(f"{side}[{index}]", "boxes", image)
        match _shape(boxes):
            case (size, 4) if size:
                sizes.append(size)
                parts.append(boxes)
                filled.append(image)
            case shape if 0 in shape:  # an empty part may have any dtype and rank, and must not sway the others
                sizes.append(0)
                if (labels := image.get("labels")) is not None and 0 not in _shape(labels):
                    raise ValueError(f"{side}[{index}] has labels but no boxes.")
            case shape:
                raise ValueError(f"{side}[{index}]['boxes'] must have shape [N, 4], not {list(shape)}.")
    code = _shared_format(side, parts, box_format)
    if not parts:
        return Packed(arrays.convert(np.empty((0, 4), np.float32)), [None] * len(fields), sizes, code, False)
    columns = [_join_field(arrays, side, filled, sizes, field) for field in fields]
    return Packed(_coordinates(arrays, arrays.join(parts), f"The boxes of {side}"), columns, sizes, code, False)


def _join_field(arrays: HostArrays, side: str, filled: list[Any], sizes: list[int], field: Field) -> Array | None:
    parts = [image.get(field.key) for image in filled]
    if field.default is not None and all(part is None for part in parts):
        return None
    for position, index in enumerate(index for index, size in enumerate(sizes) if size):
        part, size = parts[position], sizes[index]
        if part is None:
            if field.default is None:
                raise _missing(f"{side}[{index}]", field.key, filled[position])
            parts[position] = np.full(size, field.default, np.float32)
        elif _shape(part) != (size,):
            raise ValueError(
                f"{side}[{index}] has {size} boxes, so its {field.key!r} must have shape [{size}], "
                f"not {list(_shape(part))}."
            )
    return arrays.join(parts)
