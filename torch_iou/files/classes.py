"""What the classes are: from names, a preset, a class file, nnU-Net's `dataset.json` or Cityscapes' `info.json`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

from ..core.atomic import PathLike
from ..core.limits import MAX_CLASS_FILE_BYTES
from ..core.presets import load_preset
from ..core.segmentation.labels import Destinations, LabelRules
from .class_lists import IGNORE, ClassRow, packed_colour, read_class_rows
from .text import read_json, read_yaml

ClassSource: TypeAlias = PathLike | Iterable[str] | Mapping[int, str]  # a file, or the names themselves


@dataclass(frozen=True)
class Classes:
    """Names, and what each way of storing a class maps to."""

    names: Sequence[str]
    ignored: Sequence[int] = ()  # where class i is stored as i
    raw: Destinations = field(default_factory=dict)  # the data set's own ids, where they differ
    colours: Destinations = field(default_factory=dict)  # keyed by 0xRRGGBB
    suffixes: Mapping[str, str] = field(default_factory=dict)  # of target files -> their encoding
    raw_targets_only: bool = False
    keypoint_numbers: int | None = None  # in a pose row, by `kpt_shape`
    notes: Sequence[str] = ()
    groups: Mapping[str, Sequence[int]] = field(default_factory=dict)

    def names_by_id(self) -> dict[int, str]:
        ids = self.raw or {index: index for index in range(len(self.names))}
        return {value: self.names[index] for value, index in ids.items() if index is not None}


def preset_classes(name: str) -> Classes:
    preset = load_preset(name)
    return Classes(
        preset.names, preset.ignored, preset.raw_map(), preset.colour_map(), preset.suffixes, groups=preset.groups
    )


def read_classes(source: ClassSource, headless: bool = False) -> Classes:
    """A `headless` text file is known to have no header."""
    if isinstance(source, Mapping):
        return document_classes("The mapping of classes", {key: str(name) for key, name in source.items()})
    if not isinstance(source, str | os.PathLike):
        return _gather("The list of classes", [ClassRow(_text(name)) for name in source])
    path = Path(source)
    if path.suffix.lower() == ".json":
        return document_classes(path, read_json(path, MAX_CLASS_FILE_BYTES))
    if path.suffix.lower() in (".yaml", ".yml"):
        return document_classes(path, read_yaml(path))
    rows, notes = read_class_rows(path, headless)
    return replace(_gather(path, rows), notes=notes)


def read_info(path: PathLike) -> Classes:
    info = read_json(path, MAX_CLASS_FILE_BYTES)
    try:
        if not isinstance(info, dict):
            raise TypeError("it is not an object")
        names = _names(info["label"])
        if int(info.get("classes", len(names))) != len(names):
            raise ValueError(f"it has {len(names)} labels, but 'classes' is {info['classes']}")
        pairs = [[int(value) for value in pair] for pair in info["label2train"]]
        raw = LabelRules.from_options(len(names), None, pairs, None, "error").target_map or {}
        palette = [packed_colour(colour) for colour in info.get("palette", ())]
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"{path} must hold 'label' (names) and 'label2train' (pairs), but {cause}.") from None
    colours = {colour: index if index < len(names) else None for index, colour in enumerate(palette)}
    usable = colours if len(colours) == len(palette) else {}  # a repeated colour cannot be decoded
    return Classes(names, [255] if len(names) <= 255 else [], raw, usable, load_preset("cityscapes").suffixes, True)


def document_classes(source: object, document: object) -> Classes:
    """From parsed JSON or YAML."""
    fields = document if isinstance(document, dict) else {}
    listed = next((fields[key] for key in ("names", "id2label", "labels") if key in fields), document)
    regions: dict[str, list[int]] = {}
    ignored: list[int] = []
    try:
        if not isinstance(listed, dict):
            rows = [ClassRow(name) for name in _names(listed)]
        elif "labels" in fields and not all(map(_is_id_and_name, listed.items())):
            rows, regions, ignored = _nnunet_rows(listed)
        else:
            names = _names(list(listed.values()))
            rows = [ClassRow(name, id=int(key)) for key, name in zip(listed, names, strict=True)]
    except (TypeError, ValueError, OverflowError):
        raise ValueError(
            f"{source} must hold class names, alone or under 'names': a list, or a mapping from ids."
        ) from None
    classes = _gather(source, rows)
    ids = list(classes.names_by_id())
    return replace(
        classes,
        ignored=[*classes.ignored, *ignored],
        raw=classes.raw and classes.raw | dict.fromkeys(ignored),
        keypoint_numbers=_keypoint_numbers(source, fields.get("kpt_shape")),
        groups={name: [ids.index(value) for value in values] for name, values in regions.items()},
    )


def _is_id_and_name(entry: tuple[object, object]) -> bool:
    """nnU-Net's first version has these. Its second has a name and then ids, which it also takes in quotes."""
    return isinstance(entry[1], str) and str(entry[0]).strip().removeprefix("-").isdecimal()


