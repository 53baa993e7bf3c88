"""The result of `BoxMAP`."""

from __future__ import annotations

from dataclasses import dataclass

from ...kernels.arrays import Floats, Integers
from ..public import public
from .base import Report, Table


@public()
@dataclass(frozen=True, eq=False, repr=False)
class BoxMAPReport(Report):
    """COCO's box AP. Figures by class are for all sizes and the largest detection cap. Undefined values are NaN."""

    _plot = "plot_ap"

    mean_ap: float
    stats: Floats  # [12], in COCO's order
    stat_names: tuple[str, ...]
    ap: Floats  # [C]
    ap50: Floats
    ap75: Floats
    precision: Floats  # [C, T, 101]: the best precision at each of `recall_points` or above
    recall: Floats  # [C, T]
    best_f1: Floats  # [C], at the lowest IoU threshold
    best_score_threshold: Floats  # [C]: keeping scores of at least this gives `best_f1`
    num_targets: Integers  # [C]
    num_preds: Integers
    labels: Integers  # [C]: the label of each class
    class_names: tuple[str, ...]
    recall_points: Floats
    iou_thresholds: tuple[float, ...]
    max_detections: tuple[int, ...]

    def summary(self) -> dict[str, float]:
        return dict(zip(self.stat_names, self.stats.tolist(), strict=True))

    def class_table(self) -> Table:
        names = ("ap", "ap50", "ap75", "best_f1", "best_score_threshold", "num_targets", "num_preds")
        return Table.from_columns({"class": self.class_names} | {name: getattr(self, name) for name in names})

    def _by_class(self) -> dict[str, float]:
        return {f"ap/{name}": value for name, value in zip(self.class_names, self.ap.tolist(), strict=True)}
