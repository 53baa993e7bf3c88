"""`validate` on every rank of a torchrun job, with loaders and models of every kind. Part of `rank_checks`."""

import random

import numpy as np
import torch
import torch.distributed as dist
from accelerate import Accelerator, DataLoaderConfiguration
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler, IterableDataset, SubsetRandomSampler

from torch_iou import BoxMAP, EvalSampler, SegmentationMIoU, validate

from . import scenes
from .models import SIZES, Passthrough, assert_whole, pixel_set


class Shuffling(BatchSampler):
    """Never in the same order twice."""

    def __iter__(self):
        order = list(self.sampler)
        random.SystemRandom().shuffle(order)
        return iter(BatchSampler(order, self.batch_size, False))


class InRuns(DistributedSampler):
    def __iter__(self):
        order = [index % len(self.dataset) for index in range(self.total_size)]
        return iter(order[self.rank * self.num_samples :][: self.num_samples])


class Lookalike:
    """As timm's, no subclass."""

    def __init__(self, dataset):
        vars(self).update(vars(DistributedSampler(dataset)))

    __iter__, __len__ = InRuns.__iter__, InRuns.__len__


class Stream(IterableDataset):
    def __init__(self, samples):
        self.samples = samples

    def __iter__(self):
        return iter(self.samples)


def talking_step(model, batch):
    """A rank that takes fewer steps than the others pairs this with some other message of theirs."""
    dist.all_reduce(present := torch.ones(1))
    assert present == dist.get_world_size()
    return model(batch[0]), batch[1]


def assert_exact(loader, dataset, step=talking_step):
    assert_whole(validate(Passthrough(), loader, SegmentationMIoU(3), step, progress=False), dataset)


def check_steps_that_communicate(rank, folder):
    def gathering_step(model, batch):
        dist.all_gather([torch.empty_like(batch[1]) for _ in range(dist.get_world_size())], batch[1])
        return model(batch[0]).argmax(1).flatten(), batch[1].flatten()  # with no row for each sample

    for size in SIZES:
        dataset = pixel_set(size)
        for sampler in (DistributedSampler(dataset), EvalSampler(dataset)):
            assert_exact(DataLoader(dataset, 2, sampler=sampler), dataset, gathering_step)
        own = [dataset[index] for index in EvalSampler(dataset)]
        for loader in (
            DataLoader(dataset, batch_sampler=Shuffling(DistributedSampler(dataset), 2, False)),
            DataLoader(dataset, 2, sampler=InRuns(dataset)),
            DataLoader(dataset, 2, sampler=Lookalike(dataset)),
            DataLoader(Stream(own), 1),
            DataLoader(own, 1),
            DataLoader(dataset, None, sampler=BatchSampler(DistributedSampler(dataset), 2, False)),
        ):
            assert_exact(loader, dataset)
    loader = DataLoader(dataset, 2, sampler=DistributedSampler(dataset), num_workers=1, persistent_workers=True)
    before = [len(images) for images, _ in loader]
    assert_exact(loader, dataset)
    assert [len(images) for images, _ in loader] == before


def check_accelerate(rank, folder):
    def prepared(loader, **settings):
        return Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(**settings)).prepare(loader)

    torch.manual_seed(rank)
    for size in SIZES:
        dataset = pixel_set(size)
        for loader in (
            prepared(DataLoader(dataset, 2)),
            prepared(DataLoader(dataset, 2, shuffle=True)),
            prepared(DataLoader(dataset, 2, sampler=SubsetRandomSampler(range(size)))),
            prepared(DataLoader(dataset, 2, sampler=list(range(size))[::-1])),
            prepared(DataLoader(dataset, 2, sampler=EvalSampler(dataset))),
            prepared(DataLoader(dataset, 2, sampler=DistributedSampler(dataset))),
            prepared(DataLoader(dataset, batch_sampler=Shuffling(range(size), 2, False))),
            prepared(DataLoader(dataset, 2), even_batches=False),
            prepared(DataLoader(dataset, 6), split_batches=True),
            prepared(DataLoader(Stream(dataset), 2), dispatch_batches=False),
        ):
            assert_exact(loader, dataset)
        if size > 1:  # Accelerate cannot pad one sample for three ranks
            assert_exact(prepared(DataLoader(Stream(dataset), 2)), dataset)
            assert_exact(prepared(DataLoader(dataset, 6), dispatch_batches=True, split_batches=True), dataset)

    preds, target = scenes.detections(np.random.default_rng(0), 11, grid=8.0)
    preds = [image | {"scores": torch.ones_like(image["scores"])} for image in preds]  # so that their order decides
    alone = BoxMAP(box_format="xywh", sync=False)
    alone.update(preds, target)
    loader = DataLoader(list(zip(preds, target, strict=True)), 3, collate_fn=lambda rows: list(zip(*rows, strict=True)))
    report = validate(lambda images: list(images), prepared(loader), BoxMAP(box_format="xywh"), progress=False)
    np.testing.assert_equal(report.to_dict(), alone.report().to_dict())


def check_a_sharded_model(rank, folder):
    from torch.distributed import device_mesh, fsdp

    if not hasattr(fsdp, "fully_shard"):
        return
    model, mesh = torch.nn.Sequential(torch.nn.Conv2d(3, 3, 1)), (dist.get_world_size(),)
    with torch.no_grad():
        model[0].weight.copy_(torch.eye(3)[..., None, None])
        model[0].bias.zero_()
    for module in (model[0], model):
        fsdp.fully_shard(module, mesh=device_mesh.init_device_mesh("cpu", mesh))
    for size in SIZES:
        dataset = pixel_set(size)
        loader = DataLoader(dataset, 1, sampler=DistributedSampler(dataset))
        assert_whole(validate(model, loader, SegmentationMIoU(3), progress=False), dataset)
        model(dataset.tensors[0]).sum().backward()
        assert model[0].weight.grad is not None
