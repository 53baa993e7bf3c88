"""The overlaps of instance masks, dense or as COCO stores them, and their outlines."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeAlias, cast

import numpy as np

from ...kernels.arrays import ArrayT, Floats, HostArray, Integers, Rows, Shape, starts_of
from ...kernels.portable.rle import ragged_range
from ...kernels.shape_spec import Runs
from ...kernels.sweep_spec import PlacedBoxes
from ..dtypes import dtype_name, round_like
from ..limits import MAX_MASK_PIXELS
from ..parts import PRESENT
from ..workspace import HostWorkspace, Workspace
from .coco_masks import SIZE_RULE, CocoMasks, TooLongError, bad_sizes, is_rle_type
from .shape_overlaps import (
    Labels,
    Namer,
    Overlaps,
    by_index,
    check_pair_count,
    in_blocks,
    join_overlaps,
    near_pairs,
    without_empty_pairs,
)

Sizes: TypeAlias = Sequence[Sequence[int] | None] | HostArray  # each image's height and width, where it is known
Listed: TypeAlias = Sequence[object]  # an image's RLEs and lists of polygons
_MASKS_AT_ONCE = 1 << 12
_ANY_IMAGE = math.isqrt(MAX_MASK_PIXELS)  # the side of the largest square


def check_dense(shape: Shape, dtype: object, name: str) -> Shape:
    """Return the shape as [N, H, W]. With no masks, it may have any rank."""
    dtype_name(dtype)
    if len(shape) == 4 and shape[1] == 1:
        shape = shape[0], shape[2], shape[3]
    if len(shape) != 3:
        if shape[:1] != (0,):
            raise ValueError(f"{name} must have shape [N, H, W] or [N, 1, H, W], not {list(shape)}.")
        return 0, 0, 0
    if shape[1] * shape[2] > MAX_MASK_PIXELS:
        raise ValueError(f"{name} have {shape[1] * shape[2]:,} pixels each; the limit is {MAX_MASK_PIXELS:,}.")
    return tuple(shape)


def read_dense(workspace: Workspace[ArrayT], given: object, name: str) -> ArrayT:
    masks = workspace.convert(given)
    return masks.reshape(check_dense(masks.shape, masks.dtype, name))


def dense_overlaps(
    workspace: Workspace[ArrayT], masks1: ArrayT, masks2: ArrayT, threshold: float | None, aligned: bool
) -> tuple[ArrayT, ArrayT, ArrayT]:
    """The kernel's job, where a side with no masks may be of any size."""
    if not len(masks1):
        masks1 = masks1.reshape(0, *masks2.shape[1:])
    elif not len(masks2):
        masks2 = masks2.reshape(0, *masks1.shape[1:])
    return workspace.kernels.mask_overlaps(masks1, masks2, threshold, aligned)


def stray_values_error(name: str, threshold: float | None, advice: str) -> ValueError:
    """For a mask whose area came back negative."""
    if threshold is not None:
        return ValueError(f"{name} holds NaN. Check whether the model has diverged.")
    return ValueError(f"{name} holds floats other than 0 and 1. {advice}")


class MaskOverlaps(NamedTuple, Generic[ArrayT]):
    """`Overlaps` as a metric keeps them. An array is on the masks' device, or on the host if it is known there."""

    pred_areas: ArrayT | HostArray  # [N] int64
    target_areas: ArrayT | HostArray  # [M]
    pairs: Rows[Any]  # "pred" and "target" are places within the image, and "shared" is their intersection


