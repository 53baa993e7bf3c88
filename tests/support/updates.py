"""One batch of each kind that a metric takes on a device."""

import torch

from torch_iou import BoxIoU, BoxMAP, MultilabelIoU, SegmentationMIoU


def device_updates(device, backend="triton"):
    """Name -> (metric, batch)."""

    def draw(high, *shape):
        return torch.randint(high, shape, device=device)

    def pixels(preds, **options):
        metric = SegmentationMIoU(9, ignore_index=255, backend=backend, **options)
        return metric, (preds, draw(9, 2, 16, 16), draw(2, 2, 16, 16) > 0)

    def boxes(*shape):
        return {"boxes": draw(9, *shape, 4).float(), "labels": draw(3, *shape), "scores": draw(9, *shape) / 8}

    options = {"num_classes": 3, "box_format": "xywh", "backend": backend}
    return {
        "labels": pixels(draw(9, 2, 16, 16), pred_map={value: 8 - value for value in range(9)}),
        "scores": pixels(draw(9, 2, 9, 16, 16).half()),
        "bilinear": pixels(draw(9, 2, 9, 4, 4).float(), resize="bilinear"),
        "nearest": pixels(draw(9, 2, 4, 4), resize="nearest"),
        "by class": pixels(draw(9, 2, 16, 16), headline="dice"),
        "by image": pixels(draw(9, 2, 16, 16), per_image=True, groups={"low": [0, 1]}),
        "mean by image": pixels(
            draw(9, 2, 16, 16), per_image=True, groups={"low": [0, 1]}, headline="groups/per_image/mean_dice"
        ),
        "boundary": pixels(draw(9, 2, 9, 4, 4).float(), resize="bilinear", boundary=2),
        "one-hot": (
            SegmentationMIoU(2, one_hot=True, backend=backend),
            (draw(9, 2, 2, 16, 16) / 3, (draw(2, 2, 1, 16, 16) - torch.arange(2, device=device).view(2, 1, 1)).abs()),
        ),
        "channels": (
            MultilabelIoU(3, threshold=4, backend=backend),
            (draw(9, 2, 3, 16, 16).float(), draw(2, 2, 3, 16, 16)),
        ),
        "aligned": (BoxIoU(**options), (boxes(5)["boxes"], boxes(5)["boxes"])),
        "padded": (BoxIoU(**options), (boxes(2, 5), boxes(2, 4))),
        "lists": (BoxIoU(**options), ([boxes(5), boxes(0)], [boxes(4), boxes(2)])),
        "padded AP": (BoxMAP(**options), (boxes(2, 5), boxes(2, 4))),
        "lists AP": (BoxMAP(**options), ([boxes(5), boxes(0)], [boxes(4), boxes(2)])),
    }


NAMES = list(device_updates("cpu"))
