"""The GPU table. It needs no peer beyond torchmetrics and torchvision, and can be rehearsed, small, on the CPU."""

from functools import partial
from itertools import cycle

import torch
import torch.nn.functional as F
from torch.utils._pytree import tree_map
from torchvision import ops

from torch_iou import BoxIoU, BoxMAP, MaskMAP, MultilabelIoU, SegmentationMIoU, box_iou, mask_iou

from . import contenders
from .boxes import epoch, in_batches, matching
from .inputs import VOID, boxes, detections, noise, real_masks, seeded, smooth_logits
from .regions import GROUPS, ours
from .scores import INDOOR, STREET, target_for
from .shapes import ellipses, rotated_boxes
from .timing import Contender, Contest

RECIPE, COPY, HOST = "torch.bincount recipe", "a copy of equal traffic", "torch_iou on the CPU"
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


def label_maps(batch, classes, goals, device, call="update"):
    batches = rotating(batch, device)
    peers = {
        RECIPE: contenders.bincount(batches, classes),
        "torchmetrics": contenders.torchmetrics(batches, classes, call=call),
    }
    floors = {COPY: copying(batches), HOST: contenders.ours([batch], classes, call).run}
    return Contest(contenders.ours(batches, classes, call), peers, floors, goals | {HOST: 1})


