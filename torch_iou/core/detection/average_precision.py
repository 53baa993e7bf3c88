"""`BoxMAP`: recording a batch, and COCO's summary of the records."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from ...kernels import numpy_ops
from ...kernels.api import ArrayOps
from ...kernels.arrays import ArrayT, HostArray, Rows
from ...kernels.box_spec import BOX_ROWS, XYWH, XYXY, Boxes
from ...kernels.geometry import corners
from ...kernels.portable.screening import screen_boxes
from ...kernels.sweep_spec import Detections, SweepRules, SweepTargets
from ...kernels.threads import share_out, thread_limit
from ..checks import as_list
from ..limits import MAX_BOX_CLASSES, MAX_BOX_LABEL
from ..parts import PRESENT, Column, Part, Parts, Snapshot
from ..reports import BoxMAPReport, divide, mean_of_defined
from ..reports.base import names_or_numbers
from ..scoring import Scorer
from ..workspace import HostWorkspace, Workspace
from .inputs import read_images
from .messages import check_boxes
from .options import BoxMAPOptions

RECALL_POINTS = np.linspace(0, 1, 101)
SIZES = ("small", "medium", "large")
AREA_RANGES = np.array([[0, math.inf], [0, 32**2], [32**2, 96**2], [96**2, math.inf]])  # all, then SIZES
_DETECTIONS_PER_THREAD = 20_000

_WANTED = {"labels": None, "scores": None}, {"labels": None, "iscrowd": 0, "area": math.nan}
_NUMBER, _XYWH = Column("float64"), Column("float64", (4,))
_AREA = Column("float64", fill=math.nan)  # NaN stands for width times height
_PARTS = Parts(
    preds=Part("append", columns={"boxes": _XYWH, "labels": _NUMBER, "scores": _NUMBER}),
    target=Part("append", columns={"boxes": _XYWH, "labels": _NUMBER, "iscrowd": _NUMBER, "area": _AREA}),
)


class BoxMAPScorer(Scorer[BoxMAPOptions, BoxMAPReport]):
    by_class = ("ap", "best_f1")

    def __init__(self, options: BoxMAPOptions) -> None:
        self._formats, self._given_names = as_list(options.box_format), as_list(options.class_names)
        self._thresholds, self._caps = tuple(as_list(options.iou_thresholds)), tuple(as_list(options.max_detections))
        ar = (f"ar{cap}" for cap in self._caps)
        self._stat_names = (
            "mean_ap",
            "ap50",
            "ap75",
            *(f"ap_{size}" for size in SIZES),
            *ar,
            *(f"ar_{size}" for size in SIZES),
        )
        names = names_or_numbers(self._given_names, range(options.num_classes or 0))
        super().__init__(options, _PARTS, self._stat_names, names)

    def add(self, workspace: Workspace[ArrayT], counts: ArrayT, *batch: object) -> Mapping[str, Rows[ArrayT]]:
        return records(workspace.xp, *read_images(workspace, batch, self._formats, _WANTED))

    def check(self, state: Snapshot[HostArray]) -> None:
        counts, label_limit = np.zeros(BOX_ROWS, np.int64), self.options.num_classes or MAX_BOX_LABEL
        with numpy_ops.quietly():
            for side, rows in state.rows.items():
                screen_boxes(numpy_ops, counts, Boxes(rows.starts, rows.columns, XYWH), label_limit, side == "target")
        check_boxes(counts, self.options.num_classes)

    def figure(self, workspace: Workspace[ArrayT], state: Snapshot[ArrayT], name: str) -> ArrayT:
        report = self.describe(workspace.host, Snapshot(np.empty(0), state.rows))
        return workspace.convert(getattr(report, name) if name in self.by_class else report.summary()[name])

    def describe(self, workspace: HostWorkspace, state: Snapshot[HostArray], sizes_known: bool = True) -> BoxMAPReport:
        """Without `sizes_known`, coordinates are not pixels, and the size ranges are undefined."""
        preds, target, num_classes = state.rows["preds"].columns, state.rows["target"].columns, self.options.num_classes
        labels = np.arange(num_classes) if num_classes else _labels_seen(preds["labels"], target["labels"])
        pred_rows, target_rows = _rows_by_class(preds["labels"], labels), _rows_by_class(target["labels"], labels)
        pred_images, target_images = state.rows["preds"].images, state.rows["target"].images
        pred_boxes, target_boxes = (np.ascontiguousarray(side["boxes"].T) for side in (preds, target))  # [4, N]
        areas = np.where(np.isnan(target["area"]), target_boxes[2] * target_boxes[3], target["area"])
        crowd = target["iscrowd"] != 0
        ranges = AREA_RANGES if sizes_known else AREA_RANGES[:1]
        # COCO lets a threshold of 1 pass an overlap that rounding has put just below it.
        thresholds = np.minimum(self._thresholds, 1 - 1e-10)
        rules = SweepRules(thresholds, ranges, np.array(self._caps), RECALL_POINTS, len(state.rows["preds"].sizes))

        shape = (len(labels), len(AREA_RANGES))
        counted = np.zeros(shape, np.int64)
        precision = np.full((len(labels), len(thresholds), len(RECALL_POINTS)), np.nan)
        ap = np.full((*shape, len(thresholds)), np.nan)
        found = np.zeros((*shape, len(self._caps), len(thresholds)), np.int64)
        best = np.full((len(labels), 2), np.nan)
        sweep = workspace.kernels.sweep_detections

        def evaluate(thread: int, start: int, stop: int) -> None:
            for index in range(start, stop):
                rows = target_rows[index]
                counts = (areas[rows] >= ranges[:, :1]) & (areas[rows] <= ranges[:, 1:]) & ~crowd[rows]  # [A, G]
                counted[index, : len(ranges)] = counts.sum(1)
                if not counted[index, 0]:
                    continue
                order, scores = _best_first(pred_rows[index], preds["scores"])
                boxes = pred_boxes.take(order, 1)
                np.maximum(boxes[2:], 0, out=boxes[2:])  # an inverted prediction is flat
                targets = SweepTargets(target_boxes.take(rows, 1), crowd[rows], counts, target_images[rows])
                curves = sweep(Detections(boxes, pred_images[order]), targets, rules)
                precision[index] = curves.precision[0]
                ap[index, : len(ranges)], found[index, : len(ranges)] = curves.precision.mean(2), curves.found
                best[index] = _best_f1(scores, curves.outcomes, counted[index, 0])

        share_out(evaluate, len(labels), min(thread_limit(), len(pred_images) // _DETECTIONS_PER_THREAD))
        ap[counted == 0] = np.nan
        recall = divide(numpy_ops, found, counted[:, :, None, None])  # [C, A, K, T]
        ap50, ap75 = (self._at_threshold(ap[:, 0], value) for value in (0.5, 0.75))
        by_size, by_cap, recall_by_size = (
            values.swapaxes(0, 1) for values in (ap[:, 1:], recall[:, 0], recall[:, 1:, -1])
        )
        stats = np.array(
            [
                mean_of_defined(numpy_ops, values)
                for values in (ap[:, 0], ap50, ap75, *by_size, *by_cap, *recall_by_size)
            ]
        )
        return BoxMAPReport(
            mean_ap=float(stats[0]),
            stats=stats,
            stat_names=self._stat_names,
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
            class_names=names_or_numbers(self._given_names, labels),
            recall_points=RECALL_POINTS.copy(),
            iou_thresholds=self._thresholds,
            max_detections=self._caps,
        )

    def _at_threshold(self, ap: HostArray, threshold: float) -> HostArray:
        matches = np.flatnonzero(np.isclose(self._thresholds, threshold))
        return ap[:, matches[0]] if len(matches) else np.full(len(ap), np.nan)


def records(xp: ArrayOps[ArrayT], preds: Boxes[ArrayT], target: Boxes[ArrayT]) -> dict[str, Rows[ArrayT]]:
    """Copies in float64, with boxes as xywh, and with no wait for their device."""
    with numpy_ops.quietly():
        return {"preds": _record(xp, preds), "target": _record(xp, target)}


def _record(xp: ArrayOps[ArrayT], side: Boxes[ArrayT]) -> Rows[ArrayT]:
    columns = {key: xp.float_copy(values.T if key == "boxes" else values) for key, values in side.columns.items()}
    boxes = columns["boxes"]  # [4, N]
    if side.box_format == XYXY:
        sizes = boxes[2:]
        sizes -= boxes[:2]
    elif side.box_format != XYWH:
        boxes[0], boxes[1], _, _ = corners(boxes[0], boxes[1], boxes[2], boxes[3], side.box_format)
    columns["boxes"] = boxes.T
    if side.padded:
        columns[PRESENT] = columns["labels"] != -1
    return Rows(side.starts, columns)


def _labels_seen(*sides: HostArray) -> HostArray:
    labels = np.unique(np.concatenate([side.astype(np.int32) for side in sides])).astype(np.int64)
    if len(labels) > MAX_BOX_CLASSES:
        raise ValueError(f"There are {len(labels):,} different labels; the limit is {MAX_BOX_CLASSES:,} classes.")
    return labels


def _rows_by_class(values: HostArray, labels: HostArray) -> list[HostArray]:
    """The rows of each label, in order of arrival."""
    if not len(labels):
        return []
    narrow = values.astype(np.min_scalar_type(labels[-1]))  # up to 16 bits, numpy's stable sort is a radix sort
    order = np.argsort(narrow, kind="stable")
    return np.split(order, np.searchsorted(narrow[order], labels[1:].astype(narrow.dtype)))


def _best_first(rows: HostArray, all_scores: HostArray) -> tuple[HostArray, HostArray]:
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


def _best_f1(scores: HostArray, outcomes: HostArray, num_targets: int) -> tuple[float, float]:
    """The best F1 that a score threshold can give, and the highest such threshold."""
    hits = np.flatnonzero(outcomes == 1)
    if not len(hits):
        return 0.0, math.nan
    ends = np.searchsorted(-scores, -scores[hits], side="right")  # a threshold cannot split equal scores
    judged = ends - np.searchsorted(np.flatnonzero(outcomes < 0), ends)
    f1 = 2 * np.searchsorted(hits, ends) / (judged + num_targets)
    return float(f1.max()), float(scores[hits[f1.argmax()]])
