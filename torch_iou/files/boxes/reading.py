"""Choosing the reader for one side, and finding the names of its classes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...core.limits import MAX_JSON_BYTES
from ..classes import Classes, read_classes
from ..folders import Entry, extension, find_files, named_files, passed_over
from ..options import TEXT_LAYOUTS, option
from ..text import read_bytes, read_json, require_file, some_of
from .annotations import Annotations, Image
from .coco import read_coco
from .csv_rows import read_csv_rows
from .dota import is_dota, read_dota
from .labelme import read_labelme
from .layouts import TextRules
from .outlines import require_shapes
from .sizes import sizes_in_json, sizes_in_text
from .text_rows import is_prose, read_text_rows
from .ultralytics import Split
from .voc import read_voc

_ONE_IMAGE = (".txt", ".xml", ".json")
_TABLES = (".csv", ".tsv")
_CLASS_FILES = ("classes.txt", "obj.names", "data.yaml")  # as labelImg, darknet and Ultralytics leave them


def read_annotations(source: Path | list[str] | Split, rules: TextRules, other: Path | None = None) -> Annotations:
    """The folder `other`, the other side's, is left out."""
    with np.errstate(invalid="ignore", over="ignore"):  # such numbers are refused, with their line
        found = _read(source, rules, other)
        found.check(rules.side == "target")
    require_shapes(found, rules.iou_type)
    if rules.layout and found.format not in (*TEXT_LAYOUTS, "csv"):
        raise ValueError(f"{option(f'{rules.side}_format')} is for text rows, which {found.source} does not hold.")
    if rules.side == "target" and len(found.rows.columns.pop("scores", ())):
        found.notes.append(f"The confidences in {found.source} are passed over, since it is the target.")
    return found


def _read(source: Path | list[str] | Split, rules: TextRules, other: Path | None) -> Annotations:
    if isinstance(source, Split):
        return _read_split(source, rules)
    if isinstance(source, list):
        return _read_files(f"the list of {rules.side} files", sorted(named_files(source, _ONE_IMAGE)), rules)
    if source.is_dir():
        files, others = _label_files(source, other)
        found = _read_files(str(source), files, rules)
        found.notes += passed_over(others, source)
        return found
    require_file(source)
    if (kind := extension(source.name)) in _TABLES:
        return read_csv_rows(source, rules.side, rules.layout)
    if kind == ".json" and not _is_labelme(source):
        return read_coco(source, rules.side == "target", rules.iou_type)
    return _read_files(str(source), named_files([str(source)], _ONE_IMAGE), rules)


def _is_labelme(path: Path) -> bool:
    """It writes its shapes near the top, before the picture."""
    with path.open("rb") as file:
        start = file.read(1 << 16)
    if b'"shapes"' not in start and b'"imageData"' not in start:
        return False
    return isinstance(document := read_json(path), dict) and "shapes" in document


def _read_files(source: str, files: Sequence[Entry], rules: TextRules) -> Annotations:
    kinds = {extension(entry.path): entry.path for entry in files}
    if unknown := [path for kind, path in kinds.items() if kind not in _ONE_IMAGE]:
        raise ValueError(f"{unknown[0]} is not a folder of labels, nor a .json, .csv, .txt or .xml file.")
    if len(kinds) > 1:
        raise ValueError(f"{source} holds labels of several kinds ({some_of(kinds.values())}). Keep one kind there.")
    if ".xml" in kinds:
        return read_voc(source, files)
    if ".json" in kinds:
        return read_labelme(source, files, rules.iou_type)
    return (read_dota if is_dota(files, rules.side) else read_text_rows)(source, files, rules)


def _read_split(split: Split, rules: TextRules) -> Annotations:
    missing = {entry.path for entry in split.labels if not os.path.lexists(entry.path)}
    source = os.path.commonpath([os.path.dirname(entry.path) for entry in split.labels]) or "."
    found = read_text_rows(source, split.labels, rules, lambda path: b"" if path in missing else read_bytes(path))
    photos = {label.path: photo.path for label, photo in zip(split.labels, split.photos, strict=True)}
    found.images = [image._replace(photo=photos[str(image.path)]) for image in found.images]
    found.lists_all_images = True
    found.notes += split.notes
    if missing:
        found.notes.append(f"Images with no label file, scored as having no objects: {len(missing):,}.")
    return found


def _label_files(folder: Path, other: Path | None) -> tuple[list[Entry], list[str]]:
    """A folder's label files, and its other files. JSON counts only where there is no text or XML."""
    listing = find_files(folder, _ONE_IMAGE, other)
    files = [
        entry
        for entry in listing.entries
        if not (entry.name.stem[:6].lower() == "readme" and is_prose(entry.path))
        and not (entry.name.stem.lower() == "classes" and extension(entry.path) == ".txt")
    ]
    files = [entry for entry in files if entry.path[-5:].lower() != ".json"] or files
    if not files:
        raise ValueError(
            f"{folder} holds no .txt, .xml or .json label files. A run of Ultralytics needs save_json=True, or "
            "save_txt=True and save_conf=True."
        )
    read = {entry.path for entry in files} | {str(_own_class_file(folder))}
    return files, [path for path in (*listing.others, *(entry.path for entry in listing.entries)) if path not in read]


def _own_class_file(folder: Path) -> Path | None:
    present = {name.lower(): name for name in os.listdir(folder)}
    return next((folder / present[name] for name in _CLASS_FILES if name in present), None)


def own_classes(source: Path | list[str] | Split) -> Classes | None:
    """From a data set's YAML, or a class file that lies among the labels."""
    if isinstance(source, Split):
        return source.classes
    path = _own_class_file(source) if isinstance(source, Path) and source.is_dir() else None
    return read_classes(path, headless=True) if path else None


def read_sizes(path: Path) -> tuple[list[Image], list[str]]:
    """From a file of sizes, or annotations that state them. Also return notes."""
    if path.is_dir():
        return read_annotations(path, TextRules("target", iou_type="bbox")).images, []
    if path.suffix.lower() != ".json":
        return sizes_in_text(path)
    document = read_json(path, MAX_JSON_BYTES)
    if not isinstance(document, dict) or "annotations" in document:
        return read_coco(path, True, "bbox").images, []
    return sizes_in_json(path, document), []
