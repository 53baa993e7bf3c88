"""The portable kernels on numpy arrays."""

from functools import partial

import numpy as np

from . import numpy_ops
from .portable import matching, overlaps, pixels, sweep

_quiet = np.errstate(invalid="ignore", over="ignore")  # NaN and infinite input is counted, not warned about

count_pixels = _quiet(partial(pixels.count_pixels, numpy_ops))
box_overlaps = _quiet(partial(overlaps.box_overlaps, numpy_ops))
match_boxes = _quiet(partial(matching.match_boxes, numpy_ops))
match_aligned = _quiet(partial(matching.match_aligned, numpy_ops))
sweep_detections = sweep.sweep_detections
