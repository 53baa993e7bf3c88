"""Devices, streams and graphs. Fake CUDA tensors stand in where there is no GPU."""

from unittest import mock

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from torch_iou import BoxIoU, BoxMAP, MaskMAP
from torch_iou.core.detection.pairwise import box_overlaps, pairwise_mask_iou
from torch_iou.metrics.workspaces import workspace_for

from .support.places import TORCHRUN, needs_cuda, needs_triton, run_python
from .support.updates import NAMES, device_updates

COUNTING = [name for name in NAMES if "AP" not in name]


class NoHostWait(TorchDispatchMode):
    """Fails on any operation that would make the host wait for a GPU, and lists those that launch a kernel."""

    def __init__(self):
        super().__init__()
        self.launches = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        options = options or {}
        assert not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags), operation
        result = operation(*arguments, **options)
        leaves = torch.utils._pytree.tree_leaves([arguments, result])
        devices = {leaf.device.type for leaf in leaves if isinstance(leaf, torch.Tensor) and leaf.ndim}
        if len(devices) > 1:
            assert options.get("non_blocking") and not result.is_cpu, operation
        if "cuda" in devices and not (operation.is_view or "empty" in str(operation) or operation.namespace == "prim"):
            self.launches.append(operation)
        return result


@pytest.fixture
def fake_cuda():
    """Yields a `NoHostWait`, whose list also gets the Triton launches."""
    from torch_iou.kernels.triton_backend import launching

    watch = NoHostWait()

    def built(launch):
        assert all(part.is_cuda for part in launch.arguments if isinstance(part, torch.Tensor))
        return lambda *_: watch.launches.append(launch)

    with (
        mock.patch.object(launching, "_built", built),
        mock.patch("torch.cuda.device.__enter__"),
        mock.patch("torch.cuda.device.__exit__", return_value=False),
        mock.patch("torch.cuda.current_stream"),
        FakeTensorMode(allow_non_fake_inputs=True),
    ):
        yield watch
    workspace_for.cache_clear()


@needs_triton
@pytest.mark.parametrize("name", NAMES)
def test_no_host_wait_and_few_launches(name, fake_cuda):
    metric, batch = device_updates("cuda")[name]
    metric.update(*batch)
    torch.cuda.current_stream.reset_mock()
    with fake_cuda:
        metric.update(*batch)
        metric.reset()
        if name in COUNTING:
            fake_cuda.launches.clear()
            assert metric(*batch).is_cuda
            most = {"lists": 5, "by class": 20}.get(name, 5)  # lists are first joined; other headlines use torch
            most = {"by image": 11, "mean by image": 48, "boundary": 99, "one-hot": 14, "channels": 32}.get(name, most)
            assert 3 <= len(fake_cuda.launches) <= most
    torch.cuda.current_stream().synchronize.assert_not_called()


@needs_triton
@pytest.mark.parametrize(("metric_type", "kernels"), [(BoxIoU, 1), (BoxMAP, 0)])
def test_a_batch_of_boxes_takes_a_launch_for_each_column_and_no_upload(metric_type, kernels, fake_cuda):
    """The host's time for these is the whole cost of an ordinary batch."""

    def image(*shape):
        labels = torch.ones(shape, dtype=torch.int64, device="cuda")
        return {"boxes": torch.ones(*shape, 4, device="cuda"), "labels": labels, "scores": labels.float()}

    def launches(*batch):
        metric.update(*batch)
        fake_cuda.launches.clear()
        with fake_cuda:
            metric.update(*batch)
        return ["Triton" if hasattr(launch, "kernel") else launch.__name__ for launch in fake_cuda.launches]

    metric = metric_type(80, box_format="xyxy")
    lists = [image(100)] * 32, [image(size) for size in range(32)]
    assert launches(*lists) == ["cat.default"] * 5 + ["Triton"] * kernels
    if kernels:
        assert launches(image(500, 100), image(500, 31)) == ["Triton"]


