"""A made-up data set and a small model, shared by the examples."""

import torch
from torch import nn
from torch.utils.data import TensorDataset

CLASS_NAMES = ["background", "red", "green"]


def make_shapes(count: int, seed: int = 0, size: int = 32) -> TensorDataset:
    """Noisy images of a red and a green square, and their masks. The top row is unlabelled: 255."""
    generator = torch.Generator().manual_seed(seed)
    images = 0.3 * torch.randn(count, 3, size, size, generator=generator)
    masks = torch.zeros(count, size, size, dtype=torch.int64)
    side = size // 3
    for image, mask in zip(images, masks, strict=True):
        for label in (1, 2):
            top, left = torch.randint(size - side, (2,), generator=generator)
            mask[top : top + side, left : left + side] = label
        image[:2] += torch.stack([mask == 1, mask == 2])
    masks[:, 0] = 255
    return TensorDataset(images, masks)


def make_model() -> nn.Module:
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, len(CLASS_NAMES), 1))
