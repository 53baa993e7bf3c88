"""Text whose columns are named in a header row."""

from __future__ import annotations

import csv
from collections.abc import Mapping, Sequence
from typing import TypeAlias

Lines: TypeAlias = Sequence[tuple[int, str]]

LONGEST_LINE = 2000
_TITLE_LINES = 4


def read_table(lines: Lines, columns: Mapping[str, Sequence[str]]) -> list[tuple[int, dict[str, str]]] | None:
    """Each row's line number and cells, or None if there is no header.

    `columns` gives the spellings of each wanted column, the likeliest first. A header has the "name" column and some
    other; below a title, that other must be a wanted one.
    """
    for position, (_, line) in enumerate(lines[: _TITLE_LINES + 1]):
        delimiter = max("\t;, " if position == 0 and not set(line) & set("\t;,") else "\t;,", key=line.count)
        header = [cell.lower() for cell in _cells(line, delimiter)]
        found = {
            key: header.index(name) for key, names in columns.items() for name in reversed(names) if name in header
        }
        if "name" in found and len(found if position or delimiter == " " else header) > 1:
            rows = ((number, _cells(row, delimiter) + [""] * len(header)) for number, row in lines[position + 1 :])
            return [(number, {key: cells[index] for key, index in found.items()}) for number, cells in rows]
    return None


def _cells(line: str, delimiter: str) -> list[str]:
    return [
        cell.strip() for cell in next(csv.reader([line[:LONGEST_LINE]], delimiter=delimiter, skipinitialspace=True))
    ]
