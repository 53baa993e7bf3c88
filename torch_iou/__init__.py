"""Exact, fast IoU metrics for PyTorch. Names load on first use, so that the command line never imports torch."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from .old_pickles import register_old_modules

if TYPE_CHECKING:
    from .core.comparing import compare
    from .core.reports import BoxClassScores, BoxDiagnosis, BoxIoUReport, BoxMAPReport, SegmentationReport
    from .core.reports.comparison import Comparison
    from .core.reports.segmentation import GroupScores, MultilabelReport, PerImageScores
    from .core.reports.table import Table
    from .files.boxes.report import BoxFilesReport
    from .files.boxes.scoring import score_boxes
    from .files.masks.report import MaskFilesReport
    from .files.masks.scoring import score_masks
    from .loop import validate
    from .metrics.boxes import BoxIoU, BoxMAP, MaskMAP
    from .metrics.functional import box_iou, mask_iou
    from .metrics.segmentation import MultilabelIoU, SegmentationMIoU
    from .sampling import EvalSampler

__version__ = "0.2.0"
register_old_modules()

__all__ = [
    "BoxClassScores",
    "BoxDiagnosis",
    "BoxFilesReport",
    "BoxIoU",
    "BoxIoUReport",
    "BoxMAP",
    "BoxMAPReport",
    "Comparison",
    "EvalSampler",
    "GroupScores",
    "MaskFilesReport",
    "MaskMAP",
    "MultilabelIoU",
    "MultilabelReport",
    "PerImageScores",
    "SegmentationMIoU",
    "SegmentationReport",
    "Table",
    "box_iou",
    "compare",
    "mask_iou",
    "score_boxes",
    "score_masks",
    "validate",
]

_HOMES = {
    "BoxClassScores": "core.reports",
    "BoxDiagnosis": "core.reports",
    "BoxFilesReport": "files.boxes.report",
    "BoxIoU": "metrics.boxes",
    "BoxIoUReport": "core.reports",
    "BoxMAP": "metrics.boxes",
    "BoxMAPReport": "core.reports",
    "Comparison": "core.reports",
    "EvalSampler": "sampling",
    "GroupScores": "core.reports",
    "MaskFilesReport": "files.masks.report",
    "MaskMAP": "metrics.boxes",
    "MultilabelIoU": "metrics.segmentation",
    "MultilabelReport": "core.reports",
    "PerImageScores": "core.reports",
    "SegmentationMIoU": "metrics.segmentation",
    "SegmentationReport": "core.reports",
    "Table": "core.reports",
    "box_iou": "metrics.functional",
    "compare": "core.comparing",
    "mask_iou": "metrics.functional",
    "score_boxes": "files.boxes.scoring",
    "score_masks": "files.masks.scoring",
    "validate": "loop",
}

if not TYPE_CHECKING:  # editors should still flag a misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = value = getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
