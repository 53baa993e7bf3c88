"""Checking users' boxes, and laying them end to end as `Boxes`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import TypeAlias

import numpy as np

from ...kernels.arrays import ArrayT, Shape
from ...kernels.box_spec import Boxes
from ...kernels.shape_spec import WIDTHS
from ..dtypes import dtype_name, shape_of
from ..limits import MAX_BOXES_PER_IMAGE
from ..workspace import Workspace
from .images import Image, OwnFormat, as_image, is_image
from .options import ALL_FORMATS, format_code

# The columns to read beside the boxes, each with what stands in where an image lacks it. None makes it required.
Wanted: TypeAlias = Mapping[str, float | None]


def check_coordinates(shape: Shape, dtype: object, name: str, box_format: int) -> Shape:
    """Return the shape as [..., K], where an empty list is no boxes."""
    shape = tuple(shape)
    if shape[-1:] != (WIDTHS[box_format],) and shape != (0,):
        raise _misshapen(name, "...", shape, box_format)
    if dtype_name(dtype) == "bool":
        raise ValueError(f"{name} must hold coordinates, but its dtype is bool.")
    return (0, WIDTHS[box_format]) if shape == (0,) else shape


def _misshapen(name: str, rows: str, shape: Shape, box_format: int) -> ValueError:
    width = WIDTHS[box_format]
    advice = " Join the corners' two axes." if shape[-2:] == (4, 2) and width == 8 else ""
    return ValueError(
        f"{name} must have shape [{rows}, {width}] for box_format={ALL_FORMATS[box_format]!r}, "
        f"not {list(shape)}.{advice}"
    )


def _coordinates(workspace: Workspace[ArrayT], boxes: object, name: str, box_format: int) -> ArrayT:
    array = workspace.convert(boxes)
    shape = check_coordinates(given := array.shape, array.dtype, name, box_format)
    return array if given == shape else array.reshape(shape)


def holds_images(batch: object) -> bool:
    """Whether this is a list of images or a padded batch, and not bare boxes."""
    if isinstance(batch, (list, tuple)):
        return not batch or is_image(batch[0])
    return not hasattr(batch, "ndim") and is_image(batch)


def read_images(
    workspace: Workspace[ArrayT], batch: Sequence[object], formats: Sequence[str | None], wanted: Sequence[Wanted]
) -> tuple[Boxes[ArrayT], Boxes[ArrayT]]:
    """Each argument but the first is a (preds, target) pair."""
    preds = _read_side(workspace, "preds", batch[0], formats[0], wanted[0])
    target = _read_side(workspace, "target", batch[1], formats[1], wanted[1])
    if len(preds.starts) != len(target.starts):
        raise ValueError(f"The numbers of images differ: {len(preds.sizes)} in preds, {len(target.sizes)} in target.")
    if preds.box_format != target.box_format and preds.starts[-1] and target.starts[-1]:
        _refuse_mixed_units(batch[1])
    return preds, target


def _refuse_mixed_units(target: object) -> None:
    image = target[0] if isinstance(target, (list, tuple)) else target
    if isinstance(image, Mapping) and "class_labels" in image and "orig_size" in image and "labels" not in image:
        raise ValueError(
            "The image processors of transformers normalise target boxes, while their post-processing gives pixels. "
            "Use validate, which scales both. Or bring both to the same units, and pass class_labels as 'labels'."
        )


def read_aligned(
    workspace: Workspace[ArrayT], preds: object, target: object, formats: Sequence[str | None]
) -> tuple[ArrayT, ArrayT, tuple[int, int]]:
    """Both sides as [N, K], and their formats."""
    if any(isinstance(side, (list, tuple)) and getattr(side[0], "ndim", 0) > 1 for side in (preds, target)):
        raise ValueError("A list of images needs a dict for each, with boxes and labels, not the boxes alone.")
    codes = _shared_format("preds", [preds], formats[0]), _shared_format("target", [target], formats[1])
    predicted = _coordinates(workspace, preds, "preds", codes[0])
    true = _coordinates(workspace, target, "target", codes[1])
    if predicted.shape[:-1] != true.shape[:-1]:
        raise ValueError(
            f"Bare boxes are compared row by row, but preds has shape {list(predicted.shape)} and target has shape "
            f"{list(true.shape)}. To have boxes matched, pass a list with a dict of boxes and labels for each image."
        )
    return predicted.reshape(-1, predicted.shape[-1]), true.reshape(-1, true.shape[-1]), codes


def _read_side(
    workspace: Workspace[ArrayT], side: str, batch: object, box_format: str | None, wanted: Wanted
) -> Boxes[ArrayT]:
    if not holds_images(batch):
        raise ValueError(
            f"{side} must be a list with a dict for each image, or one dict of padded [B, N, ...] tensors."
        )
    if isinstance(batch, (list, tuple)):
        usual = _read_usual_list(workspace, side, batch, box_format, wanted) if box_format else None
        boxes = usual or _read_list(workspace, side, batch, box_format, wanted)
    elif isinstance(batch, (dict, Mapping)):
        boxes = _read_padded(workspace, side, batch if "labels" in batch else as_image(batch, side), box_format, wanted)
    else:
        boxes = _read_list(workspace, side, [batch], box_format, wanted)
    if boxes.starts[-1] > MAX_BOXES_PER_IMAGE and (most := boxes.sizes.max()) > MAX_BOXES_PER_IMAGE:
        raise ValueError(f"{side} has {most:,} boxes in one image; the limit is {MAX_BOXES_PER_IMAGE:,}.")
    for values in boxes.columns.values():
        dtype_name(values.dtype)
    return boxes


def _shared_format(side: str, parts: Sequence[object], box_format: str | None) -> int:
    formats = {getattr(part, "format", box_format) for part in parts}  # a torchvision BoundingBoxes brings its own
    if box_format and formats == {box_format}:
        return ALL_FORMATS.index(box_format)
    if None in formats:
        raise ValueError(
            f"Pass box_format to say how the boxes of {side} are written: "
            "'xyxy' (corners), 'xywh' (COCO) or 'cxcywh' (YOLO); for rotated boxes 'obb', 'cxcywhr', 'xywhr' "
            "or 'xyxyxyxy'."
        )
    codes = {format_code(name) for name in formats}
    if len(codes) > 1:
        raise ValueError(f"The images of {side} have boxes in different formats.")
    return codes.pop() if codes else 0


def missing_key(name: str, key: str, image: Image) -> ValueError:
    return ValueError(f"{name} has no {key!r}: its keys are {[key for key in image if image[key] is not None]}.")


def _read_padded(
    workspace: Workspace[ArrayT], side: str, batch: Image, box_format: str | None, wanted: Wanted
) -> Boxes[ArrayT]:
    for key in ("boxes", *wanted):
        if batch.get(key) is None and (key == "labels" or wanted.get(key) is None):  # labels mark the padding
            raise missing_key(side, key, batch)
    code = _shared_format(side, [batch["boxes"]], box_format)
    coordinates = _coordinates(workspace, batch["boxes"], f"{side}['boxes']", code)
    if coordinates.ndim != 3:
        raise ValueError(
            f"{side} is one dict, so its boxes must be padded [B, N, {WIDTHS[code]}], not "
            f"{list(coordinates.shape)}. Put a single image in a list."
        )
    images, size, width = coordinates.shape
    columns: dict[str, ArrayT] = {"boxes": coordinates.reshape(-1, width)}
    for key in wanted:
        if batch.get(key) is not None:
            values = workspace.convert(batch[key])
            if values.shape != (images, size):
                raise ValueError(f"{side}[{key!r}] must have shape {[images, size]}, not {list(values.shape)}.")
            columns[key] = values.ravel()
    starts = np.arange(0, images * size + 1, size, dtype=np.int64) if size else np.zeros(images + 1, np.int64)
    return Boxes(starts, columns, code, padded=True)


def _read_usual_list(
    workspace: Workspace[ArrayT], side: str, given: Sequence[object], box_format: str, wanted: Wanted
) -> Boxes[ArrayT] | None:
    """A shortcut for plain dicts of arrays with the right shapes. `_read_list` takes the rest, and names any fault."""
    code = ALL_FORMATS.index(box_format)
    width, stop, starts = WIDTHS[code], 0, [0]
    boxes, shapes, held, parts = [], [], [], {}  # of the images that are not empty
    try:
        for image in given:
            if type(image) is not dict or "labels" not in image:
                return None
            size, own_width = (part := image["boxes"]).shape
            if own_width != width or hasattr(part, "format"):
                return None
            if size:
                boxes.append(part)
                shapes.append((size,))
                held.append(image)
            elif image["labels"].shape != (0,):
                return None
            starts.append(stop := stop + size)
        keys: set[str] = set().union(*given)  # type: ignore[arg-type]
        for key, fill in wanted.items():
            if fill is None or key in keys:
                parts[key] = values = [image[key] for image in held]
                if [part.shape for part in values] != shapes:
                    return None
    except (AttributeError, KeyError, ValueError):
        return None
    if not held:
        return None
    columns = {"boxes": workspace.join(boxes)}
    check_coordinates((stop, width), columns["boxes"].dtype, f"The boxes of {side}", code)
    for key, values in parts.items():
        columns[key] = workspace.join(values)
    return Boxes(np.array(starts, np.int64), columns, code)


def _read_list(
    workspace: Workspace[ArrayT], side: str, given: Sequence[object], box_format: str | None, wanted: Wanted
) -> Boxes[ArrayT]:
    sizes: list[int] = []
    batch: list[Image] = []
    parts, formatted, widths = [], [], set()
    for index, item in enumerate(given):
        image = item if type(item) is dict and "labels" in item else as_image(item, f"{side}[{index}]")
        batch.append(image)
        boxes = image.get("boxes")
        if boxes is None:
            raise missing_key(f"{side}[{index}]", "boxes", image)
        match shape_of(boxes):
            case (size, width) if size and width:
                sizes.append(size)
                parts.append(boxes)
                formatted.append(image if isinstance(image, OwnFormat) else boxes)
                widths.add(width)
            case shape if 0 in shape:  # an empty part may have any dtype and rank, and must not sway the others
                sizes.append(0)
                if (labels := image.get("labels")) is not None and 0 not in shape_of(labels):
                    raise ValueError(f"{side}[{index}] has labels but no boxes.")
            case shape:
                code = _shared_format(side, [boxes], box_format or "xyxy")
                raise _misshapen(f"{side}[{index}]['boxes']", "N", shape, code)
    starts, code = np.array([0, *accumulate(sizes)], np.int64), _shared_format(side, formatted, box_format)
    if not parts:
        return Boxes(starts, {"boxes": workspace.convert(np.empty((0, 4), np.float32))}, code)
    if widths != {WIDTHS[code]}:
        shapes = [shape_of(image["boxes"]) for image in batch]
        index = next(index for index, size in enumerate(sizes) if size and shapes[index][1] != WIDTHS[code])
        raise _misshapen(f"{side}[{index}]['boxes']", "N", shapes[index], code)
    columns = {"boxes": _coordinates(workspace, workspace.join(parts), f"The boxes of {side}", code)}
    return Boxes(starts, columns | read_columns(workspace, side, batch, sizes, wanted), code)


def read_columns(
    workspace: Workspace[ArrayT],
    side: str,
    batch: Sequence[Image],
    sizes: Sequence[int],
    wanted: Wanted,
    noun: str = "boxes",
) -> dict[str, ArrayT]:
    """For images of which at least one is not empty."""
    return {
        key: workspace.join(_column_parts(side, batch, sizes, key, fill, noun))
        for key, fill in wanted.items()
        if fill is None or any(image.get(key) is not None for image in batch)
    }


def _column_parts(
    side: str, batch: Sequence[Image], sizes: Sequence[int], key: str, fill: float | None, noun: str
) -> list[object]:
    parts = []
    for index, size in enumerate(sizes):
        if not size:
            continue
        part = batch[index].get(key)
        if part is None:
            if fill is None:
                raise missing_key(f"{side}[{index}]", key, batch[index])
            part = np.full(size, fill, np.float32)
        elif shape_of(part) != (size,):
            raise ValueError(
                f"{side}[{index}] has {size} {noun}, so its {key!r} must have shape [{size}], "
                f"not {list(shape_of(part))}."
            )
        parts.append(part)
    return parts
