"""Sweeping each class of a scene, and the protocol's summary of the curves."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...kernels import numpy_ops
from ...kernels.api import HostKernels
from ...kernels.arrays import Floats, HostArray
from ...kernels.sweep_spec import Detections, SweepRules, SweepTargets
from ...kernels.threads import share_out, thread_limit
from ..reports import BoxMAPReport, divide, mean_of_defined
from ..reports.box_outcomes import ClassOutcomes, Tally
from .protocols import PROTOCOLS
from .scenes import Scene, best_first

SIZES = ("small", "medium", "large")
AREA_RANGES = np.array([[0, math.inf], [0, 32**2], [32**2, 96**2], [96**2, math.inf]])  # all, then SIZES
_SHAPES = {"pixels": "masks", "masks": "masks", "corners": "rotated boxes"}  # by a column that only they have
_NO_CAP = 2**31 - 1
_DETECTIONS_PER_THREAD = 20_000
# Validation keeps scores down to 0.05 or less, and prediction cuts them at 0.25 or more.
_LOWEST_CUT, _SCORES_TO_TELL = 0.1, 20


def stat_names(thresholds: Sequence[float], caps: Sequence[int]) -> tuple[str, ...]:
    if not caps:
        return "mean_ap", *(f"ap{step}" for step in (50, 75) if _step_of(thresholds, step / 100) is not None), "ar"
    by_size = [[f"{figure}_{size}" for size in SIZES] for figure in ("ap", "ar")]
    return "mean_ap", "ap50", "ap75", *by_size[0], *(f"ar{cap}" for cap in caps), *by_size[1]


def summarise(
    kernels: HostKernels,
    scene: Scene,
    thresholds: tuple[float, ...],
    caps: tuple[int, ...],
    sizes_known: bool = True,
    only_ap: bool = False,
) -> BoxMAPReport:
    """With `only_ap`, which is quicker, the report has AP and AR but nothing about F1 or the cap."""
    protocol, labels, all_scores = PROTOCOLS[scene.protocol], scene.labels, scene.preds.columns["scores"]
    pred_rows, target_rows = (_rows_by_class(side.columns["labels"], labels) for side in (scene.preds, scene.target))
    pred_images, target_images, ignored = scene.preds.images, scene.target.images, scene.ignored()
    stated, turns = scene.target.columns.get("area", math.nan), scene.preds.columns.get("turns")
    areas = np.where(np.isnan(stated), scene.shapes.target_areas(), stated)
    ranges = AREA_RANGES if sizes_known and caps else AREA_RANGES[:1]
    in_ranges = (areas >= ranges[:, :1]) & (areas <= ranges[:, 1:]) & ~ignored  # [A, G]
    rules = SweepRules(
        protocol.least_overlaps(thresholds),
        ranges,
        np.array(caps or [_NO_CAP]),
        protocol.recall_points,
        protocol.voc_matching,
        not only_ap,
        len(scene.preds.sizes),
    )

    shape, bits = (len(labels), len(AREA_RANGES)), np.min_scalar_type(2 ** len(thresholds) - 1)
    counted = np.zeros(shape, np.int64)
    precision = np.full((len(labels), len(thresholds), len(rules.recall_points)), np.nan)
    ap = np.full((*shape, len(thresholds)), np.nan)
    found = np.zeros((*shape, len(rules.caps), len(thresholds)), np.int64)
    best, most = np.full((len(labels), 4), np.nan), np.zeros(len(labels), np.int64)
    outcomes: dict[int, ClassOutcomes] = {}
    tallies: list[Tally] = []

    def evaluate(thread: int, start: int, stop: int) -> None:
        for index in range(start, stop):
            rows = target_rows[index]
            if only_ap and not len(rows):
                continue
            if turns is not None:
                pred_rows[index] = pred_rows[index].take(turns.take(pred_rows[index]).argsort(kind="stable"))
            order, scores = best_first(all_scores.take(pred_rows[index]))
            order = pred_rows[index].take(order)
            images, counts = pred_images.take(order), in_ranges.take(rows, 1)
            right = excused = np.zeros(len(order), bits)
            capped = np.zeros(len(order), bool)
            if len(rows):
                pred_areas, shapes = scene.shapes.of_class(order, rows)
                targets = SweepTargets(ignored[rows], counts, target_images[rows])
                curves = kernels.sweep_detections(Detections(pred_areas, images), targets, shapes, rules)
                right, excused = curves.right.astype(bits), curves.ignored.astype(bits)
                counted[index, : len(ranges)] = counts.sum(1)
            if counted[index, 0]:
                precision[index] = curves.precision[0]
                ap[index, : len(ranges)], found[index, : len(ranges)] = curves.precision.mean(2), curves.found
                if not only_ap:
                    capped, most[index] = curves.ranks >= rules.caps[-1], curves.ranks.max(initial=-1) + 1
            own = ClassOutcomes(images, scores, right, excused, capped, target_images[rows[counts[0]]])
            if counted[index, 0] and protocol.whole_curve:
                ap[index, 0] = [_area_under_curve(own, step) for step in range(len(thresholds))]
            if not only_ap:
                outcomes[index], best[index] = own, (tally := own.tally()).best()
                tallies.append(tally)

    share_out(evaluate, len(labels), min(thread_limit(), len(pred_images) // _DETECTIONS_PER_THREAD))
    ap[counted == 0] = np.nan
    recall = divide(numpy_ops, found, counted[:, :, None, None])  # [C, A, K, T]
    ap50, ap75 = (
        np.full(len(labels), np.nan) if (step := _step_of(thresholds, value)) is None else ap[:, 0, step]
        for value in (0.5, 0.75)
    )
    figures = {"mean_ap": ap[:, 0], "ap50": ap50, "ap75": ap75, "ar": recall[:, 0, -1]}
    figures |= {f"ar{cap}": recall[:, 0, step] for step, cap in enumerate(caps)}
    for step, size in enumerate(SIZES, 1):
        figures |= {f"ap_{size}": ap[:, step], f"ar_{size}": recall[:, step, -1]}
    names = stat_names(thresholds, caps)
    stats = np.array([mean_of_defined(numpy_ops, figures[name]) for name in names])
    report = BoxMAPReport(
        mean_ap=float(stats[0]),
        stats=stats,
        stat_names=names,
        ap=ap[:, 0].mean(1),
        ap50=ap50,
        ap75=ap75,
        precision=precision,
        recall=recall[:, 0, -1],
        best_f1=best[:, 3],
        best_score_threshold=best[:, 0],
        num_targets=counted[:, 0],
        num_preds=np.array([len(rows) for rows in pred_rows], np.int64),
        labels=labels,
        class_names=scene.class_names,
        recall_points=rules.recall_points.copy(),
        iou_thresholds=thresholds,
        max_detections=caps,
        protocol=scene.protocol,
    )
    if only_ap:
        return report
    threshold, precision_at_best, recall_at_best, f1_at_best = Tally.pooled(tallies).best()
    return replace(
        report,
        best_threshold=threshold,
        precision_at_best=precision_at_best,
        recall_at_best=recall_at_best,
        f1_at_best=f1_at_best,
        num_capped=sum(int(np.count_nonzero(each.capped)) for each in outcomes.values()),
        most_detections=int(most.max(initial=0)),
        cut_off_score=_cut_off_score(all_scores),
        _shapes=next((kind for key, kind in _SHAPES.items() if key in scene.target.columns), "boxes"),
        _image_areas=np.bincount(target_images, areas, rules.num_images).astype(np.float64),
        _outcomes=tuple(tuple(outcomes[index]) for index in range(len(labels))),
    )


def _step_of(thresholds: Sequence[float], value: float) -> int | None:
    return next((step for step, each in enumerate(thresholds) if math.isclose(each, value, rel_tol=1e-5)), None)


def _rows_by_class(values: HostArray, labels: HostArray) -> list[HostArray]:
    """The rows of each label, in order of arrival."""
    if not len(labels):
        return []
    narrow = values.astype(np.min_scalar_type(labels[-1]))  # up to 16 bits, numpy's stable sort is a radix sort
    order = np.argsort(narrow, kind="stable")
    return np.split(order, np.searchsorted(narrow[order], labels[1:].astype(narrow.dtype)))


def _area_under_curve(outcomes: ClassOutcomes, step: int) -> float:
    """Each right detection adds one target's worth of recall, at the best precision from there on."""
    right, judged = outcomes.flags(step)
    places = np.flatnonzero(right[judged]) + 1
    precision = np.arange(1, len(places) + 1) / places
    return float(np.maximum.accumulate(precision[::-1]).sum() / len(outcomes.target_images))


def _cut_off_score(scores: Floats) -> float:
    if len(scores) >= _SCORES_TO_TELL and _LOWEST_CUT <= (lowest := float(scores.min())) < scores.max() <= 1:
        return lowest
    return math.nan
