"""The CPU kernels: threaded, vectorised and cached on disk."""

from .aligned import match_aligned
from .images import count_images
from .masks import mask_overlaps
from .matching import match_boxes
from .one_hot import hot_channels
from .overlaps import box_overlaps
from .pairs import box_pairs, take_in_turn
from .pixels import count_pixels
from .resampling import resampled_ap
from .rle import decode_rles, draw_polygons, paint_runs, run_overlaps
from .rotated import rotated_overlaps
from .sharing import add_counts
from .sweep import sweep_detections

__all__ = [
    "add_counts",
    "box_overlaps",
    "box_pairs",
    "count_images",
    "count_pixels",
    "decode_rles",
    "draw_polygons",
    "hot_channels",
    "mask_overlaps",
    "match_aligned",
    "match_boxes",
    "paint_runs",
    "resampled_ap",
    "rotated_overlaps",
    "run_overlaps",
    "sweep_detections",
    "take_in_turn",
]
