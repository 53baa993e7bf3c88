"""Scoring label maps."""

from .options import SegmentationOptions
from .scorer import SegmentationScorer

__all__ = ["SegmentationOptions", "SegmentationScorer"]
