"""COCO's annotations or results, as columns."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import starmap
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np

from ...core.workspace import HostWorkspace
from .rows import Column, Numbering, objects, stacked
from .uniform_json import BETWEEN_ENTRIES, Scanned, scan_objects

Id: TypeAlias = int | float | str

_PIECE_BYTES = 1 << 17  # the entries of a piece stay in the cache until they are columns
_LIST_START, _LIST_END = re.compile(rb"\s*\[\s*"), re.compile(rb"\}\s*\]\s*$")
_NO_MASK, _LONGEST_ABSENCE = msgspec.Raw(b"null"), 64  # bytes
_RINGS = msgspec.json.Decoder(tuple[list[float]])


class Entry(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    score: float | None = None
    area: float | None = None
    iscrowd: float | bool | None = None
    file_name: str | None = None
    category_name: str | int | None = None


class Outlined(Entry, gc=False):
    bbox: tuple[float, ...] | None = None  # type: ignore[assignment]
    segmentation: msgspec.Raw = _NO_MASK
    poly: tuple[float, ...] | None = None  # Ultralytics' rotated box, as its corners


class _Rle(msgspec.Struct):
    size: tuple[int, int]
    counts: str


class Entries(NamedTuple):
    """The columns are images, labels, boxes, and any of scores, iscrowd and area.

    `Outlined` entries add "boxed" and "masked", which say what each has, and any of "masks", "text" and "corners".
    """

    columns: dict[str, Column]
    images: Sequence[tuple[Any, ...]]  # an id and perhaps a file name, for each number in that column
    labels: Sequence[Id]


def is_list(data: bytes) -> bool:
    return bool(_LIST_START.match(data))


def in_pieces(data: bytes, kind: type[Entry]) -> Iterator[list[Entry]]:
    """A list's entries, some at a time. A cut inside an entry makes an invalid piece, so it cannot go unnoticed."""
    decoder, start = msgspec.json.Decoder(list[kind], strict=False), data.index(b"[") + 1  # type: ignore[valid-type]
    while cut := BETWEEN_ENTRIES.search(data, start + _PIECE_BYTES):
        yield decoder.decode(b"[%b]" % data[start : cut.start() + 1])
        start = cut.end() - 1
    yield decoder.decode(b"[" + data[start:])


def parsed_entries(
    pieces: Iterable[list[Entry]], is_target: bool, iou_type: str | None, lists_images: bool, lists_classes: bool
) -> Entries:
    image_keys, label_keys = Numbering[Id | tuple[Id, str | None]](), Numbering[Id]()
    optional, scored = ("iscrowd", "area") if is_target else ("scores",), is_target
    masks: list[msgspec.Raw] = []
    boxed = bytearray()
    corners: list[Sequence[float] | None] = []

    def boxes_of(entries: list[Any]) -> Column:
        if not isinstance(entries[0], Outlined):
            return _flat([entry.bbox for entry in entries], 4)
        masks.extend([entry.segmentation for entry in entries])
        corners.extend(map(_corners, entries) if iou_type == "obb" else [entry.poly for entry in entries])
        boxes = [entry.bbox for entry in entries]
        boxed.extend(map(bool, boxes))
        return _padded(boxes, 4)

    def columns_of(entries: list[Entry]) -> dict[str, Column]:
        nonlocal scored
        scored = scored or any(entry.score is not None for entry in entries)
        has_files = not lists_images and entries[0].file_name is not None
        images = [(entry.image_id, entry.file_name) for entry in entries] if has_files else None
        by_name = not lists_classes and entries[0].category_name is not None
        labels = [entry.category_name or entry.category_id for entry in entries] if by_name else None
        return {
            "images": image_keys.of(images or [entry.image_id for entry in entries]),
            "labels": label_keys.of(labels or [entry.category_id for entry in entries]),
            "boxes": boxes_of(entries),
        } | {key: np.fromiter(map(attrgetter(key.removesuffix("s")), entries), float, len(entries)) for key in optional}

    parts = (columns_of(entries) for entries in pieces if entries)
    columns = stacked(parts, images=np.int32, labels=np.int32, boxes=float, **dict.fromkeys(optional, float))
    columns["boxes"] = columns["boxes"].reshape(-1, 4)
    if masks:
        columns |= {"masks": objects(masks), "masked": _are_masks(masks), "boxed": np.frombuffer(boxed, bool)}
    if any(corners):
        columns["corners"] = _padded(corners, 8).reshape(-1, 8)
    if is_target:
        columns["iscrowd"] = (np.nan_to_num(columns["iscrowd"]) != 0).astype(np.uint8)
    elif image_keys and not scored:
        del columns["scores"]
    return Entries(columns, [key if isinstance(key, tuple) else (key,) for key in image_keys], list(label_keys))


