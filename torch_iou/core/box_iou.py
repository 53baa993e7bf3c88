"""`BoxIoU`: options, matching a batch, and reading the counts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..kernels import layout
from ..kernels.layout import Array, MatchRules
from ..kernels.portable.matching import Side, match_sides
from ..kernels.portable.overlaps import split_boxes
from .arrays import HOST, HostArrays, dtype_name, round_like
from .backends import Backend
from .box_faults import check_boxes
from .box_inputs import Field, checked_classes, checked_formats, holds_images, pack_aligned, pack_images
from .limits import MAX_BOX_LABEL
from .options import checked_thresholds, real_number
from .reports import BoxIoUReport, divide
from .scorer import Scorer


class BoxIoUScorer(Scorer):
    name = "BoxIoU"

    def __init__(
        self,
        num_classes: int | None = None,
        *,
        box_format: Any = None,
        class_names: Any = None,
        iou_thresholds: Any = (0.5, 0.75),
        score_threshold: float = 0.25,
        class_agnostic: bool = False,
    ) -> None:
        self.num_classes, self.class_names = checked_classes(num_classes, class_names)
        self.formats = checked_formats(box_format)
        self.thresholds = checked_thresholds(iou_thresholds)
        self.score_threshold = real_number("score_threshold", score_threshold)
        self.class_agnostic = bool(class_agnostic)
        self._columns = layout.FIXED_COLUMNS + layout.THRESHOLD_COLUMNS * len(self.thresholds)
        self.size = layout.BOX_ROWS + ((self.num_classes or 0) + 1) * self._columns
        self.options = {
            "num_classes": self.num_classes,
            "box_format": self.formats,
            "class_names": self.class_names and list(self.class_names),
            "iou_thresholds": list(self.thresholds),
            "score_threshold": self.score_threshold,
            "class_agnostic": self.class_agnostic,
        }
        labels = Field("labels", 0 if self.class_agnostic and self.num_classes is None else None)
        self._fields = (labels, Field("scores", math.inf)), (labels, Field("iscrowd", 0))
        self._rules: dict[tuple[Any, Any], MatchRules] = {}

    def add(self, counts: Array, backend: Backend, arrays: HostArrays, preds: Any, target: Any) -> None:
        if not (holds_images(preds) or holds_images(target)):
            pairs = pack_aligned(arrays, preds, target, self.formats)
            backend.run("match_aligned", counts, *pairs, self._match_rules(arrays, None))
            return
        predicted, true = (side.boxes() for side in pack_images(arrays, preds, target, self.formats, self._fields))
        if len(true.starts) > 1:
            backend.run("match_boxes", counts, predicted, true, self._match_rules(arrays, predicted.extra))

    def _match_rules(self, arrays: HostArrays, scores: Array | None) -> MatchRules:
        key = arrays.device, "none" if scores is None else dtype_name(scores.dtype)
        if key not in self._rules:
            self._rules[key] = MatchRules(
                arrays.convert(np.array(self.thresholds)),
                round_like(self.score_threshold, key[1]),
                float(self.num_classes or MAX_BOX_LABEL),
                self.num_classes or 0,
                self.class_agnostic,
            )
            arrays.settle()
        return self._rules[key]

    def merge_batch(self, counts: Array, batch: Array, backend: Backend, arrays: HostArrays) -> Array:
        return backend.run("merge_box_batch", counts, batch, self._columns)

    def _rows(self, counts: Array) -> Array:
        return counts[layout.BOX_ROWS :].reshape(-1, self._columns)

    def headline(self, counts: Array, arrays: HostArrays) -> Array:
        """The mean IoU, where the counts are and with no wait for them."""
        totals = self._rows(counts).sum(0)
        return divide(arrays.xp, totals[layout.IOU_SUM], totals[layout.TARGETS]) / layout.IOU_UNIT

    def brief(self, counts: Array) -> tuple[float, int, int]:
        """The mean IoU, and the numbers of targets and predictions."""
        totals = self._rows(counts).sum(0)
        return float(self.headline(counts, HOST)), int(totals[layout.TARGETS]), int(totals[layout.PREDS])

    def check(self, counts: Array) -> None:
        check_boxes(counts, self.num_classes)

    def report(self, counts: Array) -> BoxIoUReport:
        self.check(counts)
        return BoxIoUReport.from_counts(
            self._rows(counts),
            iou_thresholds=self.thresholds,
            score_threshold=self.score_threshold,
            class_agnostic=self.class_agnostic,
            num_below_threshold=int(counts[layout.LOW_SCORES]),
            class_names=self.class_names,
        )


def matched_overlaps(preds: Array, pred_labels: Array, target: Array, target_labels: Array) -> Array:
    """For one image's float64 xyxy boxes, the IoU of each target with its match."""
    true, predicted = (
        Side(split_boxes(HOST.xp, boxes, layout.XYXY), labels, None, np.zeros(len(boxes), np.int64))
        for boxes, labels in ((target, target_labels), (preds, pred_labels))
    )
    return match_sides(HOST.xp, true, predicted, class_agnostic=False)[0]
