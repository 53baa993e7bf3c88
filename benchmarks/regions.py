"""Segmentation by image, by group, by channel and near boundaries, on the CPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
import torch.nn.functional as F

from torch_iou import MultilabelIoU, SegmentationMIoU

from . import contenders
from .inputs import VOID, real_masks, smooth_logits
from .timing import Contender, Contest

CLASSES = 11
GROUPS = {"ground": [3, 4], "road users": [8, 9, 10], "people": [9, 10]}
_POOL = ThreadPoolExecutor(torch.get_num_threads())


def ours(metric, batch, read):
    def answer():
        metric.reset()
        metric.update(*batch)
        return read(metric.report())

    return Contender(lambda: metric.update(*batch), answer)


def segmenting(batch, read=None, classes=CLASSES, **options):
    return ours(SegmentationMIoU(classes, ignore_index=VOID, **options), batch, read)


def on_threads(count, batch):
    return np.array(list(_POOL.map(count, *(side.numpy() for side in batch))))


def histogram(preds, target, size=CLASSES):
    import cv2

    return cv2.calcHist([target, preds], [0, 1], None, [size] * 2, [0, size] * 2).astype(np.int64)


def iou_of(matrices):
    right = matrices.diagonal(0, -2, -1)
    union = matrices.sum(-1) + matrices.sum(-2) - right
    return right / np.where(union, union, np.nan)


def as_one_hot(batch):
    """With void pixels zeroed on both sides, as MONAI takes them."""
    counted = (batch[1] != VOID)[:, None]
    return [(side[:, None] == torch.arange(CLASSES)[:, None, None]) & counted for side in batch]


def per_image():
    from monai.metrics import compute_iou

    batch = real_masks(8, 512, 1024)
    hot = [side.float() for side in as_one_hot(batch)]
    present = hot[1].flatten(2).any(2).numpy()
    peers = {
        "cv2.calcHist on threads": Contender(lambda: np.where(present, iou_of(on_threads(histogram, batch)), np.nan)),
        "MONAI": Contender(lambda: compute_iou(*hot)),
    }
    return Contest(
        segmenting(batch, lambda report: report.per_image.iou, per_image=True, empty="skip_target"),
        peers,
        {"pooled": segmenting(batch).run},
        {"cv2.calcHist on threads": 4, "MONAI": 100, "pooled": 1 / 1.25},
        tolerance=1e-6,
    )


def groups(**options):
    batch = real_masks(8, 512, 1024)
    floors = {"without them": segmenting(batch, **options).run}
    grouped = segmenting(batch, lambda report: report.groups.iou, groups=GROUPS, **options)
    return Contest(grouped, floors=floors, goals={"without them": 1 / 1.05})


def multilabel(dtype):
    from torchmetrics.classification import MultilabelJaccardIndex

    logits = smooth_logits(8, CLASSES, 512, 512)
    batch = logits, (logits.roll((3, 5), (2, 3)) > 0).to(dtype)
    peer = MultilabelJaccardIndex(CLASSES, average="none", validate_args=False)

    def answer():
        peer.reset()
        return peer(*batch)

    words = [side.view(-1).view(torch.int64) for side in batch]
    return Contest(
        ours(MultilabelIoU(CLASSES, threshold=0), batch, lambda report: report.iou),
        {"torchmetrics": Contender(lambda: peer.update(*batch), answer)},
        {"reading once": lambda: [side.sum() for side in words]},
        {"torchmetrics": 20, "reading once": 1 / 1.3},
        tolerance=1e-5,
    )


def one_hot():
    batch = real_masks(8, 512, 512)
    logits, target = F.one_hot(batch[0].long(), CLASSES).movedim(-1, 1).contiguous() * 2.0, as_one_hot(batch)[1].float()

    def as_labels(logits, target):
        best, labels = target.max(1)
        return logits, labels.where(best > 0, VOID)

    peer = contenders.torchmetrics([(logits, target)], CLASSES, as_labels)
    floors = {"reading once": lambda: (logits.sum(), target.sum())}
    counting = segmenting((logits, target), lambda report: report.confusion, one_hot=True)
    return Contest(counting, {"torchmetrics": peer}, floors, {"reading once": 1 / 2})


def boundary(width, classes=CLASSES):
    import cv2

    batch = real_masks(8, 1024, 2048)
    if classes > CLASSES:  # each tile of the mosaic gets classes of its own
        tiles = (torch.arange(1024)[:, None] // 360 * 5 + torch.arange(2048) // 480) % (classes // CLASSES)
        batch = [side.where(side == VOID, side + CLASSES * tiles.byte()) for side in batch]
    square = np.ones((2 * width + 1,) * 2, np.uint8)

    def band(labels):
        low = cv2.erode(labels + np.uint8(1), square, borderType=cv2.BORDER_CONSTANT, borderValue=0)
        high = cv2.dilate(labels + np.uint8(1), square)
        return np.where((low != high) & (labels != VOID), labels, np.uint8(classes))

    def count(preds, target):
        return histogram(band(np.where(target == VOID, target, preds)), band(target), classes + 1)

    recipe = Contender(lambda: iou_of(on_threads(count, batch).sum(0))[:classes])
    counting = segmenting(batch, lambda report: report.boundary_iou, classes, boundary=width)
    return Contest(counting, {"OpenCV recipe": recipe}, goals={"OpenCV recipe": 8}, tolerance=1e-6)


CASES = {
    "per image, 8x512x1024": per_image,
    "groups, 8x512x1024": groups,
    "groups per image, 8x512x1024": lambda: groups(per_image=True),
    "multi-label logits, 8x11x512x512": lambda: multilabel(torch.uint8),
    "one-hot target and logits, 8x11x512x512": one_hot,
    "boundary of 46 pixels, 8x1024x2048": lambda: boundary(46),
    "boundary of 11 pixels, 8x1024x2048": lambda: boundary(11),
    "boundary of 46 pixels, 143 classes": lambda: boundary(46, 143),
}
