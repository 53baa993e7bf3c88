"""A report as JSON and as CSV."""

from __future__ import annotations

import csv
import io
import json
from dataclasses import is_dataclass

import msgspec
import numpy as np

from ..core.reports.base import Cell, Table, printable
from ..files.report import FilesReport, fields_of


def as_json(report: FilesReport, worst: int | None) -> bytes:
    document = {**report.summary(), **fields_of(report)} | {"notes": report.notes()}
    del document["remarks"]
    if worst:
        document["worst"] = report.worst_images(worst)
    return msgspec.json.encode(_plain(document)) + b"\n"


def _plain(value: object) -> object:
    """Lists, dicts and numbers. The encoder writes NaN as null."""
    if isinstance(value, str):  # escaped, so that nothing in it can steer a terminal
        return value if value.isascii() else msgspec.Raw(json.dumps(value))
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, int | float):
        return value
    if isinstance(value, Table):
        return [dict(zip(value.headers, map(_plain, row), strict=True)) for row in value.rows]
    if is_dataclass(value) and not isinstance(value, type):
        value = fields_of(value)
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if not key.startswith("_")}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value


def as_csv(report: FilesReport) -> bytes:
    """One table, whose first column says whether a row is the overall one, a class or an image."""
    rows: dict[tuple[str, int], dict[str, Cell]] = {}
    for table in (*report.tables(), report.image_details()):
        kind, *columns = table.headers
        for position, (name, *cells) in enumerate(table.rows):
            if kind == "overall":
                rows.setdefault((kind, 0), {"kind": kind, "name": "all"})[str(name)] = cells[0]
            else:
                row = rows.setdefault((kind, position), {"kind": kind, "name": _inert(str(name))})
                row |= {column: cell for column, cell in zip(columns, cells, strict=True) if column not in row}
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(column for row in rows.values() for column in row)))
    writer.writeheader()
    writer.writerows({column: cell for column, cell in row.items() if cell == cell} for row in rows.values())  # not NaN
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")  # Excel needs the mark


def _inert(name: str) -> str:
    """A spreadsheet would run a name that starts like a formula."""
    name = printable(name)
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
