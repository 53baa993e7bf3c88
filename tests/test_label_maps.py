"""`SegmentationMIoU` on label maps."""

import math

import numpy as np
import pytest
import torch
from sklearn import metrics

from torch_iou import SegmentationMIoU

from .support import scenes
from .support.places import SIMULATED
from .support.references import confusion, counts_of

nan = math.nan


def report_of(place, preds, target, mask=None, **options):
    batch = [None if part is None else torch.as_tensor(part) for part in (preds, target, mask)]
    return place.fed(SegmentationMIoU, *batch, **options).report()


@pytest.mark.parametrize("run", [1, 3, 40, 5000])
@pytest.mark.parametrize("classes", [2, 19, 300])
def test_counts_equal_scikit_learn(place, classes, run):
    rng = np.random.default_rng([classes, run])
    for size in (1, 63, 65, 1025) if SIMULATED else (1, 63, 64, 65, 257, 4095, 4097, 70_001):
        preds, target = (scenes.labels(rng, (size,), [*range(classes), -100], run) for _ in range(2))
        mask = scenes.labels(rng, (size,), [True, True, False], run) if size % 3 else None
        report = report_of(place, preds, target, mask, num_classes=classes, ignore_index=-100)
        expected = confusion(preds, target, classes, [-100], mask)
        assert np.array_equal(counts_of(report), expected)
        assert report.ignored_pixels == size - expected.sum()


@pytest.mark.parametrize(
    ("pred_dtype", "target_dtype"),
    [
        ("uint8", "uint8"),
        ("int8", "uint16"),
        ("uint32", "int16"),
        ("int32", "uint64"),
        ("bool", "bfloat16"),
        ("float64", "float16"),
    ],
)
def test_each_side_has_its_own_dtype(place, pred_dtype, target_dtype):
    rng = np.random.default_rng(0)
    classes = 2 if pred_dtype == "bool" else 100
    for run in (1, 30):
        preds, target = (
            scenes.labels(rng, (3, 333), range(classes), run),
            scenes.labels(rng, (3, 333), [*range(classes), 255], run),
        )
        typed = preds.to(getattr(torch, pred_dtype)), target.to(getattr(torch, target_dtype))
        report = report_of(place, *typed, num_classes=classes, ignore_index=255)
        assert np.array_equal(counts_of(report), confusion(preds, target, classes, [255]))


VIEWS = {
    "dense": lambda x: x[:, :70, :150].contiguous(),
    "cropped": lambda x: x[:, 3:73, 5:155],
    "transposed": lambda x: x[:, :150, :70].contiguous().transpose(1, 2),
    "stepped": lambda x: x[:, :140:2, :300:2],
    "broadcast": lambda x: x[:1, :70, :1].expand(2, 70, 150),
    "batch last": lambda x: x[:, :70, :150].permute(1, 2, 0).contiguous().permute(2, 0, 1),
}


@pytest.mark.parametrize("view", VIEWS)
def test_any_strides(place, view):
    rng = np.random.default_rng(1)
    for other in ("dense",) if SIMULATED else VIEWS:
        preds, target = (VIEWS[name](scenes.labels(rng, (2, 160, 300), range(7), 4)) for name in (view, other))
        mask = None if other == "cropped" else VIEWS[view](scenes.labels(rng, (2, 160, 300), [True, False], 9))
        report = report_of(place, preds, target, mask, num_classes=7)
        assert np.array_equal(counts_of(report), confusion(preds, target, 7, mask=mask))


def test_a_crop_of_high_rank(place):
    rng = np.random.default_rng(2)
    preds, target = (scenes.labels(rng, (3, 3, 3, 3, 3, 4), range(9))[1:, 1:, 1:, 1:, 1:, 1:] for _ in range(2))
    assert np.array_equal(counts_of(report_of(place, preds, target, num_classes=9)), confusion(preds, target, 9))


@pytest.mark.parametrize("run", [1, 20])
def test_maps_on_both_sides(place, run):
    rng = np.random.default_rng(run)
    target_map, pred_map = {-1: None, 0: 1, 1: 0, 5: 2, 6: 3, 7: 255, 65535: 3}, {9: 0, 10: 1, 11: 2, 3: 3, 0: None}
    preds, target = scenes.labels(rng, (2000,), list(pred_map), run), scenes.labels(rng, (2000,), list(target_map), run)
    report = report_of(place, preds, target, num_classes=4, target_map=target_map, pred_map=list(pred_map.items()))
    mapped = (
        [255 if table[value] is None else table[value] for value in side.tolist()]
        for side, table in ((preds, pred_map), (target, target_map))
    )
    assert np.array_equal(counts_of(report), confusion(*mapped, 4, [255]))


