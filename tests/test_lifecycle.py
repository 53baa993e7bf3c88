"""What every metric promises."""

import copy
import dataclasses
import json
import pickle
import pickletools
import re
import threading
from pathlib import Path

import numpy as np
import pytest
import torch

from torch_iou import BoxIoU, BoxMAP, MaskMAP, MultilabelIoU, SegmentationMIoU

from .support import scenes, shapes


def _pixels(seed):
    rng = np.random.default_rng(seed)
    return torch.from_numpy(rng.random((2, 3, 9, 9), np.float32)), scenes.labels(rng, (2, 9, 9), [0, 1, 2, 255], 3)


def _channels(seed):
    scores, labels = _pixels(seed)
    return scores, (labels[:, None] > torch.arange(3)[:, None, None]).long()


def _boxes(seed):
    return scenes.detections(np.random.default_rng(seed), 3)


def _rotated(seed):
    """Predictions with an angle, and targets as corners."""
    return shapes.rotated_images(np.random.default_rng(seed), 3)


def _masks(seed):
    preds, target = shapes.mask_images(np.random.default_rng(seed), 3)
    return [image | {"masks": image["masks"].float()} for image in preds], target


KINDS = {
    "SegmentationMIoU": (SegmentationMIoU, {"ignore_index": 255}, _pixels),
    "by image": (
        SegmentationMIoU,
        {"ignore_index": 255, "per_image": True, "groups": {"a/b": [1, 2]}, "boundary": 1},
        _pixels,
    ),
    "MultilabelIoU": (MultilabelIoU, {"threshold": 0.5, "per_image": True}, _channels),
    "BoxIoU": (BoxIoU, {"box_format": "xywh"}, _boxes),
    "BoxMAP": (BoxMAP, {"box_format": "xywh"}, _boxes),
    "rotated BoxMAP": (BoxMAP, {"box_format": ["obb", "xyxyxyxy"]}, _rotated),
    "MaskMAP": (MaskMAP, {}, _masks),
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
    assert re.search(r"^mean_(iou|ap) +-$", str(metric.report()), re.MULTILINE)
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


def test_an_option_that_a_file_lacks_takes_its_default(kind, tmp_path):
    path = tmp_path / "state.npz"
    kind.fed(0).save(path)
    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].tobytes())

    def save_with(options):
        np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header | {"options": options}).encode(), "u1")})

    save_with({"num_classes": 3} | kind.options)
    metric = kind.fed()
    metric.load(path)
    assert_same(metric, kind.fed(0))
    with pytest.raises(ValueError, match="class_names=None"):
        kind.type(3, class_names=["a", "b", "c"], **kind.options).load(path)
    save_with(header["options"] | {"from_the_future": 1})
    with pytest.raises(ValueError, match=r"Upgrade.*from_the_future"):
        metric.load(path)


def test_pickles_name_only_public_modules(kind):
    metric = kind.fed(0)
    for value in (metric, metric.report()):
        words = {word for _, word, _ in pickletools.genops(pickle.dumps(value)) if isinstance(word, str)}
        assert {word for word in words if word.startswith("torch_iou")} == {"torch_iou"}


def _headlines(report):
    """Every key of `to_dict`, and every figure by class."""
    if hasattr(report, "per_class"):
        return report.to_dict() | {"iou": report.per_class.mean_iou}
    names = ("ap", "best_f1") if hasattr(report, "ap") else ("iou", "dice", "precision", "recall")
    return report.to_dict() | {name: getattr(report, name) for name in names}


def test_any_figure_can_be_the_headline(kind):
    of_batch, of_both = _headlines(kind.fed(1).report()), _headlines(kind.fed(0, 1).report())
    for headline in of_both:
        metric = kind.type(3, headline=headline, backend=kind.place.backend, **kind.options)
        metric.merge(kind.fed(0))
        for found, expected in ((metric(*kind.batch(1)), of_batch), (metric.compute(), of_both)):
            wanted = torch.tensor(expected[headline], dtype=torch.float32, device=kind.place.device)
            torch.testing.assert_close(found, wanted, equal_nan=True, msg=headline)
    assert pickle.loads(pickle.dumps(metric)).compute().shape == (3,)


def test_a_headline_changes_no_count_and_is_checked(kind, tmp_path):
    by_class = "ap" if kind.type in (BoxMAP, MaskMAP) else "iou"
    metric = kind.type(3, headline=by_class, backend=kind.place.backend, **kind.options)
    kind.fed(0).save(tmp_path / "state")
    metric.load(tmp_path / "state")
    assert_same(metric, kind.fed(0))
    preds, target = kind.batch(1)
    (target if torch.is_tensor(target) else max(target, key=lambda image: len(image["labels"]))["labels"])[0] = 9
    assert metric(preds, target).isnan().tolist() == [True] * 3
    for headline, message in (("miou", "must be one of 'mean_"), (f"{by_class}/cat", "'cat'"), (None, "None")):
        with pytest.raises(ValueError, match=message):
            kind.type(3, headline=headline)
    if not torch.is_tensor(target):
        with pytest.raises(ValueError, match="num_classes or class_names"):
            kind.type(headline=by_class)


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
    future = np.frombuffer(arrays["header"].tobytes().replace(b'"format": 2', b'"format": 9'), np.uint8)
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
    assert metric([], []).isnan()
    assert metric.compute().device.type == kind.place.device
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
