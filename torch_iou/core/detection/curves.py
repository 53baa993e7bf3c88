"""Sweeping each class of a scene, and the protocol's summary of the curves."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from ...kernels import numpy_ops
from ...kernels.api import HostKernels
from ...kernels.arrays import Floats, HostArray, Integers, starts_of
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
_DETECTIONS_PER_SWEEP, _CLASSES_PER_SWEEP = 4096, 128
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
    by_class = [_by_class(side.columns["labels"], labels) for side in (scene.preds, scene.target)]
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
    for area, flags in enumerate(in_ranges):
        counted[:, area] = np.diff(starts_of(flags.take(by_class[1].rows))[by_class[1].starts])
    precision = np.empty((len(labels), len(thresholds), len(rules.recall_points)))
    ap = np.full((*shape, len(thresholds)), np.nan)
    found = np.zeros((*shape, len(rules.caps), len(thresholds)), np.int64)
    best, most = np.full((len(labels), 4), np.nan), np.zeros(len(labels), np.int64)
    outcomes: dict[int, ClassOutcomes] = {}
    tallies: list[Tally] = []

    def sweep(first: int, last: int) -> None:
        classes, (rows, target_starts) = slice(first, last), by_class[1].between(first, last)
        order, starts = by_class[0].between(first, last)
        if turns is not None:
            order = order.take(turns.take(order).argsort(kind="stable"))
        places, scores = best_first(all_scores.take(order))
        order = order.take(places)
        if last - first > 1:
            places = by_class[0].labels.take(order).argsort(kind="stable")
            order, scores = order.take(places), scores.take(places)
        images, counts = pred_images.take(order), in_ranges.take(rows, 1)
        pred_areas, shapes = scene.shapes.for_sweep(order, rows)
        targets = SweepTargets(ignored[rows], counts, target_images[rows], target_starts)
        curves = kernels.sweep_detections(Detections(pred_areas, images, starts), targets, shapes, rules)
        precision[classes], ap[classes, : len(ranges)] = curves.precision[:, 0], curves.precision.mean(3)
        found[classes, : len(ranges)] = curves.found
        if only_ap and not protocol.whole_curve:
            return
        right, excused = curves.right.astype(bits), curves.ignored.astype(bits)
        for index, own, true in zip(range(first, last), _slices(starts), _slices(target_starts), strict=True):
            ranks = curves.ranks[own] if counted[index, 0] else np.full(own.stop - own.start, -1)
            flags = right[own], excused[own], ranks >= rules.caps[-1]
            each = ClassOutcomes(images[own], scores[own], *flags, targets.images[true][counts[0, true]])
            if counted[index, 0] and protocol.whole_curve:
                ap[index, 0] = [_area_under_curve(each, step) for step in range(len(thresholds))]
            if not only_ap:
                outcomes[index], best[index] = each, (tally := each.tally()).best()
                most[index] = ranks.max(initial=-1) + 1
                tallies.append(tally)

    def evaluate(thread: int, start: int, stop: int) -> None:
        for first, last in pairwise(cuts[start : stop + 1]):
            sweep(first, last)

    # Small classes share a sweep, since starting one costs as much as a thousand detections.
    work = by_class[0].starts[:-1] + np.arange(len(labels)) * (_DETECTIONS_PER_SWEEP // _CLASSES_PER_SWEEP)
    cuts = [*np.flatnonzero(np.diff(work // _DETECTIONS_PER_SWEEP, prepend=-1)).tolist(), len(labels)]
    share_out(evaluate, len(cuts) - 1, min(thread_limit(), len(pred_images) // _DETECTIONS_PER_THREAD))
    precision[counted[:, 0] == 0] = np.nan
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
        num_preds=np.diff(by_class[0].starts),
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


class _ByClass(NamedTuple):
    labels: HostArray  # of each row, as narrow integers
    rows: Integers  # class by class, in order of arrival
    starts: Integers  # [C + 1]

    def between(self, first: int, last: int) -> tuple[Integers, Integers]:
        """The rows of some classes, and where each starts among them."""
        starts = self.starts[first : last + 1]
        return self.rows[starts[0] : starts[-1]], starts - starts[0]


def _by_class(values: HostArray, labels: HostArray) -> _ByClass:
    narrow = values.astype(np.min_scalar_type(labels.max(initial=0)))  # up to 16 bits, a stable sort is a radix sort
    order = np.argsort(narrow, kind="stable")
    return _ByClass(narrow, order, np.append(np.searchsorted(narrow[order], labels.astype(narrow.dtype)), len(order)))


def _slices(starts: Integers) -> Iterator[slice]:
    return starmap(slice, pairwise(starts.tolist()))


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
