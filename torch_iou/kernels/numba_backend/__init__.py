"""The CPU kernels: threaded, vectorised and cached on disk."""

from .aligned import match_aligned
from .masks import mask_overlaps
from .matching import match_boxes
from .overlaps import box_overlaps
from .pixels import count_pixels
from .rle import decode_rles, draw_polygons, paint_runs, run_overlaps, unwrap_rles
from .rotated import meeting_pairs, rotated_overlaps
from .sharing import add_counts
from .sweep import sweep_detections

__all__ = ["add_counts", "box_overlaps", "count_pixels", "match_aligned", "match_boxes", "sweep_detections"]
__all__ += ["decode_rles", "draw_polygons", "mask_overlaps", "meeting_pairs", "paint_runs", "rotated_overlaps"]
__all__ += ["run_overlaps", "unwrap_rles"]