def _nnunet_rows(labels: dict[str, int | list[int]]) -> tuple[list[ClassRow], dict[str, list[int]], list[int]]:
    """The classes, the regions and the ignored ids. An id that only regions hold is named by its number.

    Once an entry has several ids, nnU-Net scores every entry but the background as a region.
    """
    groups = {name: list(map(int, ids if isinstance(ids, list) else [ids])) for name, ids in labels.items()}
    ignored = groups.pop("ignore", [])
    rows = [ClassRow(name, id=ids[0]) for name, ids in groups.items() if len(ids) == 1]
    unnamed = {value for ids in groups.values() for value in ids} - {row.id for row in rows}
    rows += [ClassRow(str(value), id=value) for value in unnamed]
    has_regions = any(len(ids) > 1 for ids in groups.values())
    return rows, {name: ids for name, ids in groups.items() if has_regions and any(ids)}, ignored


def _keypoint_numbers(source: object, shape: object) -> int | None:
    if not shape:
        return None
    if not isinstance(shape, list) or len(shape) != 2 or not all(_is_count(part) for part in shape):
        raise ValueError(f"{source}: kpt_shape must be two whole numbers, such as [17, 3].")
    return int(shape[0]) * int(shape[1])


def _is_count(value: object) -> bool:
    return isinstance(value, str | int) and str(value).isdecimal() and len(str(value)) < 6


def _text(name: object) -> str:
    return name.decode() if isinstance(name, bytes) else str(name)


def _names(values: object) -> list[str]:
    if not isinstance(values, list) or not all(isinstance(value, str | int) for value in values):
        raise TypeError("the names are not a list of texts")
    return [str(value).strip() for value in values]


def _gather(source: object, rows: list[ClassRow]) -> Classes:
    """Rows with one id, or with one name and colours, are one class."""
    rows = [row._replace(name=row.name.replace("\xa0", " ")) for row in rows]
    real = [row for row in rows if row.name != IGNORE]
    if not real:
        raise ValueError(f"{source} lists no classes.")
    numbered = real[0].id is not None
    if not all(row.name for row in real):
        raise ValueError(f"{source} has a class with no name.")
    if any((row.id is not None) != numbered for row in real):
        raise ValueError(f"{source} gives ids for only some of its classes.")
    groups: dict[int | str | None, list[ClassRow]] = {}
    for position, row in enumerate(sorted(real, key=lambda row: row.id or 0)):
        groups.setdefault(row.id if numbered else row.name if row.colours else position, []).append(row)
    colours: Destinations = {colour: None for row in rows if row.name == IGNORE for colour in row.colours}
    for index, (key, group) in enumerate(groups.items()):
        if len({row.name for row in group}) > 1:
            raise ValueError(f"{source} gives the id {key} to two classes.")
        for colour in (colour for row in group for colour in row.colours):
            if colours.setdefault(colour, index) != index:
                raise ValueError(f"{source} gives the colour #{colour:06x} to two classes, so it cannot be decoded.")
    ids = [key for key in groups if isinstance(key, int)] if numbered else []
    raw: Destinations = {} if ids == list(range(len(ids))) else {value: index for index, value in enumerate(ids)}
    from_labelme = any(row.name == IGNORE and not row.colours for row in rows) and len(groups) <= 255
    return Classes([group[0].name for group in groups.values()], [-1, 255] if from_labelme else [], raw, colours)
