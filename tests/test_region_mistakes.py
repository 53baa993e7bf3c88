"""Segmentation input that is easily misread gets the right score, or a refusal whose advice leads to it."""

import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from torch_iou import MultilabelIoU, SegmentationMIoU

from .support.command import followed, refusal, scored

NAN = float("nan")
PREDS, TARGET = torch.tensor([[[1, 1, 0, 2], [0, 0, 2, 2]], [[1, 0, 0, 0], [0, 0, 0, 2]]])
DICE = [2 * 3 / 9, 2 / 3, 2 / 4]


def hot(labels):
    return F.one_hot(labels, 3).movedim(-1, 0).float()


@pytest.mark.parametrize(
    ("kind", "options", "batch", "dice"),
    [
        (SegmentationMIoU, {"num_classes": 3}, (PREDS, TARGET), DICE),
        (SegmentationMIoU, {"num_classes": 3}, (hot(PREDS), TARGET), DICE),
        (SegmentationMIoU, {"num_classes": 3}, (hot(PREDS), TARGET[None]), DICE),
        (SegmentationMIoU, {"num_classes": 3, "one_hot": True}, (hot(PREDS), hot(TARGET)), DICE),
        (SegmentationMIoU, {"num_classes": 2, "threshold": 0.5}, (PREDS.float(), TARGET > 0), [2 / 3, 4 / 7]),
        (MultilabelIoU, {"num_classes": 3}, (hot(PREDS), hot(TARGET)), DICE),
        (MultilabelIoU, {"num_classes": 1}, (PREDS > 0, TARGET > 0), [4 / 7]),
    ],
)
def test_one_image_with_no_batch_axis(kind, options, batch, dice):
    metric = kind(**options, per_image=True, backend="numpy")
    with pytest.raises(ValueError, match=r"pass preds\[None\] and target\[None\]"):
        metric.update(*batch)
    metric.update(*(side[None] for side in batch))
    np.testing.assert_allclose(metric.report().per_image.dice, [dice])


def test_a_batch_of_vectors():
    metric = SegmentationMIoU(3, per_image=True, backend="numpy")
    with pytest.raises(ValueError, match=r"list\(preds\)"):
        metric.update(PREDS, TARGET)
    for batch in ((list(PREDS), list(TARGET)), (PREDS, TARGET[:, None]), (hot(PREDS).movedim(0, 1), TARGET)):
        metric.reset()
        metric.update(*batch)
        np.testing.assert_allclose(metric.report().per_image.dice, [[0.5, 2 / 3, 0], [0.8, NAN, 2 / 3]])
    resizing = SegmentationMIoU(3, per_image=True, resize="nearest", backend="numpy")
    resizing.update(PREDS, TARGET[:, None])
    np.testing.assert_equal(resizing.report().per_image.dice, metric.report().per_image.dice)


def test_one_hot_masks_with_no_background(place, tmp_path):
    preds, target = hot(PREDS)[None, 1:], hot(TARGET)[None, 1:]
    for guessed in (preds, preds * 6 - 3):
        metric = place.fed(SegmentationMIoU, guessed, target, num_classes=2, one_hot=True)
        metric.save(tmp_path / "state")
        (loaded := SegmentationMIoU(2, one_hot=True)).load(tmp_path / "state")
        for each in (metric, loaded):
            with pytest.raises(ValueError, match=r"6 of 8 pixels.*MultilabelIoU.*mask=target.any\(1\)"):
                each.compute()
        assert place.fed(SegmentationMIoU, guessed, target, target.any(1), num_classes=2, one_hot=True).compute() == 1
    np.testing.assert_allclose(place.fed(MultilabelIoU, preds, target, num_classes=2).report().dice, DICE[1:])
    with pytest.raises(ValueError, match=r"MultilabelIoU\(1\)"):
        SegmentationMIoU(1, one_hot=True)


def test_a_few_pixels_with_no_channel():
    target = hot(torch.tensor([0, 1, 1, 2, 2]))[None, 1:]
    metric = SegmentationMIoU(2, one_hot=True, backend="numpy")
    metric.update(hot(torch.tensor([1, 1, 2, 2, 2]))[None, 1:], target)
    assert metric.report().iou.tolist() == [1 / 2, 2 / 3]
    metric.update(hot(torch.tensor([1, 0, 1, 2, 2]))[None, 1:], target)
    with pytest.raises(ValueError, match="none in the predictions"):
        metric.compute()


