"""The worked cases and real data beside the repository, on every backend."""

import json
import math

import numpy as np
import pytest
import torch
from PIL import Image

from torch_iou import BoxIoU, BoxMAP, SegmentationMIoU, box_iou

from .support import real_data
from .support.places import DATA, SHARED, needs_shared

pytestmark = needs_shared
CASES = json.loads((SHARED / "cases.json").read_text())["cases"] if DATA.is_dir() else []


def _tensor(values, dtype):
    return torch.from_numpy(np.array(values, float)).to(getattr(torch, dtype))


def _run(case, place):
    options, dtype = case["options"] | {"backend": place.backend}, case["dtype"]
    if case["kind"] == "box_pairwise":
        return box_iou(*place.put([_tensor(boxes, dtype) for boxes in case["inputs"].values()]), **options), None
    metric = (SegmentationMIoU if case["kind"] == "segmentation" else BoxIoU)(**options)
    for update in case["inputs"]["updates"]:
        if case["kind"] == "segmentation":
            batch = [_tensor(update[side], dtype[side]) for side in ("preds", "target")]
        else:
            batch = [
                [{"boxes": _tensor(i["boxes"], dtype), "labels": torch.tensor(i["labels"])} for i in update[side]]
                for side in ("preds", "target")
            ]
        metric.update(*place.put(batch))
    return metric.compute(), metric.report()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_worked_case(case, place):
    if "expected_error" in case:
        with pytest.raises(ValueError) as caught:
            _run(case, place)
        assert all(name in str(caught.value) for name in case["expected_error"]["names"])
        return
    (value, report), expected = _run(case, place), case["expected"]
    wanted = np.array(expected["value"], float).reshape(expected.get("shape", ()))
    np.testing.assert_allclose(value.cpu().numpy(), wanted, atol=1e-6)
    assert value.shape == wanted.shape
    if "per_class" in expected:
        np.testing.assert_allclose(report.iou, np.array(expected["per_class"], float), atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["camvid-unet", "voc-palette", "ade20k-sample", "davis-car-shadow", "levir-change"])
def test_real_index_masks(name, place):
    case = json.loads((DATA / name / "expected.json").read_text())["cases"][0]
    maps = {key: {int(k): v for k, v in case[key]["table"].items()} for key in ("target_map", "pred_map") if case[key]}
    resize = case["resize"] and "nearest"
    metric = SegmentationMIoU(
        case["num_classes"], ignore_index=case["ignore_index"], resize=resize, backend=place.backend, **maps
    )
    for pair in case["pairs"]:
        metric.update(
            *(place.put(torch.tensor(np.array(Image.open(DATA / name / pair[s])))) for s in ("pred", "target"))
        )
    report = metric.report()
    assert report.confusion.tolist() == case["confusion_matrix"]
    assert report.unassigned.tolist() == case["pred_outside_classes"]
    assert report.mean_iou == pytest.approx(case["miou"], abs=1e-12)


@pytest.mark.parametrize("name", ["coco-val2014-100", "visdrone-dense"])
def test_real_boxes(name, place):
    preds, target = real_data.coco_images(name)
    cases = [
        case for case in json.loads((SHARED / "box_iou_expected.json").read_text())["cases"] if case["set"] == name
    ]
    assert len(cases) == 2
    for case in cases:
        metric = place.fed(BoxIoU, preds, target, box_format="xywh", score_threshold=case["score_threshold"])
        figures = metric.report().to_dict()
        for key in ("num_targets", "mean_iou", "matched_iou", "recall_at_50"):
            assert figures[key] == pytest.approx(case[key], abs=1e-6)
    stats = json.loads((DATA / name / "expected.json").read_text())["cases"][0]["stats"]
    wanted = [math.nan if value == -1 else value for value in stats.values()]
    np.testing.assert_allclose(place.fed(BoxMAP, preds, target, box_format="xywh").report().stats, wanted, atol=1e-9)
