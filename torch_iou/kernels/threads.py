"""A thread pool for kernels that release the GIL.

OpenMP would abort in a forked `DataLoader` worker, and the futures of `ThreadPoolExecutor` cost as much as a small job.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from functools import cache, partial
from queue import SimpleQueue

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
def _helper(number: int) -> SimpleQueue[Callable[[], None]]:
    """Start a thread, and return where it takes its tasks from."""
    tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def serve() -> None:
        work_alone()
        while True:
            tasks.get()()

    threading.Thread(target=serve, name=f"torch_iou_{number}", daemon=True).start()
    return tasks


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helper.cache_clear)  # a child has none of its parent's threads


def share_out(work: Callable[[int, int, int], object], count: int, threads: int) -> None:
    """Call `work(thread, start, stop)` on parts of `range(count)`. The caller is thread 0."""
    if threads <= 1:
        work(0, 0, count)
        return
    step = max(1, -(-count // (threads * _PARTS_PER_THREAD)))
    starts, errors = iter(range(0, count, step)), list[BaseException]()
    busy = [threading.Lock() for _ in range(threads)]

    def drain(thread: int) -> None:
        if busy[thread].acquire(blocking=False):  # if not, the job was done before this thread woke
            try:
                for start in starts:
                    work(thread, start, min(start + step, count))
            except BaseException as error:
                errors.append(error)
            finally:
                busy[thread].release()

    try:
        for thread in range(1, threads):
            _helper(thread).put(partial(drain, thread))
        for start in starts:
            work(0, start, min(start + step, count))
    finally:
        for lock in busy:
            lock.acquire()
    if errors:
        raise errors[0]
