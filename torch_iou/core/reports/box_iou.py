"""The result of `BoxIoU`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Generic

import numpy as np

from ...kernels import box_spec
from ...kernels.api import ArrayOps
from ...kernels.arrays import ArrayT, Floats, Integers
from ..public import public
from .base import Frozen, Report, Table, divide


class BoxFigures(Generic[ArrayT]):
    """The figures of one row of counts, or of each of several. Each is worked out when it is asked for."""

    def __init__(self, xp: ArrayOps[ArrayT], rows: ArrayT) -> None:
        self.xp: ArrayOps[ArrayT] = xp
        self.rows: ArrayT = rows
        self.num_targets: ArrayT = rows[..., box_spec.TARGETS]
        self.num_preds: ArrayT = rows[..., box_spec.PREDS]

    def fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(BoxClassScores)}

    def _by_threshold(self, column: int) -> ArrayT:
        return self.rows[..., box_spec.FIXED_COLUMNS + column :: box_spec.THRESHOLD_COLUMNS]

    @property
    def _judged(self) -> ArrayT:
        return self.num_preds[..., None] - self._by_threshold(box_spec.EXCUSED_PREDS)

    @property
    def mean_iou(self) -> ArrayT:
        return divide(self.xp, self.rows[..., box_spec.IOU_SUM], self.num_targets) / box_spec.IOU_UNIT

    @property
    def matched_iou(self) -> ArrayT:
        found = self._by_threshold(box_spec.FOUND_TARGETS)[..., 0]
        return divide(self.xp, self.rows[..., box_spec.MATCHED_IOU_SUM], found) / box_spec.IOU_UNIT

    @property
    def precision(self) -> ArrayT:
        return divide(self.xp, self._by_threshold(box_spec.RIGHT_PREDS), self._judged)

    @property
    def recall(self) -> ArrayT:
        return divide(self.xp, self._by_threshold(box_spec.FOUND_TARGETS), self.num_targets[..., None])

    @property
    def f1(self) -> ArrayT:
        hits = self._by_threshold(box_spec.FOUND_TARGETS) + self._by_threshold(box_spec.RIGHT_PREDS)
        return divide(self.xp, hits, self.num_targets[..., None] + self._judged)


def figure_names(thresholds: Sequence[float]) -> dict[str, tuple[str, int | None]]:
    """Key in `to_dict` -> the field, and which of its thresholds."""
    names: dict[str, tuple[str, int | None]] = {name: (name, None) for name in ("mean_iou", "matched_iou")}
    for step, threshold in enumerate(thresholds):
        names |= {f"{name}_at_{100 * threshold:g}": (name, step) for name in ("precision", "recall", "f1")}
    return names | {name: (name, None) for name in ("num_targets", "num_preds")}


@public()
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


@public()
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

    def _figures(self, scores: BoxIoUReport | BoxClassScores) -> dict[str, Any]:
        return {
            key: getattr(scores, name) if step is None else getattr(scores, name).T[step]
            for key, (name, step) in figure_names(self.iou_thresholds).items()
        }

    def summary(self) -> dict[str, float]:
        return self._figures(self)

    def class_table(self) -> Table | None:
        if self.per_class is None:
            return None
        figures = list(self._figures(self.per_class).items())
        return Table.from_columns({"class": self.class_names} | dict(figures[:4] + figures[-2:]))  # the first threshold

    def classes_with_boxes(self) -> Integers:
        return np.flatnonzero(self.per_class.num_targets + self.per_class.num_preds if self.per_class else [])

    def shown_tables(self) -> list[Table]:
        return [table.take(self.classes_with_boxes()) if "class" in table.headers else table for table in self.tables()]

    def _by_class(self) -> dict[str, float]:
        values = [] if self.per_class is None else self.per_class.mean_iou.tolist()
        return {f"iou/{name}": value for name, value in zip(self.class_names, values, strict=True)}

    def notes(self) -> list[str]:
        low = f"Predictions left out for a score below {self.score_threshold:g}: {self.num_below_threshold:,}."
        return [low] * bool(self.num_below_threshold) + folding_notes(self.class_names, self.classes_with_boxes())


def folding_notes(class_names: Sequence[str], shown: Integers) -> list[str]:
    folded = len(class_names) - len(shown)
    return [f"Classes with no box on either side, left out of the printed table: {folded:,}."] * bool(folded)
