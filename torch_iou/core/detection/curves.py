"""The protocol's summary of a scene's precision-recall curves."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...kernels import numpy_ops
from ...kernels.api import HostKernels
from ...kernels.arrays import Floats, HostArray
from ...kernels.sweep_spec import SweepRules
from ..reports import BoxMAPReport, divide, mean_of_defined
from ..reports.box_outcomes import Tally
from .protocols import PROTOCOLS
from .scenes import Scene
from .sweeping import Sweep
from .units import are_normalised

SIZES = ("small", "medium", "large")
AREA_RANGES = np.array([[0, math.inf], [0, 32**2], [32**2, 96**2], [96**2, math.inf]])  # all, then SIZES
_SHAPES = {"pixels": "masks", "masks": "masks", "corners": "rotated boxes"}  # by a column that only they have
_NO_CAP = 2**31 - 1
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
    protocol = PROTOCOLS[scene.protocol]
    sizes_known = sizes_known and not ("boxes" in scene.target.columns and are_normalised(scene.target))
    rules = SweepRules(
        protocol.least_overlaps(thresholds),
        AREA_RANGES if sizes_known and caps else AREA_RANGES[:1],
        np.array(caps or [_NO_CAP]),
        protocol.recall_points,
        protocol.voc_matching,
        not only_ap,
        len(scene.preds.sizes),
    )
    sweep, names = Sweep(kernels, scene, rules), stat_names(thresholds, caps)
    figures = _figures(sweep, thresholds, caps)
    stats = np.array([mean_of_defined(numpy_ops, figures[name]) if name in figures else np.nan for name in names])
    report = BoxMAPReport(
        mean_ap=float(stats[0]),
        stats=stats,
        stat_names=names,
        ap=figures["mean_ap"].mean(1),
        ap50=figures["ap50"],
        ap75=figures["ap75"],
        precision=sweep.precision,
        recall=figures["ar"],
        best_f1=sweep.best[:, 3],
        best_score_threshold=sweep.best[:, 0],
        num_targets=sweep.num_targets[:, 0],
        num_preds=sweep.num_preds,
        labels=scene.labels,
        class_names=scene.class_names,
        recall_points=rules.recall_points.copy(),
        iou_thresholds=thresholds,
        max_detections=caps,
        protocol=scene.protocol,
    )
    return report if only_ap else _with_outcomes(report, scene, sweep)


def _figures(sweep: Sweep, thresholds: Sequence[float], caps: Sequence[int]) -> dict[str, HostArray]:
    """What each of `stat_names` is the mean of. Those by size are left out unless the sizes were swept."""
    ap, recall = sweep.ap, divide(numpy_ops, sweep.found, sweep.num_targets[:, :, None, None])  # [C, A, (K,) T]
    figures = {"mean_ap": ap[:, 0], "ar": recall[:, 0, -1]}
    for percent in (50, 75):
        step = _step_of(thresholds, percent / 100)
        figures[f"ap{percent}"] = np.full(len(ap), np.nan) if step is None else ap[:, 0, step]
    figures |= {f"ar{cap}": recall[:, 0, step] for step, cap in enumerate(caps)}
    for area, size in enumerate(SIZES[: ap.shape[1] - 1], 1):
        figures |= {f"ap_{size}": ap[:, area], f"ar_{size}": recall[:, area, -1]}
    return figures


def _with_outcomes(report: BoxMAPReport, scene: Scene, sweep: Sweep) -> BoxMAPReport:
    threshold, precision, recall, f1 = Tally.pooled(sweep.tallies).best()
    return replace(
        report,
        best_threshold=threshold,
        precision_at_best=precision,
        recall_at_best=recall,
        f1_at_best=f1,
        num_capped=sum(int(np.count_nonzero(each.capped)) for each in sweep.outcomes.values()),
        most_detections=int(sweep.most.max(initial=0)),
        cut_off_score=_cut_off_score(scene.preds.columns["scores"]),
        _shapes=next((kind for key, kind in _SHAPES.items() if key in scene.target.columns), "boxes"),
        _image_areas=np.bincount(scene.target.images, sweep.target_areas, len(scene.preds.sizes)).astype(np.float64),
        _outcomes=tuple(tuple(sweep.outcomes[index]) for index in range(len(scene.labels))),
    )


def _step_of(thresholds: Sequence[float], value: float) -> int | None:
    return next((step for step, each in enumerate(thresholds) if math.isclose(each, value, rel_tol=1e-5)), None)


def _cut_off_score(scores: Floats) -> float:
    if len(scores) >= _SCORES_TO_TELL and _LOWEST_CUT <= (lowest := float(scores.min())) < scores.max() <= 1:
        return lowest
    return math.nan
