"""Choosing the reader for a path, and finding image sizes."""

from __future__ import annotations

import gc
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..classes import read_classes
from ..folders import PHOTO_EXTENSIONS, Entry, Name, find_files
from ..tables import read_table
from ..text import numbered_lines, read_json, read_text, require_file, some_of
from .annotations import Annotations, Image, Size, known_size
from .coco import read_coco
from .text_rows import read_text_rows
from .voc import read_voc

_SIZE_COLUMNS = {
    "name": ("file_name", "filename", "file", "image", "name"),
    "width": ("width", "w"),
    "height": ("height", "h"),
}
_EXTENSIONS = (".txt", ".xml")
_CLASS_FILES = ("classes.txt", "obj.names", "data.yaml")  # as labelImg, darknet and Ultralytics leave them


def read_annotations(path: Path, side: str, layout: str | None, other: Path | None = None) -> Annotations:
    """`side` is "target" or "pred". The folder `other`, the other side's, is left out."""
    with _no_collection(), np.errstate(invalid="ignore", over="ignore"):  # such numbers are refused, with their line
        if path.suffix.lower() == ".json" and not path.is_dir():
            found = read_coco(path)
        else:
            files = _label_files(path, other)
            is_xml = files[0].path.suffix.lower() == ".xml"
            found = read_voc(path, files) if is_xml else read_text_rows(path, files, side, layout)
        found.check(side == "target")
    return found


@contextmanager
def _no_collection() -> Iterator[None]:
    """Reading makes millions of objects and no cycles. Scanning them again and again would double its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def own_class_names(path: Path) -> dict[int, str]:
    """From a class file that lies among the labels."""
    present = {file.name.lower(): file for file in path.iterdir()} if path.is_dir() else {}
    return next((read_classes(present[name]).names_by_id() for name in _CLASS_FILES if name in present), {})


def _label_files(path: Path, other: Path | None) -> list[Entry]:
    if not path.is_dir():
        require_file(path)
        if path.suffix.lower() not in _EXTENSIONS:
            raise ValueError(f"{path} is not a folder of labels, nor a .json, .txt or .xml file.")
        return [Entry(Name.parse(path.name, _EXTENSIONS), path)]
    files = [
        entry
        for entry in find_files(path, _EXTENSIONS, other)
        if entry.path.name.lower() not in _CLASS_FILES and not entry.path.name.lower().startswith("readme")
    ]
    if not files:
        raise ValueError(f"{path} holds no .txt or .xml label files.")
    if len(kinds := {entry.path.suffix.lower(): entry.path for entry in files}) > 1:
        raise ValueError(f"{path} holds both text and XML ({some_of(kinds.values())}). Keep one kind in the folder.")
    return files


def read_sizes(path: Path) -> list[Image]:
    """From JSON of name -> [width, height], rows of name, width and height, or annotations that state sizes."""
    if path.is_dir():
        return read_annotations(path, "target", None).images
    if path.suffix.lower() != ".json":
        return _size_rows(path)
    document = read_json(path)
    if not isinstance(document, dict) or "annotations" in document:
        return read_coco(path, document).images
    return [_sized(f"{path}, entry {name[:100]!r}", name, size) for name, size in document.items()]


def _size_rows(path: Path) -> list[Image]:
    lines = list(numbered_lines(read_text(path)))
    rows = read_table(lines, _SIZE_COLUMNS) or [
        (number, dict(zip(_SIZE_COLUMNS, re.sub("[,;]", " ", line).rsplit(None, 2), strict=False)))
        for number, line in lines
    ]
    return [_sized(f"{path}, line {number}", cells["name"], cells) for number, cells in rows]


def _sized(where: str, name: str, size: object) -> Image:
    if isinstance(size, dict):
        size = [size.get("width"), size.get("height")]
    if not isinstance(size, Sequence) or isinstance(size, str) or len(size) != 2 or not known_size(*size):
        raise ValueError(f"{where}: each image needs its name, then its width and height in pixels.")
    return Image(Name.parse(name, PHOTO_EXTENSIONS), size=known_size(*size))


def photo_size(path: Path) -> Size:
    """As it is shown, and so labelled: turned by its EXIF orientation."""
    from PIL import ExifTags
    from PIL import Image as Pillow

    try:
        with Pillow.open(path) as photo:
            may_turn = photo.format in ("JPEG", "MPO", "WEBP")
            turned = may_turn and photo.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            return photo.size[::-1] if turned else photo.size
    except Exception as error:  # decoders fail in many ways
        raise ValueError(f"{path} cannot be read: {error}") from None
