"""Text whose columns are named in a header row."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from .text import some_of

Lines: TypeAlias = Sequence[tuple[int, str]]
Spellings: TypeAlias = Mapping[str, str]  # a column -> the headings that mean it, the likeliest first

LONGEST_LINE = 2000
IMAGE_HEADINGS = "filename file image imagename imagefile imagepath filepath path img"
_TITLE_LINES = 4


class Columns(NamedTuple):
    lines: list[int]  # of each row
    known: dict[str, Sequence[str]]
    others: dict[str, Sequence[str]]  # by heading
    headings: dict[str, str]  # of the known ones, as `plain_heading` gives them
    delimiter: str
    notes: list[str]


def plain_heading(text: str) -> str:
    """Without case, spaces, punctuation or a unit in brackets."""
    return re.sub(r"\(.*\)$|\[.*\]$|[\W_]", "", text[:100].strip().casefold())


def read_table(source: object, lines: Lines, spellings: Spellings, key: str) -> Columns | None:
    """None if there is no header: a row with the `key` column and another, which below a title must be a known one."""
    for position, (number, line) in enumerate(lines[: _TITLE_LINES + 1]):
        delimiter = max("\t;, " if position == 0 and not set(line) & set("\t;,") else "\t;,", key=line.count)
        header = next(_rows(source, [(number, line[:LONGEST_LINE])], delimiter))
        plain = [plain_heading(cell) for cell in header]
        found: dict[str, int] = {}
        for column, choices in spellings.items():
            places = [plain.index(heading) for heading in choices.split() if heading in plain]
            if free := [place for place in places if place not in found.values()]:
                found[column] = free[0]
        if key not in found or len(found if position or delimiter == " " else header) < 2:
            continue
        if any(cell.isdecimal() for cell in plain) and len(found) < 2:  # "name,0" is a row
            continue
        if repeated := [header[place] for place in found.values() if plain.count(plain[place]) > 1]:
            raise ValueError(f"{source}, line {number}: the header has two columns named {repeated[0]!r}.")
        body = lines[position + 1 :]
        cells = _columns(source, body, delimiter, len(header))
        others = {header[place]: column for place, column in enumerate(cells) if place not in found.values()}
        others = {heading: column for heading, column in others.items() if any(column)}
        notes = [f"Lines passed over above the header of {source}: {position}."] if position else []
        notes += [f"Columns passed over in {source}: {some_of(map(repr, others), 10)}."] if others else []
        known = {column: cells[place] for column, place in found.items()}
        headings = {column: plain[place] for column, place in found.items()}
        return Columns([number for number, _ in body], known, others, headings, delimiter, notes)
    return None


def _columns(source: object, body: Lines, delimiter: str, width: int) -> list[Sequence[str]]:
    cells: list[str] = []
    for (number, _), row in zip(body, _rows(source, body, delimiter), strict=True):
        if any(row[width:]):
            raise ValueError(f"{source}, line {number}: it has {len(row)} cells, and the header {width}.")
        cells += row if len(row) == width else (row + [""] * width)[:width]
    return [cells[place::width] for place in range(width)]


def _rows(source: object, lines: Lines, delimiter: str) -> Iterator[list[str]]:
    reader = csv.reader((line for _, line in lines), delimiter=delimiter, skipinitialspace=True)
    done = 0
    try:
        for row in reader:
            if reader.line_num > done + 1:
                raise csv.Error("a quoted cell runs on past the end of the line")
            yield list(map(str.strip, row))
            done += 1
    except csv.Error as error:
        raise ValueError(f"{source}, line {lines[done][0]}: {error}.") from None
