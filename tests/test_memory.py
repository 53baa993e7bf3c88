"""Kernels stay inside their arrays, allocate little, and count past 32 bits."""

import ctypes
import mmap
import sys
import tracemalloc

import numpy as np
import pytest
import torch

from torch_iou import SegmentationMIoU, box_iou

from .support.places import run_python


@pytest.mark.slow
def test_numba_with_bounds_checks_and_narrower_vectors(tmp_path):
    # Unoptimised code compiles much sooner, and makes the same accesses.
    settings = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0", "NUMBA_CACHE_DIR": str(tmp_path)}
    if torch.backends.cpu.get_cpu_capability() == "AVX512":
        settings |= {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+f16c,+bmi,+popcnt"}
    chosen = "numba_cpu and not (dtype1 or dtype2 or dtype3 or own_dtype or messages or exact_answers or threshold)"
    files = [f"tests/test_{name}.py" for name in ("label_maps", "scores", "box_overlaps", "box_matching", "box_map")]
    assert " passed" in run_python("-m", "pytest", "-q", "-k", chosen, *files, **settings)


def fenced(values):
    """A copy that ends where an unreadable page begins, so that a vector load past its end crashes."""
    size = -(-values.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), mmap.PAGESIZE, 0) == 0
    copy = memory[size - values.nbytes : size].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


@pytest.mark.skipif(sys.platform != "linux", reason="needs mprotect")
@pytest.mark.parametrize("classes", [2, 3, 9, 17])
@pytest.mark.parametrize("width", [1, 15, 16, 17, 63, 65, 333])
def test_no_vector_reads_past_the_end(width, classes):
    rng = np.random.default_rng(width)
    labels, scores = rng.integers(classes, size=(1, 3, width)), rng.random((1, classes, 3, width), np.float32)
    mask = fenced(labels > 0)
    for preds, resize in (
        (fenced(labels), None),
        (fenced(scores), None),
        (fenced(scores.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2), None),
        (fenced(scores[..., ::4]), "bilinear"),
        (fenced(scores.repeat(2, -1)), "bilinear"),
        (fenced(labels[..., ::4]), "nearest"),
    ):
        metric = SegmentationMIoU(classes, resize=resize, backend="numba")
        metric.update(preds, fenced(labels), mask)
        assert metric.report().support.sum() == mask.sum()
    boxes = fenced(rng.random((width, 4), np.float32))
    assert box_iou(boxes, boxes, box_format="xywh", backend="numba").diagonal().tolist() == [1] * width


def peak_bytes(call):
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("backend", "limit"), [("numba", 1 << 20), ("numpy", 16 << 20)])
def test_update_builds_nothing_of_the_input_s_size(backend, limit):
    rng = np.random.default_rng(0)
    target, scores = rng.integers(19, size=(2, 1024, 1024)), rng.random((2, 19, 1024, 1024), np.float32)
    metric = SegmentationMIoU(19, resize="bilinear", backend=backend)
    for preds in (target, scores, scores[:, :, :256, :256].copy()):
        assert peak_bytes(lambda preds=preds: metric.update(preds, target)) < limit
    boxes = scores[0, 0].reshape(-1, 4)[:2000]
    assert peak_bytes(lambda: box_iou(boxes, boxes, backend=backend)) < 4 * 2000 * 2000 + limit


@pytest.mark.slow
def test_more_than_32_bits_of_pixels_in_one_cell_and_one_call():
    device = "cuda" if torch.cuda.is_available() else "cpu"
    labels = torch.ones(1 << 16, dtype=torch.uint8, device=device).expand((1 << 16) + 1, -1)
    metric = SegmentationMIoU(2)
    metric.update(labels, labels)
    assert metric.report().confusion.tolist() == [[0, 0], [0, 2**32 + 2**16]]