@pytest.mark.parametrize(
    ("preds", "target", "options", "iou"),
    [
        ([0, 0, 2], [0, 0, 2], {}, [1, nan, 1]),
        ([0, 1], [0, 0], {}, [0.5, 0, nan]),
        ([255, 0, 1], [0, 0, 1], {"ignore_index": 255}, [0.5, 1, nan]),
        ([0, 1, 2, 1], [1, 1, 2, 0], {"ignore_index": 0}, [nan, 0.5, 1]),
        ([0, 99], [0, 255], {"ignore_index": [254, 255]}, [1, nan, nan]),
        ([0, 9, 1, 1], [0, 0, 1, 77], {"unknown": "ignore"}, [0.5, 1, nan]),
        ([0, 1, 2], [0, 4, 2], {"target_map": {4: 255}}, [1, nan, 1]),
        ([0, 1, 0, 2], [1, 3, 4, 5], {"target_map": [[1, 0], [3, 1], [4, 255], [5, 2], [7, 255]]}, [1, 1, 1]),
        ([1, 1], [255, 254], {"target_map": {255: 1}, "ignore_index": [254, 255]}, [nan, 1, nan]),
        ([0], [255], {"ignore_index": 255}, [nan, nan, nan]),
    ],
)
def test_label_rules(place, preds, target, options, iou):
    np.testing.assert_array_equal(report_of(place, preds, target, num_classes=3, **options).iou, iou)


def test_a_negative_ignore_index_does_not_wrap_to_a_class(place):
    labels = torch.tensor([156], dtype=torch.uint8)
    assert report_of(place, labels, labels, num_classes=200, ignore_index=-100).iou[156] == 1


@pytest.mark.parametrize("value", [3, -1, 255, 2**31, 2**32 + 1, -(2**63), 2**63 - 1])
@pytest.mark.parametrize("side", ["preds", "target"])
def test_unknown_values_raise_from_compute_until_reset(place, side, value):
    rng = np.random.default_rng(3)
    batch = {name: scenes.labels(rng, (300,), range(3)) for name in ("preds", "target")}
    good = [part.clone() for part in batch.values()]
    batch[side][[5, 299]] = value
    metric = place.fed(SegmentationMIoU, *batch.values(), num_classes=3)
    metric.update(*place.put(good))
    for read in (metric.compute, metric.report):
        with pytest.raises(ValueError, match=f"^{side} holds 2 pixels") as caught:
            read()
        assert abs(value) > 2**53 or f"({value})" in str(caught.value)
    metric.reset()
    assert metric(*place.put([good[0], good[0]])) == 1 == metric.compute()


@pytest.mark.parametrize(
    ("preds", "target", "options", "message"),
    [
        ([0.25, 0.75], [0, 1], {}, "from 0.25 to 0.75.*threshold"),
        ([0, 1], [0.0, 0.5], {}, r"\(0.5\).*nearest"),
        ([0, 1], [0.0, nan], {}, "NaN"),
        ([0, 1], [0.0, math.inf], {}, "inf"),
        ([0, 1], [0, 255], {}, "ignore_index=255.*foreground"),
        ([0, 1], [7, 255], {"target_map": {7: 0, 8: 1}}, "255.*must list every"),
        ([0, 1], [7, 1], {"target_map": {7: 0, 8: 1}}, r"\(1\)"),
    ],
)
def test_messages_name_the_likely_fix(place, preds, target, options, message):
    with pytest.raises(ValueError, match=message):
        report_of(place, preds, target, num_classes=2, **options)


def test_report_equals_scikit_learn():
    rng = np.random.default_rng(4)
    preds, target = rng.integers(5, size=(2, 999))
    metric = SegmentationMIoU(6, class_names=list("abcdef"))
    metric.update(preds, target)
    report = metric.report()
    for name, score in (("iou", "jaccard"), ("dice", "f1"), ("precision", "precision"), ("recall", "recall")):
        expected = getattr(metrics, f"{score}_score")(target, preds, average=None)
        np.testing.assert_allclose(getattr(report, name), [*expected, nan])
    assert report.summary() == pytest.approx(
        {
            "mean_iou": metrics.jaccard_score(target, preds, average="macro"),
            "mean_dice": metrics.f1_score(target, preds, average="macro"),
            "mean_accuracy": metrics.balanced_accuracy_score(target, preds),
            "pixel_accuracy": metrics.accuracy_score(target, preds),
            "frequency_weighted_iou": metrics.jaccard_score(target, preds, average="weighted"),
        }
    )
    assert report.support.tolist() == [*np.bincount(target), 0]
    assert report.to_dict("val/")["val/iou/b"] == report.iou[1]


def test_excluded_classes_leave_the_means_but_their_pixels_count():
    metric = SegmentationMIoU(2, exclude="background", class_names=["background", "thing"])
    assert metric([1, 1, 1, 1], [0, 0, 0, 1]) == 0.25
    assert metric.report().iou.tolist() == [0, 0.25]
    assert "Left out of the means: background" in str(metric.report())


