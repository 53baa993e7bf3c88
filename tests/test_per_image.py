"""Scores by image, by group and near boundaries, against plain references."""

import json
import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from torch_iou import SegmentationMIoU

from .support import real_data, references, scenes
from .support.places import DATA, needs_shared

GROUPS = {"all but 0": [1, 2, 3], "a/b": [2, 3], "one": [1]}
NAN = float("nan")


def blobs(rng, shape, values, size=9):
    """Patches with ragged edges and a few stray pixels."""
    coarse = rng.choice(values, [-(-side // size) + 1 if axis else side for axis, side in enumerate(shape)])
    for axis in range(1, len(shape)):
        coarse = coarse.take((np.arange(shape[axis]) + rng.integers(size)) // size, axis)
    return torch.from_numpy(np.where(rng.random(shape) < 0.002, rng.choice(values, shape), coarse))


def counts_in(scores):
    return np.array([scores.right, scores.support, scores.predicted])


def assert_counts(report, preds, target, classes=4, width=None):
    singles, groups = [[label] for label in range(classes)], list(GROUPS.values())
    assert np.array_equal(counts_in(report.per_image), references.image_counts(preds, target, singles, classes))
    right, support, predicted = expected = references.image_counts(preds, target, groups, classes)
    assert np.array_equal(counts_in(report.groups.per_image), expected)
    with np.errstate(invalid="ignore"):
        np.testing.assert_equal(report.groups.iou, right.sum(0) / (support + predicted - right).sum(0))
    assert np.array_equal(report.confusion.diagonal(), report.per_image.right.sum(0))
    assert np.array_equal(report.support, report.per_image.support.sum(0))
    if width:
        np.testing.assert_equal(report.boundary_iou, references.boundary_iou(preds, target, classes, width))


def scored(place, *batch, classes=4, **options):
    options = {"num_classes": classes, "ignore_index": 999, "per_image": True, "groups": GROUPS} | options
    return place.fed(SegmentationMIoU, *batch, **options).report()


@pytest.mark.parametrize(
    ("shape", "width", "classes"),
    [((3, 41, 67), 2, 4), ((2, 30, 128), 0.02, 4), ((2, 9, 200), 4, 300), ((5, 1, 7), 1, 4), ((1, 8, 63), 4, 4)],
)
def test_labels(place, shape, width, classes):
    rng = np.random.default_rng(shape)
    preds, target = (blobs(rng, shape, [0, 1, 2, 3, classes - 1, 999], 14) for _ in range(2))
    assert_counts(scored(place, preds, target, classes=classes, boundary=width), preds, target, classes, width)
    assert_counts(scored(place, preds, target, classes=classes), preds, target, classes)


@pytest.mark.slow
@pytest.mark.parametrize("stored", [[0, 1, 2, 3, 255], [7, 8, 26, 11, 0], [252, 253, 254, 255, 9]])
def test_boundaries_of_mapped_bytes(place, stored):
    preds, target = blobs(np.random.default_rng(3), (4, 30, 130), range(5)).split(2)
    table, batch = (
        dict(zip(stored, [0, 1, 2, 3, None], strict=True)),
        torch.tensor(stored).byte()[torch.stack([preds, target])],
    )
    assert_counts(scored(place, *batch, target_map=table, pred_map=table, boundary=3), preds, target, width=3)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_random_sizes_and_widths(place, seed):
    rng = np.random.default_rng(seed)
    width = int(rng.choice([1, 3, 31, 32, 33, 64, 70]))
    shape = int(rng.integers(1, 4)), int(rng.integers(2 * width, 3 * width + 9)), int(rng.integers(2 * width, 400))
    target = torch.full(shape, 1)
    for _ in range(6):
        image, y, x = (rng.integers(side) for side in shape)
        target[image, y : y + rng.integers(1, 9), x : x + rng.integers(1, 90)] = rng.choice([0, 2, 3, 999])
    preds = target.roll(tuple(rng.integers(5, size=2).tolist()), (1, 2))
    assert_counts(scored(place, preds, target, boundary=width), preds, target, width=width)


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(1, 700, 900), (3, 400, 500), (2, 40, 9000)])
def test_threads_share_images(shape):
    rng = np.random.default_rng(0)
    preds, target = (blobs(rng, shape, [0, 1, 2, 3, 999], 40) for _ in range(2))
    for width in (None, 5):
        metric = SegmentationMIoU(4, ignore_index=999, per_image=True, groups=GROUPS, boundary=width, backend="numba")
        metric.update(preds, target)
        assert_counts(metric.report(), preds, target, width=width)


@pytest.mark.slow
def test_strides_masks_and_lists(place):
    rng = np.random.default_rng(1)
    preds, target, mask = (blobs(rng, (4, 20, 70), values) for values in (range(4), range(4), [True, True, False]))
    hidden = target.where(mask, 999)
    batch_last = preds.permute(1, 2, 0).contiguous().permute(2, 0, 1)
    for width in (None, 2):
        assert_counts(scored(place, batch_last, target, mask, boundary=width), preds, hidden, width=width)
        sides = [[image[: 9 + 3 * row] for row, image in enumerate(side)] for side in (preds, hidden)]
        assert_counts(scored(place, *sides, boundary=width), *sides, width=width)
    sides = [side.reshape(4, 4, 5, 7, 10)[:, :3, :4, :5, :8] for side in (preds, hidden)]
    assert_counts(scored(place, *sides), *sides)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "size", "mode"),
    [
        ((20, 70), (20, 70), None),
        ((5, 18), (20, 72), "bilinear"),
        ((5, 18), (21, 70), "nearest"),
        ((3, 4, 9), (6, 16, 36), "trilinear"),
        ((4, 4, 9), (2, 4, 18), "trilinear"),
        ((1, 4, 9), (1, 8, 18), "trilinear"),
        ((3, 4, 9), (7, 9, 20), "nearest"),
    ],
)
def test_scores(place, source, size, mode):
    """Whole scores and ratios that are powers of two blend exactly, so ties fall alike."""
    rng, width = np.random.default_rng(2), 2 if len(size) == 2 else None
    scores = scenes.labels(rng, (3, 4, *source), range(-9, 9), 5).float()
    target, mask = blobs(rng, (3, *size), [0, 1, 2, 3, 999]), blobs(rng, (3, *size), [True, True, False])
    preds = (F.interpolate(scores, size, mode=mode) if mode else scores).argmax(1)
    assert_counts(scored(place, scores, target, resize=mode, boundary=width), preds, target, width=width)
    assert_counts(scored(place, scores, target, mask, resize=mode), preds, target.where(mask, 999))