def _flat(rows: list[Any], width: int) -> Column:
    return np.frombuffer(b"".join(starmap(struct.Struct(f"{width}d").pack, rows)))


def _padded(rows: list[Any], width: int) -> Column:
    """Flat. A row that is absent becomes zeros, and one of another width NaN."""
    if not any(rows):
        return np.zeros(width * len(rows))
    if not all(rows) or set(map(len, rows)) != {width}:
        rows = [row if row and len(row) == width else [math.nan if row else 0] * width for row in rows]
    return _flat(rows, width)


def _corners(entry: Outlined) -> Sequence[float] | None:
    """Its "poly", or a segmentation of one ring."""
    if entry.poly:
        return entry.poly
    try:
        return _RINGS.decode(entry.segmentation)[0]
    except msgspec.DecodeError:
        return None


def _are_masks(masks: list[msgspec.Raw]) -> Column:
    """Roboflow writes an empty list for an object that has only a box."""
    present = np.fromiter(map(len, masks), int, len(masks)) >= _LONGEST_ABSENCE
    for row in np.flatnonzero(~present).tolist():
        present[row] = bytes(masks[row]).strip(b"[]{} \t\r\n") not in (b"", b"null")
    return present


def scanned_results(host: HostWorkspace, path: Path, kind: type[Entry], iou_type: str | None) -> Entries | None:
    """A shortcut for a list of results that are all written alike, with boxes, "poly" or compressed RLEs."""
    with path.open("rb") as file:
        if not (start := _LIST_START.match(file.read(1 << 10))):
            return None
        file.seek(0)
        text = np.fromfile(file, np.uint8)
    end = _LIST_END.search(text.data, max(0, len(text) - (1 << 10)))
    if not (end and (found := scan_objects(host, text[start.end() : end.start() + 1], kind))):
        return None
    where, count = found.where, len(found.cells)
    columns: dict[str, Column] = {"boxes": found.numbers(where.bbox) if where.bbox else np.zeros((count, 4))}
    if where.score is not None:
        columns["scores"] = found.numbers([where.score])[:, 0]
    try:
        if isinstance(where, Outlined):
            columns |= {"boxed": np.full(count, bool(where.bbox)), "masked": np.ones(count, bool)}
            if iou_type == "obb":
                columns["corners"] = found.numbers(where.poly or ())
            else:
                columns |= _rle_columns(found, msgspec.json.decode(where.segmentation, type=_Rle))
        columns["images"], images = found.distinct_pairs(where.image_id, where.file_name)
        columns["labels"], labels = found.distinct_pairs(where.category_id, where.category_name)
    except ValueError:
        return None
    if columns["boxes"].shape[1] != 4 or (iou_type == "obb" and columns["corners"].shape[1] != 8):
        return None
    return Entries(columns, images, [label[-1] or label[0] for label in labels])


def scan_rles(host: HostWorkspace, columns: dict[str, Column]) -> None:
    """The same shortcut for the masks alone, where a parser has read the rest."""
    if bytes(columns["masks"][0]).startswith(b"{"):
        text = np.frombuffer(bytearray(b",").join(columns["masks"].tolist()), np.uint8)
        with suppress(ValueError):
            if found := scan_objects(host, text, _Rle):
                columns.update(_rle_columns(found, found.where))


def _rle_columns(found: Scanned[Any], where: _Rle) -> dict[str, Column]:
    """The table of `RleStrings`, and its text in every row, so that it goes wherever rows go."""
    table = found.numbers([int(where.counts), int(where.counts) + 1, *where.size])
    if (table != (whole := table.astype(np.int64))).any():
        raise ValueError("A size is not whole.")
    return {"masks": whole, "text": objects([found.text]).repeat(len(table))}
