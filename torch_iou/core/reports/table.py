"""Tables of names and numbers, and how their cells print."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from ...kernels.arrays import HostArray

Cell: TypeAlias = str | int | float
_ROWS_IN_REPR = 30


def printable(text: str) -> str:
    """Spell out characters that would steer a terminal or reorder its text."""
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp") else char for char in text
    )


def cell_text(cell: Cell) -> str:
    if isinstance(cell, str):
        return printable(cell)
    return ("-" if math.isnan(cell) else f"{cell:.4f}") if isinstance(cell, float) else f"{cell:,}"


def _column(cells: HostArray | Sequence[Cell]) -> HostArray:
    """Read-only. Text, and counts among fractions, stay the objects that they are."""
    if not isinstance(cells, np.ndarray):
        kinds = set(map(type, cells))
        cells = np.array(cells, object if len(kinds) > 1 or any(issubclass(kind, str) for kind in kinds) else None)
    column = cells.view()
    column.flags.writeable = False
    return column


class Table:
    """Named columns. `table["name"]` is an array, and iterating gives a dict for each row, which pandas takes."""

    columns: dict[str, HostArray]

    def __new__(cls, headers: Sequence[str] = (), rows: Iterable[Sequence[Cell]] = ()) -> Table:
        table = super().__new__(cls)  # not in `__init__`, which the pickles of 0.1.0 do not call
        columns = list(zip(*rows, strict=True)) or [()] * len(headers)
        table.columns = dict(zip(headers, map(_column, columns), strict=True))
        return table

    @classmethod
    def from_columns(cls, columns: Mapping[str, HostArray | Sequence[Cell]]) -> Table:
        table = cls()
        table.columns = {name: _column(cells) for name, cells in columns.items()}
        return table

    @property
    def headers(self) -> list[str]:
        return list(self.columns)

    @cached_property
    def rows(self) -> list[tuple[Cell, ...]]:
        return list(zip(*(column.tolist() for column in self.columns.values()), strict=True))

    def take(self, rows: HostArray | list[int] | slice) -> Table:
        """Some rows: by number, by slice, or by a flag for each."""
        return Table.from_columns({name: column[rows] for name, column in self.columns.items()})

    def __getitem__(self, name: str) -> HostArray:
        if name not in self.columns:
            raise KeyError(f"The columns are {self.headers}, not {name!r}. For rows, use take().")
        return self.columns[name]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __iter__(self) -> Iterator[dict[str, Cell]]:
        return (dict(zip(self.columns, row, strict=True)) for row in self.rows)

    def __eq__(self, other: object) -> bool:
        """NaN equals NaN here."""
        if not isinstance(other, Table) or (self.headers, len(self)) != (other.headers, len(other)):
            return False
        pairs = zip(self.columns.values(), other.columns.values(), strict=True)
        return all(((own == theirs) | ((own != own) & (theirs != theirs))).all() for own, theirs in pairs)

    def __str__(self) -> str:
        from tabulate import tabulate

        texts = [[cell_text(cell) for cell in row] for row in self.rows]
        alignment = ["left"] + ["right"] * (len(self.headers) - 1)
        return tabulate(texts, self.headers, disable_numparse=True, colalign=alignment if texts else None)

    def __repr__(self) -> str:
        more = f"\n... {len(self):,} rows in all" if len(self) > _ROWS_IN_REPR else ""
        return f"{self.take(slice(_ROWS_IN_REPR))}{more}"
