"""The result of `SegmentationMIoU`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...kernels import numpy_ops as xp
from ...kernels.layout import Array
from .base import Floats, Integers, Report, Table, divide, mean_of_defined, names_or_numbers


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
    def from_counts(
        cls,
        right: Array,
        support: Array,
        predicted: Array,
        *,
        confusion: Array,
        unassigned: Array,
        ignored_pixels: int,
        class_names: Sequence[str] | None,
        in_means: Array,
    ) -> SegmentationReport:
        iou = divide(xp, right, support + predicted - right)
        dice = divide(xp, 2 * right, support + predicted)
        recall = divide(xp, right, support)
        weights = support * in_means
        return cls(
            mean_iou=float(mean_of_defined(xp, iou, in_means)),
            mean_dice=float(mean_of_defined(xp, dice, in_means)),
            mean_accuracy=float(mean_of_defined(xp, recall, in_means)),
            pixel_accuracy=float(divide(xp, right.sum(), support.sum())),
            frequency_weighted_iou=float(divide(xp, np.nansum(iou * weights), weights.sum())),
            iou=iou,
            dice=dice,
            precision=divide(xp, right, predicted),
            recall=recall,
            support=support,
            unassigned=unassigned,
            confusion=confusion,
            ignored_pixels=ignored_pixels,
            class_names=names_or_numbers(class_names, range(len(iou))),
            excluded=tuple(np.flatnonzero(~in_means).tolist()),
        )

    def summary(self) -> dict[str, float]:
        names = ("mean_iou", "mean_dice", "mean_accuracy", "pixel_accuracy", "frequency_weighted_iou")
        return {name: getattr(self, name) for name in names}

    def class_table(self) -> Table:
        names = ("iou", "dice", "precision", "recall", "support")
        return Table.from_columns({"class": self.class_names} | {name: getattr(self, name) for name in names})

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
