"""Tables of names and numbers, and how their cells print."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from ...kernels.arrays import HostArray
from ..public import public
from .markup import Printable, Sheet, in_notebook, printable

Cell: TypeAlias = str | int | float
_ROWS_IN_REPR = 30


def cell_text(cell: Cell, percent: bool = False, sign: str = "") -> str:
    if isinstance(cell, str):
        return printable(cell)
    if isinstance(cell, float):
        return "-" if math.isnan(cell) else f"{100 * cell:{sign}.2f}" if percent else f"{cell:{sign}.4f}"
    return f"{cell:,}"


def _is_share(figure: Cell) -> bool:
    """A detector's confidence is no percentage."""
    return figure not in ("score", "best_threshold", "best_score_threshold")


def _column(cells: HostArray | Sequence[Cell]) -> HostArray:
    """Read-only. Text, and counts among fractions, stay the objects that they are."""
    if not isinstance(cells, np.ndarray):
        kinds = set(map(type, cells))
        cells = np.array(cells, object if len(kinds) > 1 or any(issubclass(kind, str) for kind in kinds) else None)
    column = cells.view()
    column.flags.writeable = False
    return column


@public()
class Table(Printable):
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

    def __getstate__(self) -> dict[str, object]:
        return {"columns": self.columns}

    def sheets(self, percent: bool = False) -> list[Sheet]:
        by_row, shares = self.headers[:1] == ["overall"], [percent and _is_share(name) for name in self.columns]
        texts = [
            [
                cell_text(cell, share and (not by_row or _is_share(row[0])))
                for cell, share in zip(row, shares, strict=True)
            ]
            for row in self.rows
        ]
        return [Sheet(self.headers, texts)]

    def _start(self) -> tuple[list[Sheet], list[str]]:
        more = [f"... {len(self):,} rows in all"] * (len(self) > _ROWS_IN_REPR)
        return self.take(slice(_ROWS_IN_REPR)).sheets(), more

    def _repr_html_(self) -> str:
        return in_notebook(*self._start())

    def __repr__(self) -> str:
        (sheet,), more = self._start()
        return "\n".join([sheet.text(), *more])
