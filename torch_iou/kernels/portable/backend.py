"""The numpy and torch backends."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic

from .. import numpy_ops
from ..api import ArrayOps, HostKernels
from ..arrays import ArrayT, HostArray
from ..box_spec import Boxes, MatchRules, OverlapRequest
from ..pixel_spec import ImageRules, LabelTables, PredictionRule
from ..shape_spec import RotatedRequest
from . import masks, matching, merging, overlaps, pairs, pixels, rle, rotated, sweep
from .images import count_images
from .one_hot import hot_channels
from .resampling import resampled_ap


class PortableKernels(Generic[ArrayT]):
    def __init__(self, xp: ArrayOps[ArrayT]) -> None:
        self._xp: ArrayOps[ArrayT] = xp

    @contextmanager
    def _writing(self, counts: ArrayT) -> Iterator[ArrayT]:
        with numpy_ops.quietly(), merging.all_or_nothing(self._xp, merging.first_copy(counts)) as batch:
            yield batch

    def count_pixels(
        self,
        counts: ArrayT,
        preds: ArrayT,
        target: ArrayT,
        mask: ArrayT | None,
        tables: LabelTables[ArrayT],
        rule: PredictionRule,
    ) -> None:
        with self._writing(counts) as batch:
            pixels.count_pixels(self._xp, batch, preds, target, mask, tables, rule)

    def count_images(
        self,
        counts: ArrayT,
        preds: ArrayT,
        target: ArrayT,
        mask: ArrayT | None,
        tables: LabelTables[ArrayT],
        rule: PredictionRule,
        images: ImageRules[ArrayT],
    ) -> ArrayT:
        with self._writing(counts) as batch:
            return count_images(self._xp, batch, preds, target, mask, tables, rule, images)

    def hot_channels(self, values: ArrayT, ignored: tuple[int, ...]) -> ArrayT:
        return hot_channels(self._xp, values, ignored)

    def box_overlaps(self, boxes1: ArrayT, boxes2: ArrayT, request: OverlapRequest) -> ArrayT:
        with numpy_ops.quietly():
            return overlaps.box_overlaps(self._xp, boxes1, boxes2, request)

    def rotated_overlaps(self, boxes1: ArrayT, boxes2: ArrayT, request: RotatedRequest) -> ArrayT:
        with numpy_ops.quietly():
            return rotated.rotated_overlaps(self._xp, boxes1, boxes2, request)

    def mask_overlaps(
        self, masks1: ArrayT, masks2: ArrayT, threshold: float | None, aligned: bool
    ) -> tuple[ArrayT, ArrayT, ArrayT]:
        return masks.mask_overlaps(self._xp, masks1, masks2, threshold, aligned)

    def match_boxes(
        self, counts: ArrayT, preds: Boxes[ArrayT], target: Boxes[ArrayT], rules: MatchRules[ArrayT]
    ) -> None:
        with self._writing(counts) as batch:
            matching.match_boxes(self._xp, batch, preds, target, rules)

    def match_aligned(
        self, counts: ArrayT, preds: ArrayT, target: ArrayT, formats: tuple[int, int], rules: MatchRules[ArrayT]
    ) -> None:
        with self._writing(counts) as batch:
            matching.match_aligned(self._xp, batch, preds, target, formats, rules)

    def add_counts(self, counts: ArrayT, batch: ArrayT, maxed: int) -> None:
        merging.add_counts(self._xp, merging.first_copy(counts), merging.fold_copies(self._xp, batch, maxed), maxed)


class _NumpyKernels(PortableKernels[HostArray]):
    unwrap_rles = staticmethod(rle.unwrap_rles)
    decode_rles, draw_polygons = staticmethod(rle.decode_rles), staticmethod(rle.draw_polygons)
    run_overlaps, paint_runs = staticmethod(rle.run_overlaps), staticmethod(rle.paint_runs)
    sweep_detections = staticmethod(sweep.sweep_detections)
    resampled_ap = staticmethod(resampled_ap)
    box_pairs, take_in_turn = staticmethod(pairs.box_pairs), staticmethod(pairs.take_in_turn)


NUMPY_KERNELS: HostKernels = _NumpyKernels(numpy_ops)
