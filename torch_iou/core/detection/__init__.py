"""Scoring boxes."""

from .average_precision import BoxMAPScorer
from .matched_iou import BoxIoUScorer
from .options import BoxIoUOptions, BoxMAPOptions

__all__ = ["BoxIoUOptions", "BoxIoUScorer", "BoxMAPOptions", "BoxMAPScorer"]
