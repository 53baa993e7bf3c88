"""DOTA's files: a text file for each image, or for predictions a `Task1_CLASS.txt` for each class."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np

from ..folders import PHOTO_EXTENSIONS, Entry, Name
from ..text import numbered_lines, read_bytes, read_text
from .annotations import Annotations, Image, Label, rotated_cause
from .layouts import TextRules
from .outlines import enclosing, keep_outlines
from .rows import Column, Numbering, grouped

_BY_CLASS, _HEADERS = "Task1_", ("imagesource:", "gsd:")
_IMAGE_START = re.compile(
    rb"\s*(imagesource:|gsd:|([\d.eE+-]+[ \t]+){8}(?!(?i:difficult|nan|inf)\b)[^\s\d.,;+-])"  # eight numbers and a name
)
_IMAGE_ROW = "a row is eight numbers, a class name of one word, and optionally a difficulty of 0, 1 or 2"
_CLASS_ROW = "a row is an image's name, a score and eight numbers"


def is_dota(files: Sequence[Entry], side: str) -> bool:
    """No other layout has such names, or starts so. Every row is then held to it."""
    if _is_by_class(files):
        if side == "target":
            raise ValueError(f"{files[0].path} is named as DOTA's predictions are. Are the two sides swapped?")
        return True
    first = next(filter(None, (read_bytes(entry.path).strip() for entry in files)), b"")
    return bool(_IMAGE_START.match(first))


def _is_by_class(files: Sequence[Entry]) -> bool:
    named = [entry.name.stem.startswith(_BY_CLASS) for entry in files]
    return bool(named) and named[0] and all(named)


def read_dota(source: str, files: Sequence[Entry], rules: TextRules) -> Annotations:
    by_class = _is_by_class(files)
    names, parts = Numbering[str](), []
    for position, (_, path) in enumerate(files):
        own = _class_file(path, names) if by_class else _image_file(path, names)
        parts.append(own | {"labels" if by_class else "images": np.full(len(own["places"]), position, np.int32)})
    columns = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    labels: list[Label] = list(names)
    images = [Image(entry.name, path=entry.path) for entry in files]
    if by_class:
        labels = [entry.name.stem.removeprefix(_BY_CLASS) for entry in files]
        if len(set(labels)) < len(labels):
            raise ValueError(f"{source} has two files for one class. Give the folder that holds one set of them.")
        images = [Image(Name.parse(name, PHOTO_EXTENSIONS)) for name in names]
    columns["boxes"] = enclosing(columns["points"])
    rows = grouped(columns, columns.pop("images"), len(images))
    found = Annotations(source, "dota", images, rows, labels, lists_all_images=True)
    found.class_files = [entry.path for entry in files] if by_class else []
    points, count = rows.columns.pop("points"), int(rows.starts[-1])
    if not rules.iou_type:
        found.refuse(np.ones(count, bool), rotated_cause())
    keep_outlines(found, points.reshape(-1, 2), np.full(count, 4), rules.iou_type)
    return found


def _class_file(path: str, images: Numbering[str]) -> dict[str, Column]:
    places, rows = _cells(path)
    numbers = _numbers(path, places, [row[1:] for row in rows], 9, _CLASS_ROW)
    names = images.of([row[0] for row in rows])
    return {"places": places, "images": names, "scores": numbers[:, 0], "points": numbers[:, 1:]}


def _image_file(path: str, labels: Numbering[str]) -> dict[str, Column]:
    places, rows = _cells(path)
    sound = [row[:8] if _is_image_row(row) else [] for row in rows]
    return {
        "places": places,
        "points": _numbers(path, places, sound, 8, _IMAGE_ROW),
        "labels": labels.of([row[8] for row in rows]),
        "difficult": np.array([row[9:] not in ([], ["0"]) for row in rows], np.uint8),
    }


def _is_image_row(row: list[str]) -> bool:
    return len(row) > 8 and row[9:] in ([], ["0"], ["1"], ["2"]) and row[8][0] not in "0123456789.+-"


def _cells(path: str) -> tuple[Column, list[list[str]]]:
    lines = [pair for pair in numbered_lines(read_text(path)) if not pair[1].startswith(_HEADERS)]
    return np.array([number for number, _ in lines], np.int32), [line.split() for _, line in lines]


def _numbers(path: str, places: Column, rows: list[list[str]], width: int, cause: str) -> Column:
    def values() -> Iterator[float]:
        for place, row in zip(places, rows, strict=True):
            try:
                numbers = list(map(float, row))
            except ValueError:
                numbers = []
            if len(numbers) != width:
                raise ValueError(f"{path}, line {place}: in DOTA's files, {cause}.")
            yield from numbers

    return np.fromiter(values(), float, width * len(rows)).reshape(-1, width)
