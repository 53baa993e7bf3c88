"""labelme's JSON, a file for each image."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

import msgspec

from ..folders import Entry
from ..text import read_json
from .annotations import Annotations, Box, Image, known_size, rotated_cause, rows_of

_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_ROTATED = ("rotation", "oriented_rectangle")
_ENCLOSED = ("rectangle", "polygon", "mask", *_ROTATED)  # a mask's points are the corners of its box


class _Shape(msgspec.Struct):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    score: float | None = None
    difficult: bool | None = None


class _Document(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_width: float | None = None
    image_height: float | None = None


def read_labelme(source: str, files: Sequence[Entry], iou_type: str | None) -> Annotations:
    images, boxes, skipped = [], [], Counter[str]()
    for position, (name, path) in enumerate(files):
        try:
            document = msgspec.convert(read_json(path), _Document, strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise ValueError(f"{path} is not labelme JSON: {error}. For COCO JSON, give the file itself.") from None
        images.append(Image(name, None, known_size(document.image_width, document.image_height), path))
        for number, shape in enumerate(document.shapes, 1):
            if shape.shape_type in _WITHOUT_AREA or shape.label == "__ignore__":
                skipped["__ignore__" if shape.label == "__ignore__" else str(shape.shape_type)] += 1
                continue
            try:
                corners = _corners(shape, iou_type)
            except ValueError as error:
                raise ValueError(f"{path}, shape {number}: {error}.") from None
            score = math.nan if shape.score is None else shape.score
            boxes.append(Box(position, number, shape.label.strip(), corners, score, bool(shape.difficult)))
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in skipped.items())
    notes = [f"Shapes passed over in {source}: {kinds}."] if skipped else []
    return Annotations(source, "labelme", images, *rows_of(boxes, len(images)), "shape", notes=notes)


def _corners(shape: _Shape, iou_type: str | None) -> tuple[float, float, float, float]:
    kind = shape.shape_type or "polygon"
    if kind in _ROTATED and not iou_type:
        raise ValueError(rotated_cause(as_they_are=False))
    if len(shape.points) < 2 or not shape.label.strip() or not math.isfinite(sum(map(sum, shape.points))):
        raise ValueError("it needs a label and at least two finite points")
    if kind == "circle":
        (x, y), radius = shape.points[0], math.dist(*shape.points[:2])
        return x - radius, y - radius, x + radius, y + radius
    if kind not in _ENCLOSED:
        raise ValueError(f"its shape_type {kind[:50]!r} is not known")
    xs, ys = zip(*shape.points, strict=True)  # a rectangle may be drawn from any corner
    return min(xs), min(ys), max(xs), max(ys)
