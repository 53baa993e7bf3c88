"""`MultilabelIoU`, and `one_hot=True`."""

import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from torch_iou import MultilabelIoU, SegmentationMIoU

from .support import references, scenes
from .test_per_image import counts_in

RNG = np.random.default_rng(0)
LOGITS = scenes.labels(RNG, (3, 4, 9, 70), range(-4, 5), 3).float()
TARGET = scenes.labels(RNG, LOGITS.shape, [0, 1], 9)
WITH_VOID = TARGET.where(scenes.labels(RNG, LOGITS.shape, [True] * 9 + [False], 50), 255)


def assert_channels(place, batch, guessed, true, **options):
    dims = tuple(range(2, true.ndim + 1))
    guessed, true = guessed[..., None], true[..., None]
    expected = np.array([side.sum(dims) for side in (guessed & (true == 1), true == 1, guessed & (true <= 1))])
    right, support, predicted = expected.sum(1)
    for per_image in (False, True):
        options |= {"num_classes": true.shape[1], "ignore_index": 255, "per_image": per_image}
        report = place.fed(MultilabelIoU, *batch, **options).report()
        np.testing.assert_equal(report.iou, right / (support + predicted - right))
        assert report.micro_iou == right.sum() / (support + predicted - right).sum()
        assert report.pixel_accuracy == (guessed == true).sum().item() / (true <= 1).sum().item()
        assert report.ignored_pixels == (true == 255).sum()
    assert np.array_equal(counts_in(report.per_image), expected)


@pytest.mark.parametrize("target", [TARGET, WITH_VOID])
def test_logits_and_binary_predictions(place, target):
    assert_channels(place, (LOGITS, target), LOGITS > -1, target, threshold=-1)
    assert_channels(place, ((LOGITS > 0).long(), target), LOGITS > 0, target)


@pytest.mark.slow
@pytest.mark.parametrize(
    "dtypes", [(torch.float16, torch.bool), (torch.bfloat16, torch.float32), (torch.float64, torch.uint8)], ids=str
)
def test_dtypes_and_layouts(place, dtypes):
    logits, target = LOGITS.repeat(1, 1, 8, 1).to(dtypes[0]), TARGET.repeat(1, 1, 8, 1).to(dtypes[1])
    for batch in ((logits, target), (logits.contiguous(memory_format=torch.channels_last)[:, 1:], target[:, 1:])):
        assert_channels(place, batch, batch[0] > 1, batch[1].long(), threshold=1)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "trilinear"])
def test_resizing(place, mode):
    logits = LOGITS[..., :10].reshape(3, 4, 3, 3, 10) if mode == "trilinear" else LOGITS[..., :20]
    whole = F.interpolate(logits, scale_factor=2, mode=mode)
    target = scenes.labels(np.random.default_rng(1), whole.shape, [0, 1, 255], 9)
    assert_channels(place, (logits, target), whole > 0, target, threshold=0, resize=mode)


@pytest.mark.slow
def test_masks_lists_vectors_and_one_channel(place):
    for mask in (WITH_VOID != 255, WITH_VOID[:, :1] != 255, WITH_VOID[:, 0] != 255, WITH_VOID[0, 0] != 255):
        hidden = TARGET.where(mask[:, None] if mask.ndim == 3 else mask, 255)
        assert_channels(place, (LOGITS, TARGET, mask), LOGITS > 0, hidden, threshold=0)
    assert_channels(place, (list(LOGITS), list(TARGET)), LOGITS > 0, TARGET, threshold=0)
    logits, target = LOGITS[0, :, 0].T, TARGET[0, :, 1].T
    assert_channels(place, (logits, target), logits > 0, target, threshold=0)
    for left in (0, slice(1)):
        for right in (0, slice(1)):
            assert_channels(place, (LOGITS[:, left], TARGET[:, right]), LOGITS[:, :1] > 0, TARGET[:, :1], threshold=0)


def test_it_equals_torchmetrics():
    jaccard = pytest.importorskip("torchmetrics.functional.classification").multilabel_jaccard_index
    for headline, average in (("iou", "none"), ("mean_iou", "macro"), ("micro_iou", "micro")):
        ours = MultilabelIoU(4, threshold=0.5, ignore_index=255, headline=headline)(LOGITS.sigmoid(), WITH_VOID)
        torch.testing.assert_close(ours, jaccard(LOGITS.sigmoid(), WITH_VOID, 4, average=average, ignore_index=255))


