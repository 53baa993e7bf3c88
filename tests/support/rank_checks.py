"""Checks that every rank of a torchrun job makes. Run by `test_distributed`."""

import copy
import pickle
import sys
from functools import partial

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler

from torch_iou import BoxIoU, BoxMAP, EvalSampler, MaskMAP, SegmentationMIoU, validate
from torch_iou.huggingface import compute_metrics

from . import lightning_checks, loader_checks, order_checks, scenes, shapes
from .models import SIZES, Passthrough, assert_whole, pixel_set


def check_validate_and_samplers(rank, folder):
    for size in SIZES:
        dataset, model = pixel_set(size), DistributedDataParallel(Passthrough())
        model.module.bias[0] += 9 * rank  # as running statistics drift apart in training
        shuffled = DistributedSampler(dataset)
        for loader in (
            DataLoader(dataset, 2, sampler=shuffled),
            DataLoader(dataset, batch_sampler=BatchSampler(DistributedSampler(dataset, drop_last=True), 1, False)),
            DataLoader(dataset, 3, sampler=EvalSampler(dataset)),
        ):
            assert_whole(validate(model, loader, SegmentationMIoU(3), progress=False), dataset)
        assert len(list(shuffled)) == -(-size // dist.get_world_size())
        model(dataset.tensors[0]).sum().backward()  # training goes on


def check_rank_zero_alone(rank, folder):
    dataset, model = pixel_set(5), DistributedDataParallel(Passthrough())
    if rank == 0:
        assert_whole(validate(model, DataLoader(dataset), SegmentationMIoU(3, sync=False), progress=False), dataset)


def check_updates_during_training(rank, folder):
    dataset, inner = pixel_set(6), Passthrough()
    inner.metric = SegmentationMIoU(3)
    model = DistributedDataParallel(inner)
    for images, masks in DataLoader(dataset, sampler=EvalSampler(dataset)):
        scores = model(images)
        scores.sum().backward()
        inner.metric(scores, masks)
        inner.metric.compute()
    assert_whole(inner.metric.report(), dataset)


def check_boxes(rank, folder):
    for size in SIZES:
        preds, target = scenes.detections(np.random.default_rng(size), size, grid=8.0)
        for kind in (BoxIoU, BoxMAP):
            shared, alone = kind(box_format="xywh"), kind(box_format="xywh", sync=False)
            alone.update(preds, target)
            for index in EvalSampler(preds):
                shared.update([preds[index]], [target[index]])
            for _ in range(2):
                np.testing.assert_equal(shared.report().to_dict(), alone.report().to_dict())
        found, whole = shared.diagnose(), alone.diagnose()
        assert found.matches == whole.matches and (found.confusion == whole.confusion).all()


def check_masks_and_rotated_boxes(rank, folder):
    for make, images in (
        (MaskMAP, shapes.mask_images),
        (partial(BoxMAP, box_format=("obb", "xyxyxyxy")), shapes.rotated_images),
    ):
        for size in (1, 5):
            samples, alone, shared = (
                list(zip(*images(np.random.default_rng(size), size), strict=True)),
                make(sync=False),
                make(),
            )
            alone.update(*zip(*samples, strict=True))
            loader = DataLoader(samples, 2, sampler=DistributedSampler(samples, shuffle=False), collate_fn=list)
            report = validate(None, loader, shared, lambda _, batch: list(zip(*batch, strict=True)), progress=False)
            np.testing.assert_equal(report.to_dict(), alone.report().to_dict())
            assert shared.diagnose().matches == alone.diagnose().matches


def check_errors_reach_every_rank(rank, folder):
    pixels, boxes = SegmentationMIoU(3), BoxMAP(3, box_format="xyxy")
    if rank == 1:
        pixels.update([0], [77])
        boxes.update(*[[{"boxes": [[0, 0, 1, 1]], "labels": [77], "scores": [1]}]] * 2)
    for metric, message in ((pixels, "77"), (boxes, "77"), (SegmentationMIoU(3 + rank), "different options")):
        with pytest.raises(ValueError, match=message):
            metric.compute()


def check_a_subgroup(rank, folder):
    group = dist.new_group([0, 1])
    if rank < 2:
        metric = SegmentationMIoU(3, process_group=group)
        metric.update([rank], [rank])
        assert copy.deepcopy(metric).report().support.tolist() == [1, 1, 0]
        with pytest.raises(RuntimeError, match="process_group"):
            pickle.loads(pickle.dumps(metric)).compute()


def check_transformers(rank, folder):
    from .transformers_runs import MODES, evaluate

    for size in SIZES:
        for settings in MODES:
            scores = compute_metrics(SegmentationMIoU(3))
            evaluate(folder, pixel_set(size), scores, settings)
            assert_whole(scores.report, pixel_set(size))


if __name__ == "__main__":
    dist.init_process_group("gloo")
    torch.set_num_threads(1)
    for name, check in (globals() | vars(loader_checks) | vars(lightning_checks) | vars(order_checks)).items():
        if name.startswith("check_") and name in (sys.argv[2:] or [name]):
            check(dist.get_rank(), sys.argv[1])
    dist.barrier()
    print("all checks passed")
    dist.destroy_process_group()
