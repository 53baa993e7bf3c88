"""The result of `compare`."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ...kernels.arrays import Floats, Integers
from ..public import public
from .base import Frozen, Table, cell_text
from .markup import Printable, Sheet

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CLASS_COLUMNS = 24  # more get a table of their own, with a row each
_INTERVAL = "95% interval"


@public()
@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Printable, Frozen):
    """Models on the same images. Differences are from the first, and an interval that is unknown is NaN."""

    names: tuple[str, ...]  # [M]
    headline: str
    scores: Floats  # [M]
    intervals: Floats  # [M, 2]
    differences: Floats
    difference_intervals: Floats
    class_figure: str  # what the headline is for one class, such as "iou"
    class_names: tuple[str, ...]  # [C]
    class_scores: Floats  # [M, C]
    class_intervals: Floats  # [M, C, 2]
    class_differences: Floats
    class_difference_intervals: Floats
    image_names: tuple[str | int, ...]  # [N], in the order that they are drawn from. Empty if the reports have none
    image_scores: Floats  # [M, N]: each image's own mean IoU, or Dice under a headline of Dice
    figures: Table  # each model's overall figures
    resamples: int  # 0 if there are no intervals
    seed: int
    remarks: tuple[str, ...]

    @property
    def table(self) -> Table:
        """A row of numbers for each model."""
        columns = {self.headline: self.scores, "low": self.intervals[:, 0], "high": self.intervals[:, 1]}
        low, high = self.difference_intervals.T
        columns |= {"difference": self.differences, "difference_low": low, "difference_high": high}
        columns |= zip((f"{self.class_figure}/{name}" for name in self.class_names), self.class_scores.T, strict=True)
        return Table.from_columns({"model": self.names, **columns})

    def most_different(self, count: int) -> list[int]:
        """The images whose best and worst scores lie furthest apart, as positions in `image_names`."""
        scores = np.nan_to_num(self.image_scores, nan=1)  # no target, and nothing predicted
        spread = scores.max(0) - scores.min(0)
        rows: list[int] = np.argsort(-spread, kind="stable")[: min(count, np.count_nonzero(spread))].tolist()
        return rows

    def most_different_images(self, count: int) -> Table:
        """Those images, with a column for each model."""
        rows = self.most_different(count)
        heading = "image"
        while heading in self.names:
            heading += "_"
        columns = dict(zip(self.names, self.image_scores[:, rows], strict=True))
        return Table.from_columns({heading: [str(self.image_names[row]) for row in rows], **columns})

    def scored_classes(self) -> Integers:
        """Those for which any model has a score."""
        return np.flatnonzero(~np.isnan(self.class_scores).all(0))

    def sheets(self, percent: bool = False) -> list[Sheet]:
        if len(self.scored_classes()) > _MOST_CLASS_COLUMNS:
            return [self.model_sheet(percent), self.class_sheet(percent)]
        return [self.model_sheet(percent, with_classes=True)]

    def model_sheet(self, percent: bool = False, with_classes: bool = False) -> Sheet:
        columns, scores = [["model", *self.names]], []

        def add_scores(heading: str, values: Floats) -> None:
            scores.append((len(columns), values))
            columns.append([heading, *_texts(values, percent)])

        add_scores(self.headline, self.scores)
        if self.resamples:
            columns.append([_INTERVAL, *(_interval(ends, percent) for ends in self.intervals)])
        if len(self.names) > 1:
            columns.append(["difference", "", *_texts(self.differences[1:], percent, "+")])
            if self.resamples:
                columns.append([_INTERVAL, "", *(_interval(e, percent, "+") for e in self.difference_intervals[1:])])
        for index in self.scored_classes() if with_classes else ():
            add_scores(self.class_names[index], self.class_scores[:, index])
        headers, *rows = zip(*columns, strict=True)
        return Sheet(headers, rows, [(row, column) for column, values in scores for row in _best(values)])

    def class_sheet(self, percent: bool = False) -> Sheet:
        shown = self.scored_classes()
        rows = [[self.class_names[index], *_texts(self.class_scores[:, index], percent)] for index in shown]
        bold = [(row, 1 + model) for row, index in enumerate(shown) for model in _best(self.class_scores[:, index])]
        return Sheet(["class", *self.names], rows, bold)

    def class_difference_sheet(self, percent: bool = False) -> Sheet:
        shown = self.scored_classes()
        columns = [["class", *(self.class_names[index] for index in shown)]]
        for model, name in enumerate(self.names[1:], 1):
            columns.append([name, *_texts(self.class_differences[model, shown], percent, "+")])
            if not np.isnan(intervals := self.class_difference_intervals[model, shown]).all():
                columns.append([_INTERVAL, *(_interval(ends, percent, "+") for ends in intervals)])
        headers, *rows = zip(*columns, strict=True)
        return Sheet(headers, rows)

    def notes(self) -> list[str]:
        folded = len(self.class_names) - len(self.scored_classes())
        return [*self.remarks, *[f"Classes with no score, left out of the printed table: {folded:,}."] * bool(folded)]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each model's score and its interval on `ax`, or on a new figure, and return the axes."""
        axes: Axes = importlib.import_module("torch_iou.plot").plot_comparison(self, ax=ax)
        return axes


def _texts(values: Floats, percent: bool, sign: str = "") -> Iterator[str]:
    return (cell_text(value, percent, sign) for value in values.tolist())


def _interval(ends: Floats, percent: bool, sign: str = "") -> str:
    return "-" if np.isnan(ends).any() else "[{}, {}]".format(*_texts(ends, percent, sign))


def _best(values: Floats) -> list[int]:
    """All that print as the highest does. One model alone is not the best."""
    if len(values) < 2 or np.isnan(values).all():
        return []
    best = cell_text(float(np.nanmax(values)))
    return [model for model, text in enumerate(_texts(values, False)) if text == best]