@pytest.mark.parametrize("options", [{"ignore_index": 0}, {"target_map": {0: None, 1: 1, 2: 2}}])
def test_ignored_classes_and_images_are_not_perfect(place, options):
    preds, target = torch.tensor([[[[1, 0, 1]], [[2, 2, 1]]], [[[1, 1, 0]], [[0, 0, 0]]]])
    preds = preds.where(preds > 0, 2)
    options = options | {"groups": {"void": 0, "some": [0, 2]}, "headline": "per_image/mean_iou"}
    metric = SegmentationMIoU(3, per_image=True, empty="perfect", backend=place.backend, **options)
    assert metric(*place.put([preds, target])) == 0.25
    metric.update(*place.put([target[:1], target[:1]]))
    report = metric.report()
    np.testing.assert_equal(report.per_image.iou, [[NAN, 0.5, 0], [NAN] * 3, [NAN, 1, 1]])
    np.testing.assert_equal(report.groups.per_image.iou, [[NAN, 0], [NAN, NAN], [NAN, 1]])


def test_ignored_channels_are_not_perfect(place):
    target = torch.tensor([[[1, 1], [0, 0], [255, 255]], [[0, 255], [1, 0], [0, 0]]])
    preds = torch.tensor([[[1, 0], [0, 0], [1, 0]], [[0, 1], [1, 0], [0, 0]]])
    mask = torch.tensor([[1, 1, 1], [1, 1, 0]]).bool()[..., None]
    options = {"ignore_index": 255, "per_image": True, "empty": "perfect", "headline": "per_image/mean_iou"}
    metric = MultilabelIoU(3, backend=place.backend, **options)
    assert metric(*place.put([preds, target, mask])) == 0.875
    np.testing.assert_equal(metric.report().per_image.iou, [[0.5, 1, NAN], [1, 1, NAN]])


SIDES = {"target": "labelsTs", "pred": "pred"}


def dataset(files, labels, ids):
    stored = np.array(ids, np.uint8)
    files({"labelsTs/a.png": stored[TARGET], "pred/a.png": stored[PREDS]})
    files({"dataset.json": json.dumps({"labels": labels})})


def test_an_ignored_class_in_files_is_not_perfect(files):
    dataset(files, {"background": 0, "a": 1, "b": 2}, [0, 1, 2])
    assert scored("seg", **SIDES, ignore_index=0, empty="perfect")["per_image"]["dice"] == [[None, 1, 1]]


@pytest.mark.parametrize("labels", [{"background": "0", "a": "1", "b": "2"}, {"0": "background", "1": "a", "2": "b"}])
def test_nnunet_ids_in_quotes(files, labels):
    dataset(files, labels, [0, 1, 2])
    result = scored("seg", **SIDES)
    assert (result["class_names"], result["dice"]) == (["background", "a", "b"], DICE)


def test_numbers_in_groups_are_not_taken_for_indices_beside_other_ids(files):
    dataset(files, {"background": 0, "a": 2, "b": 4}, [0, 2, 4])
    files({"groups.json": '{"x": [2]}'})
    for groups in ("x=2", "groups.json"):
        assert "the id of 'a', and the index of 'b'" in refusal("seg", **SIDES, groups=groups)
    assert scored("seg", **SIDES, groups="x=a")["groups"]["dice"] == [DICE[1]]
    dataset(files, {"background": 0, "all": [2, 4], "b": 4}, [0, 2, 4])
    assert scored("seg", **SIDES, groups="dataset.json")["groups"]["dice"] == [4 / 7, DICE[2]]


@pytest.mark.parametrize("classes", [2, 3])
def test_files_of_channels_with_no_background(files, classes):
    nibabel = pytest.importorskip("nibabel")
    channels = hot(TARGET.repeat(5, 2, 1)).byte().numpy()[1:]
    nibabel.save(nibabel.Nifti1Image(np.moveaxis(channels, 0, 3), np.eye(4)), "volume.nii.gz")
    files({"image.npy": channels[:, 0]})
    for name in ("volume.nii.gz", "image.npy")[: classes - 1]:
        assert followed("--target-encoding index", "seg", target=name, pred=name, num_classes=classes)["mean_iou"] == 1
