"""`validate` and `compute_metrics`, with real models."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision
from torch.utils.data import DataLoader, TensorDataset

from torch_iou import BoxIoU, BoxMAP, SegmentationMIoU, validate
from torch_iou.huggingface import compute_metrics

from .support.models import Passthrough, pixel_set, whole_report
from .support.references import confusion, counts_of
from .support.transformers_runs import MODES, evaluate


def test_resets_returns_reports_and_shows_progress(capsys):
    dataset, metric = pixel_set(5), SegmentationMIoU(3)
    metric.update([0], [99])
    assert str(validate(Passthrough(), DataLoader(dataset, 2), metric)) == str(whole_report(dataset))
    assert "validating" in capsys.readouterr().err
    reports = validate(
        lambda x: x, DataLoader(dataset, 3), {"a": metric, "b": SegmentationMIoU(3, exclude=0)}, progress=False
    )
    assert (reports["a"].mean_iou, reports["b"].excluded) == (whole_report(dataset).mean_iou, (0,))
    assert capsys.readouterr().err == ""


def test_each_module_gets_its_mode_back_after_an_exception():
    model = torch.nn.Sequential(torch.nn.BatchNorm2d(3).eval(), torch.nn.Dropout())

    def step(model, batch):
        assert not torch.is_grad_enabled()
        assert not any(module.training for module in model.modules())
        raise KeyError

    with pytest.raises(KeyError):
        validate(model, [0], SegmentationMIoU(3), step)
    assert [module.training for module in model.modules()] == [True, False, True]


def test_batches_move_to_the_model():
    seen = []

    def step(model, batch):
        seen.extend([batch["images"][0].device.type, batch["name"]])
        return [0], [0]

    validate(
        torch.nn.Linear(1, 1, device="meta"), [{"images": (torch.ones(1),), "name": "a"}], SegmentationMIoU(1), step
    )
    assert seen == ["meta", "a"]


def test_a_torchvision_segmenter():
    model = torchvision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None, num_classes=3)
    images, masks = torch.rand(2, 3, 32, 32), torch.randint(3, (2, 32, 32))
    report = validate(model, [(images, masks)], SegmentationMIoU(3), progress=False)
    assert np.array_equal(counts_of(report), confusion(model.eval()(images)["out"].argmax(1), masks, 3))


def test_a_torchvision_detector():
    torch.manual_seed(0)
    model = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None, num_classes=3, min_size=64, max_size=64
    )
    images = tuple(torch.rand(2, 3, 64, 64))
    with torch.no_grad():
        target = tuple(
            {"boxes": found["boxes"], "labels": found["labels"], "image_id": 1} for found in model.eval()(images)
        )
    metrics = {"iou": BoxIoU(3, box_format="xyxy", score_threshold=0), "ap": BoxMAP(3, box_format="xyxy")}
    reports = validate(model.train(), [(images, target)], metrics, progress=False)
    assert reports["iou"].mean_iou == reports["ap"].mean_ap == 1


def test_dict_batches_and_logits():
    from transformers import SegformerConfig, SegformerForSemanticSegmentation

    config = SegformerConfig(num_labels=3, hidden_sizes=[8] * 4, num_attention_heads=[1] * 4, depths=[1] * 4)
    batch = {"pixel_values": torch.rand(2, 3, 32, 32), "labels": torch.randint(3, (2, 32, 32))}
    model = SegformerForSemanticSegmentation(config).eval()
    report = validate(model, [batch], SegmentationMIoU(3, resize="nearest"), progress=False)
    predicted = F.interpolate(model(batch["pixel_values"]).logits, 32).argmax(1)
    assert np.array_equal(counts_of(report), confusion(predicted, batch["labels"], 3))


@pytest.mark.parametrize(
    "form",
    [
        lambda x, y: {"image": x, "mask": y, "name": "a.png"},
        lambda x, y: {"image": x, "label": y[None]},
        lambda x, y: (x, y, "a.png"),
        lambda x, y: (x, y, 7, "a.png"),
    ],
)
def test_common_batches(form):
    dataset = pixel_set(5)
    report = validate(Passthrough(), DataLoader([form(*sample) for sample in dataset], 2), SegmentationMIoU(3))
    assert np.array_equal(report.confusion, whole_report(dataset).confusion)


@pytest.mark.parametrize("kind", ["lazy", "beit"])
def test_training_goes_on_with_the_tensors_that_validation_made(kind):
    from transformers import BeitConfig, BeitForSemanticSegmentation

    sizes = {"image_size": 32, "hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 8}
    config = BeitConfig(num_hidden_layers=4, out_indices=[1, 2, 3, 4], use_relative_position_bias=True, **sizes)
    model = torch.nn.LazyConv2d(2, 1) if kind == "lazy" else BeitForSemanticSegmentation(config)
    images = torch.rand(2, 3, 32, 32)
    validate(model, [(images, torch.zeros(2, 32, 32))], SegmentationMIoU(2, resize="bilinear"), progress=False)
    output = model(images)
    getattr(output, "logits", output).sum().backward()
    assert any(weight.grad is not None for weight in model.parameters())


_PIXELS = torch.zeros(1, 4, 4)


@pytest.mark.parametrize(
    ("model", "batch"),
    [
        (lambda x: x, (_PIXELS, _PIXELS, _PIXELS)),
        (lambda x: x, {"image": _PIXELS, "mask": _PIXELS, "label": _PIXELS}),
        (lambda x: (x, x), (1, 2)),
        (lambda: SimpleNamespace(logits=0, pred_boxes=0), {"labels": []}),
    ],
)
def test_other_batches_and_outputs_ask_for_a_step(model, batch):
    with pytest.raises(ValueError, match="Pass step="):
        validate(model, [batch], SegmentationMIoU(3))


@pytest.mark.parametrize("mode", MODES)
def test_trainer_with_small_logits_and_padding(mode, tmp_path):
    generator = torch.Generator().manual_seed(0)
    logits, labels = torch.rand(5, 3, 4, 4, generator=generator), torch.randint(3, (5, 16, 16), generator=generator)
    labels[:, 12:] = -100
    scores = compute_metrics(SegmentationMIoU(3, class_names=["sky", "car", "road"]))
    expected = confusion(F.interpolate(logits, 16, mode="bilinear").argmax(1), labels, 3, [-100])
    for _ in range(2):
        figures = evaluate(tmp_path, TensorDataset(logits, labels), scores, mode)
        assert np.array_equal(counts_of(scores.report), expected)
        assert (figures["eval_mean_iou"], figures["eval_iou/road"]) == (scores.report.mean_iou, scores.report.iou[2])


def test_labels_that_trainer_has_padded_are_refused():
    from transformers.trainer_pt_utils import nested_concat

    logits, labels = np.zeros((2, 2, 4, 4), np.float32), np.zeros((1, 16, 16), np.int64)
    evaluation = logits, nested_concat(labels, labels[:, :8])
    with pytest.raises(ValueError, match="batch_eval_metrics=True"):
        compute_metrics(SegmentationMIoU(2))(evaluation)
    assert compute_metrics(SegmentationMIoU(2, ignore_index=-100))(evaluation)["mean_iou"] == 1
