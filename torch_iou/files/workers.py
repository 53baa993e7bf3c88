"""Running a job on all cores."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from ..kernels.threads import work_alone

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def results_of(job: Callable[[Item], Result], items: Sequence[Item], workers: int) -> Iterator[Iterator[Result]]:
    """The results in order. Leaving the block drops the items that have not started."""
    if min(workers, len(items)) <= 1:
        yield map(job, items)
        return
    pool: Executor
    # The fast PNG decoder holds the GIL. Forking needs no `__main__` guard and no second start-up, but only Linux does
    # it safely, and a daemon may have no children.
    if sys.platform == "linux" and not multiprocessing.current_process().daemon:
        pool = ProcessPoolExecutor(min(workers, len(items)), multiprocessing.get_context("fork"), _start_process)
    else:
        pool = ThreadPoolExecutor(workers, initializer=work_alone)
    try:
        yield pool.map(job, items)
    except BrokenExecutor:
        raise MemoryError("A worker process died, probably for lack of memory. Pass a lower --workers.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_process() -> None:
    work_alone()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_DFL)  # the parent does the reporting
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
