"""Running a job on all cores."""

from __future__ import annotations

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar, cast

from ..kernels.threads import work_alone
from .options import on_command_line, option

Item = TypeVar("Item")
Result = TypeVar("Result")

_inherited: list[Callable[[int], object]] = []  # in a forked worker: its job, by the position of an item


@contextmanager
def results_of(job: Callable[[Item], Result], items: Sequence[Item], workers: int) -> Iterator[Iterator[Result]]:
    """The results in order. The work starts at once, and leaving the block drops the items that have not started."""
    if min(workers, len(items)) <= 1:
        yield map(job, items)
    else:
        with _pooled(job, items, min(workers, len(items))) as results:
            yield results


def alongside(job: Callable[[], Result], own_work: Callable[[], object]) -> Result:
    """The result of `job`. If another core can run it, this one does its `own_work`, which only saves time."""
    if not (_can_fork() and hasattr(os, "memfd_create")):
        return job()
    with open(os.memfd_create("result"), "w+b") as shared:  # a pipe would take five times as long over large arrays

        def dump(_: None) -> None:
            pickle.dump(job(), shared, protocol=5)
            shared.flush()

        with _pooled(dump, [None], 1) as results:
            own_work()
            next(results)
            shared.seek(0)
            return cast(Result, pickle.load(shared))


def _can_fork() -> bool:
    """Only Linux does it safely, and a daemon may have no children."""
    return sys.platform == "linux" and not multiprocessing.current_process().daemon


@contextmanager
def _pooled(job: Callable[[Item], Result], items: Sequence[Item], workers: int) -> Iterator[Iterator[Result]]:
    def work(position: int) -> Result:
        return job(items[position])

    pool: Executor
    # The fast decoders hold the GIL. A fork needs no `__main__` guard, no second start-up and no copy of the job.
    if _can_fork():
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_fork, (work,))
        run = cast("Callable[[int], Result]", _run_inherited)
    else:
        pool, run = ThreadPoolExecutor(workers, initializer=_start_thread, initargs=(on_command_line.get(),)), work
    try:
        # `pool.map` cancels futures from this thread, which races with a pool whose workers Ctrl-C has just ended.
        waiting = deque(pool.submit(run, position) for position in range(len(items)))
        yield (waiting.popleft().result() for _ in items)
    except BrokenExecutor:
        advice = f" Pass a lower {option('workers')}." if workers > 1 else ""
        raise MemoryError(f"A worker process died, probably for lack of memory.{advice}") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_thread(is_command: bool) -> None:
    work_alone()
    on_command_line.set(is_command)


def _run_inherited(position: int) -> object:
    return _inherited[-1](position)


def _start_fork(work: Callable[[int], object]) -> None:
    _inherited.append(work)
    work_alone()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_DFL)  # the parent does the reporting
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
