"""The CUDA kernels. None makes the host wait, and all write their counts atomically, so streams may share them."""

from .aligned import match_aligned
from .headlines import merge_box_batch, merge_pixel_batch
from .matching import match_boxes
from .overlaps import box_overlaps
from .pixels import count_pixels

__all__ = ["box_overlaps", "count_pixels", "match_aligned", "match_boxes", "merge_box_batch", "merge_pixel_batch"]
