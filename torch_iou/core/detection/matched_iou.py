"""`BoxIoU`: matching a batch, and reading the counts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from ...kernels import box_spec, numpy_ops
from ...kernels.arrays import ArrayT, Floats, HostArray, Rows
from ...kernels.box_spec import CXCYWH, XYWH, Boxes, MatchRules
from ...kernels.portable.matching import tally
from ...kernels.portable.screening import screen_boxes
from ...kernels.sweep_spec import Pairs, Turns
from ..checks import as_list
from ..dtypes import dtype_name, round_like
from ..limits import MAX_BOX_LABEL
from ..parts import BAD_VALUE_RANGES, Part, Parts, Snapshot, without_padding
from ..reports.base import names_or_numbers
from ..reports.box_iou import BoxClassScores, BoxFigures, BoxIoUReport, figure_names
from ..scoring import Scorer
from ..state import on_host
from ..workspace import HostWorkspace, Workspace
from .images import BOX_KEYS
from .inputs import holds_images, read_aligned, read_images
from .messages import check_boxes
from .options import BoxIoUOptions
from .records import as_records, kept
from .rotated import record_overlaps
from .scenes import crowds
from .shape_overlaps import Overlaps, overlap_ratios
from .units import check_angle_units, check_target_scale, may_differ_in_scale


class BoxIoUScorer(Scorer[BoxIoUOptions, BoxIoUReport]):
    by_class, image_keys = ("iou",), BOX_KEYS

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
            sides = read_images(workspace, batch, self._formats, self._wanted)
            if workspace.host is workspace and may_differ_in_scale(*sides):  # a GPU is not waited for
                check_target_scale(*_host_records(workspace, *sides))
            self.match(workspace, counts, *sides)
        else:
            first, second, formats = read_aligned(workspace, preds, target, self._formats)
            if max(formats) <= CXCYWH:
                workspace.kernels.match_aligned(counts, first, second, formats, self._rules(workspace, "float64"))
            else:  # each row is an image
                starts = np.arange(len(first) + 1)
                sides = Boxes(starts, {"boxes": first}, formats[0]), Boxes(starts, {"boxes": second}, formats[1])
                self.match(workspace, counts, *sides)

    def match(self, workspace: Workspace[ArrayT], counts: ArrayT, preds: Boxes[ArrayT], target: Boxes[ArrayT]) -> None:
        if len(target.starts) > 1:
            dtype = dtype_name(preds.columns["scores"].dtype) if "scores" in preds.columns else "float64"
            if preds.box_format <= CXCYWH and target.box_format <= CXCYWH:
                workspace.kernels.match_boxes(counts, preds, target, self._rules(workspace, dtype))
                return
            own = self._match_rotated(workspace.host, *_host_records(workspace, preds, target), dtype=dtype)
            batch = workspace.convert(own).reshape(*(1,) * (counts.ndim - 1), -1)
            workspace.kernels.add_counts(counts, batch, self.parts.maxed)

    def _match_rotated(self, host: HostWorkspace, *sides: Rows[HostArray], dtype: str) -> HostArray:
        """The counts of one batch of records."""
        counts, rules = host.new_counts(self.parts.size), self._rules(host, dtype)
        with numpy_ops.quietly():
            sound = [
                screen_boxes(numpy_ops, counts, Boxes(side.starts, side.columns, XYWH), rules.label_limit, bool(number))
                for number, side in enumerate(sides)
            ]
        check_angle_units(sides, self._formats)
        across_classes = rules.class_agnostic or not all("labels" in side.columns for side in sides)
        found = record_overlaps(host, sides[0], sides[1], across_classes)
        self.match_overlaps(host, counts, sides, found, sound, dtype)
        return counts

    def match_overlaps(
        self,
        host: HostWorkspace,
        counts: HostArray,
        sides: Sequence[Rows[HostArray]],
        found: Overlaps,
        sound: Sequence[HostArray],
        score_dtype: str = "float64",
    ) -> Floats:
        """For any shape, given the pairs that may match. Return each target's IoU, or NaN if it does not count."""
        preds, target = sides
        rules: MatchRules[HostArray] = self._rules(host, score_dtype)
        low = sound[0] & (preds.columns.get("scores", math.inf) < rules.score_threshold)
        self.parts.view(counts, "left_out")[box_spec.LOW_SCORE] += low.sum()
        confident, crowd = sound[0] & ~low, crowds(target)
        pairs = Pairs(found.preds, found.targets, overlap_ratios(found, crowd))
        pairs = pairs.only(confident[pairs.preds] & sound[1][pairs.targets])
        in_crowds, choices = crowd[pairs.targets], np.full(len(confident), -1)
        order = np.lexsort((pairs.targets, -pairs.overlaps))
        host.kernels.take_in_turn(pairs, Turns(order, order + 1, order), ~in_crowds, crowd, choices)
        made, excusing = pairs.only(choices[choices >= 0]), pairs.only(in_crowds)
        target_iou, pred_iou, in_crowd = np.zeros(len(crowd)), np.zeros(len(confident)), np.zeros(len(confident))
        target_iou[made.targets] = pred_iou[made.preds] = made.overlaps
        np.maximum.at(in_crowd, excusing.preds, excusing.overlaps)
        labels = [side.columns.get("labels", np.full(side.starts[-1], -1)) for side in sides]
        counted = sound[1] & ~crowd
        predicted = labels[0][confident], pred_iou[confident], in_crowd[confident]
        true = labels[1][counted], target_iou[counted]
        tally(host.xp, counts, rules, true, predicted)
        return np.where(counted, target_iou, np.nan)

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


def _host_records(workspace: Workspace[ArrayT], preds: Boxes[ArrayT], target: Boxes[ArrayT]) -> list[Rows[HostArray]]:
    (sides,) = on_host([(workspace, {"preds": kept(workspace.xp, preds), "target": kept(workspace.xp, target)})])
    return [as_records([without_padding(side)])[0] for side in sides.values()]


def _match_rules(options: BoxIoUOptions, workspace: Workspace[ArrayT], score_dtype: str) -> MatchRules[ArrayT]:
    return MatchRules(
        workspace.constant(np.array(options.iou_thresholds)),
        round_like(options.score_threshold, score_dtype),
        float(options.num_classes or MAX_BOX_LABEL),
        options.num_classes or 0,
        options.class_agnostic,
    )
