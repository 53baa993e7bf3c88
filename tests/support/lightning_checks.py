"""Lightning on every rank of a torchrun job. Part of `rank_checks`."""

import lightning
import numpy as np
import pytest
import torch
import torch.distributed as dist
from lightning.pytorch.utilities import CombinedLoader
from torch.utils.data import DataLoader, SubsetRandomSampler

import torch_iou
from torch_iou import EvalSampler
from torch_iou.lightning import BoxMAP, IoUCallback, SegmentationMIoU, SkipRepeats

from . import scenes
from .loader_checks import InRuns, Shuffling
from .models import SIZES, Segmenter, assert_whole, pixel_set, trainer, whole_report


def on_all_ranks(folder, **options):
    return trainer(folder, devices=dist.get_world_size(), strategy="ddp", enable_checkpointing=False, **options)


def exact(dataset):
    return np.float32(whole_report(dataset).mean_iou)


class Talking(Segmenter):
    def __init__(self):
        super().__init__()
        self.plain = torch_iou.SegmentationMIoU(3)

    def validation_step(self, batch):
        scores = self.model(batch[0])
        score = self.miou(scores, batch[1])
        assert score == torch_iou.SegmentationMIoU(3)(scores, batch[1])
        self.log("step", score, on_step=True, sync_dist=True)
        self.log("object", self.miou)
        self.plain.update(scores, batch[1], mask=torch.ones(8, 8, dtype=torch.uint8))
        return scores, batch[1]

    def on_validation_epoch_end(self):
        self.log("plain", self.plain.compute())
        self.plain.reset()


def check_logged_metrics(rank, folder):
    torch.manual_seed(rank)
    run = on_all_ranks(folder)
    for size in SIZES:
        dataset = pixel_set(size)
        for loader in (
            DataLoader(dataset, 2),
            DataLoader(dataset, 4, sampler=SubsetRandomSampler(range(size))),
            DataLoader(dataset, 4, sampler=InRuns(dataset)),
            DataLoader(dataset, batch_sampler=Shuffling(range(size), 3, False), num_workers=int(size == 7)),
        ):
            (logged,) = run.validate(module := Talking(), loader, verbose=False)
            assert logged["object"] == logged["plain"] == exact(dataset)
    module.plain.update(*dataset.tensors)  # afterwards, all counts again
    assert module.plain.report().support.sum() == dataset.tensors[1].numel() * dist.get_world_size()


def check_logged_boxes(rank, folder):
    class Detector(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.ap = BoxMAP(box_format="xywh")

        def test_step(self, batch):
            self.ap.update(*batch)
            self.log("ap", self.ap, batch_size=1)

    scene = scenes.detections(np.random.default_rng(0), 5, grid=8.0)
    loader = DataLoader(list(zip(*scene, strict=True)), 3, collate_fn=lambda rows: list(zip(*rows, strict=True)))
    (logged,) = on_all_ranks(folder).test(Detector(), loader, verbose=False)
    assert logged["ap"] == BoxMAP(box_format="xywh")(*scene)


def check_the_callback(rank, folder):
    for size in SIZES:
        dataset, callback = pixel_set(size), IoUCallback(SegmentationMIoU(3))
        run = on_all_ranks(folder, max_epochs=2, callbacks=[callback])
        run.fit(Segmenter(), DataLoader(pixel_set(6)), DataLoader(dataset, 2))
        assert_whole(callback.reports["val/mean_iou"], dataset)
        assert run.callback_metrics["val/mean_iou"] == run.callback_metrics["object"] == exact(dataset)
    run.test(Segmenter(), [DataLoader(pixel_set(size), 3) for size in SIZES], verbose=False)
    for index, size in enumerate(SIZES):
        assert_whole(callback.reports[f"test/mean_iou/dataloader_idx_{index}"], pixel_set(size))
    for loader in (
        DataLoader(dataset, 4, sampler=EvalSampler(dataset)),
        *[DataLoader(dataset, batch_sampler=Shuffling(range(size), 3, False)) for _ in range(3)],
    ):
        (logged,) = run.validate(Segmenter(), loader, verbose=False)
        assert logged["object"] == logged["val/mean_iou"] == exact(dataset)


def check_combined_loaders(rank, folder):
    class Joining(lightning.LightningModule):
        def validation_step(self, batch):
            self.log("step", 1.0, on_step=True, sync_dist=True, batch_size=1)
            return [torch.cat(side) for side in zip(*filter(None, batch.values()), strict=True)]

    for sizes, mode in (((5, 7), "max_size"), ((1, 6), "max_size"), ((5, 5), "min_size")):
        sets, callback = [pixel_set(size) for size in sizes], IoUCallback(SegmentationMIoU(3))
        loaders = CombinedLoader({str(index): DataLoader(each, 2) for index, each in enumerate(sets)}, mode)
        on_all_ranks(folder, callbacks=[callback]).validate(Joining(), loaders, verbose=False)
        assert list(callback.reports) == ["val/mean_iou"]
        assert np.array_equal(callback.reports["val/mean_iou"].confusion, sum(whole_report(s).confusion for s in sets))


def check_steps_that_hide_their_rows(rank, folder):
    class Fetching(lightning.LightningModule):
        def validation_step(self, dataloader_iter):
            batch = next(dataloader_iter)[0]
            if rank == dist.get_world_size() - 1:
                with pytest.raises(ValueError, match=r"dataloader_iter.*EvalSampler"):
                    in_the_step.update(*batch)
            return batch

    dataset, callback, in_the_step = pixel_set(5), IoUCallback(SegmentationMIoU(3)), SegmentationMIoU(3)
    on_all_ranks(folder, callbacks=[callback]).validate(Fetching(), DataLoader(dataset, 3), verbose=False)
    assert_whole(callback.reports["val/mean_iou"], dataset)


def check_a_trainer_that_the_entry_point_missed(rank, folder):
    run, dataset = on_all_ranks(folder), pixel_set(5)
    run.callbacks = []
    assert run.validate(Segmenter(), DataLoader(pixel_set(6)), verbose=False)[0]["object"] == exact(pixel_set(6))
    run = on_all_ranks(folder, callbacks=[SkipRepeats()])
    assert run.validate(Segmenter(), DataLoader(dataset, 2), verbose=False)[0]["object"] == exact(dataset)
    module = Segmenter()

    def compute():
        with pytest.raises(RuntimeError, match=r"callbacks=\[torch_iou.lightning.SkipRepeats"):
            module.miou.compute()

    module.log, module.on_validation_epoch_end, run.callbacks = lambda *_: None, compute, []
    run.validate(module, DataLoader(dataset, 2), verbose=False)


def check_sync_reaches_the_core(rank, folder):
    metric, alone = SegmentationMIoU(3), [dist.new_group([each]) for each in range(dist.get_world_size())][rank]
    metric.update([0], [0])
    for sync, group, pixels in ((True, None, dist.get_world_size()), (False, None, 1), (True, alone, 1)):
        metric.sync, metric.process_group = sync, group
        assert metric.report().support.sum() == pixels
