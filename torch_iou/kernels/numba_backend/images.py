"""Counting a batch image by image, with the readers of `pixels`."""

from __future__ import annotations

import numpy as np

from .. import numpy_ops
from ..arrays import HostArray
from ..bad_values import EXTREMES
from ..pixel_spec import ImageRules, LabelTables, PredictionRule
from ..portable.merging import fold_copies
from ..threads import share_out, thread_limit
from .bands import Interiors
from .pixels import Outputs, count_pixels
from .sharing import add_counts

_PIXELS_PER_THREAD = 1 << 18


def count_images(
    counts: HostArray,
    preds: HostArray,
    target: HostArray,
    mask: HostArray | None,
    tables: LabelTables[HostArray],
    rule: PredictionRule,
    images: ImageRules[HostArray],
) -> HostArray:
    """The rows lie behind the counts in one buffer, so that threads merge both at once."""
    size, classes, members = len(counts), tables.num_classes, images.members
    width = 3 * classes + len(members)
    if not images.band_width:
        work = np.zeros(size + (len(target) + 1) * width, np.int64)
        count_pixels(work, preds, target, mask, tables, rule, Outputs(members, size, 0, len(target)))
    else:
        threads = max(1, min(thread_limit(), len(target), target.size // max(_PIXELS_PER_THREAD, size)))
        private = np.zeros((threads, size + (len(target) + 1) * width), np.int64)
        interiors = [Interiors(target.shape[1:], classes, images.band_width) for _ in private]

        def count(thread: int, first: int, stop: int) -> None:
            for index in range(first, stop):
                image, outputs = slice(index, index + 1), Outputs(members, size, index, 1, interiors[thread].codes)
                batch = preds[image], target[image], None if mask is None else mask[image]
                count_pixels(private[thread], *batch, tables, rule, outputs._replace(alone=threads > 1))
                interiors[thread].subtract(private[thread, size - 3 * classes : size])

        share_out(count, len(target), threads)
        work = fold_copies(numpy_ops, private, EXTREMES)
        work[size - 3 * classes : size] += work[size : size + 3 * classes]  # a band is all but the interior
    add_counts(counts, work[:size], EXTREMES)
    return work[size + width :].reshape(-1, width)
