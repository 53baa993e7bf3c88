"""Segmentation with the `Trainer` of transformers, and a step for its fine-tuned detectors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from .core.reports import PixelReport
from .core.reports.segmentation import checked_by_class
from .loop.steps import DefaultStep
from .metrics.distributed import is_distributed
from .metrics.segmentation import MultilabelIoU, SegmentationMIoU

__all__ = ["compute_metrics", "padded_detr_step"]

_PADDING = -100


def padded_detr_step(model: object, batch: object) -> tuple[object, object]:
    """The `step` of `validate` for a DETR that was tuned on boxes relative to the padded image."""
    return DefaultStep(detr_padded=True)(model, batch)


class compute_metrics:
    """`Trainer(compute_metrics=compute_metrics(metric))`, with or without `batch_eval_metrics`.

    It scores with the options of `metric`, and leaves its state alone. Labels of -100 are ignored, and logits of
    another size are upsampled bilinearly unless `metric` says otherwise. `by_class` is that of `to_dict`.

    Attributes:
        report: The latest evaluation's.
    """

    _by_class: Iterable[str] = ("iou",)  # for pickles that are older than the option
    _may_be_padding = False  # likewise

    def __init__(self, metric: SegmentationMIoU | MultilabelIoU, *, by_class: str | Iterable[str] = "iou") -> None:
        if not isinstance(metric, SegmentationMIoU | MultilabelIoU):
            raise ValueError(
                "compute_metrics takes a SegmentationMIoU or MultilabelIoU. "
                "Trainer's gather damages boxes: use validate."
            )
        options = metric.options
        self._may_be_padding = _PADDING not in options["ignore_index"]
        options |= {"ignore_index": [*options["ignore_index"], _PADDING], "resize": options["resize"] or "bilinear"}
        kind = MultilabelIoU if isinstance(metric, MultilabelIoU) else SegmentationMIoU
        self._metric = kind(**options, backend=metric.backend, sync=False)  # Trainer has gathered already
        self._by_class = checked_by_class(by_class)
        self.report: PixelReport | None = None

    def __call__(self, evaluation: Any, compute_result: bool = True) -> dict[str, float]:
        sides = evaluation[0], evaluation[1]
        # With eval_do_concat_batches=False, both sides are lists of batches. Several labels come as a tuple.
        batches = zip(*sides, strict=True) if isinstance(sides[1], list) else [sides]
        try:
            for batch in batches:
                logits, labels = (part[0] if isinstance(part, tuple | list) else part for part in batch)
                if self._may_be_padding and (isinstance(sides[1], np.ndarray) or is_distributed()):
                    _refuse_padded_rows(logits, labels)
                self._metric.update(logits, labels)
            if not compute_result:
                return {}
            self.report = self._metric.report()
        except BaseException:
            self._metric.reset()
            raise
        self._metric.reset()
        return self.report.to_dict(by_class=self._by_class)


def _refuse_padded_rows(logits: Any, labels: Any) -> None:
    """When it joins batches or ranks, `Trainer` pads labels to the tallest. Logits would be stretched over that."""
    if labels.ndim != 3 or not labels.shape[1] or logits.shape[-2:] == labels.shape[1:]:
        return
    is_short = (labels[:, -1] == _PADDING).all(1)
    if is_short.any() and not is_short.all():
        raise ValueError(
            "Some labels end in rows of -100, as Trainer pads those of different heights, so the logits cannot be "
            "scaled to them. Pass batch_eval_metrics=True on one process, or use torch_iou.validate. If those rows are "
            "part of the images that the model got, give the metric ignore_index=-100."
        )
