"""`BoxIoU`, `BoxMAP` and `MaskMAP`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeAlias, cast

from numpy.typing import ArrayLike

from ..core.detection import BoxIoUOptions, BoxIoUScorer, BoxMAPOptions, BoxMAPScorer, MaskMAPOptions, MaskMAPScorer
from ..core.detection.average_precision import APScorer
from ..core.public import public, takes
from ..core.reports import BoxDiagnosis, BoxIoUReport, BoxMAPReport
from .base import Metric
from .workspaces import host_workspace

# A dict or another library's object for each image, or one dict that is padded.
Images: TypeAlias = Sequence[object] | Mapping[str, object]


@public()
class BoxIoU(Metric[Images | ArrayLike, BoxIoUReport]):
    """The mean over target boxes of the IoU with their match, a miss counting 0.

    Extra predictions lower the report's `precision`, not this number. `update` takes two lists with a dict for each
    image (`boxes`, `labels`, and optional `scores` or `iscrowd`), two dicts of padded [B, N, ...] tensors with label -1
    as padding, or two [..., 4] tensors whose rows are paired already. Matching is one to one within an image and a
    class, highest IoU first. An image may also be Ultralytics' `Results` or `Boxes`, or supervision's `Detections`.

    Args:
        num_classes: Gives figures by class, and has labels checked. So does `class_names`.
        box_format: One format, upright or rotated, or a (preds, target) pair. `BoundingBoxes` bring their own.
        iou_thresholds: The overlaps at which precision, recall and F1 are given.
        score_threshold: Predictions that score less are left out.
        class_agnostic: Whether boxes of different classes may match.
        headline: What `compute` returns: a key of the report's `to_dict`, or "iou" for each class.
        backend: The kernels. "auto" is Triton on CUDA, Numba on the CPU, and torch elsewhere.
        sync: Whether `compute` and `report` sum over the ranks of `process_group`.

    >>> BoxIoU(box_format="xyxy")([[0, 0, 4, 2]], [[0, 0, 4, 4]])
    tensor(0.5000)
    """

    _options_type, _scorer_type = BoxIoUOptions, BoxIoUScorer

    @takes(BoxIoUOptions)
    def __init__(self, options: BoxIoUOptions) -> None:
        super().__init__(options)


class APMetric(Metric[Images, BoxMAPReport]):
    def diagnose(self, score_threshold: float = 0.25, iou_threshold: float = 0.5) -> BoxDiagnosis:
        """What went wrong among the predictions that reach a score. With `sync`, every rank must call it."""
        scorer = cast("APScorer[BoxMAPOptions]", self._scorer)
        return scorer.diagnose(host_workspace(self.backend), self._all_ranks(), score_threshold, iou_threshold)


@public()
class BoxMAP(APMetric):
    """Box AP, by COCO's rules, PASCAL VOC's or DOTA's. It keeps a record for each box, so its state grows.

    `update` takes images as `BoxIoU` does, in pixels and with every score. Targets may carry `area` and
    `difficult`. Equal scores are taken in the order that they arrived.

    Args:
        num_classes: Has labels checked, as does `class_names`. Without them, the classes are the labels seen.
        box_format: One format, upright or rotated, or a (preds, target) pair. `BoundingBoxes` bring their own.
        iou_thresholds: By default the protocol's: for COCO, 0.5 to 0.95 in steps of 0.05; for the others, 0.5.
        max_detections: Three rising caps on the detections of a class in an image. AP uses the last. One cap, such
            as 300, stands for (1, 10, 300). By default (1, 10, 100); the others have none.
        protocol: "coco", "voc07" (11 recall points), "voc12" (the whole curve) or "dota" ("voc07" with no pixel added
            to a box). All but COCO ignore `difficult` targets.
        headline: What `compute` returns: a key of the report's `to_dict`, or "ap" or "best_f1" for each class.
        backend: Matching runs on the host: in numpy for "numpy" and "torch", otherwise in Numba.
        sync: Whether `compute` and `report` cover the ranks of `process_group`.
    """

    _options_type, _scorer_type = BoxMAPOptions, BoxMAPScorer

    @takes(BoxMAPOptions)
    def __init__(self, options: BoxMAPOptions) -> None:
        super().__init__(options)


@public()
class MaskMAP(APMetric):
    """Mask AP, by COCO's rules. It keeps each mask's area and overlaps, and never a mask.

    `update` takes two lists with a dict for each image: `masks`, `labels`, `scores` for predictions, and optionally
    `area`, and `iscrowd` for targets. `masks` is [N, H, W] or [N, 1, H, W], or a list of COCO's RLEs and polygons.
    An image may also be a result of transformers' `post_process_instance_segmentation`, Ultralytics' `Results`, or
    supervision's `Detections`.

    Args:
        num_classes: Has labels checked, as does `class_names`. Without them, the classes are the labels seen.
        iou_thresholds: By default 0.5 to 0.95, in steps of 0.05.
        max_detections: Three rising caps on the detections of a class in an image, or only the last.
        threshold: Float predictions are inside their mask above it: 0.5 for probabilities, and 0 for logits.
        headline: What `compute` returns: a key of the report's `to_dict`, or "ap" or "best_f1" for each class.
        backend: The kernels that compare masks. "auto" is Triton on CUDA, Numba on the CPU, and torch elsewhere.
        sync: Whether `compute` and `report` cover the ranks of `process_group`.

    >>> import torch
    >>> masks = torch.ones(1, 4, 4, dtype=torch.bool)
    >>> MaskMAP()([{"masks": masks.triu(-1), "labels": [0], "scores": [0.9]}], [{"masks": masks, "labels": [0]}])
    tensor(0.7000)
    """

    _options_type, _scorer_type = MaskMAPOptions, MaskMAPScorer

    @takes(MaskMAPOptions)
    def __init__(self, options: MaskMAPOptions) -> None:
        super().__init__(options)
