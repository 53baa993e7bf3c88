"""`compare`: its intervals against resamples that are scored from scratch, and what it refuses."""

import dataclasses
import pickle
from functools import partial

import numpy as np
import pytest

from torch_iou import BoxIoU, BoxMAP, MaskMAP, MultilabelIoU, SegmentationMIoU, compare

from .support import scenes
from .support.places import DATA
from .support.real_data import coco_images


def report(make, preds, target):
    metric = make()
    metric.update(preds, target)
    return metric.report()


def rescored(make, models, target, resamples, seed):
    """For each model, the report of each resample. The draws are those that the manual gives."""
    draws = np.sort(np.random.default_rng(seed).integers(len(target), size=(resamples, len(target))))
    take = np.take if isinstance(target, np.ndarray) else lambda images, rows, _: [images[row] for row in rows]
    return [[report(make, take(preds, rows, 0), take(target, rows, 0)) for rows in draws] for preds in models]


def assert_intervals(found, differences, samples):
    """`samples` are [M, resamples]."""
    samples = np.array(samples)
    for intervals, values in ((found, samples), (differences, samples - samples[0])):
        expected = [
            np.percentile(row[row == row], [2.5, 97.5]) if (row == row).any() else [np.nan] * 2 for row in values
        ]
        np.testing.assert_allclose(intervals, expected, atol=1e-12)


def assert_as_rescored(comparison, reports, figures=lambda each: each.to_dict()):
    found = [[figures(each) for each in row] for row in reports]
    samples = [[each.get(comparison.headline, np.nan) for each in row] for row in found]
    assert np.nanstd(samples) > 0
    assert_intervals(comparison.intervals, comparison.difference_intervals, samples)
    for column, name in enumerate(comparison.class_names):
        if (key := f"{comparison.class_figure}/{name}") in found[0][0]:
            samples = [[each.get(key, np.nan) for each in row] for row in found]
            assert_intervals(
                comparison.class_intervals[:, column], comparison.class_difference_intervals[:, column], samples
            )


def label_maps(images=9, seed=0):
    """Class 3 is in one target only, so many resamples lack it, and class 4 is nowhere."""
    rng = np.random.default_rng(seed)
    target = rng.choice([0, 1, 2, 255], (images, 4, 7))
    target[0, 0], target[1] = 3, 255
    wrong = rng.integers(3, size=target.shape)
    return [np.where((rng.random(target.shape) < share) | (target > 3), wrong, target) for share in (0.5, 0.3)], target


def all_figures(each):
    return each.to_dict(by_class=["iou", "dice", "precision", "recall"])


SEGMENTATION = partial(SegmentationMIoU, 5, ignore_index=255, per_image=True, backend="numpy")


@pytest.mark.parametrize("empty", ["skip", "skip_target", "perfect"])
def test_every_segmentation_headline_is_as_if_rescored(empty):
    make = partial(SEGMENTATION, empty=empty, exclude=[0], groups={"low": [0, 1], "a/b": [1, 2, 3]})
    models, target = label_maps()
    reports, resampled = [report(make, preds, target) for preds in models], rescored(make, models, target, 20, 5)
    figures = {id(each): all_figures(each) for row in resampled for each in row}
    one_class = ["precision/1", "iou/0", "per_image/class_dice/2", "groups/dice/a/b", "groups/per_image/class_iou/low"]
    for headline in [*reports[0].summary(), *one_class]:
        comparison = compare(reports, headline=headline, resamples=20, seed=5)
        assert comparison.scores.tolist() == [all_figures(each)[headline] for each in reports]
        assert_as_rescored(comparison, resampled, lambda each: figures[id(each)])


def test_multilabel_is_as_if_rescored():
    make = partial(MultilabelIoU, 3, per_image=True, backend="numpy")
    *models, target = np.random.default_rng(0).random((3, 8, 3, 5, 6)) < 0.4
    reports, resampled = [report(make, preds, target) for preds in models], rescored(make, models, target, 20, 0)
    for headline in reports[0].summary().keys() - {"pixel_accuracy"}:
        assert_as_rescored(compare(reports, headline=headline, resamples=20), resampled)
    assert np.isnan(compare(reports, headline="pixel_accuracy").intervals).all()


def detections(images=12):
    """With crowds, equal scores within and across images, and a class that only one model predicts."""
    rng = np.random.default_rng(3)
    first, target = scenes.detections(rng, images)
    first = [image | {"scores": (image["scores"] * 4).floor()} for image in first]
    second = [{key: values[1:] for key, values in image.items()} for image in first]
    second[0]["labels"] = second[0]["labels"] * 0 + 7
    return [first, second], target