@needs_triton
def test_masks_and_rotated_boxes_make_no_host_wait(fake_cuda):
    workspace = workspace_for("auto", torch.device("cuda:0"))
    scores, boxes = torch.ones(3, 1, 8, 9, device="cuda"), torch.ones(3, 5, device="cuda")
    masks = torch.ones(2, 8, 9, dtype=torch.bool, device="cuda")
    with fake_cuda:
        preds = [{"masks": scores, "labels": boxes[:, 0], "scores": boxes[:, 1]}] * 2
        target = [{"masks": masks, "labels": [0, 1]}, {"masks": [[[0, 0, 4, 0, 0, 4]]] * 2, "labels": [0, 1]}]
        (metric := MaskMAP(threshold=0.5)).update(preds, target)
        shared = metric._state._batches[0][1]["pairs"].columns["shared"]
        assert shared.is_cuda and len(shared) == 12
        for box_format, width in (("xywhr", 5), ("xyxyxyxy", 8)):
            images = [preds[0] | {"boxes": boxes.new_ones(3, width)}]
            BoxMAP(box_format=box_format).update(images, images)
        assert pairwise_mask_iou(workspace, masks, masks.byte(), False).is_cuda
        fake_cuda.launches.clear()
        assert box_overlaps(workspace, boxes, boxes, "obb", False, "iou").is_cuda
        assert len(fake_cuda.launches) <= 1


def test_every_batch_has_a_score():
    """The tests on a GPU compare these, and NaN equals nothing."""
    for name, (metric, batch) in device_updates("cpu", "numpy").items():
        assert not metric(*batch).isnan().all(), name


@needs_triton
@pytest.mark.parametrize(
    "wait", [torch.Tensor.cpu, torch.Tensor.item, torch.nonzero, lambda _: torch.ones(2).to("cuda:0")]
)
def test_the_check_for_host_waits_can_fail(wait):
    with FakeTensorMode(), NoHostWait(), pytest.raises(AssertionError):
        wait(torch.ones(1, device="cuda"))


@needs_cuda
@pytest.mark.parametrize("name", NAMES)
def test_on_cuda_nothing_synchronises(name):
    metric, batch = device_updates("cuda", "auto")[name]
    metric.update(*batch)
    torch.cuda.set_sync_debug_mode("error")
    try:
        (metric if name in COUNTING else metric.update)(*batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    metric.update([], [])
    assert metric.compute().is_cuda


@needs_cuda
@pytest.mark.parametrize("name", ["labels", "scores", "bilinear", "one-hot", "channels", "aligned", "padded", "lists"])
def test_on_cuda_a_graph_outlives_reset(name):
    metric, batch = device_updates("cuda", "auto")[name]
    metric.update(*batch)
    expected_score, expected = metric(*batch), metric.report().to_dict()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        metric.update(*batch)
        score = metric(*batch)
    metric.reset()
    graph.replay()
    assert metric.report().to_dict() == pytest.approx(expected, nan_ok=True)
    assert score == expected_score


@needs_cuda
@pytest.mark.parametrize("name", NAMES)
def test_on_cuda_two_streams_share_a_metric(name):
    (metric, batch), (alone, _) = device_updates("cuda", "auto")[name], device_updates("cuda", "auto")[name]
    expected = torch.stack([alone(*batch) for _ in range(60)])
    streams, scores = [torch.cuda.Stream(), torch.cuda.Stream()], []
    torch.cuda.synchronize()
    for turn in range(60):
        with torch.cuda.stream(streams[turn % 2]):
            if turn < 4:  # the first call is held up, and later ones queue until both streams start at once
                torch.cuda._sleep(50_000_000 * (turn != 1))
            scores.append(metric(*batch))
    assert str(metric.report()) == str(alone.report())
    assert (torch.stack(scores) == expected).all()


@needs_cuda
@pytest.mark.parametrize(("backend", "ranks"), [("nccl", 1), ("gloo", 2)])
def test_on_cuda_ranks(backend, ranks):
    ranks = max(ranks, min(2, torch.cuda.device_count()))
    output = run_python(*TORCHRUN, f"--nproc-per-node={ranks}", "-m", "tests.support.cuda_rank_checks", backend)
    assert output.count("all checks passed") == ranks


def test_rows_by_image_refuse_a_graph_capture():
    metric, batch = device_updates("cpu", "torch")["by image"]
    capturing = mock.patch("torch_iou.metrics.base.is_capturing", return_value=True)
    with capturing, pytest.raises(RuntimeError, match="CUDA graph"):
        metric.update(*batch)
    assert not metric.report().support.any()
