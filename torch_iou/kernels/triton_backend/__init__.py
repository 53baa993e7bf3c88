"""The CUDA kernels. None makes the host wait, or reads anything back."""

from .matching import match_boxes
from .overlaps import box_overlaps
from .pixels import count_pixels
from .probing import probe

__all__ = ["box_overlaps", "count_pixels", "match_boxes", "probe"]
