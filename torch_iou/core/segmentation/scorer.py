"""Counting a batch of pixels, and reading the counts."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import cast

import numpy as np

from ...kernels import numpy_ops
from ...kernels.arrays import ArrayT, HostArray
from ...kernels.bad_values import BAD_PRED_LABEL, BAD_TARGET_LABEL
from ...kernels.pixel_spec import LabelTables, Lookup, PredictionRule
from ...kernels.portable.pixels import classify_pixels
from ..checks import as_list
from ..dtypes import shape_of
from ..messages import BadValues
from ..parts import BAD_VALUE_RANGES, Part, Parts, Snapshot
from ..reports.base import names_or_numbers
from ..reports.segmentation import BY_CLASS, OVERALL, PixelFigures, SegmentationReport
from ..scoring import NO_MARK, Scorer
from ..workspace import HostWorkspace, Workspace
from . import one_hot
from .inputs import is_image_list, single_images, view_batch, view_mask
from .messages import explain_unknown
from .options import SegmentationOptions


class SegmentationScorer(Scorer[SegmentationOptions, SegmentationReport]):
    by_class = BY_CLASS

    def __init__(self, options: SegmentationOptions) -> None:
        classes = options.num_classes
        self.names = names_or_numbers(as_list(options.class_names), range(classes))
        parts = Parts(bad_value_ranges=BAD_VALUE_RANGES, matrix=Part("add", (classes + 2, classes + 2)))
        super().__init__(options, parts, OVERALL, self.names)
        self._view_batch = lru_cache(256)(partial(view_batch, options))
        self._view_mask = lru_cache(256)(view_mask)
        self._mark = lru_cache(256)(partial(one_hot.mark, classes))
        if one_hot.is_watched(options):
            self.last_mark = one_hot.WITHOUT_CLASS_AXIS
        self._constants = cache(partial(_constants, options))

    def add(self, workspace: Workspace[ArrayT], counts: ArrayT, *batch: object) -> None:
        """`batch` is preds, target and perhaps a mask."""
        if not (is_image_list(batch[0]) or is_image_list(batch[1])):
            self._count(workspace, counts, *self._viewed(workspace, *batch))
            return
        images = [self._viewed(workspace, *image) for image in single_images(workspace, *batch)]
        own = counts if len(images) == 1 else workspace.new_counts(self.parts.size, lasting=False)
        for image in images:
            self._count(workspace, own, *image)
        if own is not counts:
            workspace.kernels.add_counts(counts, own, self.parts.maxed)

    def mark(self, *batch: object) -> int:
        if self.last_mark == NO_MARK:
            return NO_MARK
        preds, target = batch[0], batch[1]
        if (preds_shape := getattr(preds, "shape", None)) and (target_shape := getattr(target, "shape", None)):
            return self._mark(preds_shape, target_shape)
        if not (is_image_list(preds) or is_image_list(target)):
            return self._mark(shape_of(preds), shape_of(target))
        images = zip(cast(Sequence[object], preds), cast(Sequence[object], target), strict=True)
        return max(self._mark(*((1, *shape_of(side)) for side in image)) for image in images)

    def _viewed(
        self, workspace: Workspace[ArrayT], given_preds: object, given_target: object, given_mask: object = None
    ) -> tuple[ArrayT, ArrayT, ArrayT | None, PredictionRule]:
        preds, target, mask = workspace.convert(given_preds), workspace.convert(given_target), None
        preds_shape, target_shape, rule = self._view_batch(preds.shape, preds.dtype, target.shape, target.dtype)
        if given_mask is not None:
            mask = workspace.convert(given_mask)
            shape, is_bool = self._view_mask(mask.shape, mask.dtype, target.shape, target_shape)
            mask = (mask if is_bool else mask != 0).reshape(shape)
            if shape != target_shape:
                mask = workspace.xp.broadcast_to(mask, target_shape)
        if preds.shape != preds_shape:
            preds = preds.reshape(preds_shape)
        if target.shape != target_shape:
            target = target.reshape(target_shape)
        return preds, target, mask, rule

    def _count(
        self,
        workspace: Workspace[ArrayT],
        counts: ArrayT,
        preds: ArrayT,
        target: ArrayT,
        mask: ArrayT | None,
        rule: PredictionRule,
    ) -> None:
        if 0 not in target.shape:
            workspace.kernels.count_pixels(counts, preds, target, mask, self._constants(workspace)[0], rule)

    def merge_and_score(self, workspace: Workspace[ArrayT], counts: ArrayT, batch: ArrayT) -> ArrayT | None:
        shortcuts = workspace.shortcuts
        return shortcuts.merge_pixel_batch(counts, batch, self._constants(workspace)[1]) if shortcuts else None

    def figures(
        self, workspace: Workspace[ArrayT], right: ArrayT, support: ArrayT, predicted: ArrayT
    ) -> PixelFigures[ArrayT]:
        return PixelFigures(workspace.xp, right, support, predicted, self._constants(workspace)[1])

    def _pooled(self, workspace: Workspace[ArrayT], state: Snapshot[ArrayT]) -> PixelFigures[ArrayT]:
        rows = self.parts.view(state.counts, "matrix")[:-2]
        return self.figures(workspace, rows.diagonal(), workspace.xp.row_sums(rows), rows.sum(0)[:-2])

    def figure(self, workspace: Workspace[ArrayT], state: Snapshot[ArrayT], name: str) -> ArrayT:
        values: ArrayT = getattr(self._pooled(workspace, state), name)
        return values

    def describe(self, workspace: HostWorkspace, state: Snapshot[HostArray]) -> SegmentationReport:
        matrix = self.parts.view(state.counts, "matrix")
        return SegmentationReport.from_figures(self._pooled(workspace, state), matrix, self.names, copy=True)

    def check(self, state: Snapshot[HostArray]) -> None:
        counts = state.counts
        if not (counts[2 * BAD_TARGET_LABEL] or counts[2 * BAD_PRED_LABEL]):
            if counts[one_hot.WITH_CLASS_AXIS] and not counts[one_hot.WITHOUT_CLASS_AXIS]:
                one_hot.check_values(self.parts.view(counts, "matrix"))
            return
        matrix = self.parts.view(counts, "matrix")
        sides = (("target", BAD_TARGET_LABEL, matrix[-1]), ("preds", BAD_PRED_LABEL, matrix[:-2, -1]))
        found = [
            (side, BadValues.read(counts, fault, cells.sum())) for side, fault, cells in sides if counts[2 * fault]
        ]
        raise ValueError(" ".join(explain_unknown(self.options, *each) for each in found))

    def codes(self, workspace: HostWorkspace, preds: HostArray, target: HostArray) -> HostArray:
        """For one image, the predicted and the true code of each target pixel, as [2, *target.shape]."""
        viewed_preds, viewed_target, _, rule = self._viewed(workspace, preds[None], target[None, None])
        codes = classify_pixels(numpy_ops, viewed_preds, viewed_target, self._constants(workspace)[0], rule)
        return codes.reshape(2, *target.shape)


def _constants(options: SegmentationOptions, workspace: Workspace[ArrayT]) -> tuple[LabelTables[ArrayT], ArrayT]:
    """The label tables, and which classes are in the means."""
    preds, target = (Lookup(workspace.constant(side.table), *side[1:]) for side in options.labels.lookups())
    in_means = np.isin(np.arange(options.num_classes), as_list(options.exclude), invert=True)
    return LabelTables(preds, target, options.num_classes), workspace.constant(in_means)
