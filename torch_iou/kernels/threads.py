"""A thread pool for kernels that release the GIL. OpenMP would abort in a forked `DataLoader` worker."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

_PARTS_PER_THREAD = 4  # a thread that wakes late then delays nobody
_this_thread = threading.local()


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def work_alone() -> None:
    """Mark the calling thread as one of many already, so that its kernels start no more."""
    _this_thread.alone = True


def thread_limit() -> int:
    if getattr(_this_thread, "alone", False):
        return 1
    torch = sys.modules.get("torch")
    return int(torch.get_num_threads()) if torch else available_cores()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "torch_iou", initializer=work_alone)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of its parent's threads


def share_out(work: Callable[[int, int, int], object], count: int, threads: int) -> None:
    """Call `work(thread, start, stop)` on parts of `range(count)`. The caller is thread 0."""
    if threads <= 1:
        work(0, 0, count)
        return
    step = max(1, -(-count // (threads * _PARTS_PER_THREAD)))
    starts = iter(range(0, count, step))

    def drain(thread: int) -> None:
        for start in starts:
            work(thread, start, min(start + step, count))

    helpers = [_pool().submit(drain, thread) for thread in range(1, threads)]
    try:
        drain(0)
    finally:
        helpers = [helper for helper in helpers if not helper.cancel()]
        wait(helpers)
    for helper in helpers:
        helper.result()