@pytest.mark.slow
@pytest.mark.parametrize("align_corners", [False, True])
def test_trilinear_at_any_ratio(place, align_corners):
    scores = torch.randn(2, 5, 4, 5, 6, generator=torch.Generator().manual_seed(0))
    best = F.interpolate(scores, (7, 11, 19), mode="trilinear", align_corners=align_corners).topk(2, 1)
    target = best.indices[:, 0].where(best.values[:, 0] - best.values[:, 1] > 1e-5, 255)
    options = {"num_classes": 5, "ignore_index": 255, "resize": "bilinear", "align_corners": align_corners}
    report = place.fed(SegmentationMIoU, scores, target, **options).report()
    assert report.pixel_accuracy == 1 and report.ignored_pixels < 9


@pytest.mark.parametrize(
    ("empty", "iou", "by_image", "by_class"),
    [
        ("skip", [[0.5, 2 / 3, NAN], [0.75, NAN, 0]], (2 / 3 + 0) / 2, (2 / 3 + 0) / 2),
        ("skip_target", [[0.5, 2 / 3, NAN], [0.75, NAN, NAN]], 2 / 3, 2 / 3),
        ("perfect", [[0.5, 2 / 3, 1], [0.75, 1, 0]], (5 / 6 + 1 / 2) / 2, (5 / 6 + 1 / 2) / 2),
    ],
)
def test_empty_by_hand(empty, iou, by_image, by_class):
    metric = SegmentationMIoU(3, exclude=0, per_image=True, empty=empty)
    metric.update([[[0, 1, 1, 1]], [[0, 0, 0, 2]]], [[[0, 0, 1, 1]], [[0, 0, 0, 0]]])
    scores = metric.report().per_image
    np.testing.assert_allclose(scores.iou, iou)
    np.testing.assert_allclose(scores.dice, 2 * scores.iou / (1 + scores.iou))
    assert (scores.mean_iou, scores.mean_class_iou) == pytest.approx((by_image, by_class))
    assert scores.indices is None and "over 2 images" in str(metric.report())


