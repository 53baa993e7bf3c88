"""The result of `BoxMAP` and `MaskMAP`."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...kernels.arrays import Floats, HostArray, Integers
from ..messages import counted
from ..public import public
from .base import Report, Table
from .box_iou import folding_notes
from .box_outcomes import ClassOutcomes, f1_curves

AT_BEST = ("best_threshold", "precision_at_best", "recall_at_best", "f1_at_best")


@public()
@dataclass(frozen=True, eq=False, repr=False)
class BoxMAPReport(Report):
    """AP. Figures by class are for all sizes and the largest detection cap. Undefined values are NaN."""

    _plot = "plot_ap"

    mean_ap: float
    stats: Floats  # [12] in COCO's order, or fewer under another protocol
    stat_names: tuple[str, ...]
    ap: Floats  # [C]
    ap50: Floats
    ap75: Floats
    precision: Floats  # [C, T, R]: the best precision at each of `recall_points` or above
    recall: Floats  # [C, T]
    best_f1: Floats  # [C], at the lowest IoU threshold and with no cap
    best_score_threshold: Floats  # [C]: keeping scores of at least this gives `best_f1`
    num_targets: Integers  # [C]
    num_preds: Integers
    labels: Integers  # [C]: the label of each class
    class_names: tuple[str, ...]
    recall_points: Floats
    iou_thresholds: tuple[float, ...]
    max_detections: tuple[int, ...]  # empty if the protocol has no cap
    # A report that 0.1.0 pickled lacks the rest.
    protocol: str = "coco"
    best_threshold: float = math.nan  # as `best_score_threshold`, for the boxes of all classes together
    precision_at_best: float = math.nan
    recall_at_best: float = math.nan
    f1_at_best: float = math.nan
    num_capped: int = 0  # predictions that the last cap kept out of AP
    most_detections: int = 0  # of a class that has targets, in one image
    cut_off_score: float = math.nan  # the lowest score, if the scores look cut off there
    _outcomes: tuple[tuple[HostArray, ...], ...] = ()  # plain tuples, so that a pickle names no inner class
    _image_areas: Floats | None = None  # [images]: of the targets, by which `compare` knows them
    _shapes: str = "boxes"  # what the targets are

    def summary(self) -> dict[str, float]:
        return dict(zip(self.stat_names, self.stats.tolist(), strict=True)) | {
            name: getattr(self, name) for name in AT_BEST
        }

    def f1_curves(self, score_thresholds: ArrayLike) -> tuple[Floats, Floats]:
        """F1 with the scores from each threshold up: [C, N] by class, and [N] for all classes together."""
        return f1_curves(self.class_outcomes(), np.asarray(score_thresholds, float).reshape(-1))

    def class_outcomes(self) -> list[ClassOutcomes]:
        """For each class, what became of each detection in AP's matching."""
        if len(self._outcomes) != len(self.labels):
            raise ValueError("This report was made by torch_iou 0.1.0, which kept no scores. Call report() again.")
        return [ClassOutcomes(*columns) for columns in self._outcomes]

    def classes_with_boxes(self) -> Integers:
        return np.flatnonzero(self.num_targets + self.num_preds)

    def shown_tables(self) -> list[Table]:
        return [self.tables()[-1], self.class_table().take(self.classes_with_boxes())]

    def notes(self) -> list[str]:
        return self.notes_on_ap("max_detections=") + folding_notes(self.class_names, self.classes_with_boxes())

    def notes_on_ap(self, cap_option: str) -> list[str]:
        """`cap_option` is how the reader would write `max_detections=`."""
        notes = []
        if self.protocol != "coco":
            thresholds = ", ".join(f"{value:g}" for value in self.iou_thresholds)
            notes.append(f"AP is by the {self.protocol} protocol, at IoU {thresholds}.")
        if self.num_capped:
            notes.append(
                f"The cap of {self.max_detections[-1]:,} detections for a class in an image keeps "
                f"{counted(self.num_capped, 'prediction')} out of AP and AR. To count all, pass "
                f"{cap_option}{max(self.most_detections, 11)}."
            )
        if not math.isnan(self.cut_off_score):
            notes.append(
                f"No score is below {math.floor(self.cut_off_score * 1000 + 1e-4) / 1000:g}, so the predictions look "
                "cut off at a threshold, which lowers AP. Keep low scores too: with `yolo predict`, pass conf=0.001."
            )
        return notes

    def class_table(self) -> Table:
        names = ("ap", "ap50", "ap75", "best_f1", "best_score_threshold", "num_targets", "num_preds")
        return Table.from_columns({"class": self.class_names} | {name: getattr(self, name) for name in names})

    def _by_class(self) -> dict[str, float]:
        return {f"ap/{name}": value for name, value in zip(self.class_names, self.ap.tolist(), strict=True)}
