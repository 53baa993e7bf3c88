"""`BoxMAP`: options, recording a batch, and COCO's summary of the records."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..kernels import numpy_ops as xp
from ..kernels.layout import BOX_ROWS, XYWH, Array, Boxes, Curves, Detections, SweepRules, SweepTargets
from ..kernels.portable.matching import screen_boxes
from ..kernels.threads import share_out, thread_limit
from .arrays import HostArrays
from .backends import Backend
from .box_faults import check_boxes
from .box_inputs import Field, checked_classes, checked_formats, pack_images
from .box_records import AREA, CROWD, LABEL, SCORE, Records, SideRecords, record_side
from .limits import MAX_BOX_CLASSES, MAX_BOX_LABEL
from .options import as_list, checked_thresholds, whole_number
from .reports import BoxMAPReport, divide, mean_of_defined
from .reports.base import names_or_numbers
from .scorer import Scorer

COCO_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_POINTS = np.linspace(0, 1, 101)
SIZES = ("small", "medium", "large")
AREA_RANGES = np.array([[0, math.inf], [0, 32**2], [32**2, 96**2], [96**2, math.inf]])  # all, then SIZES
_FIELDS = (Field("labels"), Field("scores")), (Field("labels"), Field("iscrowd", 0), Field("area", math.nan))
_DETECTIONS_PER_THREAD = 20_000


class BoxMAPScorer(Scorer):
    name = "BoxMAP"

    def __init__(
        self,
        num_classes: int | None = None,
        *,
        box_format: Any = None,
        class_names: Any = None,
        iou_thresholds: Any = None,
        max_detections: Any = (1, 10, 100),
    ) -> None:
        self.num_classes, self.class_names = checked_classes(num_classes, class_names)
        self.formats = checked_formats(box_format)
        self.thresholds = tuple(
            sorted(checked_thresholds(COCO_THRESHOLDS if iou_thresholds is None else iou_thresholds))
        )
        self.caps = tuple(whole_number("max_detections", cap, 1, 2**31 - 1) for cap in as_list(max_detections))
        if len(self.caps) != 3 or not self.caps[0] < self.caps[1] < self.caps[2]:
            raise ValueError(f"max_detections must be three rising caps, such as (1, 10, 100), not {max_detections!r}.")
        self.options = {
            "num_classes": self.num_classes,
            "box_format": self.formats,
            "class_names": self.class_names and list(self.class_names),
            "iou_thresholds": list(self.thresholds),
            "max_detections": list(self.caps),
        }

    def record(self, arrays: HostArrays, preds: Any, target: Any) -> Records:
        predicted, true = pack_images(arrays, preds, target, self.formats, _FIELDS)
        with np.errstate(invalid="ignore", over="ignore"):
            return Records(record_side(arrays.xp, predicted, (0, 0)), record_side(arrays.xp, true, (0, 0, math.nan)))

    def check(self, records: Records) -> None:
        counts = np.zeros(BOX_ROWS, np.int64)
        with np.errstate(invalid="ignore", over="ignore"):
            for is_target, (columns, _, _) in enumerate(records):
                boxes = Boxes(columns[:4].T, columns[LABEL], columns[SCORE], None, XYWH, False)
                screen_boxes(xp, counts, boxes, self.num_classes or MAX_BOX_LABEL, bool(is_target))
        check_boxes(counts, self.num_classes)

    def report(self, records: Records, backend: Backend, sizes_known: bool = True) -> BoxMAPReport:
        """Without `sizes_known`, coordinates are not pixels, and the size ranges are undefined."""
        self.check(records)
        preds, target = records.preds.columns, records.target.columns
        labels = np.arange(self.num_classes) if self.num_classes else _labels_seen(preds[LABEL], target[LABEL])
        pred_rows, target_rows = _rows_by_class(preds[LABEL], labels), _rows_by_class(target[LABEL], labels)
        pred_images, target_images = _image_numbers(records.preds), _image_numbers(records.target)
        areas = np.where(np.isnan(target[AREA]), target[2] * target[3], target[AREA])
        crowd = target[CROWD] != 0
        ranges = AREA_RANGES if sizes_known else AREA_RANGES[:1]
        # COCO lets a threshold of 1 pass an overlap that rounding has put just below it.
        thresholds = np.minimum(self.thresholds, 1 - 1e-10)
        rules = SweepRules(thresholds, ranges, np.array(self.caps), RECALL_POINTS, len(records.preds.sizes))

        shape = (len(labels), len(AREA_RANGES))
        counted = np.zeros(shape, np.int64)
        precision = np.full((len(labels), len(thresholds), len(RECALL_POINTS)), np.nan)
        ap = np.full((*shape, len(thresholds)), np.nan)
        found = np.zeros((*shape, len(self.caps), len(thresholds)), np.int64)
        best = np.full((len(labels), 2), np.nan)

        def evaluate(thread: int, start: int, stop: int) -> None:
            for index in range(start, stop):
                rows = target_rows[index]
                counts = (areas[rows] >= ranges[:, :1]) & (areas[rows] <= ranges[:, 1:]) & ~crowd[rows]  # [A, G]
                counted[index, : len(ranges)] = counts.sum(1)
                if not counted[index, 0]:
                    continue
                order, scores = _best_first(pred_rows[index], preds[SCORE])
                boxes = preds[:4].take(order, 1)
                np.maximum(boxes[2:], 0, out=boxes[2:])  # an inverted prediction is flat
                targets = SweepTargets(target[:4].take(rows, 1), crowd[rows], counts, target_images[rows])
                curves: Curves = backend.run("sweep_detections", Detections(boxes, pred_images[order]), targets, rules)
                precision[index] = curves.precision[0]
                ap[index, : len(ranges)], found[index, : len(ranges)] = curves.precision.mean(2), curves.found
                best[index] = _best_f1(scores, curves.outcomes, counted[index, 0])

        share_out(evaluate, len(labels), min(thread_limit(), len(pred_images) // _DETECTIONS_PER_THREAD))
        ap[counted == 0] = np.nan
        recall = divide(xp, found, counted[:, :, None, None])  # [C, A, K, T]
        ap50, ap75 = (self._at_threshold(ap[:, 0], value) for value in (0.5, 0.75))
        stats = {"mean_ap": ap[:, 0], "ap50": ap50, "ap75": ap75}
        stats |= {f"ap_{size}": ap[:, area] for area, size in enumerate(SIZES, 1)}
        stats |= {f"ar{cap}": recall[:, 0, index] for index, cap in enumerate(self.caps)}
        stats |= {f"ar_{size}": recall[:, area, -1] for area, size in enumerate(SIZES, 1)}
        means = np.array([mean_of_defined(xp, values) for values in stats.values()])
        return BoxMAPReport(
            mean_ap=float(means[0]),
            stats=means,
            stat_names=tuple(stats),
            ap=ap[:, 0].mean(1),
            ap50=ap50,
            ap75=ap75,
            precision=precision,
            recall=recall[:, 0, -1],
            best_f1=best[:, 0],
            best_score_threshold=best[:, 1],
            num_targets=counted[:, 0],
            num_preds=np.array([len(rows) for rows in pred_rows], np.int64),
            labels=labels,
            class_names=names_or_numbers(self.class_names, labels),
            recall_points=RECALL_POINTS.copy(),
            iou_thresholds=self.thresholds,
            max_detections=self.caps,
        )

    def _at_threshold(self, ap: Array, threshold: float) -> Array:
        matches = np.flatnonzero(np.isclose(self.thresholds, threshold))
        return ap[:, matches[0]] if len(matches) else np.full(len(ap), np.nan)


def _labels_seen(*sides: Array) -> Array:
    labels = np.unique(np.concatenate([side.astype(np.int32) for side in sides])).astype(np.int64)
    if len(labels) > MAX_BOX_CLASSES:
        raise ValueError(f"There are {len(labels):,} different labels; the limit is {MAX_BOX_CLASSES:,} classes.")
    return labels


def _image_numbers(side: SideRecords) -> Array:
    return np.arange(len(side.sizes), dtype=np.int32).repeat(side.sizes)


def _rows_by_class(values: Array, labels: Array) -> list[Array]:
    """The rows of each label, in order of arrival."""
    if not len(labels):
        return []
    narrow = values.astype(np.min_scalar_type(labels[-1]))  # up to 16 bits, numpy's stable sort is a radix sort
    order = np.argsort(narrow, kind="stable")
    return np.split(order, np.searchsorted(narrow[order], labels[1:].astype(narrow.dtype)))


def _best_first(rows: Array, all_scores: Array) -> tuple[Array, Array]:
    """Rows and their scores, with equal scores in order of arrival. Two quick sorts beat one stable one."""
    scores = all_scores.take(rows)
    order = np.argsort(-scores)
    scores = scores.take(order)
    steps = scores[1:] != scores[:-1]
    if not steps.all():
        order[1:] += steps.cumsum() << 32
        order.sort()
        order &= (1 << 32) - 1
    return rows.take(order), scores


def _best_f1(scores: Array, outcomes: Array, num_targets: int) -> tuple[float, float]:
    """The best F1 that a score threshold can give, and the highest such threshold."""
    hits = np.flatnonzero(outcomes == 1)
    if not len(hits):
        return 0.0, math.nan
    ends = np.searchsorted(-scores, -scores[hits], side="right")  # a threshold cannot split equal scores
    judged = ends - np.searchsorted(np.flatnonzero(outcomes < 0), ends)
    f1 = 2 * np.searchsorted(hits, ends) / (judged + num_targets)
    return float(f1.max()), float(scores[hits[f1.argmax()]])
