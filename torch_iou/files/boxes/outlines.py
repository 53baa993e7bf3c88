"""The shapes beside a side's boxes: the column "corners" of quadrilaterals, or "masks" of COCO's RLEs and polygons.

Masks are objects, unless there is a column "text". The two are then the parts of `RleStrings`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from ...core.detection.coco_masks import Listed, RleStrings
from ...core.detection.mask_outlines import mask_boxes
from ...core.workspace import HostWorkspace, array_workspace
from ...kernels import numpy_ops
from ...kernels.arrays import Floats, Integers, starts_of
from ...kernels.rotated import crosses_itself
from ..options import option
from .annotations import Annotations, Image
from .rows import Column, Flags, Rows, between, objects

SHAPE_COLUMNS = {"segm": "masks", "obb": "corners"}
_IMAGES_AT_ONCE = 64


def keep_outlines(found: Annotations, points: Floats, counts: Integers, iou_type: str | None) -> None:
    """Each row has `counts` of the [P, 2] points."""
    if iou_type == "obb":
        found.refuse(counts != 4, f"{option('iou_type', 'obb')} needs the four corners of each shape")
        found.rows.columns["corners"] = corners = points.reshape(-1, 8)
        cause = "the quadrilateral crosses itself. List its corners in order"
        found.refuse(crosses_itself(numpy_ops, tuple(corners.T)), cause)
    elif iou_type == "segm":
        found.refuse(counts < 3, f"{option('iou_type', 'segm')} needs a polygon of at least 3 points")
        found.rows.columns["masks"] = objects([[points[a:b]] for a, b in pairwise(starts_of(counts).tolist())])


def enclosing(corners: Column) -> Floats:
    """From [N, 8] to xywh."""
    xs, ys = corners.T[::2], corners.T[1::2]
    low = np.stack([np.minimum.reduce(list(xs)), np.minimum.reduce(list(ys))], 1)
    return np.hstack([low, np.stack([np.maximum.reduce(list(xs)), np.maximum.reduce(list(ys))], 1) - low])


def has_numbers(table: Column) -> Flags:
    """The rows that are not all zeros, which stand for an absent shape."""
    return np.asarray(table.any(1))


def require_shapes(found: Annotations, iou_type: str | None) -> None:
    if (key := SHAPE_COLUMNS.get(iou_type or "")) and key not in found.rows.columns:
        if found.rows.starts[-1]:
            kinds = "COCO JSON, YOLO's rows of points and DOTA's files"
            raise ValueError(
                f"{found.source} is read as upright boxes, but {option('iou_type', iou_type)} needs outlines. "
                f"Those are read from {kinds}."
            )
        found.rows.columns[key] = objects([]) if key == "masks" else np.empty((0, 8))


def masks_by_image(side: Rows) -> Sequence[Listed]:
    masks, spans = side.columns["masks"], pairwise(side.starts.tolist())
    if "text" in side.columns and len(masks):
        return [RleStrings(side.columns["text"][0], masks[start:stop]) for start, stop in spans]
    return [masks[start:stop].tolist() for start, stop in spans]


def image_namer(images: Sequence[Image], source: str) -> Callable[[int], str]:
    return lambda image: f"the image {images[image].name} in {source}"


def with_boxes(host: HostWorkspace, side: Rows, name: Callable[[int], str]) -> Rows:
    """A mask that came with no box has one of zeros. Give it the box around it."""
    if "masks" not in side.columns or (known := has_numbers(side.columns["boxes"])).all():
        return side
    parts = [
        mask_boxes(
            host,
            masks_by_image(between(side, first, first + _IMAGES_AT_ONCE)),
            lambda image, first=first: name(first + image),  # type: ignore[misc]
        )
        for first in range(0, len(side.sizes), _IMAGES_AT_ONCE)
    ]
    return Rows(
        side.starts, side.columns | {"boxes": np.where(known[:, None], side.columns["boxes"], np.vstack(parts))}
    )


def shown_columns(image: Rows) -> dict[str, Column]:
    """One image's columns as users get them. Its masks have been checked."""
    columns = {
        key: values
        for key, values in with_boxes(array_workspace("numpy"), image, str).columns.items()
        if key != "lines"
    }
    columns |= {key: columns[key].view(bool) for key in ("iscrowd", "difficult") if key in columns}
    if "masks" in columns:
        columns["masks"] = objects(mask_objects(columns))
    return {key: values for key, values in columns.items() if key != "text"}


def mask_objects(columns: dict[str, Column]) -> list[object]:
    """As COCO writes them."""
    if "text" not in columns:
        return list(columns["masks"])
    rles = zip(columns["text"], columns["masks"].tolist(), strict=True)
    return [{"size": size, "counts": str(text[start:stop], "ascii")} for text, (start, stop, *size) in rles]
