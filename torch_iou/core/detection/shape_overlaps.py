"""What any shape gives a matcher: areas, and the pairs that overlap."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from ...kernels import numpy_ops
from ...kernels.arrays import Floats, HostArray, Integers, starts_of
from ...kernels.sweep_spec import PlacedBoxes
from ...kernels.threads import share_out, thread_limit
from ..limits import MAX_OVERLAPPING_PAIRS
from ..workspace import HostWorkspace

Namer: TypeAlias = Callable[[str, int], str]  # "preds" or "target" and an image's index, to words for a message
Labels: TypeAlias = tuple[HostArray, HostArray]  # of all predictions, and of all targets


def by_index(side: str, image: int) -> str:
    return f"{side}[{image}]"


def by_arrival(side: str, image: int) -> str:
    return f"image {image} of {side} (counted from 0 over all batches)"


def from_image(name: Namer, first: int) -> Namer:
    return lambda side, image: name(side, first + image)


class Overlaps(NamedTuple):
    """For images laid end to end. Pairs lie within an image, in order of prediction and then of target."""

    pred_areas: HostArray  # [N]
    target_areas: HostArray  # [M]
    preds: Integers  # [P]
    targets: Integers  # [P]
    shared: HostArray  # [P]: the area of the intersection


def overlap_ratios(found: Overlaps, crowd: HostArray | None = None) -> Floats:
    """Each pair's IoU, or for a target that is a `crowd`, the share of the prediction that lies inside it."""
    own = found.pred_areas[found.preds]
    whole = own + found.target_areas[found.targets] - found.shared
    if crowd is not None:
        whole = np.where(crowd[found.targets], own, whole)
    ratios: Floats = np.minimum(found.shared / np.where(whole == 0, 1, whole), 1)
    return ratios


def join_overlaps(parts: Sequence[Overlaps]) -> Overlaps:
    if len(parts) == 1:
        return parts[0]
    firsts = (starts_of([len(part[side]) for part in parts]).tolist() for side in (0, 1))
    moved = [
        part._replace(preds=part.preds + pred, targets=part.targets + target)
        for part, pred, target in zip(parts, *firsts, strict=False)
    ]
    return Overlaps(*map(np.concatenate, zip(*moved, strict=True)))


def near_pairs(
    host: HostWorkspace, preds: PlacedBoxes, target: PlacedBoxes, labels: Labels | None
) -> tuple[Integers, Integers]:
    """The pairs whose boxes overlap, and with `labels`, that are of one class."""
    with numpy_ops.quietly():
        left, right, _ = host.kernels.box_pairs(
            preds, target, np.zeros(len(target.images), bool), np.finfo(float).tiny, MAX_OVERLAPPING_PAIRS
        )
    check_pair_count(len(left))
    if labels is None:
        return left, right
    alike = np.flatnonzero(labels[0][left] == labels[1][right])
    return left[alike], right[alike]


def check_pair_count(count: int) -> None:
    if count > MAX_OVERLAPPING_PAIRS:
        raise ValueError(
            f"More than {MAX_OVERLAPPING_PAIRS:,} pairs of shapes overlap, which is the limit. Keep fewer predictions."
        )


def without_empty_pairs(found: Overlaps) -> Overlaps:
    real = found.shared > 0
    return Overlaps(found.pred_areas, found.target_areas, found.preds[real], found.targets[real], found.shared[real])


def place_of(row: int, starts: Integers) -> tuple[int, int]:
    """The group that a row is in, and its place there."""
    group = int(np.searchsorted(starts, row, "right")) - 1
    return group, int(row - starts[group])


def in_blocks(
    block: Callable[[int, int, Labels | None], Overlaps],
    pred_starts: Integers,
    target_starts: Integers,
    labels: Labels | None,
    size: int,
) -> Overlaps:
    """Call `block(first, last, their_labels)` on threads, for ranges of images with about `size` shapes."""
    images = len(pred_starts) - 1
    if images != len(target_starts) - 1:
        raise ValueError(f"The numbers of images differ: {images} in preds, {len(target_starts) - 1} in target.")
    cuts = [0, *(np.flatnonzero(np.diff((pred_starts + target_starts)[:-1] // size)) + 1).tolist(), images]
    parts: dict[int, Overlaps] = {}
    sizes: list[int] = []

    def work(thread: int, start: int, stop: int) -> None:
        for first, last in pairwise(cuts[start : stop + 1]):
            rows = slice(pred_starts[first], pred_starts[last]), slice(target_starts[first], target_starts[last])
            parts[first] = block(first, last, labels and (labels[0][rows[0]], labels[1][rows[1]]))
            sizes.append(len(parts[first].preds))
            check_pair_count(sum(sizes))

    share_out(work, len(cuts) - 1, min(thread_limit(), len(cuts) - 1))
    return join_overlaps([parts[first] for first in cuts[:-1]])
