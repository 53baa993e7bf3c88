"""Class files in text: a name on each line, perhaps with an id and colours, or a table with a header."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..core.limits import MAX_CLASS_FILE_BYTES
from .tables import LONGEST_LINE, Columns, Lines, plain_heading, read_table
from .text import numbered_lines, read_text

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
_NAME_HEADINGS = "name classname labelname categoryname names classnames class label category classes labels categories"
_COLUMNS = {
    "name": _NAME_HEADINGS,
    "id": "id classid labelid categoryid idx index classindex value pixelvalue code number class label",
    "colour": "colour color hex rgb hexcolor hexcolour colorrgb rgbvalues",
    "red": "r red",
    "green": "g green",
    "blue": "b blue",
}
_HEADER_ADVICE = "Name the columns id, name and color (or r, g, b)"


class ClassRow(NamedTuple):
    name: str
    colours: Sequence[int] = ()
    id: int | None = None


def packed_colour(colour: Sequence[str | int]) -> int:
    red, green, blue = map(int, colour)
    if not all(0 <= part <= 255 for part in (red, green, blue)):
        raise ValueError(f"{red}, {green}, {blue} is no colour: each part is from 0 to 255")
    return red << 16 | green << 8 | blue


def read_class_rows(path: Path, headless: bool) -> tuple[list[ClassRow], list[str]]:
    """The rows, and notes. A `headless` file is known to have no header."""
    lines: Lines = list(numbered_lines(read_text(path, MAX_CLASS_FILE_BYTES)))
    if too_long := [number for number, line in lines if len(line) > LONGEST_LINE]:
        raise ValueError(f"{path}, line {too_long[0]}: the limit for a line is {LONGEST_LINE:,} characters.")
    table = read_table(path, lines, _COLUMNS, "name")
    if table and (table.lines or len(table.known) > 1):  # "cat, label, dog" is a line of names
        _refuse_unread_columns(path, table)
        cells = (dict(zip(table.known, row, strict=True)) for row in zip(*table.known.values(), strict=True))
        return _parsed(path, list(zip(table.lines, cells, strict=True))), table.notes
    if len(lines) > 1 and not headless:
        lines = _below_header(path, lines)
    rows = _parsed(path, lines)
    if len(rows) == 1 and not rows[0].colours:
        return [ClassRow(name.strip(" \"'")) for name in re.split("[,;\t]", rows[0].name)], []
    rows = _take_numbering(rows)
    if rows and all(re.search(r"^[\d.]+[,;\t]|[,;\t]\s*[\d.]+$", row.name) for row in rows):
        raise ValueError(f"{path} has a column of numbers that do not count up from 0 or 1. {_HEADER_ADVICE} above it.")
    return rows, []


def _below_header(path: Path, lines: Lines) -> Lines:
    """Drop the heading of a lone column, and refuse any other first line that is unlike the rest."""
    (number, first), rest = lines[0], [line.strip(_SEPARATORS) for _, line in lines[1:]]
    is_sheet = path.suffix.lower() in (".csv", ".tsv")
    if plain_heading(first) in _NAME_HEADINGS.split():
        if is_sheet:
            return lines[1:]
        raise ValueError(
            f"{path}, line {number}: {first!r} could be a header or a class. Remove it if it is a header; "
            "otherwise number the lines from 0."
        )
    has_cells = all(re.search("[,;\t]", line.strip(_SEPARATORS)) for _, line in lines)
    numbered = len(rest) > 1 and _take_numbering([ClassRow(line) for line in rest])[0].id is not None
    has_numbers = numbered or all(_COLOUR.search(line) or re.search(r"^\d+[,;\t]|[,;\t]\s*\d+$", line) for line in rest)
    is_wordy = not re.search(r"\d|#\w{6}", first) and first != IGNORE
    if is_wordy and ((has_numbers and re.search(_GAP, first.strip(_SEPARATORS))) or (is_sheet and has_cells)):
        raise ValueError(f"{path}, line {number}: the header {first[:100]!r} is not understood. {_HEADER_ADVICE}.")
    return lines


def _refuse_unread_columns(path: Path, table: Columns) -> None:
    """Other columns are passed over, unless they could be the colours, or the ids that would change the order."""
    for heading, cells in () if {"colour", "red"} & set(table.known) else table.others.items():
        if all(map(_COLOUR.fullmatch, cells)):
            raise ValueError(f"{path}: the column {heading[:100]!r} is not understood. {_HEADER_ADVICE}.")
    for heading, cells in () if "id" in table.known else table.others.items():
        numbers = list(map(_plain_number, cells))
        could_be_ids = all(map(str.isdecimal, numbers)) and len(set(numbers)) == len(set(table.known["name"]))
        if could_be_ids and numbers != list(map(str, range(len(numbers)))):
            raise ValueError(
                f"{path}: the column {heading[:100]!r} is not understood. Name it id if it holds the classes' ids; "
                "otherwise remove it."
            )


def _parsed(path: Path, lines: Sequence[tuple[int, str | dict[str, str]]]) -> list[ClassRow]:
    rows, coloured = [], set()
    for number, line in lines:
        try:
            rows.append(row := _plain_row(line) if isinstance(line, str) else _table_row(line))
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {error}.") from None
        if row.name != IGNORE:
            coloured.add(bool(row.colours))
        if not row.name or len(coloured) > 1:
            raise ValueError(f"{path}, line {number}: each line needs a name, and either all have a colour or none.")
    return rows


def _plain_row(line: str) -> ClassRow:
    """Colours are taken from the end, so that "class 1 0 0 128" keeps its 1; else from the start."""
    text = line.strip(_SEPARATORS)
    colours: list[int] = []
    while found := _LAST_COLOUR.search(text, max(0, len(text) - 40)):
        text, colours = text[: found.start()].strip(_SEPARATORS), [_colour_of(found), *colours]
    if not colours and (found := _COLOUR.match(text)):
        text, colours = text[found.end() :].strip(_SEPARATORS), [_colour_of(found)]
    return ClassRow(text.strip("\"'"), colours)


def _colour_of(found: re.Match[str]) -> int:
    return int(found[1], 16) if found[1] else packed_colour(found.groups()[1:])


def _plain_number(cell: str) -> str:
    """A whole number as a spreadsheet may write it: 7.0, or 7E+00. 7.000 could be thousands, and stays."""
    is_number = re.fullmatch(r"\d{1,9}(\.0{1,2})?|\d(\.\d+)?[eE]\+?0?\d", cell)
    return str(int(float(cell))) if is_number and float(cell).is_integer() else cell


def _table_row(cells: dict[str, str]) -> ClassRow:
    number, *parts = (_plain_number(cells.get(key, "")) for key in ("id", "red", "green", "blue"))
    colour = cells.get("colour") or " ".join(parts).strip()
    colours = [_colour_of(found) for found in _COLOUR.finditer(colour)]
    if (colour and not colours) or (number and not number.isdecimal()):
        raise ValueError("an id is a whole number, and a colour is #rrggbb or three numbers")
    return ClassRow(cells["name"], colours, int(number) if number else None)


def _take_numbering(rows: list[ClassRow]) -> list[ClassRow]:
    """Numbers beside distinct names are ids if they count up from 0 or 1. "20 mph" and "class 1" are names."""
    for pattern in _NUMBERED:
        found = [match for row in rows if (match := pattern.fullmatch(row.name))]
        ids, names = [int(match["id"]) for match in found], [match["name"].strip(" \t,;:\"'") for match in found]
        counts_up = sorted(set(ids)) in (list(range(start, start + len(set(ids)))) for start in (0, 1))
        if len(found) == len(rows) > 1 and counts_up and len(set(names)) == len(set(ids)):
            return [ClassRow(name, row.colours, number) for row, name, number in zip(rows, names, ids, strict=True)]
    return rows
