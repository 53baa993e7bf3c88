"""`BoxIoU`."""

import math
from collections import OrderedDict

import numpy as np
import pytest
import torch
from torchvision import ops, tv_tensors

from torch_iou import BoxIoU, BoxMAP

from .support import scenes
from .support.places import SIMULATED
from .support.references import matched


def image(boxes, labels=None, **more):
    fields = {"boxes": np.array(boxes, np.float32), "labels": [0] * len(boxes) if labels is None else labels} | more
    return {key: torch.as_tensor(value) for key, value in fields.items()}


@pytest.mark.parametrize("class_agnostic", [False, True])
@pytest.mark.parametrize(("images", "most"), [(4 if SIMULATED else 60, 10), (1 if SIMULATED else 4, 90)])
def test_equals_a_plain_matcher(place, images, most, class_agnostic):
    preds, target = scenes.detections(np.random.default_rng(most), images, most_preds=most, most_targets=most)
    for batch in ((preds, target), (scenes.padded(preds), scenes.padded(target))):
        report = place.fed(BoxIoU, *batch, num_classes=4, box_format="xywh", class_agnostic=class_agnostic).report()
        for only in (None, 0, 1, 2, 3):
            for name, expected in matched(preds, target, class_agnostic=class_agnostic, only=only).items():
                found = getattr(report, name) if only is None else getattr(report.per_class, name)[only]
                np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9, err_msg=name)


def test_backends_agree_to_the_bit(place):
    preds, target = scenes.detections(np.random.default_rng(0), 5, grid=0.1)
    reference = BoxIoU(3, box_format="cxcywh", backend="numpy")
    reference.update(preds, target)
    np.testing.assert_equal(
        place.fed(BoxIoU, preds, target, num_classes=3, box_format="cxcywh").report().to_dict(),
        reference.report().to_dict(),
    )


@pytest.mark.parametrize(
    ("preds", "target", "expected"),
    [
        (image([[0, 0, 4, 2], [0, 0, 4, 4]]), image([[0, 0, 4, 4]]), {"mean_iou": 1, "precision_at_50": 0.5}),
        (image([[0, 0, 8, 1], [0, 0, 5, 1]]), image([[0, 0, 10, 1], [4, 0, 8, 1]]), {"mean_iou": 37 / 80}),
        (image([[0, 0, 4, 2]]), image([[0, 0, 4, 4]]), {"recall_at_50": 1, "recall_at_75": 0, "f1_at_50": 1}),
        (image([[0, 0, 4, 4]], [1]), image([[0, 0, 4, 4]]), {"mean_iou": 0, "matched_iou": math.nan}),
        (image([]), image([[0, 0, 4, 4]]), {"mean_iou": 0, "precision_at_50": math.nan}),
        (image([[0, 0, 4, 4]]), image([]), {"mean_iou": math.nan, "precision_at_50": 0}),
        (image([]), image([]), {"mean_iou": math.nan, "num_preds": 0}),
        (image([[4, 4, 0, 0]]), image([[0, 0, 4, 4]]), {"mean_iou": 0, "num_preds": 1}),
        (image([[0, 0, 4, 4]], scores=[0.2]), image([[0, 0, 4, 4]]), {"mean_iou": 0, "num_preds": 0}),
        (image([[1, 1, 2, 2]]), image([[0, 0, 9, 9]], iscrowd=[1]), {"num_targets": 0, "precision_at_50": math.nan}),
    ],
)
def test_worked_images(place, preds, target, expected):
    figures = place.fed(BoxIoU, [preds], [target], box_format="xyxy").report().to_dict()
    assert {key: figures[key] for key in expected} == pytest.approx(expected, nan_ok=True)


def test_aligned_boxes_in_two_formats(place):
    target = torch.tensor([[[0, 0, 4, 4], [0, 0, 2, 2]], [[1, 1, 3, 3], [5, 5, 6, 6]]])
    preds = ops.box_convert(target.flip(0).half(), "xyxy", "cxcywh")
    report = place.fed(BoxIoU, preds, target, box_format=("cxcywh", "xyxy")).report()
    assert (report.mean_iou, report.num_targets, report.per_class) == (0.125, 4, None)


def test_bounding_boxes_need_no_format_and_the_report_counts_low_scores():
    true = tv_tensors.BoundingBoxes([[2, 2, 4, 4]], format="CXCYWH", canvas_size=(9, 9))
    predicted = tv_tensors.BoundingBoxes([[0, 0, 4, 2], [0, 0, 4, 4]], format="XYXY", canvas_size=(9, 9))
    metric = BoxIoU(class_names=["cat"])
    assert (
        metric([{"boxes": predicted, "labels": [0, 0], "scores": [0.25, 0.1]}], [{"boxes": true, "labels": [0]}]) == 0.5
    )
    assert "below 0.25: 1." in str(metric.report())
    assert metric.report().to_dict()["iou/cat"] == 0.5


GOOD = image([[0, 0, 4, 4]], scores=[0.9])


@pytest.mark.parametrize("metric_type", [BoxIoU, BoxMAP])
@pytest.mark.parametrize(
    ("preds", "target", "message"),
    [
        (GOOD, image([[4, 0, 1, 4]]), r"target holds 1 box inverted.*\(-3\).*box_format"),
        (GOOD, image([[0, 0, math.inf, 4]]), "target holds 1 box with a non-finite"),
        (image([[math.nan, 0, 1, 4]], scores=[0.9]), GOOD, "preds holds 1 box with a non-finite"),
        (image([[0, 0, 1, 4]], scores=[math.nan]), GOOD, "score of NaN"),
        (image([[0, 0, 1, 4]], [2], scores=[0.9]), GOOD, r"preds.*label \(2\)"),
        (GOOD, image([[0, 0, 1, 4]] * 2, [-1, 2**40]), r"target holds 2 boxes.*from -1 to 1099511627776"),
    ],
)
def test_bad_values_raise_from_compute(place, metric_type, preds, target, message):
    metric = metric_type(2, box_format="xyxy", backend=place.backend)
    assert metric(*place.put([[preds], [target]])).isnan()
    with pytest.raises(ValueError, match=message):
        metric.compute()