@pytest.mark.parametrize("backend", ["numpy", "numba"])
@pytest.mark.parametrize(
    "options",
    [{"max_detections": (1, 2, 3)}, {"iou_thresholds": (0.1, 0.5)}, {"protocol": "voc07"}, {"protocol": "voc12"}],
    ids=["capped", "thresholds", "voc07", "voc12"],
)
def test_ap_is_as_if_rescored(options, backend):
    make, (models, target) = partial(BoxMAP, box_format="xywh", backend="numba", **options), detections()
    reports, resampled = [report(make, preds, target) for preds in models], rescored(make, models, target, 15, 1)
    for headline in ("mean_ap", "ap50", "ap/1"):
        comparison = compare(reports, headline=headline, resamples=15, seed=1, backend=backend)
        assert comparison.class_names == ("0", "1", "2", "7")
        assert_as_rescored(comparison, resampled)


@pytest.mark.slow
@pytest.mark.skipif(not DATA.exists(), reason="needs the shared data")
def test_ap_of_real_detections_is_as_if_rescored():
    make, (preds, target) = partial(BoxMAP, box_format="xywh"), coco_images("coco-val2014-100")
    assert_as_rescored(compare(report(make, preds, target), resamples=30), rescored(make, [preds], target, 30, 0))


def test_mask_ap_is_as_if_rescored_and_no_box_ap():
    def filled(image):
        masks = np.zeros((len(image["boxes"]), 24, 24), bool)
        for mask, (x, y, width, height) in zip(masks, image["boxes"].int().tolist(), strict=True):
            mask[y : y + height, x : x + width] = True
        return image | {"masks": masks}

    make, (models, target) = partial(MaskMAP, backend="numpy"), detections(6)
    *models, target = ([filled(image) for image in side] for side in (*models, target))
    reports = [report(make, preds, target) for preds in models]
    assert_as_rescored(compare(reports, resamples=5), rescored(make, models, target, 5, 0))
    with pytest.raises(ValueError, match="targets='masks', but model 2 has targets='boxes'"):
        compare([reports[0], report(partial(BoxMAP, box_format="xywh"), models[0], target)])


def test_backends_and_runs_agree_to_the_last_bit():
    """With resamples enough for several blocks."""
    models, target = detections()
    reports = [report(partial(BoxMAP, box_format="xywh"), preds, target) for preds in models]
    plain, tuned, other = (
        dataclasses.asdict(compare(reports, resamples=1100, seed=seed, backend=backend))
        for seed, backend in ((2, "numpy"), (2, "numba"), (3, "numba"))
    )
    np.testing.assert_equal(plain, tuned)
    assert (plain["intervals"] != other["intervals"]).all()


def test_the_draws_do_not_depend_on_their_blocks():
    rng = np.random.default_rng(0)
    preds, target = rng.integers(2, size=(2, 4099, 1, 1))
    comparison = compare(
        report(partial(SEGMENTATION, one_hot=False), preds, target), headline="pixel_accuracy", resamples=1001
    )
    samples = (preds == target).ravel()[np.random.default_rng(0).integers(4099, size=(1001, 4099))].mean(1)
    assert_intervals(comparison.intervals, comparison.difference_intervals, [samples])


def test_a_model_differs_from_itself_by_exactly_0():
    (masks, _), true_masks = label_maps()
    (boxes, _), true_boxes = detections()
    pixels, curves = (
        report(SEGMENTATION, masks, true_masks),
        report(partial(BoxMAP, box_format="xywh"), boxes, true_boxes),
    )
    for each, headline in ((pixels, None), (pixels, "per_image/mean_class_dice"), (curves, None)):
        comparison = compare({"a": each, "b": pickle.loads(pickle.dumps(each))}, headline=headline)
        assert not comparison.differences.any() and not comparison.difference_intervals.any()
        assert comparison.intervals[0, 0] < comparison.scores[0] < comparison.intervals[0, 1]


def population_of_masks(rng, count):
    target = rng.integers(3, size=(count, 1, 40))
    hardness = rng.beta(2, 5, (count, 1, 1))
    wrong = [rng.random(target.shape) < hardness * factor for factor in (1, 0.8)]
    return [np.where(flags, rng.integers(3, size=target.shape), target) for flags in wrong], target


def population_of_boxes(rng, count):
    """Padded. A harder image has looser boxes and lower scores."""
    boxes = np.concatenate([np.broadcast_to([[0, 0], [50, 0], [100, 0]], (count, 3, 2)), np.full((count, 3, 2), 20)], 2)
    labels, hardness = rng.integers(2, size=(count, 3)), rng.uniform(0.5, 3, (count, 1))
    noise = [rng.normal(size=boxes.shape) * hardness[..., None] * factor for factor in (1, 0.8)]
    models = [{"boxes": boxes + each, "labels": labels, "scores": rng.random((count, 3)) / hardness} for each in noise]
    return models, {"boxes": boxes, "labels": labels}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "population", "headline"),
    [
        (partial(SEGMENTATION, backend="numba"), population_of_masks, "mean_iou"),
        (partial(SEGMENTATION, backend="numba"), population_of_masks, "per_image/mean_dice"),
        (partial(BoxMAP, 2, box_format="xywh", iou_thresholds=(0.5, 0.7)), population_of_boxes, "mean_ap"),
    ],
    ids=["pooled", "per_image", "ap"],
)
def test_intervals_cover_the_true_difference(make, population, headline):
    rng = np.random.default_rng(0)

    def compared(images, **options):
        models, target = population(rng, images)
        return compare([report(make, preds, target) for preds in models], headline=headline, **options)

    truth = compared(40_000, resamples=0).differences[1]
    low, high = np.transpose([compared(100, resamples=400, seed=trial).difference_intervals[1] for trial in range(200)])
    assert 0.91 <= np.mean((low <= truth) & (truth <= high)) <= 0.985


