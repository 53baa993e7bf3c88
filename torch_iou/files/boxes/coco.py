"""COCO JSON: a data set, or a list of results."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Annotated, TypeAlias

import msgspec
import numpy as np

from ...core.limits import MAX_JSON_BYTES
from ..folders import PHOTO_EXTENSIONS, Name
from ..text import read_bytes, read_json
from .annotations import Annotations, Image, known_size, label_of, rotated_cause
from .rows import Column, Numbering, grouped, stacked

Id: TypeAlias = int | float | str

_PIECE_BYTES = 1 << 17  # the entries of a piece stay in the cache until they are columns
_BETWEEN_ENTRIES = re.compile(rb"\}\s*,\s*\{")
_LIST_START = re.compile(rb"\s*\[")
_UNITS = {"": "result", "annotations": "annotation", "images": "image", "categories": "category"}


class _Entry(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    score: float | None = None
    area: float | None = None
    iscrowd: float | bool | None = None
    file_name: str | None = None
    category_name: str | int | None = None


class _Image(msgspec.Struct, gc=False):
    id: Id
    file_name: str | int | None = None
    width: float | str | None = None
    height: float | str | None = None


class _Category(msgspec.Struct):
    id: int
    name: str | int | None = None


class _DataSet(msgspec.Struct):
    annotations: list[_Entry]
    images: list[_Image] | None = None
    categories: list[_Category] | None = None


def read_coco(path: Path, is_target: bool, iou_type: str | None = None) -> Annotations:
    data = read_bytes(path, MAX_JSON_BYTES)
    unit = "result" if _LIST_START.match(data) else "annotation"
    try:
        if unit == "result":
            return _annotations(path, unit, _DataSet([]), _pieces(data), is_target)
        document = msgspec.json.decode(data, type=_DataSet, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        document = _read_whole(path, iou_type)
    return _annotations(path, unit, document, [document.annotations], is_target)


def _pieces(data: bytes) -> Iterator[list[_Entry]]:
    """A list's entries, some at a time. A cut inside an entry makes an invalid piece, so it cannot go unnoticed."""
    decoder, start = msgspec.json.Decoder(list[_Entry], strict=False), data.index(b"[") + 1
    while cut := _BETWEEN_ENTRIES.search(data, start + _PIECE_BYTES):
        yield decoder.decode(b"[%b]" % data[start : cut.start() + 1])
        start = cut.end() - 1
    yield decoder.decode(b"[" + data[start:])