@needs_shared
def test_camvid_as_other_tools_score_it():
    expected = json.loads((DATA / "more_expected.json").read_text())["camvid-unet"]
    groups = {name: json.loads(f"[{name[1:-1]}]") for name in expected["multi_label_regions"]}
    batch, reports = real_data.camvid_masks(None), {}
    for empty, width in (("skip", 0.02), ("skip_target", 0.005)):
        metric = SegmentationMIoU(11, ignore_index=11, per_image=True, empty=empty, groups=groups, boundary=width)
        metric.update(*batch)
        reports[empty] = report = metric.report()
        boundary = expected["boundary_iou"][f"{width} void_copied_to_prediction_first"]
        assert [report.mean_boundary_iou, *report.boundary_iou] == pytest.approx(
            [boundary["mean"], *boundary["per_class"]]
        )
    nnunet, monai = reports["skip"], reports["skip_target"].per_image
    assert nnunet.per_image.class_dice == pytest.approx(expected["nnunet"]["Dice"]["per_class"])
    assert nnunet.per_image.mean_class_iou == pytest.approx(expected["nnunet"]["IoU"]["mean"])
    assert monai.mean_dice == pytest.approx(expected["monai"]["dice ignore_empty=True"])
    assert (monai.mean_iou, monai.mean_class_iou) == pytest.approx((expected["jdt"]["mIoUI"], expected["jdt"]["mIoUC"]))
    regions = expected["multi_label_regions"].values()
    assert nnunet.groups.iou == pytest.approx([region["pooled_iou"] for region in regions])
    assert nnunet.groups.per_image.class_dice == pytest.approx([region["per_image_dice"] for region in regions])


def test_to_dict_gives_other_figures_by_class():
    metric = SegmentationMIoU(2, class_names=["sky", "road"], per_image=True, groups={"both": ["sky", 1]})
    metric.update([[0, 1, 1]], [[0, 0, 1]])
    report = metric.report()
    found = report.to_dict("val/", by_class=["dice", "recall"])
    assert (found["val/dice/road"], found["val/recall/sky"], found["val/groups/dice/both"]) == (2 / 3, 0.5, 1)
    assert found["val/per_image/class_dice/sky"] == 2 / 3 and "val/iou/road" not in found
    assert report.to_dict(by_class=()) == report.summary()
    with pytest.raises(ValueError, match="by_class must be one of"):
        report.to_dict(by_class="f1")


def test_the_cityscapes_preset_has_its_categories():
    metric = SegmentationMIoU.from_preset("cityscapes", target_encoding="raw")
    metric.update([14, 12, 1, 10], [26, 24, 11, 23])  # truck for car, rider for person, sidewalk for building
    groups = metric.report().groups
    assert sorted(label for members in groups.classes for label in members) == list(range(19))
    expected = {"flat": 0, "construction": 0, "object": NAN, "nature": NAN, "sky": 1, "human": 1, "vehicle": 1}
    np.testing.assert_equal(dict(zip(groups.names, groups.iou, strict=True)), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"empty": "perfect"}, "only applies to per_image"),
        ({"per_image": True, "empty": "zero"}, "empty must be one of"),
        ({"per_image": "no"}, "per_image must be"),
        ({"groups": [[1, 2]]}, "groups must be a dict"),
        ({"groups": {"core": []}}, "has no class"),
        ({"groups": {"core": [4]}}, "from 0 to 3"),
        ({"groups": {"core": "tumour"}}, "not in class_names"),
        *(({"boundary": width}, "boundary must be") for width in (0, -1, 2.5, True, NAN)),
        ({"headline": "per_image/mean_iou"}, "headline must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        SegmentationMIoU(4, **options)


def test_bad_shapes_change_nothing(place):
    image = torch.ones(1, 6, 6, dtype=torch.long)
    metric = place.fed(SegmentationMIoU, image, image, num_classes=9, per_image=True, boundary=1)
    before = pickle.dumps(metric)
    for batch, message in (
        ([image.expand(2, 2, 6, 6)] * 2, "for images"),
        ([[image[0], image.expand(2, 6, 6)]] * 2, "for images"),
    ):
        with pytest.raises(ValueError, match=message):
            metric.update(*place.put(batch))
    assert pickle.dumps(metric) == before
    with pytest.raises(ValueError, match="axis 0 counts the images"):
        SegmentationMIoU(2, per_image=True).update([0, 1], [0, 1])
    with pytest.raises(ValueError, match="limit is 2,147,483,647"):
        SegmentationMIoU(9, per_image=True).update(*[image[:, :1, :1].expand(1, 1 << 16, 1 << 15)] * 2)


def test_groups_in_another_order_do_not_merge():
    first, second = (
        SegmentationMIoU(4, per_image=True, groups=dict(sorted(GROUPS.items(), reverse=flip))) for flip in (0, 1)
    )
    with pytest.raises(ValueError, match="another order"):
        first.merge(second)


def test_the_state_is_small():
    metric = SegmentationMIoU(3, per_image=True)
    empty = len(pickle.dumps(metric))
    metric.update(*[np.full((1000, 1, 5), 2)] * 2)
    assert len(pickle.dumps(metric)) - empty <= 24 * 1000 * 3
