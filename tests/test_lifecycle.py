"""What every metric promises."""

import copy
import dataclasses
import pickle
import threading
from pathlib import Path

import numpy as np
import pytest
import torch

from torch_iou import BoxIoU, BoxMAP, SegmentationMIoU

from .support import scenes


def _pixels(seed):
    rng = np.random.default_rng(seed)
    return torch.from_numpy(rng.random((2, 3, 9, 9), np.float32)), scenes.labels(rng, (2, 9, 9), [0, 1, 2, 255], 3)


def _boxes(seed):
    return scenes.detections(np.random.default_rng(seed), 3)


KINDS = {
    "SegmentationMIoU": (SegmentationMIoU, {"ignore_index": 255}, _pixels),
    "BoxIoU": (BoxIoU, {"box_format": "xywh"}, _boxes),
    "BoxMAP": (BoxMAP, {"box_format": "xywh"}, _boxes),
}


class Kind:
    def __init__(self, name, place):
        self.name, self.place = name, place
        self.type, self.options, self._batch = KINDS[name]

    def batch(self, seed):
        return self.place.put(self._batch(seed))

    def fed(self, *seeds, classes=3):
        metric = self.type(classes, backend=self.place.backend, **self.options)
        for seed in seeds:
            metric.update(*self.batch(seed))
        return metric


@pytest.fixture(params=KINDS)
def kind(request, place):
    return Kind(request.param, place)


def assert_same(first, second):
    np.testing.assert_equal(dataclasses.asdict(first.report()), dataclasses.asdict(second.report()))


def test_compute_is_a_repeatable_float32_and_nan_with_no_data(kind):
    metric = kind.fed()
    assert metric.compute().isnan()
    assert "-" in str(metric.report())
    metric.update(*kind.batch(0))
    value = metric.compute()
    assert (value.shape, value.dtype, value.device.type) == ((), torch.float32, kind.place.device)
    assert value == metric.compute() == np.float32(next(iter(metric.report().to_dict().values())))
    metric.reset()
    assert metric.compute().isnan()


def test_calling_returns_the_batch_and_keeps_the_total(kind):
    metric = kind.fed(0)
    assert metric(*kind.batch(1)) == kind.fed(1).compute()
    assert_same(metric, kind.fed(0, 1))


def test_a_report_is_a_frozen_snapshot(kind):
    metric = kind.fed(0)
    report = metric.report()
    metric.update(*kind.batch(1))
    np.testing.assert_equal(dataclasses.asdict(report), dataclasses.asdict(kind.fed(0).report()))
    with pytest.raises(dataclasses.FrozenInstanceError):
        report.precision = None
    with pytest.raises(ValueError, match="read-only"):
        report.precision[0] = 0
    assert all(type(value) is float and key.startswith("val/") for key, value in report.to_dict("val/").items())


def test_merge(kind):
    metric, other = kind.fed(0), kind.fed(1)
    metric.merge(other)
    assert_same(metric, kind.fed(0, 1))
    assert_same(other, kind.fed(1))
    with pytest.raises(ValueError, match="num_classes=4"):
        metric.merge(kind.fed(classes=4))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda metric: pickle.loads(pickle.dumps(metric))])
def test_copies_are_independent(kind, clone):
    metric = kind.fed(0)
    twin = clone(metric)
    twin.update(*kind.batch(1))
    assert_same(twin, kind.fed(0, 1))
    assert_same(metric, kind.fed(0))


def test_save_and_load(kind, tmp_path):
    kind.fed(0).save(tmp_path / "state")
    metric = kind.fed(2)
    metric.load(tmp_path / "state")
    metric.update(*kind.batch(1))
    assert_same(metric, kind.fed(0, 1))
    with pytest.raises(ValueError, match="num_classes"):
        kind.fed(classes=4).load(tmp_path / "state")


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_loading_runs_no_code_and_damage_loses_nothing(kind, tmp_path):
    metric, path = kind.fed(0), tmp_path / "state.npz"
    metric.save(path)
    whole, arrays = path.read_bytes(), dict(np.load(path))
    last = list(arrays)[-1]
    future = np.frombuffer(arrays["header"].tobytes().replace(b'"format": 1', b'"format": 9'), np.uint8)
    for damage in (
        lambda: np.savez(path, **arrays | {last: np.array([Trap(tmp_path / "ran")])}),
        lambda: path.write_bytes(pickle.dumps(Trap(tmp_path / "ran"))),
        lambda: np.savez(path, **arrays | {last: arrays[last][1:]}),
        lambda: np.savez(path, **arrays | {"header": future}),
        lambda: path.write_bytes(whole[: len(whole) // 2]),
    ):
        damage()
        with pytest.raises(ValueError, match=r"state\.npz"):
            metric.load(path)
    assert not (tmp_path / "ran").exists()
    assert_same(metric, kind.fed(0))


def test_a_parent_module_cannot_hurt_the_state(kind):
    parent = torch.nn.ModuleDict({"layer": torch.nn.Linear(1, 1), "metric": kind.fed(0)})
    parent.half().to(torch.bfloat16)
    assert list(parent.state_dict()) == ["layer.weight", "layer.bias"]
    assert not list(parent.buffers())
    assert_same(parent["metric"], kind.fed(0))


def test_inference_mode_in_any_order(kind):
    with torch.inference_mode():
        metric = kind.fed(2)
    metric.reset()
    metric.update(*kind.batch(0))
    with torch.inference_mode():
        metric(*kind.batch(1))
    assert_same(metric, kind.fed(0, 1))


def test_input_is_not_changed_kept_or_differentiated(kind):
    metric, batch = kind.fed(), kind.batch(0)
    tensors = torch.utils._pytree.tree_leaves(batch)
    tensors[0].requires_grad_()
    assert not metric(*batch).requires_grad
    torch.testing.assert_close(batch, kind.batch(0))
    for tensor in tensors:
        tensor.detach().zero_()
    assert_same(metric, kind.fed(0))


def test_empty_batches(kind):
    metric = kind.fed(0)
    assert metric(*(side[:0] for side in kind.batch(0))).isnan()
    assert_same(metric, kind.fed(0))


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_metrics_in_separate_threads(backend):
    labels = scenes.labels(np.random.default_rng(0), (4, 1 << 20), range(19), 30)
    metrics = [SegmentationMIoU(19, backend=backend) for _ in labels]

    def feed(metric, row):
        for _ in range(5):
            metric.update(row, row)

    threads = [threading.Thread(target=feed, args=pair) for pair in zip(metrics, labels, strict=True)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for metric, row in zip(metrics, labels, strict=True):
        assert np.array_equal(metric.report().confusion, np.diag(5 * np.bincount(row)))
