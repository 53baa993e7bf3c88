"""Counting arrays of pixels. Every call from the mask readers into the core's scorer and kernels is here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import HOST
from ...core.backends import HOST_BACKENDS, choose_backend
from ...core.labels import Destinations
from ...core.options import one_of
from ...core.reports import SegmentationReport, divide, mean_of_defined
from ...core.reports.base import Integers
from ...core.segmentation import SegmentationScorer
from ...kernels import numpy_ops
from ...kernels.layout import EXTREMES, LabelTables
from ...kernels.portable.pixels import classify_pixels
from .encodings import Stored
from .mask import Pixels
from .runs import value_pairs

Margins: TypeAlias = Integers  # [3, C]: each class's pixels that are right, that are its own, and that are given to it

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


@dataclass(frozen=True)
class Scoring:
    """The options of `score_masks` that are about the figures."""

    class_names: Sequence[str]
    exclude: Sequence[int | str]
    unknown: str
    resize: str | None
    backend: str
    pred_map: Destinations | None = None
    target_map: Destinations | None = None
    ignored: Sequence[int] = ()
    _scorers: dict[tuple[int | None, int | None], tuple[SegmentationScorer, LabelTables]] = field(
        default_factory=dict, init=False
    )

    def check(self) -> None:
        one_of("backend", self.backend, HOST_BACKENDS)
        self._scorer()

    def _scorer(self, *voids: int | None) -> tuple[SegmentationScorer, LabelTables]:
        """For files that ignore one further value on each side."""
        key = (voids[0], voids[1]) if voids else (None, None)
        if key not in self._scorers:
            pred_map, target_map = (
                table and table | ({} if void is None else {void: None})
                for table, void in zip((self.pred_map, self.target_map), key, strict=True)
            )
            scorer = SegmentationScorer(
                len(self.class_names),
                ignore_index=self.ignored,
                pred_map=pred_map,
                target_map=target_map,
                unknown=self.unknown,
                exclude=self.exclude,
                class_names=self.class_names,
                resize=self.resize,
            )
            self._scorers[key] = scorer, scorer.labels.tables()
        return self._scorers[key]

    def count(self, preds: Stored, target: Stored) -> Cells:
        """One image, in time and memory that follow its pixels and not the square of the classes."""
        (scorer, tables), side = self._scorer(preds.void, target.void), len(self.class_names) + 2
        guessed, true = preds.values, target.values
        if guessed.shape == true.shape and guessed.flags.f_contiguous and true.flags.f_contiguous:
            guessed, true = guessed.T, true.T  # NIfTI's order
        are_labels = guessed.shape == true.shape
        if side - 2 <= _MOST_DENSE_CLASSES and not (are_labels and self.backend == "numpy"):
            counts = np.zeros(scorer.size, np.int64)
            scorer.add(counts, choose_backend(self.backend, "cpu"), HOST, guessed[None], true[None, None])
            filled = np.flatnonzero(counts[EXTREMES:])
            return Cells(*np.divmod(filled, side), counts[EXTREMES + filled])
        if not are_labels:
            guessed, true = _codes(scorer, tables, guessed, true)
        parts = []
        for *values, lengths in value_pairs(guessed.ravel(), true.ravel()):
            columns, rows = _codes(scorer, tables, *values) if are_labels else values
            parts.append(Cells.of(rows.astype(np.int64) * side + columns.astype(np.int64), lengths, side))
        return parts[0] if len(parts) == 1 else self.added(parts)

    def added(self, parts: Sequence[Cells]) -> Cells:
        side = len(self.class_names) + 2
        true, predicted, counts = (np.concatenate([np.empty(0, np.int64), *(p[k] for p in parts)]) for k in range(3))
        return Cells.of(true * side + predicted, counts, side)

    def unknown_pixels(self, cells: Cells) -> dict[str, int]:
        """On each side. A prediction is not judged where the target is ignored."""
        ignored = len(self.class_names)
        sides = {"target": cells.true > ignored, "pred": (cells.predicted > ignored) & (cells.true < ignored)}
        return {side: int(cells.counts[bad].sum()) for side, bad in sides.items() if bad.any()}

    def margins(self, cells: Cells) -> Margins:
        classes = len(self.class_names)
        counted = cells.counts * (cells.true < classes)
        sums = (
            (cells.true, counted * (cells.true == cells.predicted)),
            (cells.true, counted),
            (cells.predicted, counted),
        )
        return np.array([np.bincount(codes, amounts, classes)[:classes] for codes, amounts in sums], np.int64)

    def figures(self, margins: Margins) -> tuple[float, float]:
        """The mean IoU and the pixel accuracy."""
        right, support, predicted = margins
        iou = divide(numpy_ops, right, support + predicted - right)
        iou[list(self._scorer()[0].excluded)] = np.nan
        return float(mean_of_defined(numpy_ops, iou)), float(divide(numpy_ops, right.sum(), support.sum()))

    def classes_of(self, preds: Stored, target: Stored) -> tuple[Pixels, Pixels]:
        """The predicted and the true class of each target pixel, with -1 for none."""
        codes = _codes(*self._scorer(preds.void, target.void), preds.values, target.values)
        codes[codes >= len(self.class_names)] = -1
        return codes[0], codes[1]

    def report(self, matrix: Integers, margins: Margins) -> SegmentationReport:
        """`matrix` is the whole confusion matrix, which the report keeps."""
        scorer = self._scorer()[0]
        return SegmentationReport.from_counts(
            *margins,
            confusion=matrix[:-2, :-2],
            unassigned=matrix[:-2, -2].copy(),
            ignored_pixels=int(matrix[-2].sum()),
            class_names=scorer.class_names,
            in_means=np.isin(np.arange(scorer.num_classes), scorer.excluded, invert=True),
        )


def _codes(scorer: SegmentationScorer, tables: LabelTables, preds: Pixels, target: Pixels) -> NDArray[np.int16]:
    """[2, *target.shape]: the predicted and the true code of each pixel."""
    guessed, true, _, reading = scorer._prepare(HOST, preds[None], target[None, None], None)
    return np.reshape(classify_pixels(numpy_ops, guessed, true, tables, reading), (2, *target.shape))