@pytest.mark.parametrize("metric_type", [BoxIoU, BoxMAP])
@pytest.mark.parametrize(
    ("preds", "target", "message"),
    [
        ([GOOD, GOOD], [GOOD], "numbers of images"),
        ([GOOD], [{"boxes": [[0, 0, 1, 1]]}], r"target\[0\] has no 'labels'"),
        ([GOOD], [image([[0, 0, 1, 1]], [0, 0])], "must have shape"),
        ([GOOD], [image([[0, 0, 1, 1, 1]])], r"\[N, 4\]"),
        ([torch.ones(2, 4)], [torch.ones(2, 4)], "a dict for each"),
        ([GOOD], GOOD, "single image in a list"),
        ([GOOD], torch.zeros(1, 4), "a dict for each image"),
        ([GOOD], [image(np.zeros((100_001, 4)))], "limit is 100,000"),
    ],
)
def test_a_refused_batch_leaves_the_state(metric_type, preds, target, message):
    metric = metric_type(box_format="xyxy")
    metric.update([GOOD], [GOOD])
    with pytest.raises(ValueError, match=message):
        metric.update(preds, target)
    assert np.sum(metric.report().num_preds) == 1


ODD_VALUES = {
    "None": lambda values: None,
    "a list": lambda values: values.tolist(),
    "an array": lambda values: values.numpy(),
    "bool": lambda values: values.bool(),
    "complex": lambda values: values * 1j,
    "one short": lambda values: values[1:],
    "empty": lambda values: values[:0].bool(),
    "a column": lambda values: values[:, None],
    "narrow": lambda values: values[..., :-1],
    "a number": lambda values: values.sum(),
    "its own format": lambda values: tv_tensors.BoundingBoxes(torch.ones(2, 4), format="XYWH", canvas_size=(9, 9)),
}


@pytest.mark.parametrize("oddity", ODD_VALUES)
@pytest.mark.parametrize("key", ["boxes", "labels", "scores", "iscrowd", "area"])
def test_plain_dicts_are_read_as_other_mappings(key, oddity):
    """They take a shortcut, which must give the same results and refusals."""
    full = image([[0, 0, 4, 4], [1, 1, 3, 4]], [0, 1], scores=[0.9, 0.5], iscrowd=[0, 1], area=[1e4, 1])
    odd, empty = {key: ODD_VALUES[oddity](full[key])}, {name: values[:0] for name, values in full.items()}

    def outcome(metric, images):
        try:
            metric.update(images, images)
            return str(metric.report())
        except ValueError as error:
            return str(error)

    lacking = {name: values for name, values in full.items() if name != key}
    for images in ([full | odd], [full, empty, full | odd], [empty | odd, full], [lacking, full | odd]):
        for metric_type in (BoxIoU, BoxMAP):
            plain, other = (
                outcome(metric_type(2, box_format="xyxy", backend="numpy"), list(map(kind, images)))
                for kind in (dict, OrderedDict)
            )
            assert plain == other


def test_the_format_is_never_guessed():
    with pytest.raises(ValueError, match="Pass box_format"):
        BoxIoU().update([GOOD], [GOOD])


def test_images_of_mixed_types_keep_their_precision(place):
    wide = image([[0, 0, 2049, 1]])
    wide["boxes"] = wide["boxes"].long()
    for other in (torch.ones(1, 4).half(), torch.ones(1, 4, requires_grad=True), np.ones((1, 4))):
        metric = BoxIoU(box_format="xywh", backend=place.backend)
        metric.update([place.put(wide), {"boxes": other, "labels": [0]}], [image([[0, 0, 2049, 1]]), image([[1] * 4])])
        assert metric.report().mean_iou == 1


def test_many_identical_boxes(place):
    """Each choice waits on the one before. Matching in rounds would take their number cubed."""
    count = 300 if SIMULATED else 1400
    sides = [[image([[0, 0, 4, height]] * size)] for height, size in ((2, count - 1), (4, count))]
    report = place.fed(BoxIoU, *sides, box_format="xyxy").report()
    assert report.mean_iou == pytest.approx(0.5 * (count - 1) / count) and report.precision[0] == 1


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("pairs", [1, 17, 513, 70_001])
def test_aligned_pairs_equal_images_of_one_box(place, pairs, dtype, tmp_path):
    pairs = min(pairs, 1025) if SIMULATED else pairs
    preds, target = torch.from_numpy(np.random.default_rng(pairs).integers(1, 6, size=(2, pairs, 4))).to(dtype)
    preds[5::400, 0], preds[6::9, 2], target[7::300, 3], target[8::500, 1] = math.nan, -1, -2, math.inf
    options = {"box_format": ("cxcywh", "xywh"), "iou_thresholds": [0.5, 0.1, 1]}
    place.fed(BoxIoU, preds, target, **options).save(tmp_path / "aligned")
    metric = BoxIoU(backend="numpy", **options)
    metric.update(*({"boxes": side[:, None], "labels": torch.zeros(pairs, 1)} for side in (preds, target)))
    metric.save(tmp_path / "images")
    np.testing.assert_equal(*(dict(np.load(tmp_path / name)) for name in ("aligned", "images")))
