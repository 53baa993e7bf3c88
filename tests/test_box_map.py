"""`BoxMAP` against pycocotools."""

import copy
from itertools import pairwise

import numpy as np
import pytest
import torch
from torchvision.ops import box_convert
from torchvision.tv_tensors import BoundingBoxes

from torch_iou import BoxMAP
from torch_iou.core.detection import sweeping

from .support import scenes
from .support.references import coco_scores

SCENES = {
    "small": ({"images": 30, "grid": 8.0}, {}),
    "fractions": ({"images": 30, "grid": 13.7}, {}),
    "dense": ({"images": 3, "classes": 1, "most_preds": 300, "most_targets": 70, "grid": 16.0, "crowds": 0.05}, {}),
    "few targets": ({"images": 8, "classes": 9, "most_targets": 1, "grid": 32.0}, {}),
    "other caps": ({"images": 9, "classes": 2, "most_preds": 40, "grid": 8.0}, {"caps": (2, 3, 7)}),
    "other thresholds": ({"images": 20, "grid": 8.0}, {"thresholds": [0.125, 0.5, 1.0]}),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", SCENES)
def test_equals_pycocotools(place, name, seed):
    scene, settings = SCENES[name]
    rng = np.random.default_rng(seed)
    preds, target = scenes.detections(rng, **scene)
    for true in target if seed == 1 else ():
        true["area"] = torch.from_numpy(rng.choice([10.0, 32**2, 5000, 96**2, 20000], len(true["boxes"])))
    classes = scene.get("classes", 3) + 1
    options = {"max_detections": settings.get("caps", (1, 10, 100)), "iou_thresholds": settings.get("thresholds")}
    metric = BoxMAP(classes, box_format="xywh", backend=place.backend, **options)
    metric.update(*place.put([preds[:2], target[:2]]))
    metric.update(*place.put([scenes.padded(preds[2:]), scenes.padded(target[2:])]))
    report, (stats, ap) = metric.report(), coco_scores(preds, target, classes, **settings)
    np.testing.assert_allclose(report.stats, stats, rtol=0, atol=1e-9)
    np.testing.assert_allclose(report.ap, ap, rtol=0, atol=1e-9)


@pytest.mark.parametrize("per_sweep", [1, 150])
@pytest.mark.parametrize("box_format", ["xywh", "xywhr"])
def test_classes_score_alike_however_they_share_sweeps(place, box_format, per_sweep, monkeypatch):
    sides = scenes.detections(np.random.default_rng(0), images=40, classes=9, grid=8.0)
    for image in (*sides[0], *sides[1]) if box_format == "xywhr" else ():
        image["boxes"] = torch.nn.functional.pad(image["boxes"], (0, 1))
    metric = place.fed(BoxMAP, *sides, num_classes=12, box_format=box_format)
    together = metric.report()
    monkeypatch.setattr(sweeping, "_DETECTIONS_PER_SWEEP", per_sweep)
    apart = metric.report()
    assert together.mean_ap > 0 and together.num_preds.sum() > 150
    for field in ("stats", "precision", "best_f1", "best_score_threshold", "num_targets"):
        np.testing.assert_array_equal(getattr(apart, field), getattr(together, field))


def test_best_f1_curves_and_the_labels_seen():
    boxes = [[0, 0, 9, 9], [20, 0, 29, 9], [40, 0, 49, 9], [60, 0, 69, 9], [80, 0, 89, 9]]
    preds = [{"boxes": boxes, "labels": [7] * 5, "scores": [0.9, 0.8, 0.7, 0.7, 0.1]}]
    metric = BoxMAP(box_format="xyxy")
    metric.update(preds, [{"boxes": [boxes[0], boxes[2], boxes[3]], "labels": [7] * 3}])
    report = metric.report()
    assert (report.best_f1.item(), report.best_score_threshold.item(), report.labels.item()) == (6 / 7, 0.7, 7)
    assert report.precision[0, 0].tolist() == [1] * 34 + [0.75] * 67
    assert report.to_dict()["ap/7"] == report.mean_ap
    assert np.isnan(report.to_dict()["ap_large"])


def test_no_detections_score_zero_and_scores_are_required():
    metric, target = BoxMAP(box_format="xyxy"), [{"boxes": [[0, 0, 9, 9]], "labels": [0]}]
    assert metric([{"boxes": [], "labels": [], "scores": []}], target) == 0
    with pytest.raises(ValueError, match="no 'scores'"):
        metric.update(target, target)


def test_batches_of_any_form_are_kept_safe_from_later_writes(place):
    preds, target = scenes.detections(np.random.default_rng(1), images=12, classes=3, grid=8.0)
    expected = place.fed(BoxMAP, preds, target, num_classes=3, box_format="xywh").report()
    metric = BoxMAP(3, box_format="xywh", backend=place.backend)
    nothing = {"boxes": torch.zeros(0, 4), "labels": torch.zeros(0), "scores": torch.zeros(0)}
    for number, (start, stop) in enumerate(pairwise([0, 1, 2, 5, 8, 9, 12])):
        sides = place.put(copy.deepcopy([[*side[start:stop], nothing] for side in (preds, target)]))
        for image in sides[0] if number % 2 else ():
            corners = box_convert(image["boxes"].double(), "xywh", "xyxy")
            image["boxes"] = BoundingBoxes(corners, format="XYXY", canvas_size=(9, 9))
        metric.update(*sides)
        for values in torch.utils._pytree.tree_leaves(sides):
            values.zero_()
    assert expected.mean_ap > 0.01
    np.testing.assert_array_equal(metric.report().precision, expected.precision)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        *(("labels", value, "unknown label") for value in (-1, 2, 0.5, np.nan)),
        *(("boxes", value, "non-finite coordinate") for value in (np.nan, -np.inf)),
        ("scores", np.nan, "score of NaN"),
    ],
)
def test_one_bad_prediction_among_many_is_named(key, value, cause):
    image = {"boxes": np.tile([0.0, 0, 4, 4], (50, 1)), "labels": np.zeros(50), "scores": np.ones(50)}
    spoiled, metric = copy.deepcopy(image), BoxMAP(2, box_format="xywh")
    spoiled[key].flat[17] = value
    metric.update([spoiled], [image])
    with pytest.raises(ValueError, match=f"preds holds 1 box with an? {cause}"):
        metric.compute()
