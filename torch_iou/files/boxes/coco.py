"""COCO JSON: a data set, or a list of results."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any, Generic, TypeAlias, TypeVar

import msgspec
import numpy as np

from ...core.limits import MAX_JSON_BYTES
from ..folders import PHOTO_EXTENSIONS, Name
from ..options import option
from ..text import read_bytes, read_json
from .annotations import Annotations, Image, known_size, label_of, outline_cause, rotated_cause
from .outlines import SHAPE_COLUMNS, enclosing, has_numbers, image_namer, keep_outlines, with_boxes
from .rows import Column, Flags, Numbering, Rows, grouped, objects, stacked

Id: TypeAlias = int | float | str
EntryT = TypeVar("EntryT")

_PIECE_BYTES = 1 << 17  # the entries of a piece stay in the cache until they are columns
_BETWEEN_ENTRIES = re.compile(rb"\}\s*,\s*\{")
_LIST_START = re.compile(rb"\s*\[")
_UNITS = {"": "result", "annotations": "annotation", "images": "image", "categories": "category"}
_BOX_RULE = "its bbox must be [x, y, width, height]"
_NO_MASK, _LONGEST_ABSENCE = msgspec.Raw(b"null"), 64  # bytes
_RINGS = msgspec.json.Decoder(tuple[list[float]])


class _Entry(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    score: float | None = None
    area: float | None = None
    iscrowd: float | bool | None = None
    file_name: str | None = None
    category_name: str | int | None = None


class _Outlined(_Entry, gc=False):
    bbox: tuple[float, ...] | None = None  # type: ignore[assignment]
    segmentation: msgspec.Raw = _NO_MASK
    poly: tuple[float, ...] | None = None  # Ultralytics' rotated box, as its corners


class _Image(msgspec.Struct, gc=False):
    id: Id
    file_name: str | int | None = None
    width: float | str | None = None
    height: float | str | None = None


class _Category(msgspec.Struct):
    id: int
    name: str | int | None = None


class _DataSet(msgspec.Struct, Generic[EntryT]):
    annotations: list[EntryT]
    images: list[_Image] | None = None
    categories: list[_Category] | None = None


def read_coco(path: Path, is_target: bool, iou_type: str | None = None) -> Annotations:
    data, kind = read_bytes(path, MAX_JSON_BYTES), _Outlined if iou_type in SHAPE_COLUMNS else _Entry
    unit = "result" if _LIST_START.match(data) else "annotation"
    try:
        if unit == "result":
            return _annotations(path, unit, _DataSet([]), _pieces(data, kind), is_target, iou_type)
        document = msgspec.json.decode(data, type=_DataSet[kind], strict=False)  # type: ignore[valid-type]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        document = _read_whole(path, iou_type)
    return _annotations(path, unit, document, [document.annotations], is_target, iou_type)


def _pieces(data: bytes, kind: type[_Entry]) -> Iterator[list[_Entry]]:
    """A list's entries, some at a time. A cut inside an entry makes an invalid piece, so it cannot go unnoticed."""
    decoder, start = msgspec.json.Decoder(list[kind], strict=False), data.index(b"[") + 1  # type: ignore[valid-type]
    while cut := _BETWEEN_ENTRIES.search(data, start + _PIECE_BYTES):
        yield decoder.decode(b"[%b]" % data[start : cut.start() + 1])
        start = cut.end() - 1
    yield decoder.decode(b"[" + data[start:])


