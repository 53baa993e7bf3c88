"""Sharing a job that writes counts among threads."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..layout import Array, add_counts
from ..threads import share_out, thread_limit

_BYTES_PER_THREAD = 1 << 21  # less work than this does not repay waking a thread


def count_pieces(count: Callable[[Array, int, int], None], counts: Array, pieces: int, cost: int) -> None:
    """Call `count(counts, first, stop)` on all of `range(pieces)`, which takes as long as reading `cost` bytes."""
    threads = (
        1 if cost < 2 * _BYTES_PER_THREAD else min(thread_limit(), cost // max(_BYTES_PER_THREAD, 4 * counts.nbytes))
    )
    if threads <= 1:
        count(counts, 0, pieces)
        return
    private = np.zeros((threads, len(counts)), np.int64)  # so an interruption leaves `counts` as they were
    share_out(lambda thread, first, stop: count(private[thread], first, stop), pieces, threads)
    add_counts(counts, private)
