"""COCO JSON: a data set, or a list of results."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np

from ..folders import PHOTO_EXTENSIONS, Name
from ..text import read_json
from .annotations import Annotations, Image, Label, known_size, label_of

_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, OverflowError)


def read_coco(path: Path, document: Any = None) -> Annotations:
    document = read_json(path) if document is None else document
    is_list = isinstance(document, list)
    if not is_list and not (isinstance(document, dict) and isinstance(document.get("annotations"), list)):
        raise ValueError(f"{path} is not COCO JSON: that is a list of results, or an object with 'annotations'.")
    entries, tables = (document, {}) if is_list else (document["annotations"], document)
    images, names = _images(path, tables.get("images") or []), _categories(path, tables.get("categories") or [])
    listed = bool(images)
    positions = {str(image.id): position for position, image in enumerate(images)}

    def where(row: int) -> str:
        return f"{path}, {'result' if is_list else 'annotation'} {row + 1}"

    image_rows: list[int] = []
    labels: list[Label] = []
    numbers: list[tuple[Any, ...]] = []
    try:
        for entry in entries:
            image_id, category = _image_id(entry["image_id"]), entry["category_id"]
            if (position := positions.get(key := str(image_id))) is None:
                if listed:
                    raise ValueError(f"its image_id {image_id!r:.50} is not among the file's images")
                position = positions[key] = len(images)
                images.append(Image(Name.parse(key, PHOTO_EXTENSIONS), image_id))
            label = category if type(category) is int and abs(category) < 2**53 else label_of(category)
            if names and label not in names:
                raise ValueError(f"its category_id {label!r:.50} is not among the file's categories")
            x, y, width, height = _four_numbers(entry["bbox"])
            score, area = entry.get("score"), entry.get("area")
            extras = (math.nan if score is None else float(score), math.nan if area is None else float(area))
            numbers.append((float(x), float(y), float(width), float(height), float(entry.get("iscrowd") or 0), *extras))
            image_rows.append(position)
            labels.append(label if names or not entry.get("category_name") else str(entry["category_name"]))
    except _MALFORMED as error:
        raise ValueError(f"{where(len(labels))}: {_cause(error)}.") from None
    table = np.array(numbers, np.float64).reshape(-1, 7)
    scores = table[:, 5] if not entries or any("score" in entry for entry in entries) else None
    return Annotations(
        path,
        "coco" if listed else "results",
        images,
        np.array(image_rows, np.int64),
        labels,
        table[:, :4],
        where,
        scores=scores,
        crowd=table[:, 4] != 0,
        area=table[:, 6],
        names=names,
    )


def _image_id(value: Any) -> int | str:
    """Arrays turn the id 1 into 1.0."""
    return (
        value
        if isinstance(value, int)
        else int(value)
        if isinstance(value, float) and value.is_integer()
        else str(value)
    )


def _four_numbers(bbox: Any) -> list[Any]:
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise ValueError(f"its bbox must be [x, y, width, height], not {bbox!r:.80}")
    return bbox


def _cause(error: Exception) -> str:
    return f"it has no {error}" if isinstance(error, KeyError) else str(error)


def _images(path: Path, entries: Any) -> list[Image]:
    """In order of id, which is how COCO settles equal scores."""
    try:
        images = [
            Image(
                Name.parse(str(entry.get("file_name") or entry["id"]), PHOTO_EXTENSIONS),
                _image_id(entry["id"]),
                known_size(entry.get("width"), entry.get("height")),
            )
            for entry in entries
        ]
    except _MALFORMED as error:
        raise ValueError(f"{path}: an entry of 'images' is malformed: {_cause(error)}.") from None
    if len({str(image.id) for image in images}) < len(images):
        raise ValueError(f"{path}: two images have the same id.")
    return sorted(images, key=lambda image: (isinstance(image.id, str), image.id))


def _categories(path: Path, entries: Any) -> dict[int, str]:
    try:
        pairs = {(int(entry["id"]), str(entry.get("name") or entry["id"]).strip()) for entry in entries}
    except _MALFORMED as error:
        raise ValueError(f"{path}: an entry of 'categories' is malformed: {_cause(error)}.") from None
    if len(dict(pairs)) < len(pairs):
        raise ValueError(f"{path}: two categories have the same id.")
    return dict(sorted(pairs))