def _read_whole(path: Path, iou_type: str | None) -> _DataSet[_Entry]:
    """The standard parser is slower, but takes the NaN that Python writes, and tells the line of a fault."""
    document = read_json(path)
    if not isinstance(document, list) and not (isinstance(document, dict) and "annotations" in document):
        raise ValueError(f"{path} is not COCO JSON: that is a list of results, or an object with 'annotations'.")
    entries = document if isinstance(document, list) else document["annotations"]
    entries = [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []
    boxless = next((entry for entry in entries if not entry.get("bbox") and _has_outline(entry)), None)
    if boxless and not iou_type:
        raise ValueError(f"{path}: {rotated_cause() if 'poly' in boxless else outline_cause()}.")
    kind = _Outlined if boxless or iou_type in SHAPE_COLUMNS else _Entry
    for entry in entries if kind is _Outlined else ():
        entry["segmentation"] = msgspec.Raw(json.dumps(entry.get("segmentation")))
    try:
        if isinstance(document, list):
            return _DataSet(msgspec.convert(document, list[kind], strict=False))  # type: ignore[valid-type]
        return msgspec.convert(document, _DataSet[kind], strict=False)  # type: ignore[valid-type]
    except (msgspec.ValidationError, UnicodeError) as error:
        found = re.fullmatch(r"(.*) - at `\$\.?(\w*)\[(\d+)\]\.?(\w*).*`", str(error))
        if not found:
            raise ValueError(f"{path} is not COCO JSON: {error}.") from None
        cause, table, position, key = found.groups()
        cause = re.sub(r"Object missing required field `(\w+)`", r"it has no '\1'", cause)
        cause = _BOX_RULE if key == "bbox" else f"{key}: {cause}" if key else cause
        raise ValueError(f"{path}, {_UNITS[table]} {int(position) + 1}: {cause}.") from None


def _has_outline(entry: dict[str, object]) -> bool:
    return bool(entry.get("poly") or entry.get("segmentation"))


def _padded(rows: list[Any], width: int) -> Column:
    """Flat. A row that is absent becomes zeros, and one of another width NaN."""
    if not any(rows):
        return np.zeros(width * len(rows))
    if not all(rows) or set(map(len, rows)) != {width}:
        rows = [row if row and len(row) == width else [math.nan if row else 0] * width for row in rows]
    return np.fromiter(chain.from_iterable(rows), float, width * len(rows))


def _corners(entry: _Outlined) -> Sequence[float] | None:
    """Its "poly", or a segmentation of one ring."""
    if entry.poly:
        return entry.poly
    try:
        return _RINGS.decode(entry.segmentation)[0]
    except msgspec.DecodeError:
        return None


def _keep_shapes(found: Annotations, is_target: bool, iou_type: str | None, first_has_box: bool) -> None:
    """Leave the one column of shapes that is scored, and give the rows that lack a box one."""
    columns = found.rows.columns
    masks, boxes = columns.pop("masks"), columns["boxes"]
    corners, has_box = columns.pop("corners", np.zeros((len(masks), 0))), columns.pop("boxed")
    has_corners = has_numbers(corners)
    if iou_type == "obb":
        cause = "it needs four corners, as its 'poly' or as the one polygon of its 'segmentation'"
        found.refuse(~has_corners | has_numbers(np.isnan(corners)), cause)
        keep_outlines(found, corners.reshape(-1, 2), np.full(len(corners), 4), iou_type)
        columns["boxes"] = enclosing(corners)
        return
    found.refuse(np.isnan(boxes[:, 3]), _BOX_RULE)
    absent = _is_absent(masks)
    if has_corners.any():
        np.copyto(boxes, enclosing(corners), where=(has_corners & ~has_box)[:, None])
        masks[absent & has_corners] = objects(corners[absent & has_corners, None].tolist())
        absent &= ~has_corners
    if iou_type != "segm":
        found.refuse(absent & ~has_box, "it has no 'bbox'")
        unknown = ~has_box & ~has_corners
        lacking = Rows(unknown.nonzero()[0].searchsorted(found.rows.starts), {"masks": masks[unknown]})
        lacking.columns["boxes"] = boxes[unknown]
        boxes[unknown] = with_boxes(lacking, image_namer(found.images, found.source)).columns["boxes"]
        return
    if not is_target or absent.all():
        found.refuse(absent, f"it has no 'segmentation', which {option('iou_type', 'segm')} needs")
    if not is_target and first_has_box:  # as in pycocotools, the box then decides the size range
        columns["area"] = np.where(has_box, boxes[:, 2] * boxes[:, 3], np.nan)
    columns["masks"] = masks
    if absent.any():
        kept = np.flatnonzero(~absent)
        found.rows = Rows(kept.searchsorted(found.rows.starts), {key: each[kept] for key, each in columns.items()})
        found.notes.append(f"Targets with no segmentation, left out: {absent.sum():,}.")


def _is_absent(masks: Column) -> Flags:
    """Roboflow writes an empty list for an object that has only a box."""
    absent = np.zeros(len(masks), bool)
    for row in np.flatnonzero(np.fromiter(map(len, masks.tolist()), int, len(masks)) < _LONGEST_ABSENCE).tolist():
        absent[row] = bytes(masks[row]).strip(b"[]{} \t\r\n") in (b"", b"null")
    return absent


def _annotations(
    path: Path,
    unit: str,
    tables: _DataSet[_Entry],
    pieces: Iterable[list[_Entry]],
    is_target: bool,
    iou_type: str | None,
) -> Annotations:
    listed, names = _images(path, tables.images or []), _categories(path, tables.categories or [])
    image_keys = Numbering[Id | tuple[Id, str | None]]()
    label_keys = Numbering[Id]()
    scored = is_target  # then there is no need to look
    optional = ("iscrowd", "area") if is_target else ("scores",)
    masks: list[object] = []
    boxed = bytearray()
    corners: list[Sequence[float] | None] = []

    def boxes_of(entries: list[Any]) -> Column:
        if not isinstance(entries[0], _Outlined):
            return np.fromiter(chain.from_iterable([entry.bbox for entry in entries]), float, 4 * len(entries))
        masks.extend([entry.segmentation for entry in entries])
        corners.extend(map(_corners, entries) if iou_type == "obb" else [entry.poly for entry in entries])
        boxes = [entry.bbox for entry in entries]
        boxed.extend(map(bool, boxes))
        return _padded(boxes, 4)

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
            "boxes": boxes_of(entries),
        } | {key: np.fromiter(map(attrgetter(key.removesuffix("s")), entries), float, len(entries)) for key in optional}

    parts = (columns_of(entries) for entries in pieces if entries)
    columns = stacked(parts, images=np.int32, labels=np.int32, boxes=float, **dict.fromkeys(optional, float))
    used = [_image(*key) if isinstance(key, tuple) else _image(key) for key in image_keys]
    images, strays = _with_unlisted(listed, used)
    positions = {_identity(image, listed): position for position, image in enumerate(images)}
    image_rows = np.array([positions[_identity(image, listed)] for image in used], np.int64)
    image_rows = image_rows[columns.pop("images").astype(np.int32, copy=False)]
    columns |= {"boxes": columns["boxes"].reshape(-1, 4), "places": np.arange(1, len(image_rows) + 1, dtype=np.int32)}
    columns |= {"masks": objects(masks), "boxed": np.frombuffer(boxed, bool)} if masks else {}
    columns |= {"corners": _padded(corners, 8).reshape(-1, 8)} if any(corners) else {}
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
        box_format=None if masks else "xywh",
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
    if masks:
        _keep_shapes(found, is_target, iou_type, first_has_box=bool(boxed[0]))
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
