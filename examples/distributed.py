"""The same number on any number of processes: torchrun --standalone --nproc-per-node 2 examples/distributed.py"""

import os

import torch
import torch.distributed as dist
from shapes import CLASS_NAMES, make_model, make_shapes
from torch.utils.data import DataLoader, DistributedSampler

import torch_iou

on_gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if on_gpus else torch.device("cpu")
dist.init_process_group("nccl" if on_gpus else "gloo", device_id=device if on_gpus else None)
model = torch.nn.parallel.DistributedDataParallel(make_model().to(device))
dataset = make_shapes(7)
metric = torch_iou.SegmentationMIoU(3, ignore_index=255, class_names=CLASS_NAMES)

# validate leaves out the samples that DistributedSampler repeats.
report = torch_iou.validate(model, DataLoader(dataset, 2, sampler=DistributedSampler(dataset)), metric)

# In a loop of your own, EvalSampler repeats none. Call the bare module, since ranks may get fewer batches than others.
metric.reset()
model.eval()
with torch.inference_mode():
    for images, masks in DataLoader(dataset, 2, sampler=torch_iou.EvalSampler(dataset)):
        metric.update(model.module(images.to(device)), masks)
by_hand = metric.compute()  # on every rank

if dist.get_rank() == 0:
    print(f"{report.support.sum()} pixels, mIoU {report.mean_iou:.4f} by validate and {by_hand:.4f} by hand")
dist.destroy_process_group()
