"""Each image's scores are in the data set's order, in one process. `order_checks` has the same for several."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Subset

from torch_iou import EvalSampler, MultilabelIoU, SegmentationMIoU, validate
from torch_iou.lightning import IoUCallback

from .support.loader_checks import Shuffling
from .support.models import Passthrough, Segmenter, trainer
from .support.order_checks import DATASET, OPTIONS, assert_in_order

LOADERS = {
    "shuffled": lambda: DataLoader(DATASET, 3, shuffle=True),
    "batch sampler": lambda: DataLoader(DATASET, batch_sampler=Shuffling(range(11), 3, False)),
    "list of batches": lambda: DataLoader(DATASET, batch_sampler=[[10, 2, 9], [8, 7, 6, 5], [4, 3, 1, 0]]),
    "batches as samples": lambda: DataLoader(DATASET, None, sampler=Shuffling(range(11), 3, False)),
}


def validated(loader, step=None):
    metric = SegmentationMIoU(3, **OPTIONS)
    validate(Passthrough(), loader, metric, step, progress=False)
    return metric


@pytest.mark.parametrize("loader", LOADERS)
def test_validate(loader):
    assert_in_order(validated(LOADERS[loader]()).report())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(workers|shuffling)")
@pytest.mark.parametrize("loader", LOADERS)
def test_lightning(loader, tmp_path):
    callback = IoUCallback(SegmentationMIoU(3, **OPTIONS), by_class="dice")
    (logged,) = trainer(tmp_path, callbacks=[callback]).test(Segmenter(), LOADERS[loader](), verbose=False)
    assert_in_order(report := callback.reports["test/mean_iou"])
    assert logged["test/groups/dice/both"] == np.float32(report.groups.dice[0])


def test_saved_shares_merge_into_order(tmp_path):
    whole, loaded = SegmentationMIoU(3, **OPTIONS), SegmentationMIoU(3, **OPTIONS)
    for rank in (2, 0, 1):
        validated(DataLoader(DATASET, 2, sampler=EvalSampler(DATASET, 3, rank))).save(tmp_path / "share")
        loaded.load(tmp_path / "share")
        whole.merge(loaded)
    assert_in_order(whole.report())


def test_two_data_sets_stay_one_after_the_other():
    first, second = (validated(DataLoader(Subset(DATASET, rows), 2)) for rows in (range(5), range(5, 11)))
    first.merge(second)
    assert_in_order(first.report())
    assert first.report().per_image.indices is None


def test_rows_that_are_not_the_samples_get_no_index():
    metric = validated(DataLoader(DATASET, 4), lambda model, batch: [torch.cat([side, side]) for side in batch])
    assert metric.report().per_image.indices is None and len(metric.report().per_image.iou) == 22
    channels = MultilabelIoU(3, threshold=4, per_image=True)
    validate(Passthrough(), DataLoader(DATASET, 11), channels, lambda _, b: (b[0], b[0] > 3), progress=False)
    assert channels.report().per_image.indices.tolist() == list(range(11))
    channels.reset()
    channels.update(DATASET.tensors[0], DATASET.tensors[0] > 3)  # after the loop, nothing is known
    assert channels.report().per_image.indices is None
