"""Choosing a backend, falling back, and what an import costs."""

import sys

import pytest
import torch

from torch_iou import SegmentationMIoU
from torch_iou.core.backends import choose_backend

from .support.places import run_python
from .support.updates import device_updates


def test_auto_picks_by_device():
    assert [choose_backend("auto", device).name for device in ("cpu", "mps")] == ["numba", "torch"]
    assert choose_backend.__wrapped__("auto", "cuda").name == "triton"


def test_without_numba_auto_warns_once_and_a_named_backend_raises():
    program = """
import sys, warnings, pytest, torch_iou
sys.modules["numba"] = None
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for _ in range(2):
        assert torch_iou.SegmentationMIoU(2)([0, 1], [0, 0]) == 0.25
        assert torch_iou.box_iou([[0, 0, 2, 2]], [[0, 0, 2, 1]]) == 0.5
print(*(warning.message for warning in caught), sep="\\n")
with pytest.raises(ImportError, match="pip install numba"):
    torch_iou.SegmentationMIoU(2, backend="numba").update([0], [0])
"""
    (message,) = run_python("-c", program).splitlines()
    assert "falls back to the slower numpy" in message


def test_triton_by_name_refuses_cpu_tensors():
    pytest.importorskip("triton")
    with pytest.raises(ValueError, match="CUDA tensors"):
        SegmentationMIoU(2, backend="triton").update([0], [0])


def test_the_metrics_import_nothing_heavy():
    program = "import sys, torch_iou as t; t.SegmentationMIoU(2)([0], [0]); t.BoxMAP(); t.validate; print(*sys.modules)"
    assert not {"matplotlib", "lightning", "torchmetrics", "torchvision", "triton"} & set(
        run_python("-c", program).split()
    )


def test_a_missing_extra_names_its_install_command(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("torch_iou.lightning")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "torchmetrics", None)
    with pytest.raises(ImportError, match="pip install lightning torchmetrics"):
        import torch_iou.lightning  # noqa: F401


@pytest.mark.parametrize("name", ["labels", "bilinear", "aligned", "padded", "lists", "padded AP"])
def test_a_compiled_step_compiles_once_and_counts_right(name):
    from torch._dynamo.testing import CompileCounterWithBackend

    device = "cuda" if torch.cuda.is_available() else "cpu"
    (metric, batch), (eager, _) = device_updates(device, "auto")[name], device_updates(device, "auto")[name]
    torch._dynamo.reset()
    counter = CompileCounterWithBackend("inductor" if name == "bilinear" else "aot_eager")

    @torch.compile(fullgraph=True, backend=counter)
    def step(preds, *rest):
        preds = preds * 1 if isinstance(preds, torch.Tensor) else preds
        metric.update(preds, *rest)
        return metric(preds, *rest) * 2

    for _ in range(2):
        metric.reset()
        eager.reset()
        for _ in range(2):
            eager.update(*batch)
            assert step(*batch) == eager(*batch) * 2
    assert counter.frame_count == 1
    assert str(metric.report()) == str(eager.report())
