"""Matching each class of a scene down its scores, a few classes at a time and on threads."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from ...kernels.api import HostKernels
from ...kernels.arrays import Floats, HostArray, Integers, starts_of
from ...kernels.sweep_spec import Curves, Detections, SweepRules, SweepTargets
from ...kernels.threads import share_out, thread_limit
from ..reports.box_outcomes import ClassOutcomes, Tally
from .protocols import PROTOCOLS
from .scenes import Scene, best_first

_DETECTIONS_PER_THREAD = 20_000
# Classes share a sweep, since starting one costs as much as a thousand detections. Its arrays should stay in cache.
_DETECTIONS_PER_SWEEP, _CLASSES_PER_SWEEP = 1 << 15, 128


class Sweep:
    """The results of all classes: [C, A, ...] by class and area range. Those with no target are NaN, or 0 if counts.

    `outcomes`, `tallies` and `most` are filled in only under `rules.past_cap`.
    """

    def __init__(self, kernels: HostKernels, scene: Scene, rules: SweepRules) -> None:
        self._kernels, self._scene, self._rules = kernels, scene, rules
        self._preds = _by_class(scene.preds.columns["labels"], scene.labels, scene.preds.columns.get("turns"))
        self._target = _by_class(scene.target.columns["labels"], scene.labels)
        self._pred_images, self._target_images, self._ignored = scene.preds.images, scene.target.images, scene.ignored()
        stated, ranges = scene.target.columns.get("area", math.nan), rules.area_ranges
        self.target_areas = areas = np.where(np.isnan(stated), scene.shapes.target_areas(), stated)
        self._in_ranges = (areas >= ranges[:, :1]) & (areas <= ranges[:, 1:]) & ~self._ignored  # [A, G]

        rows, starts = self._target
        self.num_targets = np.stack([np.diff(starts_of(flags.take(rows))[starts]) for flags in self._in_ranges], 1)
        self.num_preds = np.diff(self._preds.starts)
        classes, steps = len(scene.labels), len(rules.thresholds)
        self.precision = np.empty((classes, steps, len(rules.recall_points)))  # of the first range
        self.ap = np.empty((classes, len(ranges), steps))
        self.found = np.zeros((classes, len(ranges), len(rules.caps), steps), np.int64)
        self.most = np.zeros(classes, np.int64)  # detections in one image
        self.best = np.full((classes, 4), np.nan)  # as `Tally.best` gives them
        self.outcomes: dict[int, ClassOutcomes] = {}
        self.tallies: list[Tally] = []
        self._sweep_all()
        self.precision[self.num_targets[:, 0] == 0] = np.nan
        self.ap[self.num_targets == 0] = np.nan

    def _sweep_all(self) -> None:
        classes, detections = len(self.num_preds), len(self._pred_images)
        threads = min(thread_limit(), detections // _DETECTIONS_PER_THREAD)
        size = min(_DETECTIONS_PER_SWEEP, detections // (4 * threads)) if threads > 1 else _DETECTIONS_PER_SWEEP
        work = self._preds.starts[:-1] + np.arange(classes) * (size // _CLASSES_PER_SWEEP)
        cuts = [*np.flatnonzero(np.diff(work // size, prepend=-1)).tolist(), classes]

        def sweep_some(thread: int, start: int, stop: int) -> None:
            for first, last in pairwise(cuts[start : stop + 1]):
                self._sweep(first, last)

        share_out(sweep_some, len(cuts) - 1, threads)

    def _sweep(self, first: int, last: int) -> None:
        (preds, starts), (rows, target_starts) = self._preds.between(first, last), self._target.between(first, last)
        places, scores = best_first(self._scene.preds.columns["scores"].take(preds), starts)
        images = self._pred_images.take(preds).take(places)  # rows in order of arrival are the quicker to fetch
        areas, shapes = self._scene.shapes.for_sweep(preds.take(places), rows)
        detections = Detections(areas, images, starts)
        targets = SweepTargets(
            self._ignored.take(rows), self._in_ranges.take(rows, 1), self._target_images.take(rows), target_starts
        )
        curves = self._kernels.sweep_detections(detections, targets, shapes, self._rules)
        self.precision[first:last], self.ap[first:last] = curves.precision[:, 0], curves.precision.mean(3)
        self.found[first:last] = curves.found
        if self._rules.past_cap or PROTOCOLS[self._scene.protocol].whole_curve:
            self._keep_outcomes(first, detections, scores, targets, curves)

    def _keep_outcomes(
        self, first: int, detections: Detections, scores: Floats, targets: SweepTargets, curves: Curves
    ) -> None:
        steps = len(self._rules.thresholds)
        right, excused = (bits.astype(np.min_scalar_type(2**steps - 1)) for bits in (curves.right, curves.ignored))
        for index, (own, true) in enumerate(zip(_slices(detections), _slices(targets), strict=True), first):
            has_targets = self.num_targets[index, 0] > 0
            ranks = curves.ranks[own] if has_targets else np.full(own.stop - own.start, -1)
            flags = right[own], excused[own], ranks >= self._rules.caps[-1]
            target_images = targets.images[true][targets.counted[0, true]]
            each = ClassOutcomes(detections.images[own], scores[own], *flags, target_images)
            if has_targets and PROTOCOLS[self._scene.protocol].whole_curve:
                self.ap[index, 0] = [each.area_under_curve(step) for step in range(steps)]
            if self._rules.past_cap:
                self.outcomes[index], self.most[index] = each, ranks.max(initial=-1) + 1
                self.tallies.append(tally := each.tally())
                self.best[index] = tally.best()


class _ByClass(NamedTuple):
    rows: Integers  # class by class, and then in turn
    starts: Integers  # [C + 1]

    def between(self, first: int, last: int) -> tuple[Integers, Integers]:
        """The rows of some classes, and where each starts among them."""
        starts = self.starts[first : last + 1]
        return self.rows[starts[0] : starts[-1]], starts - starts[0]


def _by_class(values: HostArray, labels: HostArray, turns: HostArray | None = None) -> _ByClass:
    narrow = values.astype(np.min_scalar_type(labels.max(initial=0)))  # up to 16 bits, a stable sort is a radix sort
    rows = np.argsort(narrow, kind="stable") if turns is None else np.lexsort((turns, narrow))
    return _ByClass(rows, np.append(narrow.searchsorted(labels.astype(narrow.dtype), sorter=rows), len(rows)))


def _slices(side: Detections | SweepTargets) -> Iterator[slice]:
    return starmap(slice, pairwise(side.starts.tolist()))