def test_singleton_channels_lists_and_arrays(place):
    rng = np.random.default_rng(5)
    preds, target = (scenes.labels(rng, (2, 5, 4), range(4)) for _ in range(2))
    expected = confusion(preds, target, 4)
    forms = [
        place.put([preds[:, None], target]),
        place.put([preds, target[:, None]]),
        place.put([preds[:, None], target[:, None]]),
        place.put([[preds[0], preds[1, :2], preds[1, 2:]], [target[0], target[1, :2], target[1, 2:]]]),
        (place.put(preds), target.tolist()),
        (place.put(preds.flip(2)), target.numpy()[:, :, ::-1]),
        (place.put(preds), target.numpy().astype(">i8")),
    ]
    for form in forms:
        metric = SegmentationMIoU(4, backend=place.backend)
        metric.update(*form)
        assert np.array_equal(counts_of(metric.report()), expected)


def _zeros(*shape, dtype=torch.int64):
    return torch.zeros(shape, dtype=dtype)


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ((_zeros(1, 3, 2), _zeros(1, 2, 3)), "sizes differ.*resize"),
        ((_zeros(1, 4, 4), _zeros(2, 4, 4)), "batch sizes differ"),
        ((_zeros(2, 3, 4, 4), _zeros(2, 3, 4, 4)), "one-hot.*one_hot=True"),
        ((_zeros(2, 4, 4, 3), _zeros(2, 4, 4, 3)), "one_hot=False"),
        ((_zeros(2, 3, 4, 4), _zeros(2, 4, 4)), "must be floats"),
        ((_zeros(2, 4, 4, 4).float(), _zeros(2, 4, 4)), "4 channels.*num_classes is 3"),
        ((_zeros(4, dtype=torch.bool), _zeros(4)), "bool"),
        ((_zeros(4, dtype=torch.complex64), _zeros(4)), "complex64"),
        ((_zeros(4), _zeros(4), _zeros(4)), "mask must be bool"),
        ((_zeros(2, 4), _zeros(2, 4), _zeros(4, 2).bool()), "mask has shape"),
        (([_zeros(2, 2)] * 2, [_zeros(2, 2)]), "numbers of images"),
        (([_zeros(2, 2), _zeros(2, 3)], [_zeros(2, 2)] * 2), "sizes differ"),
        ((["road"], [0]), "dtype"),
        ((None, [0]), "dtype"),
        (([[0, 1], [1]], [[0, 1], [1]]), "equal length"),
        (([0, 1], np.ma.array([0, 0], mask=[False, True])), "lose its mask"),
    ],
)
def test_a_refused_batch_leaves_the_state(batch, message):
    metric = SegmentationMIoU(3)
    metric.update([1, 2], [1, 1])
    with pytest.raises(ValueError, match=message):
        metric.update(*batch)
    assert metric.report().confusion.tolist() == [[0, 0, 0], [0, 1, 1], [0, 0, 0]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_classes": 0}, "from 1 to 10,000"),
        ({"num_classes": 10**9}, "from 1 to 10,000"),
        ({"num_classes": 2.5}, "integer"),
        ({"target_map": {1: 3}}, "sends 1 to 3"),
        ({"target_map": [[1, 0], [1, 2]]}, "both"),
        ({"target_map": {2**40: 0}}, "16,777,216"),
        ({"target_map": [1, 2]}, "pairs"),
        ({"target_map": {5: 1}, "ignore_index": 0}, "None"),
        ({"exclude": ["road"]}, "class_names"),
        ({"class_names": ["a"]}, "1 names"),
        ({"threshold": 0.5}, "two classes"),
        ({"resize": "bicubic"}, "resize must be"),
        ({"unknown": "skip"}, "unknown must be"),
        ({"backend": "cuda"}, "backend must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        SegmentationMIoU(**{"num_classes": 3} | options)


def test_presets():
    with pytest.raises(ValueError, match="target_encoding"):
        SegmentationMIoU.from_preset("cityscapes")
    raw = SegmentationMIoU.from_preset("cityscapes", target_encoding="raw")
    assert raw([0, 18, 5, 255, 13], [7, 33, 0, 26, 26]) == pytest.approx(2.5 / 3)
    assert raw.report().to_dict()["iou/car"] == 0.5
    with pytest.raises(ValueError, match="18 channels"):
        raw.update(torch.zeros(1, 18, 2, 2), _zeros(1, 2, 2))
    raw.update([0], [255])
    with pytest.raises(ValueError, match="255"):
        raw.compute()
    assert (
        SegmentationMIoU.from_preset("ade20k", target_encoding="train", pred_encoding="raw")([150, 1], [149, 255]) == 1
    )
    assert SegmentationMIoU.from_preset("voc", ignore_index=-100)([20, 1, 1], [20, 255, -100]) == 1
    assert SegmentationMIoU.from_preset("isprs", target_encoding="raw", exclude="clutter")([0, 0], [1, 6]) == 0.5
