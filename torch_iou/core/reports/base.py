"""What every report can do, and the arithmetic of undefined values."""

from __future__ import annotations

import importlib
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from ...kernels.api import ArrayOps
from ...kernels.arrays import ArrayT
from .markup import Printable, Sheet
from .markup import printable as printable
from .table import Cell as Cell
from .table import Table as Table
from .table import cell_text as cell_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def divide(xp: ArrayOps[ArrayT], part: ArrayT, whole: ArrayT) -> ArrayT:
    """NaN where `whole` is 0."""
    return part / xp.nan_for_zero(whole)


def mean_of_defined(xp: ArrayOps[ArrayT], values: ArrayT, included: ArrayT | bool = True) -> ArrayT:
    used = (values == values) & included
    return divide(xp, xp.where(used, values, 0.0).sum(), used.sum())


def mean_along(xp: ArrayOps[ArrayT], values: ArrayT, axis: int, included: ArrayT | bool = True) -> ArrayT:
    used = (values == values) & included
    return divide(xp, xp.where(used, values, 0.0).sum(axis), used.sum(axis))


def names_or_numbers(class_names: Sequence[str] | None, classes: Iterable[object]) -> tuple[str, ...]:
    return tuple(class_names or map(str, classes))


@dataclass(frozen=True, eq=False)
class Frozen:
    """A dataclass whose arrays are read-only as well."""

    def __post_init__(self) -> None:
        for field in fields(self):
            if isinstance(value := getattr(self, field.name), np.ndarray):
                value.flags.writeable = False


class Origin(NamedTuple):
    """The files that a report is of, as `compare` needs them."""

    images: Table
    listed: int | None = None  # the rows after these are images that only the predictions name
    in_pixels: bool = True
    settings: Mapping[str, object] = {}  # more that all compared reports must share


class Report(Printable, Frozen):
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

    def origin(self) -> Origin | None:
        return None

    def tables(self) -> list[Table]:
        """The figures by class, if there are any, then the overall ones."""
        by_class = self.class_table()
        return [*([by_class] if by_class else []), Table(("overall", "value"), list(self.summary().items()))]

    def shown_tables(self) -> list[Table]:
        """What a terminal or a page shows of `tables`."""
        return self.tables()

    def to_dict(self, prefix: str = "") -> dict[str, float]:
        """Flat floats for a logger: the overall figures, and the headline's value for each class."""
        return {prefix + key: float(value) for key, value in (self.summary() | self._by_class()).items()}

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the headline's value for each class on `ax`, or on a new figure, and return the axes."""
        axes: Axes = getattr(importlib.import_module("torch_iou.plot"), self._plot)(self, ax=ax)
        return axes

    def sheets(self, percent: bool = False) -> list[Sheet]:
        return [sheet for table in self.shown_tables() if table for sheet in table.sheets(percent)]
