"""What every reader of boxes returns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...core.limits import MAX_BOXES_PER_IMAGE
from ..folders import Name
from ..options import option
from .rows import Column, Flags, Numbering, Rows, grouped

Label: TypeAlias = int | str  # a class's id, or its name
Size: TypeAlias = tuple[float, float]  # width and height

PIXEL_SIZED = 2.0  # no normalised number gets this far, even in a box that was not clipped


class Image(NamedTuple):
    name: Name
    id: int | str | None = None  # COCO's
    size: Size | None = None
    path: str | None = None  # of its own label file
    photo: str | None = None


@dataclass
class Annotations:
    """One side. Its column "labels" holds positions in `labels`, and "places" each row's number in its file."""

    source: str
    format: str  # a text layout, "coco", "results", "voc", "labelme", "csv" or "dota"
    images: list[Image]
    rows: Rows
    labels: list[Label]
    unit: str = "line"  # what "places" counts
    normalized: bool = False
    box_format: str | None = None  # of the four numbers in the file, if the boxes were written so
    lists_all_images: bool = False  # otherwise an image with no objects may be left out
    has_file_names: bool = True  # otherwise an image's name is its id
    names: dict[int, str] = field(default_factory=dict)  # of the ids in `labels`
    keypoint_numbers: int | None = None  # in each row of poses
    notes: list[str] = field(default_factory=list)
    class_files: list[str] = field(default_factory=list)  # for each of `labels`, where a file holds one class
    outlined: bool = False  # its boxes are those around outlines

    def refuse(self, bad: Flags, cause: str) -> None:
        """Raise for the first of the `bad` rows, if any."""
        if bad.any():
            row = int(bad.argmax())
            path = self.images[int(np.searchsorted(self.rows.starts, row, "right")) - 1].path or self.source
            path = self.class_files[self.label_positions[row]] if self.class_files else path
            others = f" ({bad.sum():,} boxes in all)" if bad.sum() > 1 else ""
            raise ValueError(f"{path}, {self.unit} {self.rows.columns['places'][row]}{others}: {cause}.")

    def refuse_labels(self, labels: Sequence[Label], cause: str) -> None:
        if bad := set(labels):
            self.refuse(np.array([label in bad for label in self.labels])[self.label_positions], cause)

    @property
    def label_positions(self) -> NDArray[np.int32]:
        return self.rows.columns["labels"].astype(np.int32, copy=False)

    def check(self, is_target: bool) -> None:
        boxes, scores = self.rows.columns["boxes"], self.rows.columns.get("scores")
        self.refuse(beyond(boxes, 1e15), "a coordinate is not a finite number of ordinary size")
        if is_target:
            self.refuse((boxes[:, 2] < 0) | (boxes[:, 3] < 0), "the box has a negative width or height")
        elif scores is not None:
            self.refuse(~np.isfinite(scores), "the score is missing or not finite; give all boxes one, or none")
        if (sizes := np.diff(self.rows.starts)).max(initial=0) > MAX_BOXES_PER_IMAGE:
            cause = f"its image is past the limit of {MAX_BOXES_PER_IMAGE:,} boxes"
            self.refuse((sizes > MAX_BOXES_PER_IMAGE).repeat(sizes), cause)


class Box(NamedTuple):
    """From a reader that meets boxes one by one."""

    image: int
    place: int
    label: Label
    corners: Sequence[float]
    score: float = math.nan
    difficult: bool = False


def rows_of(boxes: Sequence[Box], num_images: int) -> tuple[Rows, list[Label]]:
    labels = Numbering[Label]()
    corners = np.array([box.corners for box in boxes], np.float64).reshape(-1, 4)
    corners[:, 2:] -= corners[:, :2]
    columns: dict[str, Column] = {
        "boxes": corners,
        "labels": labels.of([box.label for box in boxes]),
        "places": np.array([box.place for box in boxes], np.int32),
        "difficult": np.array([box.difficult for box in boxes], np.uint8),
    }
    scores = np.array([box.score for box in boxes], np.float64)
    if not np.isnan(scores).all():
        columns["scores"] = scores
    return grouped(columns, np.array([box.image for box in boxes], np.int64), num_images), list(labels)


def beyond(table: Column, limit: float) -> Flags:
    """The rows with a number outside ±`limit`, or NaN."""
    if -limit <= table.min(initial=0) and table.max(initial=0) <= limit:
        return np.zeros(len(table), bool)
    return np.asarray(~(np.abs(table) <= limit).all(1))


def rotated_cause(side: str | None = None, as_they_are: bool = True) -> str:
    layout = f" or {option(f'{side}_format', 'polygon')}" if side else ""
    own = (
        f"To score its own area, pass {option('iou_type', 'obb')}, or {option('iou_type', 'segm')} for masks. "
        if as_they_are
        else ""
    )
    return (
        f"the shape is a rotated box or a quadrilateral. {own}To score the upright box around each, which can overlap "
        f"far more than the shape does, pass {option('iou_type', 'bbox')}{layout}"
    )


def outline_cause(side: str | None = None) -> str:
    layout = f" or {option(f'{side}_format', 'polygon')}" if side else ""
    return (
        f"the shapes are outlines, with no box. To score them as masks, pass {option('iou_type', 'segm')}. To score "
        f"the upright box around each, pass {option('iou_type', 'bbox')}{layout}"
    )


def known_size(width: object, height: object) -> Size | None:
    """Tools write 0, or nothing, for a size that they do not know."""
    try:
        size = float(str(width)), float(str(height))
    except ValueError:
        return None
    return size if all(0 < part < 1e9 and part.is_integer() for part in size) else None


def label_of(value: str | float) -> Label:
    """A whole number is an id, however it is written: 1, "1" or "1.0"."""
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return str(value).strip()
    if not math.isfinite(number) or "_" in str(value):
        return str(value).strip()
    if not number.is_integer() or abs(number) >= 2**53:
        raise ValueError(f"the class must be a whole number or a name, not {value}")
    return int(number)