def test_wrong_shapes_change_nothing(place):
    metric = place.fed(MultilabelIoU, LOGITS, TARGET, num_classes=4, threshold=0, per_image=True)
    before = pickle.dumps(metric)
    for batch, message in (
        ((LOGITS, TARGET[:, 0]), "use SegmentationMIoU"),
        ((LOGITS[:, :3], TARGET[:, :3]), "num_classes=4 channels"),
        ((LOGITS[:2], TARGET), "batch sizes differ"),
        ((LOGITS[..., :9], TARGET), "pass resize"),
        ((TARGET, TARGET), "needs float scores"),
        ((LOGITS, TARGET, TARGET[..., :2] > 0), "mask has shape"),
        (([LOGITS[0], LOGITS[1, :2]], list(TARGET[:2])), "channels"),
    ):
        with pytest.raises(ValueError, match=message):
            metric.update(*place.put(batch))
    assert pickle.dumps(metric) == before
    with pytest.raises(ValueError, match="cannot be 0 or 1"):
        MultilabelIoU(4, ignore_index=0)


@pytest.mark.parametrize(
    ("preds", "target", "threshold", "message"),
    [
        (LOGITS, WITH_VOID, 0, r"target holds \d+ values other than 0 and 1 \(255\).*ignore_index=255"),
        (LOGITS.where(LOGITS < 4, torch.nan), TARGET, 0, "NaN.*diverged"),
        (LOGITS.sigmoid(), TARGET, None, "pass threshold=0.5"),
    ],
)
def test_bad_values(place, preds, target, threshold, message):
    metric = MultilabelIoU(4, threshold=threshold, backend=place.backend)
    assert metric(*place.put([preds, target])).isnan()
    with pytest.raises(ValueError, match=message):
        metric.compute()


LABELS = scenes.labels(RNG, (2, 3, 9, 70), range(5), 4)  # 4 is no class
HOT = F.one_hot(LABELS, 5).movedim(-1, 2)[:, :, :4].contiguous()


def assert_labels(place, batch, preds, target, **options):
    options = {"ignore_index": 255} | options  # so that both sides may have pixels with no channel
    report = place.fed(SegmentationMIoU, *batch, num_classes=4, one_hot=True, **options).report()
    assert np.array_equal(references.counts_of(report), references.confusion(preds, target, 4, [4]))
    return report


@pytest.mark.parametrize(
    "dtype",
    [
        torch.float32,
        *(pytest.param(each, marks=pytest.mark.slow) for each in (torch.bool, torch.int64, torch.bfloat16)),
    ],
    ids=str,
)
def test_one_hot_masks(place, dtype):
    preds, target = HOT.to(dtype)
    assert_labels(place, (preds, target), *LABELS)
    assert_labels(place, (LOGITS + 0.5, target), LOGITS.argmax(1), LABELS[1])


@pytest.mark.slow
def test_one_hot_in_other_forms(place):
    preds, target = HOT.float()
    assert_labels(
        place, (LABELS[0] % 4, target.contiguous(memory_format=torch.channels_last)), LABELS[0] % 4, LABELS[1]
    )
    assert_labels(place, (list(preds), list(target), list(LABELS[0] > 0)), LABELS[0], LABELS[1].where(LABELS[0] > 0, 4))
    mixed, guessed = torch.cat([preds[:1], LOGITS[1:]]), torch.cat([LABELS[0, :1], LOGITS[1:].argmax(1)])
    report = assert_labels(place, (mixed, target), guessed, LABELS[1], per_image=True, boundary=1)
    assert len(report.per_image.iou) == 3
    padded = target.where(WITH_VOID != 255, -100)
    assert_labels(place, (preds, padded), LABELS[0], LABELS[1].where((padded >= 0).all(1), 4), ignore_index=-100)
    for mode in ("nearest", "bilinear"):
        guessed = F.interpolate(LOGITS[..., :35], (9, 70), mode=mode).argmax(1)
        assert_labels(place, (LOGITS[..., :35], target), guessed, LABELS[1], resize=mode)


def test_masks_that_are_not_one_hot(place):
    preds, target = HOT.float()
    for batch, message in (
        ((preds, TARGET.float()), "target is not one-hot.*several channels.*MultilabelIoU"),
        ((TARGET.float(), target), "preds is not one-hot.*several channels"),
        ((preds, target * 0.9), "target is not one-hot.*other than 0 and 1"),
    ):
        with pytest.raises(ValueError, match=message):
            place.fed(SegmentationMIoU, *batch, num_classes=4, one_hot=True).compute()
    for batch in ((preds, LABELS[1]), (preds[:, 1:], target), (preds, target[:, 1:])):
        with pytest.raises(ValueError, match="num_classes=4 channels"):
            place.fed(SegmentationMIoU, *batch, num_classes=4, one_hot=True)
