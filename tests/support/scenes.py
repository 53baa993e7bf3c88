"""Seeded inputs."""

import numpy as np
import torch


def labels(rng, shape, values, run=1):
    """A label map whose runs are about `run` pixels long."""
    size = int(np.prod(shape))
    runs = np.cumsum(rng.random(size) < 1 / run)
    return torch.from_numpy(rng.choice(np.array(values), size + 1)[runs].reshape(shape))


def detections(rng, images, *, classes=3, most_preds=12, most_targets=8, grid=1.0, extent=12, crowds=0.15):
    """Lists of xywh boxes on a coarse grid, so that equal overlaps, equal scores and exact thresholds are common."""

    def image(most):
        count = int(rng.integers(most + 1))
        boxes = np.concatenate([rng.integers(extent, size=(count, 2)), rng.integers(9, size=(count, 2))], 1) * grid
        return {"boxes": torch.from_numpy(boxes), "labels": torch.from_numpy(rng.integers(classes, size=count))}

    preds, target = [image(most_preds) for _ in range(images)], [image(most_targets) for _ in range(images)]
    for predicted, true in zip(preds, target, strict=True):
        near = min(len(predicted["boxes"]), len(true["boxes"])) * 2 // 3
        predicted["boxes"][:near] = true["boxes"][:near] + torch.from_numpy(rng.integers(2, size=(near, 4)) * grid)
        predicted["labels"][:near] = true["labels"][:near]
        predicted["scores"] = torch.from_numpy(rng.integers(16, size=len(predicted["boxes"])) / 16)
        true["iscrowd"] = torch.from_numpy(rng.random(len(true["boxes"])) < crowds)
    return preds, target


def twins(rng, count, kinds):
    """An image of xywh boxes of few kinds, in runs. Its labels differ, and so show which box was matched."""
    boxes = np.concatenate([rng.integers(3, size=(kinds, 2)), np.full((kinds, 2), 4)], 1).astype(np.float64)
    chosen = labels(rng, (count,), range(kinds), rng.choice([1, 9, 40]))
    return {"boxes": torch.from_numpy(boxes)[chosen], "labels": torch.from_numpy(rng.integers(99, size=count))}


def padded(images):
    pad = torch.nn.utils.rnn.pad_sequence
    return {key: pad([image[key] for image in images], True, -1 if key == "labels" else 0) for key in images[0]}
