"""Scoring boxes and instance masks."""

from .average_precision import BoxMAPScorer
from .mask_precision import MaskMAPScorer
from .matched_iou import BoxIoUScorer
from .options import BoxIoUOptions, BoxMAPOptions, MaskMAPOptions

__all__ = ["BoxIoUOptions", "BoxIoUScorer", "BoxMAPOptions", "BoxMAPScorer", "MaskMAPOptions", "MaskMAPScorer"]
