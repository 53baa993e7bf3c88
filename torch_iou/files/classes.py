"""Files that list classes: text or CSV with optional colours, `data.yaml`, JSON, and Cityscapes' `info.json`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ..core.atomic import PathLike
from ..core.labels import Destinations, LabelRules
from ..core.limits import MAX_CLASS_FILE_BYTES
from ..core.presets import load_preset
from .tables import LONGEST_LINE, read_table
from .text import numbered_lines, read_json, read_text

IGNORE = "__ignore__"  # labelme's name for what is no class

_SEPARATORS = " \t,;:"
_GAP = r"[\s,;:]"
_TRIPLE = rf"[(\[\"]?(\d{{1,3}}){_GAP}{{1,8}}(\d{{1,3}}){_GAP}{{1,8}}(\d{{1,3}})[)\]\"]?"
_COLOUR = re.compile(rf"(?<![^\s,;:])(?:\"?#([0-9a-fA-F]{{6}})\"?|{_TRIPLE})(?![^\s,;:])")
_LAST_COLOUR = re.compile(f"{_COLOUR.pattern}$")
_NUMBERED = (
    re.compile(rf"(?P<id>\d{{1,9}})[.)]?{_GAP}+(?P<name>.+)"),
    re.compile(rf"(?P<name>.+){_GAP}(?P<id>\d{{1,9}})"),
)
_COLUMNS = {
    "name": ("name", "class_name", "class_names", "class name", "class", "label", "category"),
    "id": ("id", "idx", "index", "class_id", "value"),
    "colour": ("colour", "color", "hex", "rgb"),
    "red": ("r", "red"),
    "green": ("g", "green"),
    "blue": ("b", "blue"),
}


@dataclass(frozen=True)
class Classes:
    """Names, and what each way of storing a class maps to."""

    names: Sequence[str]
    ignored: Sequence[int] = ()  # where class i is stored as i
    raw: Destinations = field(default_factory=dict)  # the data set's own ids, where they differ
    colours: Destinations = field(default_factory=dict)  # keyed by 0xRRGGBB
    suffixes: Mapping[str, str] = field(default_factory=dict)  # of target files -> their encoding
    raw_targets_only: bool = False

    def names_by_id(self) -> dict[int, str]:
        ids = self.raw or {index: index for index in range(len(self.names))}
        return {value: self.names[index] for value, index in ids.items() if index is not None}


class _Row(NamedTuple):
    name: str
    colours: Sequence[int] = ()
    id: int | None = None


def preset_classes(name: str) -> Classes:
    preset = load_preset(name)
    return Classes(preset.names, preset.ignored, preset.raw_map(), preset.colour_map(), preset.suffixes)


def read_classes(source: PathLike | Sequence[str]) -> Classes:
    """From a file, or from the names themselves."""
    if isinstance(source, list | tuple):
        return Classes(list(map(str, source)))
    path = Path(source)  # type: ignore[arg-type]
    if path.suffix.lower() == ".json":
        rows = _document_rows(path, read_json(path, MAX_CLASS_FILE_BYTES))
    elif path.suffix.lower() in (".yaml", ".yml"):
        rows = _document_rows(path, _read_yaml(path))
    else:
        rows = _text_rows(path)
    return _gather(path, rows)


def read_info(source: PathLike) -> Classes:
    path = Path(source)
    info = read_json(path, MAX_CLASS_FILE_BYTES)
    try:
        names = _names(info["label"])
        if int(info.get("classes", len(names))) != len(names):
            raise ValueError(f"it has {len(names)} labels, but 'classes' is {info['classes']}")
        pairs = [[int(value) for value in pair] for pair in info["label2train"]]
        raw = LabelRules.from_options(len(names), None, pairs, None, "error").target_map or {}
        palette = [_packed(colour) for colour in info.get("palette", ())]
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"{path} must hold 'label' (names) and 'label2train' (pairs), but {cause}.") from None
    colours = {colour: index if index < len(names) else None for index, colour in enumerate(palette)}
    usable = colours if len(colours) == len(palette) else {}  # a repeated colour cannot be decoded
    return Classes(names, [255] if len(names) <= 255 else [], raw, usable, load_preset("cityscapes").suffixes, True)


def _packed(colour: Sequence[Any]) -> int:
    red, green, blue = map(int, colour)
    if not all(0 <= part <= 255 for part in (red, green, blue)):
        raise ValueError(f"{red}, {green}, {blue} is no colour: each part is from 0 to 255")
    return red << 16 | green << 8 | blue


def _names(values: Any) -> list[str]:
    if not isinstance(values, list) or not all(isinstance(value, str | int) for value in values):
        raise TypeError("the names are not a list of texts")
    return [str(value).strip() for value in values]


def _read_yaml(path: Path) -> Any:
    import yaml

    try:
        return yaml.load(read_text(path, MAX_CLASS_FILE_BYTES), yaml.BaseLoader)  # all text: "no" and "007" are names
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None


def _document_rows(path: Path, document: Any) -> list[_Row]:
    if isinstance(document, dict):
        document = next((document[key] for key in ("names", "id2label") if key in document), document)
    try:
        if isinstance(document, dict):
            return [
                _Row(name, id=int(key)) for key, name in zip(document, _names(list(document.values())), strict=True)
            ]
        return [_Row(name) for name in _names(document)]
    except (TypeError, ValueError):
        raise ValueError(
            f"{path} must hold class names, alone or under 'names': a list, or a mapping from ids."
        ) from None


def _text_rows(path: Path) -> list[_Row]:
    lines = list(numbered_lines(read_text(path, MAX_CLASS_FILE_BYTES)))
    if too_long := [number for number, line in lines if len(line) > LONGEST_LINE]:
        raise ValueError(f"{path}, line {too_long[0]}: the limit for a line is {LONGEST_LINE:,} characters.")
    table = read_table(lines, _COLUMNS)
    rows, coloured = [], set()
    for number, line in lines if table is None else table:
        try:
            rows.append(row := _plain_row(line) if isinstance(line, str) else _table_row(line))
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {error}.") from None
        if row.name != IGNORE:
            coloured.add(bool(row.colours))
        if not row.name or len(coloured) > 1:
            raise ValueError(f"{path}, line {number}: each line needs a name, and either all have a colour or none.")
    if table is not None:
        return rows
    if len(rows) == 1 and not rows[0].colours:
        return [_Row(name.strip()) for name in re.split("[,;\t]", rows[0].name)]
    return _take_numbering(rows)


def _plain_row(line: str) -> _Row:
    """Colours are taken from the end, so that "class 1 0 0 128" keeps its 1; else from the start."""
    text = line.strip(_SEPARATORS)
    colours: list[int] = []
    while found := _LAST_COLOUR.search(text, max(0, len(text) - 40)):
        text, colours = text[: found.start()].strip(_SEPARATORS), [_colour_of(found), *colours]
    if not colours and (found := _COLOUR.match(text)):
        text, colours = text[found.end() :].strip(_SEPARATORS), [_colour_of(found)]
    return _Row(text.strip("\"'"), colours)


def _colour_of(found: re.Match[str]) -> int:
    return int(found[1], 16) if found[1] else _packed(found.groups()[1:])


def _table_row(cells: dict[str, str]) -> _Row:
    number, *parts = (cells.get(key, "").removesuffix(".0") for key in ("id", "red", "green", "blue"))
    colour = cells.get("colour") or " ".join(parts).strip()
    colours = [_colour_of(found) for found in _COLOUR.finditer(colour)]
    if (colour and not colours) or (number and not number.isdecimal()):
        raise ValueError("an id is a whole number, and a colour is #rrggbb or three numbers")
    return _Row(cells["name"], colours, int(number) if number else None)


def _take_numbering(rows: list[_Row]) -> list[_Row]:
    """Numbers beside distinct names are ids if they count up from 0 or 1. "20 mph" and "class 1" are names."""
    for pattern in _NUMBERED:
        found = [match for row in rows if (match := pattern.fullmatch(row.name))]
        ids, names = [int(match["id"]) for match in found], [match["name"].strip(" \t,;:\"'") for match in found]
        counts_up = sorted(set(ids)) in (list(range(start, start + len(set(ids)))) for start in (0, 1))
        if len(found) == len(rows) > 1 and counts_up and len(set(names)) == len(set(ids)):
            return [_Row(name, row.colours, number) for row, name, number in zip(rows, names, ids, strict=True)]
    return rows


def _gather(path: Path, rows: list[_Row]) -> Classes:
    """Rows with one id, or with one name and colours, are one class."""
    real = [row for row in rows if row.name != IGNORE]
    if not real:
        raise ValueError(f"{path} lists no classes.")
    numbered = real[0].id is not None
    if not all(row.name for row in real):
        raise ValueError(f"{path} has a class with no name.")
    if any((row.id is not None) != numbered for row in real):
        raise ValueError(f"{path} gives ids for only some of its classes.")
    groups: dict[Any, list[_Row]] = {}
    for position, row in enumerate(sorted(real, key=lambda row: row.id or 0)):
        groups.setdefault(row.id if numbered else row.name if row.colours else position, []).append(row)
    colours: Destinations = {colour: None for row in rows if row.name == IGNORE for colour in row.colours}
    for index, (key, group) in enumerate(groups.items()):
        if len({row.name for row in group}) > 1:
            raise ValueError(f"{path} gives the id {key} to two classes.")
        for colour in (colour for row in group for colour in row.colours):
            if colours.setdefault(colour, index) != index:
                raise ValueError(f"{path} gives the colour #{colour:06x} to two classes, so it cannot be decoded.")
    ids = list(groups) if numbered else []
    raw: Destinations = {} if ids == list(range(len(ids))) else {value: index for index, value in enumerate(ids)}
    from_labelme = _Row(IGNORE, []) in rows and len(groups) <= 255
    return Classes([group[0].name for group in groups.values()], [-1, 255] if from_labelme else [], raw, colours)
