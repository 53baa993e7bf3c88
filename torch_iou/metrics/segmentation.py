"""`SegmentationMIoU` and `MultilabelIoU`."""

from __future__ import annotations

from typing import Self, cast

from numpy.typing import ArrayLike
from torch import Tensor

from ..core.presets import Encoding, preset_options
from ..core.public import public, takes
from ..core.reports import MultilabelReport, SegmentationReport
from ..core.scoring import ReportT
from ..core.segmentation import MultilabelOptions, MultilabelScorer, SegmentationOptions, SegmentationScorer
from .base import Metric


class PixelMetric(Metric[ArrayLike, ReportT]):
    def update(self, preds: ArrayLike, target: ArrayLike, mask: ArrayLike | None = None) -> None:
        """Add a batch, or lists of single images.

        `mask` is bool or uint8, not 0 where a pixel counts, and is broadcast to the target. Wrong shapes raise now; bad
        values raise from `compute` and `report`.
        """
        self._feed(False, preds, target, mask)

    def forward(self, preds: ArrayLike, target: ArrayLike, mask: ArrayLike | None = None) -> Tensor:
        """`update`, and return this batch's own headline on this rank: NaN if it holds bad values."""
        return cast(Tensor, self._feed(True, preds, target, mask))


@public()
class SegmentationMIoU(PixelMetric[SegmentationReport]):
    """Mean intersection over union of classes, with counts pooled over all pixels seen.

    A class that is in neither the targets nor the predictions is NaN, and stays out of the mean. `update` takes
    labels [B, ...] or scores [B, C, ...] against labels [B, ...].

    Args:
        num_classes: The classes are 0 to `num_classes - 1`.
        ignore_index: Target values, one or several, whose pixels are dropped. Predicting one is a miss.
        target_map: Stored target value to class, or to None to ignore it. It must list every value.
        pred_map: The same for predictions, or for the channels of scores.
        unknown: For values that are neither a class nor ignored: "error", or "ignore".
        exclude: Classes, by index or name, to leave out of the means. Their pixels still count.
        class_names: Names for the report.
        threshold: For two classes and one score a pixel: 0.5 for probabilities, 0 for logits.
        resize: How to scale predictions to the target's size: "bilinear" (scores; trilinear for volumes) or "nearest".
        align_corners: As in `F.interpolate`, for "bilinear".
        one_hot: True for [B, C, ...] targets; False for labels that look one-hot. By default those are refused.
        per_image: Whether to keep each image's counts, for `report().per_image`.
        empty: For a class that an image's target lacks: "skip" (nnU-Net), "skip_target" (MONAI) or "perfect" (Kaggle).
        groups: Names for sets of classes, which may overlap, for `report().groups`.
        boundary: The width of the band for boundary IoU: a share of the diagonal such as 0.02, or a number of pixels.
        headline: What `compute` returns: a key of the report's `to_dict`, or "iou", "dice", "precision" or "recall".
        backend: The kernels. "auto" is Triton on CUDA, Numba on the CPU, and torch elsewhere.
        sync: Whether `compute` and `report` sum over the ranks of `process_group`.

    >>> metric = SegmentationMIoU(2, ignore_index=255)
    >>> metric([0, 1, 1, 0], [0, 0, 1, 255])
    tensor(0.5000)
    """

    _options_type, _scorer_type = SegmentationOptions, SegmentationScorer

    @takes(SegmentationOptions)
    def __init__(self, options: SegmentationOptions) -> None:
        super().__init__(options)

    @classmethod
    def from_preset(
        cls, name: str, *, target_encoding: Encoding | None = None, pred_encoding: Encoding = "train", **options: object
    ) -> Self:
        """A metric with a data set's classes and ignored values.

        An encoding is "raw" (the ids in the data set's files) or "train" (0 to C - 1, as models predict).
        `target_encoding` is required where the two differ. Other options are passed on.
        """
        return cls(**preset_options(name, target_encoding, pred_encoding, options))


@public()
class MultilabelIoU(PixelMetric[MultilabelReport]):
    """The IoU of each channel on its own, for classes that may overlap, with counts pooled over all pixels seen.

    `update` takes scores, or 0 and 1, against 0 and 1, both [B, C, ...]. With one class, [B, ...] will do.

    Args:
        num_classes: The number of channels.
        threshold: Scores above it are predicted: 0.5 for probabilities, 0 for logits. Leave it out for 0 and 1.
        ignore_index: Target values, one or several, that drop a pixel from their channel.
        exclude: Channels, by index or name, to leave out of the means.
        class_names: Names for the report.
        resize: How to scale predictions to the target's size: "bilinear" (scores; trilinear for volumes) or "nearest".
        align_corners: As in `F.interpolate`, for "bilinear".
        per_image: Whether to keep each image's counts, for `report().per_image`.
        empty: For a class that an image's target lacks: "skip" (nnU-Net), "skip_target" (MONAI) or "perfect" (Kaggle).
        headline: What `compute` returns: a key of the report's `to_dict`, or "iou", "dice", "precision" or "recall".
        backend: The kernels. "auto" is Triton on CUDA, Numba on the CPU, and torch elsewhere.
        sync: Whether `compute` and `report` sum over the ranks of `process_group`.

    >>> MultilabelIoU(1, threshold=0)([[2.5, 0.1, -1.0]], [[1, 0, 0]])
    tensor(0.5000)
    """

    _options_type, _scorer_type = MultilabelOptions, MultilabelScorer

    @takes(MultilabelOptions)
    def __init__(self, options: MultilabelOptions) -> None:
        super().__init__(options)
