"""`BoxIoU` and `BoxMAP`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import torch
from torch import Tensor

from ..core.backends import BackendName, choose_backend
from ..core.box_iou import BoxIoUScorer
from ..core.box_map import BoxMAPScorer
from ..core.box_records import Records, interleave_records
from ..core.reports import BoxIoUReport, BoxMAPReport
from ..kernels.layout import Array
from . import recording
from .base import Metric, scalar
from .counting import CountingMetric
from .placement import CPU, place

BoxFormat: TypeAlias = Literal["xyxy", "xywh", "cxcywh"]


class BoxIoU(CountingMetric[BoxIoUReport]):
    """The mean over target boxes of the IoU with their match, a miss counting 0.

    Extra predictions lower the report's `precision`, not this number. `update` takes two lists with a dict for each
    image (`boxes`, `labels`, and optional `scores` or `iscrowd`), two dicts of padded [B, N, ...] tensors with label -1
    as padding, or two [..., 4] tensors whose rows are paired already. Matching is one to one within an image and a
    class, highest IoU first.

    Args:
        num_classes: Gives figures by class, and has labels checked. So does `class_names`.
        box_format: One format, or a (preds, target) pair. Required, unless the boxes are `BoundingBoxes`.
        iou_thresholds: The overlaps at which precision, recall and F1 are given.
        score_threshold: Predictions that score less are left out.
        class_agnostic: Whether boxes of different classes may match.
        backend: The kernels. "auto" is Triton on CUDA, Numba on the CPU, and torch elsewhere.
        sync: Whether `compute` and `report` sum over the ranks of `process_group`.

    >>> BoxIoU(box_format="xyxy")([[0, 0, 4, 2]], [[0, 0, 4, 4]])
    tensor(0.5000)
    """

    def __init__(
        self,
        num_classes: int | None = None,
        *,
        box_format: BoxFormat | tuple[BoxFormat, BoxFormat] | None = None,
        class_names: Sequence[str] | Mapping[int, str] | None = None,
        iou_thresholds: Sequence[float] = (0.5, 0.75),
        score_threshold: float = 0.25,
        class_agnostic: bool = False,
        backend: BackendName = "auto",
        sync: bool = True,
        process_group: Any = None,
    ) -> None:
        scorer = BoxIoUScorer(
            num_classes,
            box_format=box_format,
            class_names=class_names,
            iou_thresholds=iou_thresholds,
            score_threshold=score_threshold,
            class_agnostic=class_agnostic,
        )
        super().__init__(scorer, backend, sync, process_group)


class BoxMAP(Metric[BoxMAPReport]):
    """COCO's box AP. It keeps a record for each box, so its state grows.

    `update` takes images as `BoxIoU` does, in pixels and with every score. Targets may carry `area`. Equal scores are
    taken in the order that they arrived.

    Args:
        num_classes: Has labels checked, as does `class_names`. Without them, the classes are the labels seen.
        box_format: One format, or a (preds, target) pair. Required, unless the boxes are `BoundingBoxes`.
        iou_thresholds: By default 0.5 to 0.95, in steps of 0.05.
        max_detections: Three rising caps on the detections of a class in an image. AP uses the last.
        backend: Matching runs on the host: in numpy for "numpy" and "torch", otherwise in Numba.
        sync: Whether `compute` and `report` cover the ranks of `process_group`.
    """

    _scorer: BoxMAPScorer

    def __init__(
        self,
        num_classes: int | None = None,
        *,
        box_format: BoxFormat | tuple[BoxFormat, BoxFormat] | None = None,
        class_names: Sequence[str] | Mapping[int, str] | None = None,
        iou_thresholds: Sequence[float] | None = None,
        max_detections: Sequence[int] = (1, 10, 100),
        backend: BackendName = "auto",
        sync: bool = True,
        process_group: Any = None,
    ) -> None:
        scorer = BoxMAPScorer(
            num_classes,
            box_format=box_format,
            class_names=class_names,
            iou_thresholds=iou_thresholds,
            max_detections=max_detections,
        )
        super().__init__(scorer, backend, sync, process_group)
        self._log = recording.RecordLog()

    def reset(self) -> None:
        self._log.batches.clear()

    def report(self) -> BoxMAPReport:
        records = self._log.joined()
        if self._ranks.size > 1:
            messages = self._ranks.gather(self._scorer, recording.to_message(records), self._device)
            records = interleave_records([recording.from_message(message) for message in messages])
        return self._evaluate(records)

    def _evaluate(self, records: Records) -> BoxMAPReport:
        name = {"torch": "numpy", "triton": "auto"}.get(self.backend, self.backend)
        return self._scorer.report(records, choose_backend(name, "cpu"))

    def _add(self, scored: bool, device: torch.device, *batch: Any) -> Tensor | None:
        _, arrays = place("numpy" if device == CPU else "torch", device)
        records = self._scorer.record(arrays, *batch)
        self._log.batches.append(records)
        if not scored:
            return None
        (records,) = recording.on_host([records])
        try:
            self._scorer.check(records)
        except ValueError:  # raising here, on one rank, would leave the others waiting
            return scalar(math.nan, device)
        return scalar(self._evaluate(records).mean_ap, device)

    def _headline(self) -> float:
        return self.report().mean_ap

    def _export(self) -> dict[str, Array]:
        return recording.to_arrays(self._log.joined())

    def _is_state(self, arrays: dict[str, Array]) -> bool:
        return recording.are_records(arrays)

    def _absorb(self, arrays: dict[str, Array]) -> None:
        self._log.batches.append(recording.from_arrays(arrays))
