"""Each image's scores are in the data set's order, on every rank of a torchrun job. Part of `rank_checks`."""

import numpy as np
import torch.nn.functional as F
from accelerate import Accelerator, DataLoaderConfiguration
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

from torch_iou import EvalSampler, MultilabelIoU, SegmentationMIoU, validate
from torch_iou import lightning as iou_lightning
from torch_iou.huggingface import compute_metrics

from .lightning_checks import on_all_ranks
from .loader_checks import InRuns, Shuffling, Stream
from .models import Passthrough, Segmenter, pixel_set

OPTIONS = {"per_image": True, "groups": {"both": [1, 2]}, "boundary": 1}
DATASET = pixel_set(11)


def assert_in_order(report, dataset=DATASET, kind=SegmentationMIoU, options=OPTIONS):
    alone = kind(3, sync=False, **options)
    alone.update(*dataset.tensors)
    assert np.array_equal(report.per_image.iou, alone.report().per_image.iou)
    assert report.to_dict() == alone.report().to_dict()


def check_order_in_validate(rank, folder):
    def prepared(loader, **settings):
        return Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(**settings)).prepare(loader)

    for loader in (
        DataLoader(DATASET, 2, sampler=DistributedSampler(DATASET)),
        DataLoader(DATASET, 2, sampler=InRuns(DATASET)),
        DataLoader(DATASET, batch_sampler=Shuffling(DistributedSampler(DATASET), 2, False)),
        DataLoader(DATASET, batch_sampler=[list(EvalSampler(DATASET))[::-1]]),
        prepared(DataLoader(DATASET, 2, shuffle=True)),
        prepared(DataLoader(DATASET, batch_sampler=Shuffling(range(11), 2, False))),
        prepared(DataLoader(Stream(DATASET), 2), dispatch_batches=False),
        prepared(DataLoader(Stream(DATASET), 2)),
        prepared(DataLoader(DATASET, 2), dispatch_batches=True),
        prepared(DataLoader(DATASET, 6), dispatch_batches=True, split_batches=True),
    ):
        report = validate(Passthrough(), loader, SegmentationMIoU(3, **OPTIONS), progress=False)
        assert_in_order(report)
        assert report.per_image.indices.tolist() == list(range(11))
    metric = SegmentationMIoU(3, **OPTIONS)
    for batch in DataLoader(DATASET, 2, sampler=EvalSampler(DATASET)):
        metric.update(*batch)
    assert_in_order(metric.report())


def check_order_in_lightning(rank, folder):
    class Keeping(Segmenter):
        def on_validation_epoch_end(self):
            assert_in_order(self.miou.report())

    callback, module = iou_lightning.IoUCallback(SegmentationMIoU(3, **OPTIONS)), Keeping()
    module.miou, run = iou_lightning.SegmentationMIoU(3, **OPTIONS), on_all_ranks(folder, callbacks=[callback])
    for loader in (
        DataLoader(DATASET, 2),
        DataLoader(DATASET, 4, sampler=InRuns(DATASET)),
        DataLoader(DATASET, batch_sampler=Shuffling(range(11), 3, False)),
    ):
        (logged,) = run.validate(module, loader, verbose=False)
        assert_in_order(report := callback.reports["val/mean_iou"])
        assert logged["val/per_image/mean_dice"] == np.float32(report.per_image.mean_dice)


def check_order_in_transformers(rank, folder):
    from .transformers_runs import MODES, evaluate

    channels = TensorDataset(DATASET.tensors[0], F.one_hot(DATASET.tensors[1]).movedim(-1, 1))
    for mode in MODES[:2]:
        for dataset, kind, options in (
            (DATASET, SegmentationMIoU, OPTIONS),
            (channels, SegmentationMIoU, OPTIONS | {"one_hot": True}),
            (channels, MultilabelIoU, {"per_image": True, "threshold": 4}),
        ):
            scores = compute_metrics(kind(3, **options), by_class="dice")
            assert evaluate(folder, dataset, scores, mode)["eval_dice/1"] == scores.report.dice[1]
            assert_in_order(scores.report, dataset, kind, options)