def logits(shape, device, dtype=torch.float32, layout=torch.contiguous_format, shrink=1):
    batch, classes, *size = shape
    scores = smooth_logits(batch, classes, size[0] // shrink, size[1] // shrink).to(dtype, memory_format=layout)
    on_host = [scores, target_for(scores, size)]
    batches = rotating(on_host, device)

    def labels(scores, target):
        return (F.interpolate(scores, size, mode="bilinear") if shrink > 1 else scores).argmax(1), target

    peers = {f"argmax + {RECIPE}": contenders.bincount(batches, classes, labels)}
    goals = dict.fromkeys(peers, 10) if shrink > 1 else dict.fromkeys(peers, 2) | {COPY: 0.7}
    counting = contenders.ours(batches, classes, resize="bilinear")
    floors = {COPY: copying(batches), HOST: contenders.ours([on_host], classes, resize="bilinear").run}
    return Contest(counting, peers, floors, goals | {HOST: 1}, tolerance=20 if shrink > 1 else 0)


def overlaps(count, device):
    first, second = boxes(2 * count, seeded()).to(device).split(count)
    compiled = torch.compile(ops.box_iou, backend="inductor" if device == "cuda" else "eager")
    runs = {"torchvision": ops.box_iou, "compiled torchvision": compiled}
    peers = {name: Contender(partial(run, first, second)) for name, run in runs.items()}
    goals = {"torchvision": 8, "compiled torchvision": 1, HOST: 1}
    floors = {HOST: partial(box_iou, first.cpu(), second.cpu())}
    return Contest(Contender(partial(box_iou, first, second)), peers, floors, goals, tolerance=1e-5)


def moved(batches, device):
    return tree_map(lambda tensor: tensor.to(device), batches)


def beside_host(metric_type, batches, device, box_format="xyxy"):
    """Whole epochs. The CPU's is a peer here, so the two answers are compared."""
    make = partial(metric_type, 80, **({} if metric_type is MaskMAP else {"box_format": box_format}))
    return Contest(
        Contender(epoch(make, moved(batches, device))), {HOST: Contender(epoch(make, batches))}, goals={HOST: 1}
    )


def updates(make, batch, device):
    """The CPU's is a peer, as it is below."""
    on_device, on_host = (ours(make(), sides, lambda report: report.iou) for sides in (moved(batch, device), batch))
    return Contest(on_device, {HOST: on_host}, {COPY: copying([moved(batch, device)])}, {HOST: 1})


def calls(function, sides, device):
    on_device, on_host = (Contender(partial(function, *given)) for given in (moved(sides, device), sides))
    return Contest(on_device, {HOST: on_host}, goals={HOST: 1}, tolerance=1e-5)


def multilabel(shape, device):
    scores = smooth_logits(*shape)
    return updates(partial(MultilabelIoU, shape[1], threshold=0), [scores, (scores.roll(3, 2) > 0).byte()], device)


def images(count, device, pad):
    batches = in_batches(*detections(count))
    contest = matching(moved(batches, device), pad=pad)
    contest.floors[HOST], contest.goals[HOST] = matching(batches, pad=pad).ours.run, 1
    return contest


def identical(count):
    """Every choice waits on the one before, but twins are matched together."""
    return [[{"boxes": boxes(1, seeded()).repeat(count, 1), "labels": torch.zeros(count, dtype=torch.int64)}]] * 2


def one_guess(count):
    """The worst case for matching: all predictions are alike and no targets are, so each match waits on the last."""
    preds, (image,) = identical(count)
    return preds, [image | {"boxes": image["boxes"] + torch.rand(count, 4, generator=seeded())}]


def with_masks(count):
    sides = detections(count, 100, 15, size=400)
    return in_batches(*([image | {"masks": ellipses(image["boxes"])} for image in side] for side in sides), 4)


def with_angles(count):
    generator = seeded()

    def turned(corners):
        angles = 0.5 + 0.1 * torch.rand(len(corners), generator=generator)
        return torch.column_stack([ops.box_convert(corners, "xyxy", "cxcywh"), angles])

    return in_batches(*([image | {"boxes": turned(image["boxes"])} for image in side] for side in detections(count)))


def cases(device):
    cut = 1 if device == "cuda" else 16
    maps = (16, 1024 // cut, 2048 // cut)
    found = {
        "real, 32 Mpixel, int64": lambda: label_maps(
            [side.long() for side in real_masks(*maps)], 11, {COPY: 0.7, "torchmetrics": 10, RECIPE: 5}, device
        ),
        "real, 32 Mpixel, uint8": lambda: label_maps(real_masks(*maps), 11, {RECIPE: 5}, device),
        "real, 8x512x512, int64": lambda: label_maps([side.long() for side in real_masks(8, 512, 512)], 11, {}, device),
        "the same, scoring each batch": lambda: label_maps(
            [side.long() for side in real_masks(8, 512, 512)], 11, {}, device, "forward"
        ),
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
            f"{name}, channels_last, float16": partial(logits, shape, device, torch.float16, torch.channels_last),
            f"{name} from quarter size": partial(logits, shape, device, shrink=4),
        }
    options = {"per image": {"per_image": True, "groups": GROUPS}, "boundary": {"boundary": 0.02}}
    for name, chosen in options.items():
        make = partial(SegmentationMIoU, 11, ignore_index=VOID, **chosen)
        found[f"{name}, 32 Mpixel"] = lambda make=make: updates(
            make, [side.long() for side in real_masks(*maps)], device
        )
    return found | {
        "multi-label logits, 32x11x512x512": partial(multilabel, (32 // cut, 11, 512, 512), device),
        "mask_iou, 300x50 masks of 480x640": lambda: calls(
            mask_iou, [ellipses(side[0]["boxes"]) for side in detections(1, 300 // cut, 50 // cut, size=400)], device
        ),
        "rotated box_iou, 3000x3000": lambda: calls(
            partial(box_iou, box_format="cxcywhr"), rotated_boxes(6000 // cut, seeded(), 1000).chunk(2), device
        ),
        "box_iou, 10,000x10,000": partial(overlaps, 10_000 // cut, device),
        "BoxIoU, 512 images in lists of 16": partial(images, 512 // cut, device, False),
        "BoxIoU, the same, padded": partial(images, 512 // cut, device, True),
        "BoxIoU, 16 images of 2000 boxes, one class": lambda: beside_host(
            BoxIoU, [detections(16, 2000 // cut, 2000 // cut, 1, 40)], device
        ),
        "BoxIoU, one image of 2000 identical boxes": lambda: beside_host(BoxIoU, [identical(2000 // cut)], device),
        "BoxIoU, 2000 identical predictions of 2000 targets": lambda: beside_host(
            BoxIoU, [one_guess(2000 // cut)], device
        ),
        "BoxIoU, 1,000,000 aligned pairs": lambda: beside_host(
            BoxIoU, [boxes(2_000_000 // cut, seeded(), extent=50).chunk(2)], device
        ),
        "BoxMAP, 512 images in lists of 16": lambda: beside_host(BoxMAP, in_batches(*detections(512 // cut)), device),
        "rotated BoxIoU, the same": lambda: beside_host(BoxIoU, with_angles(512 // cut), device, "obb"),
        "rotated BoxMAP, the same": lambda: beside_host(BoxMAP, with_angles(512 // cut), device, "obb"),
        "MaskMAP, 16 images of 100x15 masks of 480x640": lambda: beside_host(MaskMAP, with_masks(16 // cut), device),
    }
