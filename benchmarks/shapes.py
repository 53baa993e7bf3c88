"""Instance masks and rotated boxes on the CPU."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from torchvision import ops

from torch_iou import box_iou, mask_iou

from .inputs import detections, seeded
from .timing import FASTEST, Contender, Contest

HEIGHT, WIDTH = 480, 640


def ellipses(corners):
    """A mask in each xyxy box of `detections`, whose scene is 800 pixels square."""
    x1, y1, x2, y2 = (corners * torch.tensor([WIDTH, HEIGHT] * 2) / 800).T[..., None, None]
    across, down = (
        (2 * torch.arange(WIDTH) - x1 - x2) / (x2 - x1),
        (2 * torch.arange(HEIGHT)[:, None] - y1 - y2) / (y2 - y1),
    )
    return across**2 < 1 - down**2


def on_threads(work, items):
    pool = ThreadPoolExecutor(torch.get_num_threads())
    return lambda: list(pool.map(work, items))


def dense_masks(images, preds_each=100, targets_each=15, goals=None):
    import hotcoco

    preds, target = detections(images, preds_each, targets_each, size=400)
    pairs = [(ellipses(a["boxes"]), ellipses(b["boxes"])) for a, b in zip(preds, target, strict=True)]

    def encoded(pair):  # transposed masks have the same IoU, and are in the order that it reads quickest
        first, second = (hotcoco.mask.encode(side.numpy().view(np.uint8).T) for side in pair)
        return hotcoco.mask.iou(first, second, [0] * len(second))

    def joined(run):
        return Contender(run, lambda: np.concatenate(run(), None))

    words = [side.view(torch.int64) for pair in pairs for side in pair]
    return Contest(
        joined(lambda: [mask_iou(*pair) for pair in pairs]),
        {"hotcoco, on threads": joined(on_threads(encoded, pairs))},
        {"reading them once": lambda: [side.sum() for side in words]},
        goals or {"hotcoco, on threads": 1.7, "reading them once": 1 / 1.5},
        tolerance=1e-6,
    )


def rotated_boxes(count, generator, extent, size=(10, 60)):
    """As cxcywhr."""
    low, span = torch.tensor([0, 0, size[0], size[0], -90]), torch.tensor([extent, extent, size[1], size[1], 180])
    return low + span * torch.rand(count, 5, generator=generator)


def rotated(rows, columns, extent, goal, box_format="cxcywhr"):
    """Both peers are wrong on some pairs, so their answers are not compared."""
    import powerboxes

    generator = seeded()
    sides = [rotated_boxes(count, generator, extent) for count in (rows, columns)]
    arrays = [side.double().numpy() for side in sides]
    given = [ops.box_convert(side, "cxcywhr", box_format) for side in sides]
    floors = {
        "torchvision": partial(ops.box_iou, *given, fmt=box_format),
        "powerboxes": partial(powerboxes.rotated_iou_distance, *arrays),
        "powerboxes, parallel": partial(powerboxes.parallel_rotated_iou_distance, *arrays),
    }
    if rows >= 100:
        floors["torchvision, on threads"] = on_threads(
            lambda part: ops.box_iou(part, given[1], fmt=box_format), given[0].chunk(2 * torch.get_num_threads())
        )
    ours = Contender(partial(box_iou, *given, box_format=box_format))
    return Contest(ours, floors=floors, goals=dict.fromkeys(floors if rows >= 100 else ["torchvision"], goal))


CASES = {
    "mask_iou, 8 images of 100x15 masks of 480x640": partial(dense_masks, 8),
    "mask_iou, one image of 5x2 masks": partial(dense_masks, 1, 5, 2, {FASTEST: 1}),
    "rotated box_iou, 1000x1000 scattered": partial(rotated, 1000, 1000, 1000, 4),
    "rotated box_iou, 300x300 overlapping": partial(rotated, 300, 300, 10, 10),
    "rotated box_iou, 300x300 overlapping quadrilaterals": partial(rotated, 300, 300, 10, 3, "xyxyxyxy"),
    "rotated box_iou, 30x10": partial(rotated, 30, 10, 100, 1),
}
