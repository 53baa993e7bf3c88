"""Masks that would pass for other labels than they are, and the `mask` argument."""

import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from torch_iou import SegmentationMIoU

from .support import scenes
from .support.references import confusion, counts_of

LABELS = scenes.labels(np.random.default_rng(0), (2, 6, 8, 9), range(4))  # preds, target
HOT = F.one_hot(LABELS).movedim(-1, 2)  # [2, B, C, H, W]
FORMS = {
    "one image": HOT[:, 0],
    "one image, channels last": HOT[:, 0].movedim(1, -1),
    "one image with no background": HOT[:, 0, 1:],
    "no background": HOT[:, :, 1:].float(),
    "a list with no background": [list(side) for side in HOT[:, :, 1:]],
    "flattened": HOT.flatten(3),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_epoch_of_one_hot_masks_is_refused(place, form, tmp_path):
    metric = place.fed(SegmentationMIoU, *FORMS[form], num_classes=4)
    merged, loaded = SegmentationMIoU(4), SegmentationMIoU(4)
    merged.merge(metric)
    metric.save(tmp_path / "state")
    loaded.load(tmp_path / "state")
    for each in (metric, merged, loaded, pickle.loads(pickle.dumps(metric))):
        with pytest.raises(ValueError, match=r"look one-hot.*one_hot=False"):
            each.compute()
    assert place.fed(SegmentationMIoU, *FORMS[form], num_classes=4, one_hot=False).compute() < 1


@pytest.mark.parametrize("proof", [LABELS[:, :4], LABELS[:, :5] % 2, (LABELS[:, :4] % 2)[:, :, None]])
def test_one_batch_of_plain_labels_clears_the_epoch(place, proof):
    doubtful = LABELS[:, :4] % 2
    metric = place.fed(SegmentationMIoU, *proof, num_classes=4)
    metric.update(*place.put(list(doubtful)))
    assert np.array_equal(counts_of(metric.report()), confusion(*doubtful, 4) + confusion(*proof, 4))
    metric.reset()
    metric.update(*place.put(list(doubtful)))
    with pytest.raises(ValueError, match="look one-hot"):
        metric.report()


def test_scores_and_two_classes_leave_no_doubt():
    labels = LABELS[1, :4] % 2
    assert SegmentationMIoU(4, one_hot=False)(HOT[0].bool(), HOT[0]) == 1
    for classes, preds in ((4, F.one_hot(labels, 4).movedim(-1, 1).float()), (2, labels)):
        metric = SegmentationMIoU(classes)
        metric.update(preds[:classes], labels[:classes])
        assert metric.compute() == 1


@pytest.mark.parametrize("foreground", [1, 255])
def test_one_class_on_binary_masks_advises_two(foreground):
    metric, missed = SegmentationMIoU(1), ([0, 0], [0, foreground])
    metric.update(*missed)
    with pytest.raises(ValueError, match="pass num_classes=2") as caught:
        metric.compute()
    assert "ignore_index" not in str(caught.value)
    mapping = {0: 0, 255: 1} if "target_map={0: 0, 255: 1}" in str(caught.value) else None
    assert SegmentationMIoU(2, exclude=0, target_map=mapping)(*missed) == 0


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8])
@pytest.mark.parametrize("shape", [(6, 8, 9), (8, 9), (1, 8, 9), (6, 1, 1), (6, 1, 9), (1, 1, 8, 9), (6, 1, 1, 1)])
def test_a_mask_may_be_bytes_and_is_broadcast(place, shape, dtype):
    mask = scenes.labels(np.random.default_rng(1), shape, [0, 1, 255]).to(dtype)
    expected = confusion(*LABELS, 4, mask=(mask[:, 0] if mask.ndim == 4 else mask).bool().expand(6, 8, 9))
    for target in (LABELS[1], LABELS[1, :, None]):
        metric = place.fed(SegmentationMIoU, LABELS[0], target, mask, num_classes=4)
        assert np.array_equal(counts_of(metric.report()), expected)
