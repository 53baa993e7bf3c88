"""Scoring label maps."""

from .multilabel import MultilabelOptions, MultilabelScorer
from .options import SegmentationOptions
from .scorer import SegmentationScorer

__all__ = ["MultilabelOptions", "MultilabelScorer", "SegmentationOptions", "SegmentationScorer"]
