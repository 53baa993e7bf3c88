"""What every reader of boxes returns."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...core.limits import MAX_BOXES_PER_IMAGE
from ...kernels.layout import Array
from ..folders import Name

Label: TypeAlias = int | str  # a class's id, or its name
Size: TypeAlias = tuple[float, float]  # width and height


class Image(NamedTuple):
    name: Name
    id: int | str | None = None  # COCO's
    size: Size | None = None


@dataclass
class Annotations:
    """One side. The arrays have a row for each box, in file order."""

    source: Path
    kind: str  # "text", "coco", "results" (a COCO list, whose images have only ids) or "voc"
    images: list[Image]
    image_rows: Array  # [N]: indices into `images`
    labels: list[Label]
    boxes: Array  # [N, 4] xywh
    where: Callable[[int], str]  # a row's file and line
    normalized: bool = False
    scores: Array | None = None
    crowd: Array | None = None
    area: Array | None = None  # NaN where it is not stated
    names: dict[int, str] = field(default_factory=dict)  # of the ids in `labels`
    remarks: list[str] = field(default_factory=list)

    def refuse(self, bad: Array, cause: str) -> None:
        """Raise for the first of the `bad` rows, if any."""
        if bad.any():
            others = f" ({bad.sum():,} boxes in all)" if bad.sum() > 1 else ""
            raise ValueError(f"{self.where(int(bad.argmax()))}: {cause}{others}.")

    def check(self, is_target: bool) -> None:
        self.refuse(~(np.abs(self.boxes) < 1e15).all(1), "a coordinate is not a finite number of ordinary size")
        if is_target:
            self.refuse((self.boxes[:, 2:] < 0).any(1), "the box has a negative width or height")
        elif self.scores is not None:
            self.refuse(~np.isfinite(self.scores), "the score is missing or not finite; give all boxes one, or none")
        crowded = np.bincount(self.image_rows)[self.image_rows] > MAX_BOXES_PER_IMAGE
        self.refuse(crowded, f"its image is past the limit of {MAX_BOXES_PER_IMAGE:,} boxes")


def known_size(width: Any, height: Any) -> Size | None:
    """Tools write 0, or nothing, for a size that they do not know."""
    try:
        size = float(width), float(height)
    except (TypeError, ValueError, OverflowError):
        return None
    return size if all(0 < part < 1e9 for part in size) else None


def label_of(value: Any) -> Label:
    """A whole number is an id, however it is written: 1, "1" or "1.0"."""
    if not isinstance(value, str | int | float):
        raise ValueError(f"the class must be a number or a name, not {value!r:.50}")
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return str(value).strip()
    if not math.isfinite(number):
        return str(value).strip()
    if not number.is_integer() or abs(number) >= 2**53:
        raise ValueError(f"the class must be a whole number or a name, not {value}")
    return int(number)
