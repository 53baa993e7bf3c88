"""What to write here in place of each argument of torchmetrics."""

from __future__ import annotations

from collections.abc import Iterable

_BY_CLASS = "Leave it out: report() has every class, and headline='iou' (for BoxMAP, 'ap') makes compute() a vector."
_NO_EFFECT = "Leave it out: it has no counterpart, and changes no result."

ADVICE = {
    "average": (
        "Leave it out for 'macro'. For 'none' pass headline='iou' (for BoxMAP, 'ap'), and for 'weighted' "
        "headline='frequency_weighted_iou'. For 'micro', pixel IoU is a / (2 - a) with a the 'pixel_accuracy', "
        "and AP is that of boxes which all have the label 0."
    ),
    "task": (
        "Leave it out for 'multiclass'. For 'binary' write SegmentationMIoU(2, exclude=0), with threshold=0.5 for "
        "probabilities or threshold=0 for logits. For 'multilabel' use MultilabelIoU."
    ),
    "num_labels": "Pass it as num_classes, to MultilabelIoU.",
    "include_background": "For False, pass exclude=0.",
    "input_format": "Leave it out for 'index'. For 'one-hot', pass one_hot=True.",
    "per_class": _BY_CLASS,
    "class_metrics": _BY_CLASS,
    "extended_summary": "Leave it out: report() has precision and recall.",
    "iou_type": "Leave it out: BoxMAP is for 'bbox', and MaskMAP for 'segm'.",
    "max_detection_thresholds": "Pass max_detections.",
    "rec_thresholds": "Leave it out: recall is read at COCO's 101 points.",
    "iou_threshold": "Pass iou_thresholds; the report's matched_iou is over the pairs that reach the first.",
    "respect_labels": "For False, pass class_agnostic=True to BoxIoU.",
    "zero_division": "Leave it out: an undefined figure is NaN, and stays out of the means.",
    "validate_args": "Leave it out: values are always checked, at no cost.",
    "sync_on_compute": "Pass sync.",
    "dist_sync_on_step": "Leave it out: a call scores this rank's batch, and compute() covers all ranks.",
    "dist_sync_fn": "Leave it out, and pass process_group to choose the ranks.",
    "compute_on_cpu": _NO_EFFECT,
    "compute_with_cache": _NO_EFFECT,
}


def refuse_torchmetrics_arguments(metric: str, keywords: Iterable[str]) -> None:
    """All at once, so that moving over is one edit."""
    if found := [f"{key} is an argument of torchmetrics. {ADVICE[key]}" for key in keywords if key in ADVICE]:
        raise TypeError(f"{metric}: " + "\n".join(found))