def mask_overlaps(
    workspace: Workspace[ArrayT],
    preds: Sequence[object],
    target: Sequence[object],
    *,
    threshold: float | None = None,
    sizes: Sizes | None = None,
    name: Namer = by_index,
) -> MaskOverlaps[ArrayT]:
    """Each image of a side is an array of dense masks, or a list as `coco_overlaps` takes.

    Float predictions are cut at `threshold`; other floats must be 0 or 1. A mask that breaks this or holds NaN gets a
    negative area. Dense pairs that share nothing are only marked as absent, since dropping them would wait for a GPU.
    """
    if len(preds) != len(target):
        raise ValueError(f"The numbers of images differ: {len(preds)} in preds, {len(target)} in target.")
    known = _known_sizes(sizes, len(target), name)
    if all(isinstance(masks, list | tuple) for masks in (*preds, *target)):
        sides = cast(Sequence[Listed], preds), cast(Sequence[Listed], target)
        found = coco_overlaps(workspace.host, *sides, sizes=known, name=name)
        pred_starts, target_starts = (starts_of(list(map(len, side))) for side in sides)
        pairs = Rows(found.preds.searchsorted(pred_starts), {"shared": found.shared})
        pairs.columns["pred"] = (found.preds - pred_starts[pairs.images]).astype(np.int32)
        pairs.columns["target"] = (found.targets - target_starts[pairs.images]).astype(np.int32)
        return MaskOverlaps(found.pred_areas, found.target_areas, pairs)
    parts = [
        _image_overlaps(workspace, pair, threshold, known[image : image + 1], _from_image(name, image))
        for image, pair in enumerate(zip(preds, target, strict=True))
    ]
    pred_areas, target_areas, left, right, shared = zip(*parts, strict=True)
    join = workspace.xp.concatenate
    columns: dict[str, Any] = {"shared": join(shared)}
    columns |= {"pred": np.concatenate(left, dtype=np.int32), "target": np.concatenate(right, dtype=np.int32)}
    columns[PRESENT] = columns["shared"] > 0
    return MaskOverlaps(join(pred_areas), join(target_areas), Rows(starts_of(list(map(len, left))), columns))


def _from_image(name: Namer, first: int) -> Namer:
    return lambda side, image: name(side, first + image)


def _known_sizes(sizes: Sizes | None, images: int, name: Namer) -> Integers:
    """[images, 2], with 0 where a size is not known."""
    if sizes is None:
        return np.zeros((images, 2), np.int64)
    rows = sizes if isinstance(sizes, np.ndarray) else [(0, 0) if size is None else size for size in sizes]
    known = np.array(rows, np.float64).reshape(images, 2)
    if (bad := (bad_sizes(known) | (np.floor(known) != known).any(1)) & known.any(1)).any():
        raise ValueError(f"{name('target', int(bad.argmax()))} has size {known[bad.argmax()].tolist()}. {SIZE_RULE}")
    return known.astype(np.int64)


def _image_overlaps(
    workspace: Workspace[ArrayT], given: tuple[object, object], threshold: float | None, size: Integers, name: Namer
) -> tuple[ArrayT, ArrayT, Integers, Integers, ArrayT]:
    """The fields of `Overlaps`. `size` is [1, 2]. It is for polygons: dense masks say their own."""
    listed: dict[str, Listed] = {}
    dense: dict[str, ArrayT] = {}
    for side, masks in zip(("preds", "target"), given, strict=True):
        if isinstance(masks, list | tuple):
            listed[side] = masks
        else:
            dense[side] = read_dense(workspace, masks, f"The masks of {name(side, 0)}")
    shapes = [list(masks.shape[1:]) for masks in dense.values() if len(masks)]
    if not shapes:
        spare = [masks.shape[1:] for masks in dense.values() if all(masks.shape[1:])]
        has_rle = any(is_rle_type(type(mask)) for masks in listed.values() for mask in masks)
        if spare and not size.any() and not has_rle:
            size = np.array(spare[:1])
        sides = [listed.get("preds", ())], [listed.get("target", ())]
        found, put = coco_overlaps(workspace.host, *sides, sizes=size, name=name), workspace.convert
        return put(found.pred_areas), put(found.target_areas), found.preds, found.targets, put(found.shared)
    if shapes[0] != shapes[-1] or (any(listed.values()) and size.any() and size[0].tolist() != shapes[0]):
        raise ValueError(
            f"The masks of {name('preds', 0)} and {name('target', 0)} are of different sizes: {shapes[0]} and "
            f"{size[0].tolist() if listed else shapes[1]}. Resize the predictions to the size of the targets."
        )
    if "preds" not in dense or not len(dense["preds"]) or (dtype := dtype_name(dense["preds"].dtype)) == "bool":
        threshold = None
    elif threshold is not None:
        if "float" not in dtype:
            raise ValueError(
                f"threshold needs float masks, but those of {name('preds', 0)} are {dtype}. If they are soft, pass "
                "masks.float(). If every value but 0 is in the mask, leave threshold out."
            )
        threshold = round_like(threshold, dtype)
    check_pair_count(math.prod(map(len, listed.values())) * math.prod(map(len, dense.values())))
    for side, masks in listed.items():
        runs, places, _ = _read_image(workspace.host, masks, np.array(shapes[:1]), partial(name, side))
        dense[side] = workspace.convert(workspace.host.kernels.paint_runs(runs, places, *shapes[0]))
    pred_areas, target_areas, shared = dense_overlaps(workspace, dense["preds"], dense["target"], threshold, False)
    left, right = np.indices(tuple(shared.shape)).reshape(2, -1)
    return pred_areas, target_areas, left, right, shared.reshape(-1)


