"""The pool that the CPU kernels share their work on."""

import threading

import pytest

from torch_iou.kernels.threads import share_out


@pytest.mark.parametrize(("count", "threads"), [(0, 2), (1, 3), (100, 1), (101, 4)])
def test_each_part_is_done_once(count, threads):
    done = []
    share_out(lambda thread, start, stop: done.extend(range(start, stop)), count, threads)
    assert sorted(done) == list(range(count))


def test_the_caller_waits_for_a_helper_and_gets_its_error():
    started = threading.Event()

    def work(thread, start, stop):
        if thread:
            started.set()
            threading.Event().wait(0.05)
            raise KeyError("in the helper")
        assert started.wait(30)

    for _ in range(2):  # the helper outlives the error
        started.clear()
        with pytest.raises(KeyError, match="in the helper"):
            share_out(work, 2, 2)