def _read_whole(path: Path, iou_type: str | None) -> _DataSet:
    """The standard parser is slower, but takes the NaN that Python writes, and tells the line of a fault."""
    document = read_json(path)
    if not isinstance(document, list) and not (isinstance(document, dict) and "annotations" in document):
        raise ValueError(f"{path} is not COCO JSON: that is a list of results, or an object with 'annotations'.")
    try:
        if isinstance(document, list):
            document = [_with_box(path, entry, iou_type) for entry in document]
            return _DataSet(msgspec.convert(document, list[_Entry], strict=False))
        return msgspec.convert(document, _DataSet, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        found = re.fullmatch(r"(.*) - at `\$\.?(\w*)\[(\d+)\]\.?(\w*).*`", str(error))
        if not found:
            raise ValueError(f"{path} is not COCO JSON: {error}.") from None
        cause, table, position, key = found.groups()
        cause = re.sub(r"Object missing required field `(\w+)`", r"it has no '\1'", cause)
        cause = "its bbox must be [x, y, width, height]" if key == "bbox" else f"{key}: {cause}" if key else cause
        raise ValueError(f"{path}, {_UNITS[table]} {int(position) + 1}: {cause}.") from None


def _with_box(path: Path, entry: object, iou_type: str | None) -> object:
    """Ultralytics gives a rotated box as "poly", its four corners."""
    if not isinstance(entry, dict) or "bbox" in entry or not isinstance(entry.get("poly"), list):
        return entry
    if not iou_type:
        raise ValueError(f"{path}: {rotated_cause()}.")
    corners = msgspec.convert(entry["poly"], Annotated[list[float], msgspec.Meta(min_length=8, max_length=8)])
    xs, ys = corners[::2], corners[1::2]
    return entry | {"bbox": [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]}


def _annotations(
    path: Path, unit: str, tables: _DataSet, pieces: Iterable[list[_Entry]], is_target: bool
) -> Annotations:
    listed, names = _images(path, tables.images or []), _categories(path, tables.categories or [])
    image_keys = Numbering[Id | tuple[Id, str | None]]()
    label_keys = Numbering[Id]()
    scored = is_target  # then there is no need to look
    optional = ("iscrowd", "area") if is_target else ("scores",)

    def columns_of(entries: list[_Entry]) -> dict[str, Column]:
        nonlocal scored
        scored = scored or any(entry.score is not None for entry in entries)
        has_files = not listed and entries[0].file_name is not None
        images = [(entry.image_id, entry.file_name) for entry in entries] if has_files else None
        by_name = not names and entries[0].category_name is not None
        labels = [entry.category_name or entry.category_id for entry in entries] if by_name else None
        return {
            "images": image_keys.of(images or [entry.image_id for entry in entries]),
            "labels": label_keys.of(labels or [entry.category_id for entry in entries]),
            "boxes": np.fromiter(chain.from_iterable([entry.bbox for entry in entries]), float, 4 * len(entries)),
        } | {key: np.fromiter(map(attrgetter(key.removesuffix("s")), entries), float, len(entries)) for key in optional}

    parts = (columns_of(entries) for entries in pieces if entries)
    columns = stacked(parts, images=np.int32, labels=np.int32, boxes=float, **dict.fromkeys(optional, float))
    used = [_image(*key) if isinstance(key, tuple) else _image(key) for key in image_keys]
    images, strays = _with_unlisted(listed, used)
    positions = {_identity(image, listed): position for position, image in enumerate(images)}
    image_rows = np.array([positions[_identity(image, listed)] for image in used], np.int64)
    image_rows = image_rows[columns.pop("images").astype(np.int32, copy=False)]
    columns |= {"boxes": columns["boxes"].reshape(-1, 4), "places": np.arange(1, len(image_rows) + 1, dtype=np.int32)}
    if is_target:
        columns["iscrowd"] = (np.nan_to_num(columns["iscrowd"]) != 0).astype(np.uint8)
    elif len(image_rows) and not scored:
        del columns["scores"]
    found = Annotations(
        str(path),
        "coco" if listed else "results",
        images,
        grouped(columns, image_rows, len(images)),
        [],
        unit,
        box_format="xywh",
        lists_all_images=True,
        has_file_names=any(image.file_name for image in tables.images or ())
        or any(isinstance(key, tuple) for key in image_keys),
        names=names,
    )
    if listed and strays:
        unlisted = np.arange(len(image_rows)) >= found.rows.starts[len(listed)]
        found.refuse(unlisted, f"its image_id {images[len(listed)].id!r:.50} is not among the file's images")
    for position, key in enumerate(label_keys):
        try:
            found.labels.append(label := label_of(key))
            if names and label not in names:
                raise ValueError(f"its category_id {label!r:.50} is not among the file's categories")
        except ValueError as error:
            found.refuse(found.label_positions == position, str(error))
    return found


def _identity(image: Image, listed: list[Image]) -> tuple[str, Name | None]:
    """Results may give one id to two files, such as 1.jpg and 01.jpg."""
    return str(image.id), None if listed else image.name


def _with_unlisted(listed: list[Image], used: list[Image]) -> tuple[list[Image], bool]:
    known = {_identity(image, listed) for image in listed}
    others = {identity: image for image in used if (identity := _identity(image, listed)) not in known}
    return [*listed, *others.values()], bool(others)


def _image(image_id: Id, file_name: str | int | None = None, width: object = None, height: object = None) -> Image:
    if isinstance(image_id, float):  # arrays turn the id 1 into 1.0
        image_id = int(image_id) if image_id.is_integer() else str(image_id)
    size = known_size(width, height) if width else None
    return Image(Name.parse(str(file_name or image_id), PHOTO_EXTENSIONS), image_id, size)


def _images(path: Path, entries: list[_Image]) -> list[Image]:
    """In order of id, which is how COCO settles equal scores."""
    images = [_image(entry.id, entry.file_name, entry.width, entry.height) for entry in entries]
    if len({str(image.id) for image in images}) < len(images):
        raise ValueError(f"{path}: two images have the same id.")
    return sorted(images, key=lambda image: (isinstance(image.id, str), image.id))


def _categories(path: Path, entries: list[_Category]) -> dict[int, str]:
    pairs = {(entry.id, str(entry.name or entry.id).strip()) for entry in entries}
    if len(dict(pairs)) < len(pairs):
        raise ValueError(f"{path}: two categories have the same id.")
    return dict(sorted(pairs))
