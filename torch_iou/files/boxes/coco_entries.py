"""COCO's annotations or results, as columns."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import starmap
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np

from ...kernels.arrays import starts_of
from .outlines import mask_objects
from .rows import Column, Numbering, objects, stacked

Id: TypeAlias = int | float | str

_PIECE_BYTES = 1 << 17  # the entries of a piece stay in the cache until they are columns
_LIST_START, _BETWEEN_ENTRIES = re.compile(rb"\s*\["), re.compile(rb"\}\s*,\s*\{")
_NO_MASKS: tuple[object, ...] = None, [], [[]], {}, [{}]  # Roboflow writes an empty list for a plain box


class Entry(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    score: float | None = None
    area: float | None = None
    iscrowd: float | bool | None = None
    file_name: str | None = None
    category_name: str | int | None = None


class _Rle(msgspec.Struct, gc=False):
    size: tuple[int, int]
    counts: str | list[int]


class Outlined(Entry, gc=False):
    bbox: tuple[float, ...] | None = None  # type: ignore[assignment]
    segmentation: _Rle | list[list[float]] | None = None
    poly: tuple[float, ...] | None = None  # Ultralytics' rotated box, as its corners


class Unchecked(Outlined, gc=False):
    """A faulty mask is refused later, with its cause and its image's name."""

    segmentation: Any = None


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
    while cut := _BETWEEN_ENTRIES.search(data, start + _PIECE_BYTES):
        yield decoder.decode(b"[%b]" % data[start : cut.start() + 1])
        start = cut.end() - 1
    yield decoder.decode(b"[" + data[start:])


def parsed_entries(
    pieces: Iterable[list[Entry]], is_target: bool, iou_type: str | None, lists_images: bool, lists_classes: bool
) -> Entries:
    image_keys, label_keys = Numbering[Id | tuple[Id, str | None]](), Numbering[Id]()
    optional, scored = ("iscrowd", "area") if is_target else ("scores",), is_target
    masks, boxed = _Masks(), bytearray()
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
    if boxed:
        columns |= masks.columns() | {"boxed": np.frombuffer(boxed, bool)}
    if any(corners):
        columns["corners"] = _padded(corners, 8).reshape(-1, 8)
    if is_target:
        columns["iscrowd"] = (np.nan_to_num(columns["iscrowd"]) != 0).astype(np.uint8)
    elif image_keys and not scored:
        del columns["scores"]
    return Entries(columns, [key if isinstance(key, tuple) else (key,) for key in image_keys], list(label_keys))


def _flat(rows: list[Any], width: int, code: str = "d") -> Column:
    return np.frombuffer(b"".join(starmap(struct.Struct(f"{width}{code}").pack, rows)), code)


def _padded(rows: list[Any], width: int) -> Column:
    """Flat. A row that is absent becomes zeros, and one of another width NaN."""
    with suppress(TypeError, struct.error):
        return _flat(rows, width)
    if not any(rows):
        return np.zeros(width * len(rows))
    return _flat([row if row and len(row) == width else [math.nan if row else 0] * width for row in rows], width)


def _corners(entry: Outlined) -> Sequence[float] | None:
    """Its "poly", or a segmentation of one ring."""
    if entry.poly:
        return entry.poly
    with suppress(msgspec.ValidationError):
        return msgspec.convert(entry.segmentation, tuple[list[float]])[0]
    return None


class _Masks:
    """Segmentations as they come. While all are compressed RLEs they are kept as columns, and not as objects."""

    def __init__(self) -> None:
        self._text, self._lengths, self._sizes = bytearray(), bytearray(), bytearray()
        self._others: list[object] = []

    def extend(self, masks: list[Any]) -> None:
        if not self._others:
            with suppress(AttributeError, TypeError, UnicodeError, struct.error):
                strings = [mask.counts for mask in masks]
                text, sizes = "".join(strings).encode("ascii"), _flat([mask.size for mask in masks], 2, "q")
                self._text += text
                self._sizes += sizes.data
                self._lengths += np.fromiter(map(len, strings), np.int64, len(strings)).data
                return
        self._others += [msgspec.structs.asdict(mask) if isinstance(mask, _Rle) else mask for mask in masks]

    def columns(self) -> dict[str, Column]:
        starts = starts_of(np.frombuffer(self._lengths, np.int64))
        sizes = np.frombuffer(self._sizes, np.int64).reshape(-1, 2)
        texts = objects([np.frombuffer(self._text, np.uint8)]).repeat(len(sizes))
        columns = {"masks": np.column_stack([starts[:-1], starts[1:], sizes]), "text": texts}
        if not self._others:
            return columns | {"masked": np.ones(len(sizes), bool)}
        masks = [*mask_objects(columns), *self._others]
        return {"masks": objects(masks), "masked": np.array([mask not in _NO_MASKS for mask in masks])}
