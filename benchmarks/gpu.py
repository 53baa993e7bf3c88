"""The GPU table. It needs no peer beyond torchmetrics and torchvision, and can be rehearsed, small, on the CPU."""

from functools import partial
from itertools import cycle

import torch
import torch.nn.functional as F
from torchvision import ops

from torch_iou import box_iou

from . import contenders
from .boxes import in_batches, matching
from .inputs import boxes, detections, noise, real_masks, seeded, smooth_logits
from .scores import INDOOR, STREET, target_for
from .timing import Contender, Contest

RECIPE, COPY = "torch.bincount recipe", "a copy of equal traffic"
_PAST_THE_CACHE = 256 << 20  # bytes


def rotating(batch, device):
    size = sum(side.nbytes for side in batch)
    copies = max(2, -(-_PAST_THE_CACHE // size)) if device == "cuda" else 2
    return [[side.to(device, copy=True) for side in batch] for _ in range(copies)]


def copying(batches):
    """A copy reads and writes, so copying half of the bytes moves as many as reading them all."""
    half, device = sum(side.nbytes for side in batches[0]) // 2, batches[0][0].device
    buffers = cycle([torch.empty(2, half, dtype=torch.uint8, device=device).unbind() for _ in batches])
    return lambda: torch.Tensor.copy_(*next(buffers))


def label_maps(batch, classes, goals, device):
    batches = rotating(batch, device)
    peers = {RECIPE: contenders.bincount(batches, classes), "torchmetrics": contenders.torchmetrics(batches, classes)}
    return Contest(contenders.ours(batches, classes), peers, {COPY: copying(batches)}, goals)


def logits(shape, device, dtype=torch.float32, layout=torch.contiguous_format, shrink=1):
    batch, classes, *size = shape
    scores = smooth_logits(batch, classes, size[0] // shrink, size[1] // shrink).to(dtype, memory_format=layout)
    batches = rotating([scores, target_for(scores, size)], device)

    def labels(scores, target):
        return (F.interpolate(scores, size, mode="bilinear") if shrink > 1 else scores).argmax(1), target

    peers = {f"argmax + {RECIPE}": contenders.bincount(batches, classes, labels)}
    goals = dict.fromkeys(peers, 10) if shrink > 1 else dict.fromkeys(peers, 2) | {COPY: 0.7}
    ours = contenders.ours(batches, classes, resize="bilinear")
    return Contest(ours, peers, {COPY: copying(batches)}, goals, tolerance=20 if shrink > 1 else 0)


def overlaps(count, device):
    first, second = boxes(2 * count, seeded()).to(device).split(count)
    compiled = torch.compile(ops.box_iou, backend="inductor" if device == "cuda" else "eager")
    runs = {"torchvision": ops.box_iou, "compiled torchvision": compiled}
    peers = {name: Contender(partial(run, first, second)) for name, run in runs.items()}
    goals = {"torchvision": 8, "compiled torchvision": 1}
    return Contest(Contender(partial(box_iou, first, second)), peers, goals=goals, tolerance=1e-5)


def images(count, device, pad):
    sides = ([{key: value.to(device) for key, value in image.items()} for image in side] for side in detections(count))
    return matching(in_batches(*sides), pad=pad)


def cases(device):
    cut = 1 if device == "cuda" else 16
    maps = (16, 1024 // cut, 2048 // cut)
    found = {
        "real, 32 Mpixel, int64": lambda: label_maps(
            [side.long() for side in real_masks(*maps)], 11, {COPY: 0.7, "torchmetrics": 10, RECIPE: 5}, device
        ),
        "real, 32 Mpixel, uint8": lambda: label_maps(real_masks(*maps), 11, {RECIPE: 5}, device),
        **{
            f"noise, {classes} classes": lambda classes=classes: label_maps(
                noise(classes, *maps), classes, {RECIPE: 2}, device
            )
            for classes in (2, 19, 150)
        },
    }
    for _, classes, height, width in (STREET, INDOOR):
        shape, name = (4, classes, height // cut, width // cut), f"logits, 4x{classes}x{height}x{width}"
        found |= {
            name: partial(logits, shape, device),
            f"{name}, bfloat16": partial(logits, shape, device, torch.bfloat16),
            f"{name}, channels_last": partial(logits, shape, device, layout=torch.channels_last),
            f"{name} from quarter size": partial(logits, shape, device, shrink=4),
        }
    return found | {
        "box_iou, 10,000x10,000": partial(overlaps, 10_000 // cut, device),
        "BoxIoU, 512 images in lists of 16": partial(images, 512 // cut, device, False),
        "BoxIoU, the same, padded": partial(images, 512 // cut, device, True),
    }
