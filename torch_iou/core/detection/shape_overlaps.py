"""What any shape gives a matcher: areas, and the pairs that overlap."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Generic, NamedTuple, TypeAlias

import numpy as np

from ...kernels import numpy_ops
from ...kernels.api import ArrayOps
from ...kernels.arrays import ArrayT, Floats, HostArray, Integers, Rows, starts_of
from ...kernels.threads import share_out, thread_limit
from ..workspace import HostWorkspace

Namer: TypeAlias = Callable[[str, int], str]  # "preds" or "target" and an image's index, to words for a message
Labels: TypeAlias = tuple[HostArray, HostArray]  # of all predictions, and of all targets


def by_index(side: str, image: int) -> str:
    return f"{side}[{image}]"


class Overlaps(NamedTuple, Generic[ArrayT]):
    """For images laid end to end. Pairs lie within an image, in order of prediction and then of target."""

    pred_areas: ArrayT  # [N]
    target_areas: ArrayT  # [M]
    preds: ArrayT  # [P] int64
    targets: ArrayT  # [P] int64
    shared: ArrayT  # [P]: the area of the intersection


def overlap_ratios(found: Overlaps[HostArray], crowd: HostArray | None = None) -> Floats:
    """Each pair's IoU, or for a target that is a `crowd`, the share of the prediction that lies inside it."""
    own = found.pred_areas[found.preds]
    whole = own + found.target_areas[found.targets] - found.shared
    if crowd is not None:
        whole = np.where(crowd[found.targets], own, whole)
    ratios: Floats = np.minimum(found.shared / np.where(whole == 0, 1, whole), 1)
    return ratios


def join_overlaps(xp: ArrayOps[ArrayT], parts: Sequence[Overlaps[ArrayT]]) -> Overlaps[ArrayT]:
    if len(parts) == 1:
        return parts[0]
    firsts = (starts_of([len(part[side]) for part in parts]).tolist() for side in (0, 1))
    moved = [
        part._replace(preds=part.preds + pred, targets=part.targets + target)
        for part, pred, target in zip(parts, *firsts, strict=False)
    ]
    return Overlaps(*map(xp.concatenate, zip(*moved, strict=True)))


def near_pairs(
    host: HostWorkspace, preds: Rows[HostArray], target: Rows[HostArray], labels: Labels | None
) -> tuple[Integers, Integers]:
    """The pairs whose float64 xyxy "boxes" overlap, and with `labels`, that are of one class."""
    left, right = host.kernels.meeting_pairs(preds, target)
    if labels is None:
        return left, right
    alike = np.flatnonzero(labels[0][left] == labels[1][right])
    return left[alike], right[alike]


def without_empty_pairs(found: Overlaps[ArrayT]) -> Overlaps[ArrayT]:
    real = found.shared > 0
    return Overlaps(found.pred_areas, found.target_areas, found.preds[real], found.targets[real], found.shared[real])


def place_of(row: int, starts: Integers) -> tuple[int, int]:
    """The group that a row is in, and its place there."""
    group = int(np.searchsorted(starts, row, "right")) - 1
    return group, int(row - starts[group])


def in_blocks(
    block: Callable[[int, int, Labels | None], Overlaps[HostArray]],
    pred_starts: Integers,
    target_starts: Integers,
    labels: Labels | None,
    size: int,
) -> Overlaps[HostArray]:
    """Call `block(first, last, their_labels)` on threads, for ranges of images with about `size` shapes."""
    images = len(pred_starts) - 1
    if images != len(target_starts) - 1:
        raise ValueError(f"The numbers of images differ: {images} in preds, {len(target_starts) - 1} in target.")
    cuts = [0, *(np.flatnonzero(np.diff((pred_starts + target_starts)[:-1] // size)) + 1).tolist(), images]
    parts: dict[int, Overlaps[HostArray]] = {}

    def work(thread: int, start: int, stop: int) -> None:
        for first, last in pairwise(cuts[start : stop + 1]):
            rows = slice(pred_starts[first], pred_starts[last]), slice(target_starts[first], target_starts[last])
            parts[first] = block(first, last, labels and (labels[0][rows[0]], labels[1][rows[1]]))

    share_out(work, len(cuts) - 1, min(thread_limit(), len(cuts) - 1))
    return join_overlaps(numpy_ops, [parts[first] for first in cuts[:-1]])
