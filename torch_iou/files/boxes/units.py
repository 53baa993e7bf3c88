"""From normalised boxes to pixels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...kernels.arrays import Integers
from ..options import option
from .annotations import Annotations, Image
from .rows import Rows, objects


def in_pixels(side: Annotations, positions: Integers, images: Sequence[Image], other: Annotations) -> Annotations:
    """`positions` are those of the side's images among `images`. Two normalised sides of boxes need no sizes."""
    if not side.normalized:
        return side
    has_masks = "masks" in side.rows.columns  # they are drawn on pixels
    if (other.normalized or not other.labels) and not has_masks and not any(image.size for image in images):
        return side
    counts = np.diff(side.rows.starts)
    sizes = np.array([image.size or (np.nan, np.nan) for image in images], float).reshape(-1, 2)[positions]
    advice = f"Pass {option('images')} or {option('image_sizes')}"
    side.refuse(
        np.isnan(sizes[:, 0]).repeat(counts),
        f"the {'polygon' if has_masks else 'box'} is normalised, and its image's size is unknown. {advice}",
    )
    boxes = np.tile(sizes, 2).repeat(counts, 0)
    boxes *= side.rows.columns["boxes"]
    columns = side.rows.columns | {"boxes": boxes}
    if "corners" in columns:
        columns["corners"] = columns["corners"] * np.tile(sizes, 4).repeat(counts, 0)
    if has_masks:
        rings = zip(columns["masks"].tolist(), sizes.repeat(counts, 0), strict=True)
        columns["masks"] = objects([[ring * size] for (ring,), size in rings])
    columns = {key: np.ascontiguousarray(values) for key, values in columns.items()}  # a view would keep the old boxes
    return replace(side, rows=Rows(side.rows.starts, columns), normalized=False)
