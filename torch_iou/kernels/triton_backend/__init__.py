"""The CUDA kernels. None makes the host wait, and all write their counts atomically, so streams may share them."""

import triton

if tuple(map(int, triton.__version__.split(".")[:2])) < (3, 6):
    raise ImportError(f"these kernels need Triton 3.6, and this is {triton.__version__}")

from .aligned import match_aligned
from .images import count_images
from .masks import mask_overlaps
from .matching import match_boxes
from .merging import add_counts, merge_box_batch, merge_pixel_batch
from .one_hot import hot_channels
from .overlaps import box_overlaps
from .pixels import count_pixels
from .rotated import rotated_overlaps

__all__ = [
    "add_counts",
    "box_overlaps",
    "count_images",
    "count_pixels",
    "hot_channels",
    "mask_overlaps",
    "match_aligned",
    "match_boxes",
    "merge_box_batch",
    "merge_pixel_batch",
    "rotated_overlaps",
]
