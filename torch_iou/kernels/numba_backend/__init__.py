"""The CPU kernels: threaded, vectorised and cached on disk."""

from .aligned import match_aligned
from .images import count_images
from .matching import match_boxes
from .one_hot import hot_channels
from .overlaps import box_overlaps
from .pairs import box_pairs, take_in_turn
from .pixels import count_pixels
from .sharing import add_counts
from .sweep import sweep_detections

__all__ = [
    "add_counts",
    "box_overlaps",
    "box_pairs",
    "count_images",
    "count_pixels",
    "hot_channels",
    "match_aligned",
    "match_boxes",
    "sweep_detections",
    "take_in_turn",
]