def _read_image(
    host: HostWorkspace, masks: Listed, size: Integers, name: Callable[[int], str]
) -> tuple[Runs, Integers, int]:
    """Also the masks' height."""
    side = CocoMasks(host, [masks], name)
    side.share_sizes(size)
    return *side.read(size), int(size[0, 0])


def coco_overlaps(
    host: HostWorkspace,
    preds: Sequence[Listed],
    target: Sequence[Listed],
    *,
    sizes: Sizes | None = None,
    labels: Labels | None = None,
    name: Namer = by_index,
) -> Overlaps:
    """Each image of a side is a list of COCO's `segmentation` values: RLEs, compressed or not, and lists of polygons.

    Polygons take their image's size from `sizes`, or else from its RLEs. Pairs are of any two classes, or with
    `labels`, of one. All results are int64.
    """
    known = _known_sizes(sizes, len(target), name)

    def whole(first: int, last: int) -> tuple[list[Runs], list[Integers], list[PlacedBoxes]]:
        own_name, own_sizes = _from_image(name, first), known[first:last]
        sides = [
            CocoMasks(host, images[first:last], partial(own_name, side))
            for side, images in (("preds", preds), ("target", target))
        ]
        for side in sides[::-1]:
            side.share_sizes(own_sizes)
        runs, places = map(list, zip(*(side.read(own_sizes) for side in sides), strict=True))
        return runs, places, [_extents(*each) for each in zip(runs, places, sides, strict=True)]

    def block(first: int, last: int, own_labels: Labels | None) -> Overlaps:
        try:
            runs, places, extents = whole(first, last)
        except TooLongError:
            if last - first == 1:
                raise
            middle = (first + last) // 2
            cuts = [sum(map(len, side[first:middle])) for side in (preds, target)]
            early = own_labels and (own_labels[0][: cuts[0]], own_labels[1][: cuts[1]])
            late = own_labels and (own_labels[0][cuts[0] :], own_labels[1][cuts[1] :])
            return join_overlaps([block(first, middle, early), block(middle, last, late)])
        left, right = near_pairs(host, extents[0], extents[1], own_labels)
        shared = host.kernels.run_overlaps(runs[0], runs[1], places[0][left], places[1][right])
        return without_empty_pairs(Overlaps(runs[0].areas[places[0]], runs[1].areas[places[1]], left, right, shared))

    pred_starts, target_starts = (starts_of(list(map(len, side))) for side in (preds, target))
    return in_blocks(block, pred_starts, target_starts, labels, _MASKS_AT_ONCE)


