"""COCO JSON: a data set, or a list of results."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
import numpy as np

from ...core.limits import MAX_JSON_BYTES
from ...core.workspace import array_workspace
from ..folders import PHOTO_EXTENSIONS, Name
from ..options import option
from ..text import read_bytes, read_json
from .annotations import Annotations, Image, known_size, label_of, outline_cause, rotated_cause
from .coco_entries import Entries, Entry, Id, Outlined, Unchecked, in_pieces, is_list, parsed_entries
from .outlines import SHAPE_COLUMNS, enclosing, has_numbers, image_namer, keep_outlines, with_boxes
from .rows import Column, Numbering, grouped, objects, only

EntryT = TypeVar("EntryT")

_UNITS = {"": "result", "annotations": "annotation", "images": "image", "categories": "category"}
_BOX_RULE = "its bbox must be [x, y, width, height]"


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


_NO_TABLES: _DataSet[Entry] = _DataSet([])


def read_coco(path: Path, is_target: bool, iou_type: str | None = None) -> Annotations:
    data, kind = read_bytes(path, MAX_JSON_BYTES), Outlined if iou_type in SHAPE_COLUMNS else Entry
    unit, tables, entries = "result" if is_list(data) else "annotation", _NO_TABLES, None
    try:
        if unit == "result":
            entries = parsed_entries(in_pieces(data, kind), is_target, iou_type, False, False)
        else:
            tables = msgspec.json.decode(data, type=_DataSet[kind], strict=False)  # type: ignore[valid-type]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        tables = _read_whole(path, iou_type)
    listed = bool(tables.images), bool(tables.categories)
    entries = entries or parsed_entries([tables.annotations], is_target, iou_type, *listed)
    return _annotations(path, unit, tables, entries, is_target, iou_type)


def _read_whole(path: Path, iou_type: str | None) -> _DataSet[Entry]:
    """The standard parser is slower, but takes the NaN that Python writes, and tells the line of a fault."""
    document = read_json(path)
    if not isinstance(document, list) and not (isinstance(document, dict) and "annotations" in document):
        raise ValueError(f"{path} is not COCO JSON: that is a list of results, or an object with 'annotations'.")
    entries = document if isinstance(document, list) else document["annotations"]
    entries = [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []
    boxless = next((entry for entry in entries if not entry.get("bbox") and _has_outline(entry)), None)
    if boxless and not iou_type:
        raise ValueError(f"{path}: {rotated_cause() if 'poly' in boxless else outline_cause()}.")
    kind = Unchecked if boxless or iou_type in SHAPE_COLUMNS else Entry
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


def _drop_masks(columns: dict[str, Column]) -> None:
    del columns["masks"]
    columns.pop("text", None)


def _keep_shapes(found: Annotations, is_target: bool, iou_type: str | None, first_has_box: bool) -> None:
    """Leave the one column of shapes that is scored, and give the rows that lack a box one."""
    columns = found.rows.columns
    boxes, has_box, absent = columns["boxes"], columns.pop("boxed"), ~columns.pop("masked")
    corners = columns.pop("corners", np.zeros((len(boxes), 0)))
    has_corners = has_numbers(corners)
    if iou_type == "obb":
        cause = "it needs four corners, as its 'poly' or as the one polygon of its 'segmentation'"
        found.refuse(~has_corners | has_numbers(np.isnan(corners)), cause)
        keep_outlines(found, corners.reshape(-1, 2), np.full(len(corners), 4), iou_type)
        columns["boxes"] = enclosing(corners)
        _drop_masks(columns)
        return
    found.refuse(np.isnan(boxes[:, 3]), _BOX_RULE)
    if has_corners.any():
        np.copyto(boxes, enclosing(corners), where=(has_corners & ~has_box)[:, None])
    if (drawn := absent & has_corners).any():
        columns["masks"][drawn], absent = objects(corners[drawn, None].tolist()), absent & ~drawn
    if iou_type != "segm":
        found.refuse(absent & ~has_box, "it has no 'bbox'")
        unknown = ~has_box & ~has_corners
        lacking = with_boxes(
            array_workspace("numpy"), only(found.rows, unknown), image_namer(found.images, found.source)
        )
        boxes[unknown] = lacking.columns["boxes"]
        _drop_masks(columns)
        return
    if not is_target or absent.all():
        found.refuse(absent, f"it has no 'segmentation', which {option('iou_type', 'segm')} needs")
    if not is_target and first_has_box:  # as in pycocotools, the box then decides the size range
        columns["area"] = np.where(has_box, boxes[:, 2] * boxes[:, 3], np.nan)
    if absent.any():
        found.rows = only(found.rows, ~absent)
        found.notes.append(f"Targets with no segmentation, left out: {absent.sum():,}.")


def _annotations(
    path: Path, unit: str, tables: _DataSet[Entry], entries: Entries, is_target: bool, iou_type: str | None
) -> Annotations:
    listed, names = _images(path, tables.images or []), _categories(path, tables.categories or [])
    columns, used = entries.columns, [_image(*key) for key in entries.images]
    # Results may give one id to two files, such as 1.jpg and 01.jpg.
    identities = [(str(image.id), None if listed else image.name) for image in (*listed, *used)]
    every = dict(zip(identities[::-1], (*listed, *used)[::-1], strict=True))  # the first of each stays
    image_rows = (positions := Numbering[tuple[str, Name | None]]()).of(identities)[len(listed) :]
    images = [every[identity] for identity in positions]
    image_rows = image_rows[columns.pop("images").astype(np.int32, copy=False)]
    columns["places"], is_outlined = np.arange(1, len(image_rows) + 1, dtype=np.int32), "boxed" in columns
    found = Annotations(
        str(path),
        "coco" if listed else "results",
        images,
        grouped(columns, image_rows, len(images)),
        [],
        unit,
        box_format=None if is_outlined else "xywh",
        lists_all_images=True,
        has_file_names=any(image.file_name for image in tables.images or ())
        or any(len(key) > 1 for key in entries.images),
        names=names,
    )
    if listed and len(images) > len(listed):
        unlisted = np.arange(len(image_rows)) >= found.rows.starts[len(listed)]
        found.refuse(unlisted, f"its image_id {images[len(listed)].id!r:.50} is not among the file's images")
    for position, key in enumerate(entries.labels):
        try:
            found.labels.append(label := label_of(key))
            if names and label not in names:
                raise ValueError(f"its category_id {label!r:.50} is not among the file's categories")
        except ValueError as error:
            found.refuse(found.label_positions == position, str(error))
    if is_outlined:
        _keep_shapes(found, is_target, iou_type, first_has_box=bool(columns["boxed"][0]))
    return found


def _image(image_id: Id, file_name: str | int | None = None, width: object = None, height: object = None) -> Image:
    if isinstance(image_id, float):  # arrays turn the id 1 into 1.0
        image_id = int(image_id) if image_id.is_integer() else str(image_id)
    size = known_size(width, height) if width else None
    name = file_name or image_id
    return Image(Name.parse(name, PHOTO_EXTENSIONS) if isinstance(name, str) else Name((), str(name)), image_id, size)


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
