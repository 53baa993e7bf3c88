"""Seeded rotated shapes and masks, and plain ways to measure them."""

import numpy as np
import pytest
import torch


def rectangles(rng, count, extent=100, size=60):
    """As "obb"."""
    return np.column_stack(
        [rng.random((count, 2)) * extent, 1 + rng.random((count, 2)) * size, rng.uniform(-7, 7, count)]
    )


def corners(obb):
    """[N, 8]. On the screen, where y goes down, a positive angle turns clockwise."""
    x, y, width, height, angle = (obb[:, [column]] for column in range(5))
    offsets = (np.array([-1, 1, 1, -1]) * width + 1j * np.array([-1, -1, 1, 1]) * height) / 2
    return np.ascontiguousarray(x + 1j * y + offsets * np.exp(1j * angle)).view(np.float64)


def quads(rng, count, extent=100, size=60):
    """Simple ones in either winding, about a third of them concave."""
    angles = (np.arange(4) + rng.uniform(0.05, 0.95, (count, 4))) * np.pi / 2 * rng.choice([-1, 1], (count, 1))
    points = np.exp(1j * (angles + rng.uniform(0, 7, (count, 1)))) * rng.uniform(0.05, 1, (count, 4)) * size
    return points.view(np.float64) + np.tile(rng.random((count, 2)) * extent, 4)


def shapely_areas(first, second):
    """The areas of [..., 8] quadrilaterals that broadcast, and of their intersections."""
    shapely = pytest.importorskip("shapely")
    a, b = (shapely.polygons(side.reshape(*side.shape[:-1], 4, 2)) for side in (first, second))
    # Without a grid, GEOS now and then loses a whole intersection where two edges nearly coincide.
    return shapely.area(a), shapely.area(b), shapely.area(shapely.intersection(a, b, grid_size=2.0**-43))


def shapely_iou(first, second):
    a, b, shared = shapely_areas(first, second)
    return shared / (a + b - shared)


def blobs(rng, count, height, width):
    """Noisy discs, of which the first is empty and the second is full."""
    y, x = np.ogrid[:height, :width]
    centre, radius = rng.random((2, count, 1, 1)), rng.random((count, 1, 1)) * 0.6
    masks = (np.hypot(y / height - centre[0], x / width - centre[1]) < radius) & (
        rng.random((count, height, width)) < 0.9
    )
    masks[:1], masks[1:2] = False, True
    return masks


def common_pixels(first, second):
    return np.array([[(a & b).sum() for b in second] for a in first], np.int64).reshape(len(first), len(second))


def uncompressed(mask):
    flat = np.concatenate([[False], mask.T.reshape(-1)])
    counts = np.diff(np.flatnonzero(flat[1:] != flat[:-1]), prepend=0, append=mask.size)
    return {"size": list(mask.shape), "counts": counts.tolist()}


def _images(rng, count, key, make, most):
    """`make(targets, sources)` gives the shapes, where each prediction is a changed copy of its source."""
    preds, target = [], []
    for _ in range(count):
        size = int(rng.integers(1, most))
        sources, labels = rng.integers(size, size=rng.integers(2 * most)), rng.integers(3, size=size)
        guessed, true = make(size, sources)
        guesses = np.where(rng.random(len(sources)) < 0.8, labels[sources], rng.integers(3, size=len(sources)))
        preds.append({key: guessed, "labels": guesses, "scores": rng.integers(1, 30, len(sources)) / 30})
        target.append({key: true, "labels": labels, "iscrowd": rng.random(size) < 0.15})
    return [[{k: torch.from_numpy(v) for k, v in image.items()} for image in side] for side in (preds, target)]


def rotated_images(rng, count, most=7):
    """Predictions as "obb", and targets as corners."""

    def make(size, sources):
        true = rectangles(rng, size, 200, 150)
        return true[sources] + rng.uniform(0, 1, (len(sources), 5)) * [6, 6, 9, 9, 0.2], corners(true)

    return _images(rng, count, "boxes", make, most)


def mask_images(rng, count, height=12, width=15, most=7):
    def make(size, sources):
        true = blobs(rng, size + 2, height, width)[rng.permutation(size + 2)[:size]]
        kept = rng.random((len(sources), height, width)) > rng.random((len(sources), 1, 1)) * 0.5
        return np.roll(true[sources], rng.integers(2), 2) & kept, true

    return _images(rng, count, "masks", make, most)
