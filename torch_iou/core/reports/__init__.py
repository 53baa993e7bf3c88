"""Frozen results, in float64."""

from .base import Report, Table, divide, mean_of_defined, printable
from .box_diagnosis import BoxDiagnosis
from .box_iou import BoxClassScores, BoxIoUReport
from .box_map import BoxMAPReport
from .comparison import Comparison
from .segmentation import GroupScores, MultilabelReport, PerImageScores, PixelReport, SegmentationReport

__all__ = [
    "BoxClassScores",
    "BoxDiagnosis",
    "BoxIoUReport",
    "BoxMAPReport",
    "Comparison",
    "GroupScores",
    "MultilabelReport",
    "PerImageScores",
    "PixelReport",
    "Report",
    "SegmentationReport",
    "Table",
    "divide",
    "mean_of_defined",
    "printable",
]
