"""Choosing a backend, falling back, and what an import costs."""

import sys

import numpy as np
import pytest
import torch

from torch_iou import BoxIoU, SegmentationMIoU
from torch_iou.kernels import building
from torch_iou.kernels.portable.backend import PortableKernels
from torch_iou.metrics import base
from torch_iou.metrics.workspaces import CPU, TensorWorkspace, workspace_for

from .support import scenes
from .support.places import HAS_TRITON, needs_triton, run_python
from .support.updates import device_updates


def test_auto_picks_by_device():
    def module(device):
        return workspace_for("auto", torch.device(device)).kernels._module.__name__

    assert module("cpu").endswith("numba_backend")
    assert not HAS_TRITON or module("cuda").endswith("triton_backend")
    assert isinstance(workspace_for("auto", torch.device("mps")).kernels, PortableKernels)


@pytest.mark.slow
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


@pytest.mark.slow
def test_an_old_triton_gives_way_to_torch():
    program = """
import sys, types, pytest, torch
from torch_iou.metrics.workspaces import workspace_for
sys.modules["triton"] = types.SimpleNamespace(__version__="3.5.1")
with pytest.warns(RuntimeWarning, match="slower torch.*need Triton 3.6, and this is 3.5.1"):
    print(type(workspace_for("auto", torch.device("cuda")).kernels).__name__)
"""
    assert run_python("-c", program).strip() == "PortableKernels"


@pytest.mark.slow
def test_a_variant_that_cannot_be_built_falls_back_alone(card, monkeypatch):
    from torch_iou.kernels.triton_backend import launching

    workspace, compile_kernel, attempts = TensorWorkspace("auto", CPU), launching._compile, []

    def compile_some(launch):
        if launch.kernel.__name__ in ("_match_images", "_merge_batch") or launch.arguments[0].dtype == torch.uint8:
            attempts.append(launch)
            raise RuntimeError("no such instruction")
        return compile_kernel(launch)

    monkeypatch.setattr(
        base,
        "workspace_for",
        lambda backend, device: workspace if backend == "auto" else workspace_for(backend, device),
    )
    monkeypatch.setattr(launching, "_compile", compile_some)
    monkeypatch.setattr(launching, "_compiled", {})
    monkeypatch.setattr(building, "_failures", {})
    attempts_by_round = []
    pixels, labels = SegmentationMIoU(2), torch.tensor([0, 1])
    boxes, plain = (BoxIoU(3, box_format="xywh", backend=name) for name in ("auto", "numpy"))
    batch = scenes.detections(np.random.default_rng(0), 3)
    with pytest.warns(RuntimeWarning, match="slower torch.*no such instruction") as caught:
        for _ in range(2):
            pixels.update(labels.byte(), labels)
            assert pixels(labels, labels) == 1
            assert boxes(*batch) == plain(*batch)
            attempts_by_round.append(len(attempts))
    assert (len(caught), card.launch_counts) == (1, {"_count_pixels": 2})
    assert attempts_by_round[0] == attempts_by_round[1] > 0
    assert pixels.report().confusion.tolist() == [[4, 0], [0, 4]]
    assert str(boxes.report()) == str(plain.report())


@pytest.mark.parametrize("error", [TimeoutError, RuntimeError, KeyboardInterrupt])
def test_an_exception_from_a_signal_is_no_failed_build(error):
    errors = [error()]

    def attempt():
        if errors:
            raise errors.pop()

    with pytest.raises(error) as caught:
        building.build(attempt, object)
    assert type(caught.value) is error


@pytest.mark.slow
def test_a_damaged_numba_cache_is_made_anew(tmp_path):
    program = """
import warnings, torch_iou
from torch_iou.kernels.numba_backend.matching import _largest_image
import numpy as np
warnings.simplefilter("error")
print(_largest_image(np.array([0, 2, 7])), sum(_largest_image.stats.cache_hits.values()))
"""
    assert run_python("-c", program, NUMBA_CACHE_DIR=str(tmp_path)).split() == ["5", "0"]
    for suffix, length in ((".nbi", 0), (".nbc", 100)):
        (path,) = tmp_path.rglob(f"*{suffix}")
        path.write_bytes(path.read_bytes()[:length])
        for hits in "01":
            assert run_python("-c", program, NUMBA_CACHE_DIR=str(tmp_path)).split() == ["5", hits]


@needs_triton
def test_triton_by_name_refuses_cpu_tensors():
    with pytest.raises(ValueError, match="CUDA tensors"):
        SegmentationMIoU(2, backend="triton").update([0], [0])


@pytest.mark.slow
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


@pytest.mark.parametrize("name", ["labels", "bilinear", "aligned", "padded", "lists", "padded AP", "by class"])
@pytest.mark.slow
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
            torch.testing.assert_close(step(*batch), eager(*batch) * 2, rtol=0, atol=0)
    assert counter.frame_count == 1
    assert str(metric.report()) == str(eager.report())
