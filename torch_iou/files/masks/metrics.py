"""Counting arrays of pixels. Every call from the mask readers into the core's scorer and kernels is here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from ...core.reports import SegmentationReport
from ...core.segmentation import SegmentationOptions, SegmentationScorer
from ...core.workspace import array_workspace
from ...kernels.arrays import Integers
from ..options import option
from .encodings import Stored
from .mask import Pixels
from .runs import value_pairs

Margins: TypeAlias = Integers  # [3 * C + G]: a row as `ImageRules` describes it

_MOST_DENSE_CLASSES = 256  # with more, clearing and reading a whole matrix would outlast counting an image


class Cells(NamedTuple):
    """The filled cells of a confusion matrix. After the classes come the codes for ignored and for unknown."""

    true: Integers
    predicted: Integers
    counts: Integers

    @classmethod
    def of(cls, cells: Integers, counts: Pixels | None, side: int) -> Cells:
        """From flat positions in a square of that `side`, which may repeat."""
        if side * side <= 16 * len(cells):  # quicker than sorting them
            totals = np.bincount(cells, counts)
            return cls(*np.divmod(np.flatnonzero(totals), side), totals[totals > 0].astype(np.int64))
        filled, positions = np.unique(cells, return_inverse=True)
        return cls(*np.divmod(filled, side), np.bincount(positions, counts).astype(np.int64))


class Scoring:
    """The scorers for some options: files whose `nodata` is a further ignored value need one of their own."""

    def __init__(self, options: SegmentationOptions) -> None:
        self.options, self.workspace = options, array_workspace(options.backend)
        self._scorers: dict[tuple[int | None, int | None], SegmentationScorer] = {}
        self._reporter = SegmentationScorer(options)

    def _scorer(self, pred_void: int | None, target_void: int | None) -> SegmentationScorer:
        if (pred_void, target_void) not in self._scorers:
            labels = self.options.labels
            pred_map, target_map = (
                table and table | ({} if void is None else {void: None})
                for table, void in ((labels.pred_map, pred_void), (labels.target_map, target_void))
            )
            options = replace(self.options, pred_map=pred_map, target_map=target_map, per_image=False, empty="skip")
            self._scorers[pred_void, target_void] = SegmentationScorer(options)
        return self._scorers[pred_void, target_void]

    def count(self, preds: Stored, target: Stored, runs: Integers | None) -> tuple[Cells, Integers | None]:
        """One image, or its `runs` of these lengths, and its counts near edges if those are wanted.

        Without them, time and memory follow its pixels and not the square of the classes.
        """
        scorer, side = self._scorer(preds.void, target.void), self.options.num_classes + 2
        guessed, true = preds.values, target.values
        if guessed.shape == true.shape and guessed.flags.f_contiguous and true.flags.f_contiguous:
            guessed, true = guessed.T, true.T  # NIfTI's order
        are_labels = guessed.shape == true.shape
        if boundary := self.options.boundary:  # NIfTI gives an image a third axis
            if true.ndim == 3 and 1 in true.shape and guessed.shape[(axis := true.shape.index(1) - 3)] == 1:
                guessed, true = guessed.squeeze(axis), true.squeeze(axis)
            if true.ndim != 2:
                raise ValueError(f"{option('boundary')} is for images, not volumes.")
        by_runs = are_labels and (runs is not None or self.options.backend == "numpy")
        if boundary or (side - 2 <= _MOST_DENSE_CLASSES and not by_runs):
            counts = self.workspace.new_counts(scorer.parts.size)
            scorer.add(self.workspace, counts, guessed[None], true[None, None])
            matrix = scorer.parts.view(counts, "matrix").ravel()
            filled = np.flatnonzero(matrix)
            bands = scorer.parts.view(counts, "bands") if boundary else None
            return Cells(*np.divmod(filled, side), matrix[filled]), bands
        if not are_labels:
            guessed, true = scorer.codes(self.workspace, guessed, true)
        parts = []
        for *values, lengths in value_pairs(guessed.ravel(), true.ravel(), runs):
            columns, rows = scorer.codes(self.workspace, *values) if are_labels else values
            parts.append(Cells.of(rows.astype(np.int64) * side + columns.astype(np.int64), lengths, side))
        return parts[0] if len(parts) == 1 else self.added(parts), None

    def added(self, parts: Sequence[Cells]) -> Cells:
        side = self.options.num_classes + 2
        true, predicted, counts = (np.concatenate([np.empty(0, np.int64), *(p[k] for p in parts)]) for k in range(3))
        return Cells.of(true * side + predicted, counts, side)

    def unknown_pixels(self, cells: Cells) -> dict[str, int]:
        """On each side. A prediction is not judged where the target is ignored."""
        ignored = self.options.num_classes
        sides = {"target": cells.true > ignored, "pred": (cells.predicted > ignored) & (cells.true < ignored)}
        return {side: int(cells.counts[bad].sum()) for side, bad in sides.items() if bad.any()}

    def margins(self, cells: Cells) -> Margins:
        classes = self.options.num_classes
        counted = cells.counts * (cells.true < classes)
        sums = (
            (cells.true, counted * (cells.true == cells.predicted)),
            (cells.true, counted),
            (cells.predicted, counted),
        )
        by_class = [np.bincount(codes, amounts, classes)[:classes] for codes, amounts in sums]
        table, both = self._reporter.groups.table, np.maximum(cells.true, cells.predicted) < classes
        by_group = (table[:, cells.true[both]] & table[:, cells.predicted[both]]) @ cells.counts[both]
        return np.concatenate([*by_class, by_group]).astype(np.int64)

    def mean_iou(self, margins: Margins) -> float:
        return float(self._reporter.figures(self.workspace, margins).mean_iou)

    def classes_of(self, preds: Stored, target: Stored) -> tuple[Pixels, Pixels]:
        """The predicted and the true class of each target pixel, with -1 for none."""
        codes = self._scorer(preds.void, target.void).codes(self.workspace, preds.values, target.values)
        codes[codes >= self.options.num_classes] = -1
        return codes[0], codes[1]

    def report(
        self, matrix: Integers, rows: Integers, bands: Integers | None, names: tuple[str, ...]
    ) -> SegmentationReport:
        """`matrix` is the whole confusion matrix, and `rows` the margins of each image. The report keeps both."""
        pooled = self._reporter.figures(self.workspace, rows.sum(0))
        return self._reporter.report_of(self.workspace, matrix, pooled, rows, bands, names=names)
