"""From normalised boxes to pixels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...kernels.arrays import Integers
from ..options import option
from .annotations import Annotations, Image
from .rows import Rows


def in_pixels(side: Annotations, positions: Integers, images: Sequence[Image], other: Annotations) -> Annotations:
    """`positions` are those of the side's images among `images`. Two normalised sides need no sizes."""
    if not side.normalized:
        return side
    if (other.normalized or not other.labels) and not any(image.size for image in images):
        return side
    counts = np.diff(side.rows.starts)
    sizes = np.array([image.size or (np.nan, np.nan) for image in images], float).reshape(-1, 2)[positions]
    advice = f"Pass {option('images')} or {option('image_sizes')}"
    side.refuse(
        np.isnan(sizes[:, 0]).repeat(counts), f"the box is normalised, and its image's size is unknown. {advice}"
    )
    boxes = np.tile(sizes, 2).repeat(counts, 0)
    boxes *= side.rows.columns["boxes"]
    columns = side.rows.columns | {"boxes": boxes}
    columns = {key: np.ascontiguousarray(values) for key, values in columns.items()}  # a view would keep the old boxes
    return replace(side, rows=Rows(side.rows.starts, columns), normalized=False)
