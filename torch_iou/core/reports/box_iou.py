"""The result of `BoxIoU`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...kernels import layout
from ...kernels import numpy_ops as xp
from ...kernels.layout import Array
from .base import Floats, Frozen, Integers, Report, Table, divide, names_or_numbers


@dataclass(frozen=True, eq=False)
class BoxClassScores(Frozen):
    """The figures of `BoxIoUReport`, with a leading class axis."""

    mean_iou: Floats  # [C]
    matched_iou: Floats
    precision: Floats  # [C, T]
    recall: Floats
    f1: Floats
    num_targets: Integers  # [C]
    num_preds: Integers


@dataclass(frozen=True, eq=False, repr=False)
class BoxIoUReport(Report):
    """`mean_iou` is over target boxes, a miss counting 0. Extra predictions lower `precision`, not `mean_iou`."""

    _plot = "plot_iou"

    mean_iou: float
    matched_iou: float  # over the pairs that reach the first threshold
    precision: Floats  # [T]
    recall: Floats
    f1: Floats
    num_targets: int
    num_preds: int  # those that reach the score threshold
    num_below_threshold: int
    iou_thresholds: tuple[float, ...]
    score_threshold: float
    class_agnostic: bool
    per_class: BoxClassScores | None  # needs num_classes or class_names
    class_names: tuple[str, ...]

    @classmethod
    def from_counts(cls, rows: Array, class_names: Sequence[str] | None, **settings: Any) -> BoxIoUReport:
        """`rows` holds a row for each class, then one for boxes of no known class."""
        overall = {name: value if value.ndim else value.item() for name, value in _scores(rows.sum(0)).items()}
        per_class = BoxClassScores(**_scores(rows[:-1])) if len(rows) > 1 else None
        names = names_or_numbers(class_names, range(len(rows) - 1))
        return cls(**overall, per_class=per_class, class_names=names, **settings)

    def _figures(self, scores: BoxIoUReport | BoxClassScores) -> dict[str, Any]:
        figures = {"mean_iou": scores.mean_iou, "matched_iou": scores.matched_iou}
        for index, threshold in enumerate(self.iou_thresholds):
            for name in ("precision", "recall", "f1"):
                figures[f"{name}_at_{100 * threshold:g}"] = getattr(scores, name).T[index]
        return figures | {"num_targets": scores.num_targets, "num_preds": scores.num_preds}

    def summary(self) -> dict[str, float]:
        return self._figures(self)

    def class_table(self) -> Table | None:
        if self.per_class is None:
            return None
        figures = list(self._figures(self.per_class).items())
        return Table.from_columns({"class": self.class_names} | dict(figures[:4] + figures[-2:]))  # the first threshold

    def _by_class(self) -> dict[str, float]:
        values = [] if self.per_class is None else self.per_class.mean_iou.tolist()
        return {f"iou/{name}": value for name, value in zip(self.class_names, values, strict=True)}

    def notes(self) -> list[str]:
        if not self.num_below_threshold:
            return []
        return [f"Predictions left out for a score below {self.score_threshold:g}: {self.num_below_threshold:,}."]


def _scores(rows: Array) -> dict[str, Any]:
    targets, preds = rows[..., layout.TARGETS].copy(), rows[..., layout.PREDS].copy()
    found, right, excused = (
        rows[..., layout.FIXED_COLUMNS + column :: layout.THRESHOLD_COLUMNS]
        for column in (layout.FOUND_TARGETS, layout.RIGHT_PREDS, layout.EXCUSED_PREDS)
    )
    judged = preds[..., None] - excused
    return {
        "mean_iou": divide(xp, rows[..., layout.IOU_SUM], targets) / layout.IOU_UNIT,
        "matched_iou": divide(xp, rows[..., layout.MATCHED_IOU_SUM], found[..., 0]) / layout.IOU_UNIT,
        "precision": divide(xp, right, judged),
        "recall": divide(xp, found, targets[..., None]),
        "f1": divide(xp, found + right, targets[..., None] + judged),
        "num_targets": targets,
        "num_preds": preds,
    }
