"""`validate` on transformers' detectors, against their own processors."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from torch.utils.data import DataLoader

from torch_iou import BoxIoU, BoxMAP, validate
from torch_iou.huggingface import padded_detr_step

SIZES = [(240, 320), (320, 200), (200, 200), (150, 400)]
PROCESSOR = transformers.DetrImageProcessor(size={"shortest_edge": 64, "longest_edge": 99})


def sample(size, boxes, labels):
    rows = [
        {"bbox": box, "area": box[2] * box[3], "category_id": label} for box, label in zip(boxes, labels, strict=True)
    ]
    return np.zeros((*size, 3), np.uint8), {"image_id": 0, "annotations": rows}


def padded_by_the_processor(batch):
    photos, annotations = map(list, zip(*batch, strict=True))
    return PROCESSOR(images=photos, annotations=annotations, return_tensors="pt")


def padded_by_hand(batch):
    alone = [padded_by_the_processor([each]) for each in batch]
    return {**padded_by_the_processor(batch), "labels": [each["labels"][0] for each in alone]}


class Finder(torch.nn.Module):
    """Finds a box in the middle of each image, 82% as tall as the true one."""

    def __init__(self, config, in_canvas=False):
        super().__init__()
        self.config, self.in_canvas = config, in_canvas or config.model_type == "yolos"

    def forward(self, pixel_values, pixel_mask):
        boxes = torch.tensor([0.5, 0.5, 0.5, 0.41]).repeat(len(pixel_values), 1, 1)
        if self.in_canvas:
            boxes *= torch.stack([pixel_mask.amax(axis).float().mean(1) for axis in (1, 2, 1, 2)], 1)[:, None]
        return SimpleNamespace(logits=torch.tensor([0.0, 9, 0]).expand(len(boxes), 1, 3), pred_boxes=boxes)


@pytest.mark.parametrize("config", ["YolosConfig", "DetrConfig"])
@pytest.mark.parametrize("collate", [padded_by_the_processor, padded_by_hand])
@pytest.mark.parametrize("batch_size", [1, 3])
def test_any_batch_size_and_padding(config, collate, batch_size):
    samples = [sample((h, w), [[w / 4, h / 4, w / 2, h / 2]], [1]) for h, w in SIZES]
    model = Finder(SimpleNamespace(model_type=getattr(transformers, config).model_type, num_labels=2))
    loader = DataLoader(samples, batch_size, collate_fn=collate)
    reports = validate(model, loader, {"iou": BoxIoU(2), "ap": BoxMAP(2, box_format="cxcywh")}, progress=False)
    assert reports["iou"].mean_iou == pytest.approx(0.82, abs=1e-5)
    figures = reports["ap"].to_dict()
    assert figures["ap_large"] == figures["mean_ap"] == pytest.approx(0.7)  # seven of ten thresholds, and in pixels


@pytest.mark.parametrize("name", ["Detr", "ConditionalDetr", "DeformableDetr", "RTDetr", "Yolos"])
def test_scores_are_those_of_the_models_processor(name):
    generator, extra = torch.Generator().manual_seed(0), name in ("Detr", "Yolos")
    output = SimpleNamespace(
        logits=torch.randn(1, 60, 3 + extra, generator=generator),
        pred_boxes=0.3 + 0.3 * torch.rand(1, 60, 4, generator=generator),
    )
    processor = getattr(transformers, f"{name}ImageProcessor")()
    preds = processor.post_process_object_detection(output, threshold=0, target_sizes=[SIZES[0]])
    boxes, labels = [[80, 60, 140, 100], [60, 50, 170, 130], [100, 70, 110, 90]], [0, 1, 2]
    expected = BoxMAP(3, box_format=("xyxy", "xywh"))
    expected.update(preds, [{"boxes": boxes, "labels": labels}])

    def model(**_):
        return output

    model.config = SimpleNamespace(model_type=getattr(transformers, f"{name}Config").model_type, num_labels=3)
    report = validate(model, [padded_by_the_processor([sample(SIZES[0], boxes, labels)])], BoxMAP(3), progress=False)
    assert report.num_preds.tolist() == expected.report().num_preds.tolist() and report.mean_ap > 0
    np.testing.assert_allclose(report.stats, expected.report().stats)


def test_class_labels_are_labels_and_mixed_units_are_refused():
    target = padded_by_the_processor([sample((200, 200), [[50, 50, 100, 100]], [1])])["labels"]
    found = [{"boxes": torch.tensor([[0.5, 0.5, 0.5, 0.25]]), "labels": torch.tensor([1])}]
    assert BoxIoU(box_format="cxcywh")(found, target) == pytest.approx(0.5)
    padded = {key: target[0][key][None] for key in ("boxes", "class_labels")}
    assert BoxIoU(box_format="cxcywh")(found, padded) == pytest.approx(0.5)
    with pytest.raises(ValueError, match="same units"):
        BoxIoU(box_format=("xyxy", "cxcywh"))([{"boxes": [[50, 50, 150, 150]], "labels": [1]}], target)


def test_a_detr_that_was_tuned_on_padded_labels_is_not_scored_within_the_image():
    samples = [sample((h, w), [[w / 4, h / 4, w / 2, h / 2]], [1]) for h, w in SIZES] * 10
    loader, config = DataLoader(samples, 4, collate_fn=padded_by_the_processor), SimpleNamespace(model_type="detr")
    config.num_labels = 2
    published, tuned = Finder(config), Finder(config, in_canvas=True)
    with pytest.raises(ValueError, match=r"step=torch_iou\.huggingface\.padded_detr_step"):
        validate(tuned, loader, BoxIoU(), progress=False)
    for model, step in ((published, None), (tuned, padded_detr_step)):
        assert validate(model, loader, BoxIoU(), step, progress=False).mean_iou == pytest.approx(0.82, abs=1e-5)
