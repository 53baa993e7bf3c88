"""What users of other libraries hold, and the claims of docs/migrating.md."""

import json
import math
import re
from unittest import mock

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torchmetrics import classification, detection, segmentation

import torch_iou
from torch_iou import BoxIoU, BoxMAP, SegmentationMIoU, lightning
from torch_iou.core.torchmetrics_names import ADVICE
from torch_iou.metrics.repeats import Repeats

from .support import scenes
from .support.places import ROOT

ROWS = torch.tensor([[10.0, 10, 50, 40, 0.9, 1], [0, 0, 9, 9, 0.1, 0]])  # xyxy, score, class
TARGET = [{"boxes": [[10, 10, 40, 40]], "labels": [1]}, {"boxes": [[0, 0, 5, 5]], "labels": [1]}]  # xywh


def held_by(library, rows):
    if library == "supervision":
        found = pytest.importorskip("supervision").Detections
        return found(rows[:, :4].numpy(), confidence=rows[:, 4].numpy(), class_id=rows[:, 5].int().numpy())
    with mock.patch.object(Image, "open", Image.open):  # importing it replaces that for every later test
        results = pytest.importorskip("ultralytics.engine.results")
    result = results.Results(np.zeros((64, 64, 3), np.uint8), "a.jpg", {0: "a", 1: "b"}, boxes=rows)
    return result if library == "Results" else result.boxes


@pytest.mark.parametrize("library", ["Results", "Boxes", "supervision"])
def test_the_objects_of_detection_libraries(library):
    preds = [held_by(library, ROWS), held_by(library, ROWS[:0])]
    iou = BoxIoU(2, box_format="xywh")
    assert iou(preds, TARGET) == 0.375 and iou.report().num_below_threshold == 1
    assert BoxMAP(box_format="xywh")(preds, TARGET) == pytest.approx(0.6 * 51 / 101)
    assert BoxMAP()(preds, preds) == BoxMAP()(preds[0], preds[0]) == 1


def test_torchvisions_wrapped_coco(tmp_path):
    Image.new("RGB", (64, 64)).save(tmp_path / "a.png")
    row = {"id": 1, "image_id": 1, "category_id": 3, "bbox": [10, 10, 40, 40], "iscrowd": 0, "area": 5}
    images = [{"id": index, "file_name": "a.png"} for index in (1, 2)]
    (tmp_path / "a.json").write_text(json.dumps({"images": images, "annotations": [row], "categories": []}))
    coco = torchvision.datasets.CocoDetection(tmp_path, tmp_path / "a.json")
    found = {"boxes": ROWS[:1, :4], "labels": torch.tensor([3]), "scores": torch.ones(1)}
    for keys, size in ((None, "ap_medium"), (["boxes", "labels", "iscrowd", "area"], "ap_small")):
        wrapped = torchvision.datasets.wrap_dataset_for_transforms_v2(coco, keys)
        metric = BoxMAP(box_format="xyxy", class_names={1: "person", 3: "car"}, max_detections=300)
        metric.update([found, found], [wrapped[0][1], wrapped[1][1]])
        figures = metric.report().to_dict()
        assert figures["ap/car"] == figures[size] == figures["ar300"] == pytest.approx(0.6)
        assert metric.report().num_preds.tolist() == [0, 0, 0, 2]
    with pytest.raises(ValueError, match="no 'boxes'"):
        metric.update([found], [{"image_id": 1, "bbox": [[10, 10, 40, 40]]}])


def test_repeats_leave_every_form_of_batch():
    boxes = torchvision.tv_tensors.BoundingBoxes(torch.eye(4)[:3], format="xywh", canvas_size=(9, 9))
    padded = {"boxes": torch.rand(3, 2, 4), "class_labels": np.arange(6).reshape(3, 2), "name": "a"}
    bare, kept = Repeats([0, 2], 3).removed_from((boxes, padded))
    assert bare.format == boxes.format and bare.argmax(1).tolist() == [0, 2]
    assert kept["labels"].tolist() == [[0, 1], [4, 5]]
    cube = torch.ones(3, 3, 3)
    for target, mask, rows in ((cube, cube[0], 3), (cube, cube, 2), (cube[:, None], cube, 2), (cube, cube[:1], 1)):
        assert len(Repeats([0, 1], 3).removed_from((cube, target, mask))[2]) == rows
    with pytest.raises(ValueError, match="27 rows"):
        Repeats([0, 1], 3).removed_from((cube.flatten(), cube.flatten()))


@pytest.mark.parametrize("module", [torch_iou, lightning])
def test_torchmetrics_arguments_name_ours(module):
    with pytest.raises(TypeError, match=r"(?s)task .*exclude=0.*average .*headline='iou'"):
        module.SegmentationMIoU(task="binary", average="none")
    with pytest.raises(TypeError, match=r"(?s)'bbox'.*'ap'.*max_detections.*Pass sync\."):
        module.BoxMAP(iou_type="bbox", class_metrics=True, max_detection_thresholds=[1], sync_on_compute=False)
    assert set(ADVICE) <= set(re.findall(r"`(\w+)", (ROOT / "docs/migrating.md").read_text()))


