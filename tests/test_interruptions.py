"""An exception in the middle of `update`, as a signal handler raises it, gets through and counts all or nothing."""

import signal
import sys
import time

import numpy as np
import pytest
import torch

from torch_iou import BoxIoU, BoxMAP, MultilabelIoU, SegmentationMIoU

from .support import scenes
from .support.places import ROOT

pytestmark = pytest.mark.slow
RNG = np.random.default_rng(0)
LABELS = scenes.labels(RNG, (3, 4, 6), range(3))
CROPPED = scenes.labels(RNG, (3, 3, 3, 3, 4), range(5))[1:, 1:, 1:, 1:, 1:]
BOXES = scenes.detections(RNG, 2)
JOBS = {
    "labels": (SegmentationMIoU, {}, (LABELS, LABELS)),
    "list": (SegmentationMIoU, {}, (list(LABELS), list(LABELS))),
    "nearest": (SegmentationMIoU, {"resize": "nearest"}, (LABELS[:, ::2].contiguous(), LABELS)),
    "cropped": (SegmentationMIoU, {}, (CROPPED, CROPPED)),
    "by image": (SegmentationMIoU, {"per_image": True}, (LABELS, LABELS)),
    "channels": (MultilabelIoU, {}, (LABELS.repeat(1, 2, 1)[:, :5] % 2,) * 2),
    "matched": (BoxIoU, {"box_format": "xywh"}, BOXES),
    "AP": (BoxMAP, {"box_format": "xywh"}, BOXES),
}


def interrupted(call, steps):
    """Raise as the package enters or leaves a function for the `steps`-th time. Return whether that happened."""

    def step(frame, event, _):
        nonlocal steps
        if frame.f_code.co_filename.startswith(str(ROOT / "torch_iou")) and not frame.f_code.co_flags & 0x20:
            steps -= 1  # a generator is passed over, since an exception is lost as one is closed
            if steps == 0:
                raise TimeoutError

    sys.setprofile(step)
    try:
        call()
    except TimeoutError:
        return True
    finally:
        sys.setprofile(None)
    assert steps > 0, "the exception was swallowed"
    return False


@pytest.mark.parametrize("call", ["update", "forward"])
@pytest.mark.parametrize("job", JOBS)
def test_at_any_step(place, job, call):
    if place.device == "cpu" and place.backend == "triton":
        pytest.skip("too many launches for the simulator")
    metric_type, options, batch = JOBS[job]
    metric, batch = metric_type(5, backend=place.backend, **options), place.put(batch)
    nothing = repr(metric.report().to_dict()), metric.report().notes()
    metric(*batch)
    metric.reset()
    metric.update(*batch)
    everything, steps = (repr(metric.report().to_dict()), metric.report().notes()), 1
    while metric.reset() or interrupted(lambda: getattr(metric, call)(*batch), steps):
        assert (repr(metric.report().to_dict()), metric.report().notes()) in (nothing, everything)
        steps += 1 + steps // 40
    assert steps > 20


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timers")
@pytest.mark.parametrize("backend", ["auto", "numpy", "torch"])
def test_a_real_signal_in_a_large_batch(backend):
    labels, metric = torch.randint(19, (1 << 24,), dtype=torch.uint8), SegmentationMIoU(19, backend=backend)
    metric.update(labels, labels)

    def time_out(*_):
        raise TimeoutError

    previous = signal.signal(signal.SIGALRM, time_out)
    try:
        for delay in (0.001, 0.003, 0.01, 0.03):
            with pytest.raises(TimeoutError):
                signal.setitimer(signal.ITIMER_REAL, delay)
                deadline = time.monotonic() + 10
                while time.monotonic() < deadline:
                    metric.update(labels, labels)
            assert metric.report().support.sum() % len(labels) == 0
    finally:
        signal.signal(signal.SIGALRM, previous)
