"""The Triton kernels with no GPU: their values, their compilation, and that `update` never waits for them."""

import json

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from torch_iou.core.backends import choose_backend
from torch_iou.metrics.placement import place as choose_place

from .support.places import needs_cuda, run_python
from .support.updates import NAMES, device_updates

pytest.importorskip("triton")


@pytest.mark.parametrize("files", ["label_maps lifecycle shared_cases", "scores box_overlaps box_matching triton"])
def test_values_and_bounds_in_the_interpreter(files):
    paths = [f"tests/test_{name}.py" for name in files.split()]
    assert " passed" in run_python("-m", "pytest", "-q", "-k", "triton_cpu", *paths, TRITON_INTERPRET="1")


def test_the_probes_pass_and_can_fail(place, monkeypatch):
    if place.backend != "triton":
        pytest.skip("only Triton is probed")
    from torch_iou.kernels import torch_backend, triton_backend

    for job in ("count_pixels", "box_overlaps", "match_boxes"):
        triton_backend.probe(job, torch.device(place.device))
    monkeypatch.setattr(torch_backend, "count_pixels", lambda counts, *_: counts.add_(1))
    with pytest.raises(RuntimeError, match="disagrees"):
        triton_backend.probe("count_pixels", torch.device(place.device))


@pytest.mark.parametrize("capability", [80, 90])
def test_compiles_with_no_spills_and_wide_accesses(capability):
    output = run_python("-m", "tests.support.compile_triton", capability)
    rows = {row["name"]: row for row in map(json.loads, output.splitlines())}
    assert [name for name, row in rows.items() if row["spilled_bytes"] or row["approximate_divisions"]] == []
    assert all(rows[name]["wide_loads"] for name in ("int64", "uint8", "logits", "bfloat16"))
    assert rows["iou"]["wide_stores"]


class NoHostWait(TorchDispatchMode):
    """Fails on any operation that would make the host wait for a GPU."""

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        options = options or {}
        assert not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags), operation
        result = operation(*arguments, **options)
        leaves = torch.utils._pytree.tree_leaves([arguments, result])
        devices = {leaf.device.type for leaf in leaves if isinstance(leaf, torch.Tensor) and leaf.ndim}
        if len(devices) > 1:
            assert options.get("non_blocking") and not result.is_cpu, operation
        return result


@pytest.fixture
def fresh_choices():
    """Backends and converters are remembered, so a test that fakes a device must not leave its own behind."""
    yield
    choose_backend.cache_clear()
    choose_place.cache_clear()


@pytest.mark.parametrize("name", NAMES)
def test_update_makes_no_host_wait(name, monkeypatch, fresh_choices):
    from torch_iou.kernels.triton_backend import matching, pixels

    launches = []
    for module in (matching, pixels):
        monkeypatch.setattr(module, "launch", lambda *arguments, **_: launches.append(arguments))
    with FakeTensorMode(allow_non_fake_inputs=True):
        metric, batch = device_updates("cuda")[name]
        metric.update(*batch)
        with NoHostWait():
            metric.update(*batch)
            if "AP" not in name:
                assert metric(*batch).is_cuda
            metric.reset()
    assert len(launches) == (0 if "AP" in name else 3)
    assert all(part.is_cuda for launch in launches for part in launch if isinstance(part, torch.Tensor))


@pytest.mark.parametrize(
    "wait", [torch.Tensor.cpu, torch.Tensor.item, torch.nonzero, lambda _: torch.ones(2).to("cuda:0")]
)
def test_the_check_for_host_waits_can_fail(wait):
    with FakeTensorMode(), NoHostWait(), pytest.raises(AssertionError):
        wait(torch.ones(1, device="cuda"))


@needs_cuda
@pytest.mark.parametrize("name", NAMES)
def test_on_cuda_update_never_synchronises(name):
    metric, batch = device_updates("cuda", "auto")[name]
    metric.update(*batch)
    torch.cuda.set_sync_debug_mode("error")
    try:
        metric.update(*batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert metric.compute().is_cuda


@needs_cuda
@pytest.mark.parametrize("name", ["labels", "scores", "bilinear", "aligned", "padded"])
def test_on_cuda_a_graph_outlives_reset(name):
    metric, batch = device_updates("cuda", "auto")[name]
    metric.update(*batch)
    metric.update(*batch)
    expected = metric.report().to_dict()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        metric.update(*batch)
    metric.reset()
    graph.replay()
    graph.replay()
    assert metric.report().to_dict() == pytest.approx(expected, nan_ok=True)