def _extents(runs: Runs, places: Integers, side: CocoMasks) -> PlacedBoxes:
    """Each mask as a box one high, from its first pixel's position to its last."""
    boxes, filled = np.zeros((4, len(places))), np.flatnonzero(runs.areas)
    first, stop = runs.spans[runs.starts[filled], 0], runs.spans[runs.starts[filled + 1] - 1, 1]
    boxes[0, filled], boxes[2, filled], boxes[3, filled] = first, stop - first, 1
    return PlacedBoxes(boxes.take(places, 1), Rows(side.starts, {}).images)


def mask_boxes(host: HostWorkspace, images: Sequence[Listed], name: Callable[[int], str]) -> Floats:
    """The xywh box around each mask's pixels. A polygon is not cut at its image's far edges."""
    side, sizes = CocoMasks(host, images, name), np.zeros((len(images), 2), np.int64)
    side.share_sizes(sizes)
    sizes[sizes[:, 0] == 0] = _ANY_IMAGE
    runs, places = side.read(sizes)
    heights = np.empty(len(places), np.int32)
    heights[places] = sizes[:, 0].repeat(np.diff(side.starts))
    real = np.flatnonzero(runs.spans[:, 0] < runs.spans[:, 1])
    starts, boxes = real.searchsorted(runs.starts), np.zeros((len(places), 4))
    heights, filled = heights.repeat(np.diff(starts)), np.flatnonzero(runs.areas)
    (left, top), (right, bottom) = (np.divmod(runs.spans[real, end] - end, heights) for end in (0, 1))
    top[left < right], bottom[left < right] = 0, heights[left < right] - 1  # it goes on into the next column
    for axis, (low, high) in enumerate(((left, right), (top, bottom))):
        boxes[filled, axis] = np.minimum.reduceat(low, starts[filled])
        boxes[filled, axis + 2] = np.maximum.reduceat(high, starts[filled]) + 1 - boxes[filled, axis]
    return boxes[places]


def mask_outlines(
    host: HostWorkspace, masks: Listed, size: Sequence[int] | None = None, name: str = "the image"
) -> list[Floats]:
    """For each of an image's RLEs or lists of polygons, [K, 2] points along the edges of its pixels.

    Points are (x, y), where pixel (0, 0) reaches from 0 to 1. Each ring, a hole's too, is followed by a row of NaN.
    """
    runs, places, height = _read_image(host, masks, _known_sizes([size], 1, lambda *_: name), lambda _: name)
    return [_outline(runs.spans[runs.starts[place] : runs.starts[place + 1]], height) for place in places]


def _unpaired(values: Integers) -> Integers:
    """In order, those that occur an odd number of times."""
    distinct, times = np.unique(values, return_counts=True)
    return distinct.compress(times % 2 == 1)


def _outline(spans: HostArray, height: int) -> Floats:
    first, stop = spans[spans[:, 0] < spans[:, 1]].astype(np.int64).T
    run, step = ragged_range((stop - 1) // height - first // height + 1)  # a piece of a run in each of its columns
    column = first[run] // height + step
    ends = np.clip([first[run] - column * height, stop[run] - column * height], 0, height)
    level = _unpaired(column * (height + 1) + ends)  # where a column enters or leaves the mask
    upright = _unpaired(np.concatenate([level, level + height + 1]))  # where two columns start or stop differing
    points = _rings(np.concatenate([np.stack([level, level + height + 1], 1), upright.reshape(-1, 2)]))
    return np.where(points[:, None] < 0, np.nan, np.stack(np.divmod(points, height + 1), -1))


def _rings(edges: Integers) -> Integers:
    """From [S, 2] numbered corners to closed walks, each ending in -1. An even number of edges meet at a corner."""
    unwalked, walks = defaultdict[int, list[int]](list), []
    for first, second in edges.tolist():
        unwalked[first].append(second)
        unwalked[second].append(first)
    for start in unwalked:
        corner = start
        while unwalked[corner]:
            walks.append(corner)
            corner = unwalked[corner].pop()
            unwalked[corner].remove(walks[-1])
            walks += [] if unwalked[corner] else [-1]
    return np.array(walks, np.int64)
