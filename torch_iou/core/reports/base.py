"""What every report can do, and the arithmetic of undefined values."""

from __future__ import annotations

import importlib
import math
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, ClassVar, NamedTuple, TypeAlias

import numpy as np

from ...kernels.api import ArrayOps
from ...kernels.arrays import ArrayT, HostArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Cell: TypeAlias = str | int | float


def divide(xp: ArrayOps[ArrayT], part: ArrayT, whole: ArrayT) -> ArrayT:
    """NaN where `whole` is 0."""
    return part / xp.nan_for_zero(whole)


def mean_of_defined(xp: ArrayOps[ArrayT], values: ArrayT, included: ArrayT | bool = True) -> ArrayT:
    used = (values == values) & included
    return divide(xp, xp.where(used, values, 0.0).sum(), used.sum())


def names_or_numbers(class_names: Sequence[str] | None, classes: Iterable[object]) -> tuple[str, ...]:
    return tuple(class_names or map(str, classes))


def printable(text: str) -> str:
    """Spell out characters that would steer a terminal or reorder its text."""
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp") else char for char in text
    )


def cell_text(cell: Cell) -> str:
    if isinstance(cell, str):
        return printable(cell)
    return ("-" if math.isnan(cell) else f"{cell:.4f}") if isinstance(cell, float) else f"{cell:,}"


class Table(NamedTuple):
    """A name, then numbers, in each row."""

    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    @classmethod
    def from_columns(cls, columns: Mapping[str, HostArray | Sequence[Cell]]) -> Table:
        lists = (column.tolist() if isinstance(column, np.ndarray) else column for column in columns.values())
        return cls(list(columns), list(zip(*lists, strict=True)))

    def __str__(self) -> str:
        from tabulate import tabulate

        texts = [[cell_text(cell) for cell in row] for row in self.rows]
        alignment = ["left"] + ["right"] * (len(self.headers) - 1)
        return tabulate(texts, self.headers, disable_numparse=True, colalign=alignment if texts else None)


@dataclass(frozen=True, eq=False)
class Frozen:
    """A dataclass whose arrays are read-only as well."""

    def __post_init__(self) -> None:
        for field in fields(self):
            if isinstance(value := getattr(self, field.name), np.ndarray):
                value.flags.writeable = False


class Report(Frozen, ABC):
    _plot: ClassVar[str]

    @abstractmethod
    def summary(self) -> dict[str, float]:
        """The figures for all classes together, by name, the headline first."""

    @abstractmethod
    def class_table(self) -> Table | None:
        """The figures for each class."""

    @abstractmethod
    def _by_class(self) -> dict[str, float]:
        """The headline's value for each class, keyed for loggers."""

    def notes(self) -> list[str]:
        """What a reader needs to know to interpret the figures."""
        return []

    def tables(self) -> list[Table]:
        """The figures by class, if there are any, then the overall ones."""
        by_class = self.class_table()
        return [*([by_class] if by_class else []), Table(("overall", "value"), list(self.summary().items()))]

    def to_dict(self, prefix: str = "") -> dict[str, float]:
        """Flat floats for a logger: the overall figures, and the headline's value for each class."""
        return {prefix + key: float(value) for key, value in (self.summary() | self._by_class()).items()}

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the headline's value for each class on `ax`, or on a new figure, and return the axes."""
        axes: Axes = getattr(importlib.import_module("torch_iou.plot"), self._plot)(self, ax=ax)
        return axes

    def __str__(self) -> str:
        parts = (*self.tables(), "\n".join(map(printable, self.notes())))
        return "\n\n".join(str(part) for part in parts if part)

    __repr__ = __str__
