"""`validate` on transformers' Mask2Former, against its own processor."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers

from torch_iou import MaskMAP, SegmentationMIoU, validate

PROCESSOR = transformers.Mask2FormerImageProcessor(do_resize=False, ignore_index=255)


def batch_of(*sizes):
    """Each image has an object of class 1 above one of class 0."""
    maps = [np.full(size, 255, np.uint8) for size in sizes]
    for ids in maps:
        ids[8:32, 16:56], ids[32:64, 24:64] = 1, 2
    photos = [np.zeros((*size, 3), np.uint8) for size in sizes]
    return PROCESSOR(photos, maps, instance_id_to_semantic_id={1: 1, 2: 0}, return_tensors="pt")


def giving(masks, classes, kind="mask2former"):
    def model(pixel_values, pixel_mask):
        return SimpleNamespace(masks_queries_logits=masks, class_queries_logits=classes)

    model.config = SimpleNamespace(model_type=kind)
    return model


def test_scores_are_those_of_the_processor():
    batch, generator = batch_of((384, 384)), torch.Generator().manual_seed(0)  # the one size that it does not resample
    true = batch["mask_labels"][0]
    masks = torch.cat([F.avg_pool2d(true.roll(shift, -1), 4) for shift in range(0, 10, 2)] + [torch.zeros(1, 96, 96)])
    masks = (masks - 0.4) * (1 + 9 * torch.rand(11, 1, 1, generator=generator))
    model = giving(masks[None], torch.randn(1, 11, 3, generator=generator) + 3 * torch.eye(11, 3).flip(0)[:, [2, 1, 1]])
    preds = PROCESSOR.post_process_instance_segmentation(model(None, None), threshold=0, return_binary_maps=True)
    expected = MaskMAP(2)
    expected.update(preds, [{"masks": true, "labels": batch["class_labels"][0]}])
    metric = MaskMAP(2)
    report = validate(model, [batch], metric, progress=False)
    assert 0 < report.mean_ap < 1
    np.testing.assert_allclose(report.stats, expected.report().stats)
    ours, theirs = (np.sort(each.diagnose(0).matches["score"]) for each in (metric, expected))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_padding_is_no_part_of_any_mask():
    batch = batch_of((64, 128), (96, 64))
    assert all(masks.max() == 255 for masks in batch["mask_labels"])
    logits = torch.stack(batch["mask_labels"]).clamp(max=1) - 0.5  # the model paints the padding too
    classes = 9 * F.one_hot(torch.stack(batch["class_labels"]), 3)
    assert validate(giving(logits, classes), [batch], MaskMAP(2), progress=False).mean_ap == 1
    with pytest.raises(ValueError, match=r"'eomt'.*step="):
        validate(giving(logits, classes, "eomt"), [batch], MaskMAP(2), progress=False)
    with pytest.raises(ValueError, match="step="):
        validate(giving(logits, classes), [batch], SegmentationMIoU(2), progress=False)
