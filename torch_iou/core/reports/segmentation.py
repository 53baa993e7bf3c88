"""The result of `SegmentationMIoU`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic

import numpy as np

from ...kernels.api import ArrayOps
from ...kernels.arrays import ArrayT, Floats, HostArray, Integers
from ..public import public
from .base import Report, Table, divide, mean_of_defined

OVERALL = ("mean_iou", "mean_dice", "mean_accuracy", "pixel_accuracy", "frequency_weighted_iou")
BY_CLASS = ("iou", "dice", "precision", "recall")


class PixelFigures(Generic[ArrayT]):
    """Each figure is worked out when it is asked for."""

    def __init__(
        self, xp: ArrayOps[ArrayT], right: ArrayT, support: ArrayT, predicted: ArrayT, in_means: ArrayT
    ) -> None:
        """From each class's pixels that are right, that are its own, and that are given to it."""
        self.xp: ArrayOps[ArrayT] = xp
        self.right: ArrayT = right
        self.support: ArrayT = support
        self.predicted: ArrayT = predicted
        self.in_means: ArrayT = in_means

    @property
    def iou(self) -> ArrayT:
        return divide(self.xp, self.right, self.support + self.predicted - self.right)

    @property
    def dice(self) -> ArrayT:
        return divide(self.xp, 2 * self.right, self.support + self.predicted)

    @property
    def precision(self) -> ArrayT:
        return divide(self.xp, self.right, self.predicted)

    @property
    def recall(self) -> ArrayT:
        return divide(self.xp, self.right, self.support)

    @property
    def mean_iou(self) -> ArrayT:
        return mean_of_defined(self.xp, self.iou, self.in_means)

    @property
    def mean_dice(self) -> ArrayT:
        return mean_of_defined(self.xp, self.dice, self.in_means)

    @property
    def mean_accuracy(self) -> ArrayT:
        return mean_of_defined(self.xp, self.recall, self.in_means)

    @property
    def pixel_accuracy(self) -> ArrayT:
        return divide(self.xp, self.right.sum(), self.support.sum())

    @property
    def frequency_weighted_iou(self) -> ArrayT:
        weights = self.support * self.in_means
        return divide(self.xp, self.xp.where(weights > 0, self.iou * weights, 0.0).sum(), weights.sum())


@public()
@dataclass(frozen=True, eq=False, repr=False)
class SegmentationReport(Report):
    """Counts are pooled over all pixels. Undefined values are NaN, and stay out of the means."""

    _plot = "plot_iou"

    mean_iou: float
    mean_dice: float
    mean_accuracy: float
    pixel_accuracy: float
    frequency_weighted_iou: float
    iou: Floats  # [C]
    dice: Floats
    precision: Floats
    recall: Floats
    support: Integers  # [C]: pixels of each true class
    unassigned: Integers  # [C]: those of them that were predicted as no class
    confusion: Integers  # [C, C]: rows are targets
    ignored_pixels: int
    class_names: tuple[str, ...]
    excluded: tuple[int, ...]

    @classmethod
    def from_figures(
        cls, figures: PixelFigures[HostArray], matrix: Integers, class_names: tuple[str, ...], copy: bool
    ) -> SegmentationReport:
        """`matrix` has rows and columns for "ignored" and "unknown". Without `copy`, the report keeps it."""
        return cls(
            **{name: getattr(figures, name).item() for name in OVERALL},
            **{name: getattr(figures, name) for name in BY_CLASS},
            support=figures.support,
            unassigned=matrix[:-2, -2].copy(),
            confusion=matrix[:-2, :-2].copy() if copy else matrix[:-2, :-2],
            ignored_pixels=int(matrix[-2].sum()),
            class_names=class_names,
            excluded=tuple(np.flatnonzero(~figures.in_means).tolist()),
        )

    def summary(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in OVERALL}

    def class_table(self) -> Table:
        return Table.from_columns(
            {"class": self.class_names} | {name: getattr(self, name) for name in (*BY_CLASS, "support")}
        )

    def _by_class(self) -> dict[str, float]:
        return {f"iou/{name}": value for name, value in zip(self.class_names, self.iou.tolist(), strict=True)}

    def notes(self) -> list[str]:
        notes = []
        if self.excluded:
            notes.append(f"Left out of the means: {', '.join(self.class_names[index] for index in self.excluded)}.")
        if self.ignored_pixels:
            notes.append(f"Ignored pixels: {self.ignored_pixels:,}.")
        if self.unassigned.any():
            notes.append(f"Pixels predicted as no class, counted as misses: {self.unassigned.sum():,}.")
        return notes
