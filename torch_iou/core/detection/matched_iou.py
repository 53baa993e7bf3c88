"""`BoxIoU`: matching a batch, and reading the counts."""

from __future__ import annotations

import math
from functools import cache, partial

import numpy as np

from ...kernels import box_spec, numpy_ops
from ...kernels.arrays import ArrayT, HostArray
from ...kernels.box_spec import Boxes, MatchRules
from ..checks import as_list
from ..dtypes import dtype_name, round_like
from ..limits import MAX_BOX_LABEL
from ..parts import BAD_VALUE_RANGES, Part, Parts, Snapshot
from ..reports.base import names_or_numbers
from ..reports.box_iou import BoxClassScores, BoxFigures, BoxIoUReport, figure_names
from ..scoring import Scorer
from ..workspace import HostWorkspace, Workspace
from .inputs import holds_images, read_aligned, read_images
from .messages import check_boxes
from .options import BoxIoUOptions


class BoxIoUScorer(Scorer[BoxIoUOptions, BoxIoUReport]):
    by_class = ("iou",)

    def __init__(self, options: BoxIoUOptions) -> None:
        self._formats, self._thresholds = as_list(options.box_format), tuple(as_list(options.iou_thresholds))
        self._overall = figure_names(self._thresholds)
        self._names = names_or_numbers(as_list(options.class_names), range(options.num_classes or 0))
        self._row_width = box_spec.threshold_start(len(self._thresholds))
        parts = Parts(
            bad_value_ranges=BAD_VALUE_RANGES,
            left_out=Part("add", (box_spec.LOW_SCORE + 1,)),
            classes=Part("add", (len(self._names) + 1, self._row_width)),
        )
        super().__init__(options, parts, self._overall, self._names)
        labels = 0 if options.class_agnostic and options.num_classes is None else None
        self._wanted = {"labels": labels, "scores": math.inf}, {"labels": labels, "iscrowd": 0}
        self._rules = cache(partial(_match_rules, options))

    def add(self, workspace: Workspace[ArrayT], counts: ArrayT, *batch: object) -> None:
        preds, target = batch
        if holds_images(preds) or holds_images(target):
            self.match(workspace, counts, *read_images(workspace, batch, self._formats, self._wanted))
        else:
            pairs = read_aligned(workspace, preds, target, self._formats)
            workspace.kernels.match_aligned(counts, *pairs, self._rules(workspace, "float64"))

    def match(self, workspace: Workspace[ArrayT], counts: ArrayT, preds: Boxes[ArrayT], target: Boxes[ArrayT]) -> None:
        if len(target.starts) > 1:
            dtype = dtype_name(preds.columns["scores"].dtype) if "scores" in preds.columns else "float64"
            workspace.kernels.match_boxes(counts, preds, target, self._rules(workspace, dtype))

    def merge_and_score(self, workspace: Workspace[ArrayT], counts: ArrayT, batch: ArrayT) -> ArrayT | None:
        shortcuts = workspace.shortcuts
        return shortcuts.merge_box_batch(counts, batch, self._row_width) if shortcuts else None

    def figure(self, workspace: Workspace[ArrayT], state: Snapshot[ArrayT], name: str) -> ArrayT:
        classes = self.parts.view(state.counts, "classes")
        if name in self.by_class:
            return BoxFigures(workspace.xp, classes[:-1]).mean_iou
        field, step = self._overall[name]
        values: ArrayT = getattr(BoxFigures(workspace.xp, classes.sum(0)), field)
        return values if step is None else values[step]

    def check(self, state: Snapshot[HostArray]) -> None:
        check_boxes(state.counts, self.options.num_classes)

    def describe(self, workspace: HostWorkspace, state: Snapshot[HostArray]) -> BoxIoUReport:
        classes = self.parts.view(state.counts, "classes")
        overall = BoxFigures(numpy_ops, classes.sum(0)).fields()
        return BoxIoUReport(
            **{name: values if values.ndim else values.item() for name, values in overall.items()},
            num_below_threshold=int(self.parts.view(state.counts, "left_out")[box_spec.LOW_SCORE]),
            iou_thresholds=self._thresholds,
            score_threshold=self.options.score_threshold,
            class_agnostic=self.options.class_agnostic,
            per_class=BoxClassScores(**BoxFigures(numpy_ops, classes[:-1].copy()).fields()) if self._names else None,
            class_names=self._names,
        )


def _match_rules(options: BoxIoUOptions, workspace: Workspace[ArrayT], score_dtype: str) -> MatchRules[ArrayT]:
    return MatchRules(
        workspace.constant(np.array(options.iou_thresholds)),
        round_like(options.score_threshold, score_dtype),
        float(options.num_classes or MAX_BOX_LABEL),
        options.num_classes or 0,
        options.class_agnostic,
    )
