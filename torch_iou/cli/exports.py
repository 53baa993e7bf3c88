"""A report or a comparison as JSON and as CSV."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import is_dataclass
from functools import cache, lru_cache

import msgspec
import numpy as np

from ..core.reports import BoxDiagnosis, Comparison
from ..core.reports.base import Cell, Table, printable
from ..files.report import FilesReport, fields_of

MOST_CONFUSED = 2000  # classes: a larger matrix is nearly all zeros, and `confusions` lists the rest
_MOST_MATCHES = 50_000  # predictions: each takes over 100 bytes


def as_json(report: FilesReport, worst: Table | None) -> bytes:
    return _json(_document(report) | ({} if worst is None else {"worst": worst}))


def comparison_as_json(comparison: Comparison, reports: Mapping[str, FilesReport], listed: Table | None) -> bytes:
    """Its fields, and under "reports" what each model alone would give."""
    document = fields_of(comparison) | {"notes": comparison.notes(), "reports": list(map(_document, reports.values()))}
    del document["remarks"]
    return _json(document | ({} if listed is None else {"worst": _as_lists(listed)}))


def _as_lists(images: Table) -> list[dict[str, object]]:
    """The columns are users' names, which as keys would not be escaped."""
    return [{"image": name, "scores": scores} for name, *scores in images.rows]


def _json(document: dict[str, object]) -> bytes:
    return msgspec.json.encode(_plain(document)) + b"\n"


def _document(report: FilesReport) -> dict[str, object]:
    document = {**report.summary(), **fields_of(report)} | {"notes": report.notes()}
    del document["remarks"]
    if isinstance(found := getattr(report, "diagnosis", None), BoxDiagnosis):
        is_short = found.images["right"].sum() + found.images["extra"].sum() <= _MOST_MATCHES
        document["diagnosis"] = fields_of(found) | {
            "confusion": found.confusion if len(found.labels) <= MOST_CONFUSED else None,
            **{name: getattr(found, name) for name in ("confusions", "errors", "images")},
            "matches": found.matches if is_short else None,
        }
        if not is_short:
            document["notes"] = [*report.notes(), "There are too many matches to list here. Pass --matches FILE."]
    return document


def _plain(value: object) -> object:
    """Lists, dicts and numbers. The encoder writes NaN as null."""
    if isinstance(value, str):  # escaped, so that nothing in it can steer a terminal
        return value if value.isascii() else msgspec.Raw(json.dumps(value))
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, int | float):
        return value
    if isinstance(value, Table):
        return _as_records(value)
    if is_dataclass(value) and not isinstance(value, type):
        value = fields_of(value)
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if not key.startswith("_")}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value


def _as_records(table: Table) -> list[dict[str, object]]:
    """Each distinct text is escaped once."""
    plain = lru_cache(None, typed=True)(_plain)
    columns = (map(plain, cells) if cells.dtype == object else cells.tolist() for cells in table.columns.values())
    return [dict(zip(table.columns, row, strict=True)) for row in zip(*columns, strict=True)]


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
    return _encoded(text)


def comparison_as_csv(comparison: Comparison) -> bytes:
    """A row for each model."""
    table = comparison.table
    return _csv(map(printable, table.headers), _rows(table))


def matches_as_csv(found: Sequence[BoxDiagnosis], names: Sequence[str] | None) -> bytes:
    """With `names`, a first column says which model a row is of."""
    if names is None:
        return _csv(found[0].matches.headers, _rows(found[0].matches))
    rows = ((name, *row) for name, each in zip(map(_inert, names), found, strict=True) for row in _rows(each.matches))
    return _csv(["model", *found[0].matches.headers], rows)


def _rows(table: Table) -> Iterable[Sequence[Cell]]:
    columns = []
    for column in table.columns.values():
        cells = [cell if cell == cell else "" for cell in column.tolist()]  # not NaN
        columns.append(map(cache(_inert), cells) if column.dtype == object else cells)
    return zip(*columns, strict=True)


def _csv(headers: Iterable[str], rows: Iterable[Sequence[Cell]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([headers, *rows])
    return _encoded(text)


def _encoded(text: io.StringIO) -> bytes:
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")  # Excel needs the mark


def _inert(name: str) -> str:
    """A spreadsheet would run a name that starts like a formula."""
    name = printable(name)
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
