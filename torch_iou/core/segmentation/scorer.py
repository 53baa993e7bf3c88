"""Counting a batch of pixels, and reading the counts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import Generic, NamedTuple, cast

import numpy as np

from ...kernels import numpy_ops
from ...kernels.arrays import ArrayT, HostArray, Integers, Rows
from ...kernels.bad_values import BAD_PRED_LABEL, BAD_TARGET_LABEL
from ...kernels.pixel_spec import ImageRules, LabelTables, Lookup, PredictionRule
from ...kernels.portable.pixels import classify_pixels
from ..checks import as_list
from ..dtypes import shape_of
from ..messages import BadValues
from ..order import known_indices
from ..parts import BAD_VALUE_RANGES, Part, Parts, Snapshot
from ..reports.base import names_or_numbers
from ..reports.pixel_figures import ImageFigures, PixelFigures
from ..reports.segmentation import BY_CLASS, GROUP_MEANS, OVERALL, GroupScores, PerImageScores, SegmentationReport
from ..scoring import NO_MARK, Scorer
from ..workspace import HostWorkspace, Workspace
from . import by_image, one_hot
from .groups import GroupRules
from .inputs import is_image_list, single_images, view_batch, view_mask
from .messages import explain_unknown
from .options import SegmentationOptions


class Batch(NamedTuple, Generic[ArrayT]):
    """As the kernels take it."""

    preds: ArrayT
    target: ArrayT
    mask: ArrayT | None
    rule: PredictionRule


class _Constants(NamedTuple, Generic[ArrayT]):
    tables: LabelTables[ArrayT]
    in_means: ArrayT
    members: ArrayT  # [G, C], of the groups that are counted image by image
    possible: ArrayT  # [C + G]: whether any target can hold the class, or the group


class SegmentationScorer(Scorer[SegmentationOptions, SegmentationReport]):
    by_class = BY_CLASS
    scores_on_device = True

    def __init__(self, options: SegmentationOptions) -> None:
        classes = options.num_classes
        self.names = names_or_numbers(as_list(options.class_names), range(classes))
        self.groups = GroupRules(options.members, classes)
        parts = Parts(
            bad_value_ranges=BAD_VALUE_RANGES,
            matrix=Part("add", (classes + 2, classes + 2)),
            **({"bands": Part("add", (3 * classes,))} if options.boundary else {}),
            **(by_image.image_parts(3 * classes + len(options.members)) if options.per_image else {}),
        )
        image_means, image_vectors = by_image.MEANS * options.per_image, by_image.VECTORS * options.per_image
        overall, vectors = [*OVERALL, *image_means], dict.fromkeys(image_vectors, self.names)
        if options.boundary:
            overall, vectors = [*overall, "mean_boundary_iou"], vectors | {"boundary_iou": self.names}
        if options.members:
            overall += [f"groups/{name}" for name in (*GROUP_MEANS, *image_means)]
            vectors |= {f"groups/{name}": tuple(options.members) for name in (*BY_CLASS, *image_vectors)}
        super().__init__(options, parts, overall, self.names, vectors)
        self._by_image = options.per_image or bool(options.boundary)
        self._view_batch = lru_cache(256)(partial(view_batch, options))
        self._view_mask = lru_cache(256)(view_mask)
        self._mark = lru_cache(256)(partial(one_hot.mark, classes))
        if one_hot.is_watched(options) or one_hot.needs_background(options):
            self.last_mark = one_hot.WITHOUT_CLASS_AXIS
        self._constants = cache(partial(_constants, options, self.groups))

    def add(self, workspace: Workspace[ArrayT], counts: ArrayT, *batch: object) -> dict[str, Rows[ArrayT]] | None:
        """`batch` is preds, target and perhaps a mask."""
        if is_image_list(batch[0]) or is_image_list(batch[1]):
            parts = [self.viewed(workspace, *image) for image in single_images(workspace, *batch)]
        elif self._by_image:
            parts = [self.viewed(workspace, *batch)]
        else:
            self._count(workspace, counts, *self._viewed(workspace, *batch))
            return None
        own = counts if len(parts) == 1 else workspace.new_counts(self.parts.size, lasting=False)
        appended = None
        if self._by_image:
            rows = [self.count_images(workspace, own, part) for part in parts]
            appended = by_image.image_rows(workspace, rows) if self.options.per_image else None
        else:
            for part in parts:
                self._count(workspace, own, *part)
        if own is not counts:
            workspace.kernels.add_counts(counts, own, self.parts.maxed)
        return appended

    def mark(self, *batch: object) -> int:
        if self.last_mark == NO_MARK:
            return NO_MARK
        if self.options.one_hot:  # a mask declares which pixels are unlabelled
            is_masked = len(batch) > 2 and batch[2] is not None
            return one_hot.WITHOUT_CLASS_AXIS if is_masked else one_hot.WITH_CLASS_AXIS
        preds, target = batch[0], batch[1]
        if (preds_shape := getattr(preds, "shape", None)) and (target_shape := getattr(target, "shape", None)):
            return self._mark(preds_shape, target_shape)
        if not (is_image_list(preds) or is_image_list(target)):
            return self._mark(shape_of(preds), shape_of(target))
        images = zip(cast(Sequence[object], preds), cast(Sequence[object], target), strict=True)
        return max(self._mark(*((1, *shape_of(side)) for side in image)) for image in images)

    def viewed(self, workspace: Workspace[ArrayT], *batch: object) -> Batch[ArrayT]:
        return Batch(*self._viewed(workspace, *batch))

    def _viewed(
        self, workspace: Workspace[ArrayT], given_preds: object, given_target: object, given_mask: object = None
    ) -> tuple[ArrayT, ArrayT, ArrayT | None, PredictionRule]:
        preds, target, mask = workspace.convert(given_preds), workspace.convert(given_target), None
        if self.options.one_hot:
            preds, target = one_hot.as_labels(workspace, self.options, preds, target)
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
            workspace.kernels.count_pixels(counts, preds, target, mask, self._constants(workspace).tables, rule)

    def count_images(self, workspace: Workspace[ArrayT], counts: ArrayT, batch: Batch[ArrayT]) -> ArrayT:
        """Count a batch, and return a row for each image."""
        (preds, target, mask, rule), (tables, _, members, _) = batch, self._constants(workspace)
        if 0 in target.shape:
            return workspace.xp.zeros((target.shape[0], 3 * tables.num_classes + members.shape[0]), "int64", counts)
        width = self.options.boundary or 0
        if 0 < width < 1:
            width = max(1, round(width * math.sqrt(target.shape[1] ** 2 + target.shape[2] ** 2)))
        return workspace.kernels.count_images(
            counts, preds, target, mask, tables, rule, ImageRules(members, int(width))
        )

    def merge_and_score(self, workspace: Workspace[ArrayT], counts: ArrayT, batch: ArrayT) -> ArrayT | None:
        shortcuts = workspace.shortcuts
        return shortcuts.merge_pixel_batch(counts, batch, self._constants(workspace).in_means) if shortcuts else None

    def figures(self, workspace: Workspace[ArrayT], rows: ArrayT) -> PixelFigures[ArrayT]:
        """From one row or many, as `count_images` gives them."""
        counts = by_image.class_counts(workspace, rows, len(self.names))
        return PixelFigures(workspace.xp, *counts, self._constants(workspace).in_means)

    def _pooled(self, workspace: Workspace[ArrayT], matrix: ArrayT) -> PixelFigures[ArrayT]:
        rows, xp = matrix[:-2], workspace.xp
        return PixelFigures(
            xp, rows.diagonal(), xp.row_sums(rows), rows.sum(0)[:-2], self._constants(workspace).in_means
        )

    def _of_images(self, workspace: Workspace[ArrayT], rows: ArrayT, grouped: bool) -> ImageFigures[ArrayT]:
        figures, labelled = self.figures(workspace, rows), None
        if self.options.empty == "perfect":
            possible, classes = self._constants(workspace).possible, len(self.names)
            labelled = (figures.support.sum(1) > 0)[:, None] & (possible[classes:] if grouped else possible[:classes])
        if grouped:
            figures = self.groups.figures(
                figures, workspace.xp.as_int64(workspace.xp.contiguous(rows[:, 3 * len(self.names) :]))
            )
        return ImageFigures(figures, self.options.empty, labelled)

    def figure(self, workspace: Workspace[ArrayT], state: Snapshot[ArrayT], name: str) -> ArrayT:
        scope, _, figure = name.rpartition("/")
        source: PixelFigures[ArrayT] | ImageFigures[ArrayT]
        if scope.endswith("per_image"):
            rows = workspace.convert(state.rows["images"].columns["counts"])
            source = self._of_images(workspace, rows, scope.startswith("groups"))
        elif "boundary" in figure:
            source = self.figures(workspace, self.parts.view(state.counts, "bands"))
            figure = name.replace("boundary_", "")
        else:
            matrix = self.parts.view(state.counts, "matrix")
            source = self._pooled(workspace, matrix)
            if scope:
                source = self.groups.figures(source, self.groups.right(workspace.xp, matrix))
        values: ArrayT = getattr(source, figure)
        return values

    def describe(self, workspace: HostWorkspace, state: Snapshot[HostArray]) -> SegmentationReport:
        matrix = self.parts.view(state.counts, "matrix")
        rows = state.rows["images"].columns["counts"] if self.options.per_image else None
        bands = self.parts.view(state.counts, "bands") if self.options.boundary else None
        return self.report_of(
            workspace, matrix.copy(), self._pooled(workspace, matrix), rows, bands, known_indices(state)
        )

    def report_of(
        self,
        workspace: HostWorkspace,
        matrix: Integers,
        pooled: PixelFigures[HostArray],
        rows: HostArray | None,
        bands: Integers | None,
        indices: Integers | None = None,
        names: tuple[str, ...] | None = None,
    ) -> SegmentationReport:
        """The report keeps `matrix`, which has rows and columns for "ignored" and "unknown"."""

        def per_image(grouped: bool) -> PerImageScores | None:
            if rows is None:
                return None
            return PerImageScores.from_figures(self._of_images(workspace, rows, grouped), indices, names)

        groups, near_edges = None, None if bands is None else self.figures(workspace, bands)
        if members := self.options.members:
            figures = self.groups.figures(pooled, self.groups.right(numpy_ops, matrix))
            groups = GroupScores.from_figures(figures, members, per_image(True))
        return SegmentationReport.from_figures(
            pooled,
            unassigned=matrix[:-2, -2].copy(),
            confusion=matrix[:-2, :-2],
            ignored_pixels=int(matrix[-2].sum()),
            class_names=self.names,
            per_image=per_image(False),
            groups=groups,
            boundary_iou=near_edges and near_edges.iou,
            mean_boundary_iou=near_edges and near_edges.mean_iou.item(),
            _band_width=self.options.boundary,
        )

    def check(self, state: Snapshot[HostArray]) -> None:
        counts, matrix = state.counts, self.parts.view(state.counts, "matrix")
        if found := bad_sides(counts, matrix):
            raise ValueError(" ".join(explain_unknown(self.options, *each) for each in found))
        if counts[one_hot.WITH_CLASS_AXIS] and not counts[one_hot.WITHOUT_CLASS_AXIS]:
            (one_hot.check_background if self.options.one_hot else one_hot.check_values)(matrix)

    def codes(self, workspace: HostWorkspace, preds: HostArray, target: HostArray) -> HostArray:
        """For one image, the predicted and the true code of each target pixel, as [2, *target.shape]."""
        viewed_preds, viewed_target, _, rule = self._viewed(workspace, preds[None], target[None, None])
        codes = classify_pixels(numpy_ops, viewed_preds, viewed_target, self._constants(workspace).tables, rule)
        return codes.reshape(2, *target.shape)


def bad_sides(counts: HostArray, matrix: HostArray) -> list[tuple[str, BadValues]]:
    if not (counts[2 * BAD_TARGET_LABEL] or counts[2 * BAD_PRED_LABEL]):
        return []
    sides = (("target", BAD_TARGET_LABEL, matrix[-1]), ("preds", BAD_PRED_LABEL, matrix[:-2, -1]))
    return [(side, BadValues.read(counts, fault, cells.sum())) for side, fault, cells in sides if counts[2 * fault]]


def _constants(options: SegmentationOptions, groups: GroupRules, workspace: Workspace[ArrayT]) -> _Constants[ArrayT]:
    labels = one_hot.label_rules(options.labels) if options.one_hot else options.labels
    lookups = labels.lookups()
    preds, target = (Lookup(workspace.constant(side.table), *side[1:]) for side in lookups)
    in_means = workspace.constant(options.in_means())
    is_grouped = options.per_image and options.members
    members = (
        workspace.constant(groups.table) if is_grouped else workspace.xp.zeros((0, len(in_means)), "bool", in_means)
    )
    held = np.isin(np.arange(options.num_classes), lookups[1].table)
    possible = workspace.constant(np.concatenate([held, (groups.table & held).any(1)]))
    return _Constants(LabelTables(preds, target, options.num_classes), in_means, members, possible)