def test_the_recipes_for_pixels():
    generator = torch.Generator().manual_seed(0)
    preds, target = torch.randint(4, (2, 5, 8, 8), generator=generator)
    for average, headline in (("macro", "mean_iou"), ("none", "iou"), ("weighted", "frequency_weighted_iou")):
        theirs = classification.MulticlassJaccardIndex(4, average=average)(preds, target)
        assert torch.allclose(SegmentationMIoU(4, headline=headline)(preds, target), theirs)
    right = SegmentationMIoU(4, headline="pixel_accuracy")(preds, target)
    assert torch.isclose(right / (2 - right), classification.MulticlassJaccardIndex(4, average="micro")(preds, target))
    assert classification.MulticlassJaccardIndex(5, average="none")(preds, target)[4] == 0

    logits, mask = torch.randn(5, 8, 8, generator=generator), target % 2
    for binary, threshold in ((logits, 0), (logits.sigmoid(), 0.5), ((logits > 0).long(), None)):
        ours = SegmentationMIoU(2, exclude=0, threshold=threshold)(binary, mask)
        assert torch.isclose(ours, classification.BinaryJaccardIndex()(binary, mask))

    by_image = torch.stack([SegmentationMIoU(4)(*image) for image in zip(preds, target, strict=True)]).mean()
    assert torch.isclose(segmentation.MeanIoU(4, input_format="index")(preds, target), by_image)


def test_the_keys_for_boxes():
    preds, target = scenes.detections(np.random.default_rng(0), 8)
    ours, theirs = BoxMAP(box_format="xywh"), detection.MeanAveragePrecision(box_format="xywh", class_metrics=True)
    for metric in (ours, theirs):
        metric.update(preds, [{key: image[key] for key in ("boxes", "labels")} for image in target])
    figures, expected = ours.report().to_dict(), theirs.compute()
    keys = re.findall(r"^\| (`ma[pr].*?) \| (`(?:mean_)?a[pr].*?) \|$", (ROOT / "docs/migrating.md").read_text(), re.M)
    pairs = [pair for row in keys for pair in zip(*(re.findall(r"`(\w+)`", cell) for cell in row), strict=True)]
    assert len(pairs) == 12
    for their_key, key in pairs:
        assert np.nan_to_num(figures[key], nan=-1) == pytest.approx(expected[their_key].item(), abs=1e-3)
    np.testing.assert_allclose(np.nan_to_num(ours.report().ap, nan=-1), expected["map_per_class"], atol=1e-3)


def test_box_iou_cuts_by_score_and_torchmetrics_does_not():
    image = [{"boxes": ROWS[1:, :4], "labels": torch.tensor([0]), "scores": ROWS[1:, 4]}]
    assert BoxIoU(box_format="xyxy")(image, image) == 0
    assert BoxIoU(box_format="xyxy", score_threshold=0)(image, image) == 1
    assert detection.IntersectionOverUnion()(image, image)["iou"] == 1


def test_the_differences_from_pycocotools():
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def both(true, found, first_id=1, caps=(1, 10, 100), images=(1,)):
        """The same boxes in each image. Only the first image has the targets."""
        coco, rows = COCO(), [{"category_id": 1, "bbox": box, "area": box[2] * box[3], "iscrowd": 0} for box in true]
        annotations = [row | {"id": first_id + index, "image_id": images[0]} for index, row in enumerate(rows)]
        listed = {"images": [{"id": each} for each in images], "categories": [{"id": 1}], "info": {}}
        coco.dataset = listed | {"annotations": annotations}
        coco.createIndex()
        results = [{"image_id": each, "category_id": 1, "bbox": box, "score": 1} for each in images for box in found]
        theirs, ours = COCOeval(coco, coco.loadRes(results), "bbox"), BoxMAP(box_format="xywh", max_detections=caps)
        theirs.params.maxDets = list(caps)
        for stage in (theirs.evaluate, theirs.accumulate, theirs.summarize):
            stage()
        for each in (true, *[[]] * (len(images) - 1)):
            ones = [1] * len(found)
            ours.update(
                [{"boxes": found, "labels": ones, "scores": ones}], [{"boxes": each, "labels": [1] * len(each)}]
            )
        return ours.report().stats[0], theirs.stats[0]

    box, huge = [0, 0, 9, 9], [0, 0, 2e5, 2e5]
    assert both([box], [box], first_id=0) == (1, 0)
    assert both([box], [box], caps=(1, 10, 300)) == (1, -1)
    assert both([], [box]) == pytest.approx((math.nan, -1), nan_ok=True)
    assert both([box], [box], images=(2, 1)) == pytest.approx((1, 0.5))
    assert both([huge], [huge]) == (1, -1)
    assert both([box], [[9, 0, -9, 9], box]) == pytest.approx((0.5, 1))
    with pytest.raises(ValueError, match="inverted"):
        both([[9, 0, -9, 9]], [box])