def test_reports_with_nothing_by_image_give_a_table():
    (masks, true_masks), (boxes, true_boxes) = label_maps(), detections()
    pooled = [
        report(partial(SEGMENTATION, per_image=each), preds, true_masks)
        for each, preds in zip((False, True), masks, strict=True)
    ]
    matched = [report(partial(BoxIoU, 8, box_format="xywh"), preds, true_boxes) for preds in boxes]
    edges = [report(partial(SEGMENTATION, boundary=1), preds, true_masks) for preds in masks]
    curves = [report(partial(BoxMAP, box_format="xywh"), preds, true_boxes) for preds in boxes]
    cases = [
        (pooled, "mean_iou"),
        (matched, "mean_iou"),
        (matched, "f1_at_50"),
        (edges, "mean_boundary_iou"),
        (curves, "ar10"),
    ]
    for reports, headline in cases:
        comparison = compare(reports, headline=headline)
        first, second = (each.to_dict()[headline] for each in reports)
        assert comparison.differences.tolist() == [0, second - first] and comparison.resamples == 0
        assert comparison.intervals.shape == (2, 2) and np.isnan(comparison.difference_intervals).all()
        assert "There are no intervals: model 1" in str(comparison) and "95%" not in str(comparison)
    with pytest.raises(ValueError, match="model 1 has boundary=1, but model 2 has boundary=2"):
        compare([edges[0], report(partial(SEGMENTATION, boundary=2), masks[1], true_masks)])
    assert "two images or more" in str(compare(report(SEGMENTATION, masks[0][:1], true_masks[:1])))
    for make in (SEGMENTATION, BoxMAP, BoxIoU):
        assert np.isnan(compare([make().report()] * 2).scores).all()


def test_other_masks_are_refused():
    (preds, _), target = label_maps()
    first = report(SEGMENTATION, preds, target)
    others = {
        "9 images, but b has 8": report(SEGMENTATION, preds[1:], target[1:]),
        "in 8 of 9 images.*same order": report(SEGMENTATION, preds[::-1], target[::-1]),
        r"different targets: \d+ and \d+ of the class 0": report(
            partial(SEGMENTATION, per_image=False), preds[1:], target[1:]
        ),
        "exclude=": report(partial(SEGMENTATION, exclude=[1]), preds, target),
        "class_names=": report(partial(SEGMENTATION, class_names=list("abcde")), preds, target),
        "segmentation, but b is one of multilabel": MultilabelIoU(5).report(),
        "segmentation, but b is one of AP": BoxMAP().report(),
    }
    for message, other in others.items():
        with pytest.raises(ValueError, match=message):
            compare({"a": first, "b": other})
    with pytest.raises(ValueError, match="empty="):
        compare([first, report(partial(SEGMENTATION, empty="perfect"), preds, target)], headline="per_image/mean_iou")


def test_other_boxes_are_refused():
    """Each image has one box of one class, so only their sizes tell them apart."""
    make = partial(BoxMAP, box_format="xywh")
    target = [{"boxes": [[0, 0, size, 10]], "labels": [0], "scores": [0.5]} for size in (10, 20, 30)]
    first, nothing = report(make, target, target), [{"boxes": [], "labels": [], "scores": []}]
    others = {
        "in 2 of 3 images": report(make, target[::-1], target[::-1]),
        "3 images, but b has 4": report(make, target + nothing, target + nothing),
        "protocol=": report(partial(make, protocol="voc12"), target, target),
    }
    for message, other in others.items():
        with pytest.raises(ValueError, match=message):
            compare({"a": first, "b": other})
    doubled = [image | {"boxes": 2 * np.array(image["boxes"])} for image in target]
    assert compare([first, report(make, doubled, doubled)]).differences[1] == 0


def test_bad_arguments():
    metric = SegmentationMIoU(2)
    for options, message in [
        ({"headline": "miou"}, "no score 'miou'.*mean_iou"),
        ({"headline": "per_image/mean_iou"}, "per_image=True"),
        ({"resamples": -1}, "resamples"),
        ({"seed": None}, "seed"),
    ]:
        with pytest.raises(ValueError, match=message):
            compare(metric.report(), **options)
    for reports in ({}, {1: metric.report(), "1": metric.report()}):
        with pytest.raises(ValueError, match="name of its own"):
            compare(reports)
    with pytest.raises(TypeError, match=r"a is a SegmentationMIoU.*report\(\)"):
        compare({"a": metric})
