"""Sharing a job that writes counts among threads."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from .. import numpy_ops
from ..arrays import HostArray
from ..bad_values import EXTREMES
from ..portable import merging
from ..threads import share_out, thread_limit

_BYTES_PER_THREAD = 1 << 21  # less work than this does not repay waking a thread
ALONE_BELOW = 2 * _BYTES_PER_THREAD


add_counts = partial(merging.add_counts, numpy_ops)


def count_pieces(count: Callable[..., None], counts: HostArray, pieces: int, cost: int, *arguments: object) -> None:
    """Call `count(counts, first, stop, *arguments)` on all of `range(pieces)`, which is like reading `cost` bytes."""
    threads = 1 if cost < ALONE_BELOW else min(thread_limit(), cost // max(_BYTES_PER_THREAD, 4 * counts.nbytes))
    if threads <= 1:
        count(counts, 0, pieces, *arguments)
        return
    private = np.zeros((threads, len(counts)), np.int64)  # so an interruption leaves `counts` as they were
    share_out(lambda thread, first, stop: count(private[thread], first, stop, *arguments), pieces, threads)
    add_counts(counts, merging.fold_copies(numpy_ops, private, EXTREMES), EXTREMES)
