"""Scoring columns of boxes. Every call from the box readers into the core's scorers and kernels is here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.backends import HOST_BACKENDS, Backend, choose_backend
from ...core.box_iou import BoxIoUScorer
from ...core.box_map import BoxMAPScorer
from ...core.box_records import Records, SideRecords
from ...core.options import one_of
from ...core.reports import BoxIoUReport, BoxMAPReport
from ...core.reports.base import Floats, Integers
from ...kernels import layout
from .rows import Column, Rows, grouped, image_numbers, in_blocks

_ROWS_TO_REPAY_NUMBA = 300_000  # with less work than either, numpy is done before Numba has loaded
_PAIRS_TO_REPAY_NUMBA = 4_000_000
_BLOCK_ROWS = 1 << 17  # matching copies its rows


class Scoring(NamedTuple):
    """The options of `score_boxes` that are about the figures."""

    score_threshold: float
    iou_thresholds: Sequence[float]
    class_agnostic: bool
    max_detections: Sequence[int]
    backend: str

    def iou_scorer(self, names: Sequence[str] | None) -> BoxIoUScorer:
        return BoxIoUScorer(
            box_format="xywh",
            class_names=names,
            iou_thresholds=self.iou_thresholds,
            score_threshold=self.score_threshold,
            class_agnostic=self.class_agnostic,
        )

    def ap_scorer(self, names: Sequence[str] | None) -> BoxMAPScorer:
        return BoxMAPScorer(box_format="xywh", class_names=names, max_detections=self.max_detections)

    def check(self) -> None:
        self.iou_scorer(None), self.ap_scorer(None), one_of("backend", self.backend, HOST_BACKENDS)


class Scores(NamedTuple):
    iou: BoxIoUReport
    average_precision: BoxMAPReport | None
    image_iou: Floats  # [images]: the mean over its targets
    image_targets: Integers
    image_preds: Integers


def load_kernels(scoring: Scoring) -> None:
    """Score one box with the tuned kernels, so that they are ready."""
    columns: dict[str, Column] = {"boxes": np.ones((1, 4)), "labels": np.zeros(1, np.int32)}
    starts = np.array([0, 1])
    score(Rows(starts, columns | {"scores": np.full(1, 1e300)}), Rows(starts, columns), ["a"], scoring, True, True)


def score(preds: Rows, target: Rows, names: Sequence[str], scoring: Scoring, in_pixels: bool, loaded: bool) -> Scores:
    """`loaded` says that the tuned kernels cost nothing to start."""
    pairs = np.dot(np.diff(preds.starts) + 1, np.diff(target.starts) + 1)
    is_small = not loaded and preds.starts[-1] < _ROWS_TO_REPAY_NUMBA and pairs < _PAIRS_TO_REPAY_NUMBA
    kernels = choose_backend("numpy" if scoring.backend == "auto" and is_small else scoring.backend, "cpu")
    scorer, records = scoring.iou_scorer(names or None), None
    if "scores" in preds.columns:
        records = Records(_records(preds, scores=np.nan), _records(target, iscrowd=0, area=np.nan))
    counts, by_image = np.zeros(scorer.size, np.int64), []
    for guessed, true in in_blocks(preds, target, _BLOCK_ROWS):
        if records:
            kept = np.flatnonzero(guessed.columns["scores"] >= scorer.score_threshold)
            counts[layout.LOW_SCORES] += guessed.starts[-1] - len(kept)
            guessed = Rows(
                np.searchsorted(kept, guessed.starts), {k: guessed.columns[k][kept] for k in ("boxes", "labels")}
            )
        counts += _match(kernels, guessed, true, scorer.thresholds, len(names), scorer.class_agnostic)
        by_image.append(_by_image(kernels, guessed, true, len(names), scorer.class_agnostic))
    curves = records and scoring.ap_scorer(names or None).report(records, kernels, sizes_known=in_pixels)
    return Scores(scorer.report(counts), curves, *map(np.concatenate, zip(*by_image, strict=True)))


def count_found(preds: Rows, target: Rows, class_agnostic: bool) -> int:
    """The targets that a prediction of any score matches at an IoU of 0.5."""
    counts = _match(choose_backend("numpy", "cpu"), preds, target, [0.5], 0, class_agnostic)
    return int(counts[layout.BOX_ROWS + layout.FIXED_COLUMNS + layout.FOUND_TARGETS])


def overlap(preds: Rows, target: Rows) -> float:
    """The IoU of one box on each side, whatever their classes."""
    return float(_by_image(choose_backend("numpy", "cpu"), preds, target, 0, True)[0][0])


def _match(
    kernels: Backend, preds: Rows, target: Rows, thresholds: Sequence[float], num_classes: int, class_agnostic: bool
) -> Integers:
    """The counts of `BoxIoU`, for predictions that all count."""
    width = layout.FIXED_COLUMNS + layout.THRESHOLD_COLUMNS * len(thresholds)
    counts = np.zeros(layout.BOX_ROWS + (num_classes + 1) * width, np.int64)
    sides = (
        layout.Boxes(
            np.array(side.columns["boxes"], np.float64, order="C"),
            side.columns["labels"].astype(np.int64),
            np.zeros(side.starts[-1]) + side.columns.get("iscrowd", 0),
            side.starts,
            layout.XYWH,
            False,
        )
        for side in (preds, target)
    )
    rules = layout.MatchRules(np.array(thresholds), 0.0, 2.0**31, num_classes, class_agnostic)
    kernels.run("match_boxes", counts, *sides, rules)
    return counts


def _by_image(
    kernels: Backend, preds: Rows, target: Rows, num_classes: int, class_agnostic: bool
) -> tuple[Floats, Integers, Integers]:
    """The kernel counts by label. So each class of an image is matched as an image, and labelled by its image."""
    num_images, sides = len(target.starts) - 1, []
    images = [image_numbers(side) for side in (preds, target)]
    keys = [
        numbers if class_agnostic else numbers * num_classes + side.columns["labels"]
        for numbers, side in zip(images, (preds, target), strict=True)
    ]
    groups = np.append(np.unique(keys[1]), np.iinfo(np.int64).max)
    for side, numbers, own in zip((preds, target), images, keys, strict=True):
        positions = np.searchsorted(groups, own)
        kept = np.flatnonzero(groups[positions] == own)
        columns = {key: side.columns[key][kept] for key in ("boxes", "iscrowd") if key in side.columns}
        sides.append(grouped(columns | {"labels": numbers[kept]}, positions[kept], len(groups)))
    table = _match(kernels, sides[0], sides[1], [0.5], num_images, True)[layout.BOX_ROWS :].reshape(num_images + 1, -1)
    targets = table[:-1, layout.TARGETS]
    return (
        table[:-1, layout.IOU_SUM] / np.where(targets, targets, np.nan) / layout.IOU_UNIT,
        targets,
        np.diff(preds.starts),
    )


def _records(side: Rows, **defaults: float) -> SideRecords:
    columns = np.empty((5 + len(defaults), side.starts[-1]))
    columns[:4], columns[4] = side.columns["boxes"].T, side.columns["labels"]
    for column, (key, default) in zip(columns[5:], defaults.items(), strict=True):
        column[:] = side.columns.get(key, default)
    side.columns["boxes"] = columns[:4].T  # equal values, so one copy can go
    if "scores" in defaults:
        side.columns["scores"] = columns[5]
    return SideRecords(columns, np.diff(side.starts))
