"""The overlaps of a batch of instance masks, in which each image of a side is dense or as COCO stores it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, cast

import numpy as np

from ...kernels.arrays import ArrayT, HostArray, Integers, Rows, starts_of
from ..dtypes import dtype_name, round_like
from ..parts import PRESENT
from ..workspace import Workspace
from .coco_masks import Listed, Sizes, is_rle_type, known_sizes, read_image
from .coco_overlaps import coco_overlaps
from .dense_masks import dense_overlaps, read_dense
from .shape_overlaps import Namer, by_index, check_pair_count, from_image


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

    Float predictions are cut at `threshold`; other floats must be 0 or 1, and integers 0 or one other value. A mask
    that breaks this or holds NaN gets a negative area. In tensors, pairs that share nothing are only marked as absent,
    since dropping them would wait for a GPU.
    """
    if len(preds) != len(target):
        raise ValueError(f"The numbers of images differ: {len(preds)} in preds, {len(target)} in target.")
    known = known_sizes(sizes, len(target), partial(name, "target"))
    if all(isinstance(masks, list | tuple) for masks in (*preds, *target)):
        sides = cast(Sequence[Listed], preds), cast(Sequence[Listed], target)
        found = coco_overlaps(workspace.host, *sides, sizes=known, name=name)
        pred_starts, target_starts = (starts_of(list(map(len, side))) for side in sides)
        pairs = Rows(found.preds.searchsorted(pred_starts), {"shared": found.shared})
        pairs.columns["pred"] = (found.preds - pred_starts[pairs.images]).astype(np.int32)
        pairs.columns["target"] = (found.targets - target_starts[pairs.images]).astype(np.int32)
        return MaskOverlaps(found.pred_areas, found.target_areas, pairs)
    parts = [
        _image_overlaps(workspace, pair, threshold, known[image : image + 1], from_image(name, image))
        for image, pair in enumerate(zip(preds, target, strict=True))
    ]
    pred_areas, target_areas, left, right, shared = zip(*parts, strict=True)
    join = workspace.xp.concatenate
    columns: dict[str, Any] = {"shared": join(shared)}
    columns |= {"pred": np.concatenate(left, dtype=np.int32), "target": np.concatenate(right, dtype=np.int32)}
    if not isinstance(columns["shared"], np.ndarray):
        columns[PRESENT] = columns["shared"] > 0
    return MaskOverlaps(join(pred_areas), join(target_areas), Rows(starts_of(list(map(len, left))), columns))


def _image_overlaps(
    workspace: Workspace[ArrayT], given: tuple[object, object], threshold: float | None, size: Integers, name: Namer
) -> tuple[ArrayT, ArrayT, Integers, Integers, ArrayT]:
    """The fields of `Overlaps`. `size` is [1, 2]. It is for polygons: dense masks say their own."""
    listed: dict[str, Sequence[object]] = {}
    dense: dict[str, ArrayT] = {}
    for side, masks in zip(("preds", "target"), given, strict=True):
        if isinstance(masks, list | tuple):
            listed[side] = masks
        else:
            dense[side] = read_dense(workspace, masks, f"The masks of {name(side, 0)}")
    shapes = [list(masks.shape[1:]) for masks in dense.values() if len(masks)]
    is_unsized = not size[0, 0] and not any(is_rle_type(type(mask)) for masks in listed.values() for mask in masks)
    if not shapes:
        spare = [masks.shape[1:] for masks in dense.values() if all(masks.shape[1:])]
        if spare and is_unsized:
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
                f"threshold needs float masks, but those of {name('preds', 0)} are {dtype}. If they run from 0 to "
                "255, pass masks / 255. If they hold 0 and one other value, leave threshold out."
            )
        threshold = round_like(threshold, dtype)
    check_pair_count(math.prod(map(len, listed.values())) * math.prod(map(len, dense.values())))
    for side, masks in listed.items():
        borrowed = is_unsized and side == "target"
        runs, places = read_image(workspace.host, masks, np.array(shapes[:1]), partial(name, side), borrowed)
        dense[side] = workspace.convert(workspace.host.kernels.paint_runs(runs, places, *shapes[0]))
    pred_areas, target_areas, shared = dense_overlaps(workspace, dense["preds"], dense["target"], threshold, False)
    if isinstance(shared, np.ndarray):
        left, right = shared.nonzero()
        return pred_areas, target_areas, left, right, shared[left, right]
    left, right = np.indices(tuple(shared.shape)).reshape(2, -1)
    return pred_areas, target_areas, left, right, shared.reshape(-1)
