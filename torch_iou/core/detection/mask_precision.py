"""`MaskMAP`'s records: each mask's area, and the intersections within each image."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...kernels.arrays import ArrayT, HostArray, Rows, starts_of
from ..dtypes import dtype_name, shape_of
from ..limits import MAX_BOXES_PER_IMAGE
from ..parts import Column, Part, Parts, Snapshot
from ..workspace import HostWorkspace, Workspace
from .average_precision import AREA, NUMBER, APScorer
from .dense_masks import check_dense, stray_values_error
from .images import MASK_KEYS, Image
from .inputs import Wanted, missing_key, read_columns
from .mask_images import as_mask_image
from .masks import mask_overlaps
from .options import MaskMAPOptions
from .scenes import Shapes, known_overlaps
from .shape_overlaps import Overlaps, by_arrival, place_of

_WANTED: dict[str, Wanted] = {
    "preds": {"labels": None, "scores": None, "area": math.nan},
    "target": {"labels": None, "iscrowd": 0, "area": math.nan},
}
_ADVICE = {
    "preds": "Pass threshold=0.5 for probabilities, as Mask R-CNN gives, or threshold=0 for logits. Cut soft "
    "integers first: masks > 127.",
    "target": "Resize targets by nearest neighbours, or cut soft ones first.",
}


class MaskMAPScorer(APScorer[MaskMAPOptions]):
    image_keys = MASK_KEYS

    def __init__(self, options: MaskMAPOptions) -> None:
        shared, place = {"labels": NUMBER, "area": AREA, "pixels": Column("int64")}, Column("int32")
        parts = Parts(
            preds=Part("append", columns=shared | {"scores": NUMBER}),
            target=Part("append", columns=shared | {"iscrowd": NUMBER}),
            pairs=Part("append", columns={"pred": place, "target": place, "shared": Column("int32")}),
        )
        super().__init__(options, parts)

    def add(self, workspace: Workspace[ArrayT], counts: ArrayT, *batch: object) -> Mapping[str, Rows[ArrayT]]:
        (guessed, preds), (true, target) = (_read_side(workspace, *side) for side in zip(_WANTED, batch, strict=True))
        masks = ([image["masks"] for image in side] for side in (guessed, true))
        sizes = [_stated_size(workspace, image, index) for index, image in enumerate(true)]
        found = mask_overlaps(workspace, *masks, threshold=self.options.threshold, sizes=sizes)
        preds.columns["pixels"], target.columns["pixels"] = found.pred_areas, found.target_areas
        return {"preds": preds, "target": target, "pairs": found.pairs}

    def check(self, state: Snapshot[HostArray]) -> None:
        sides = []
        for side, advice in _ADVICE.items():
            rows, threshold = state.rows[side], self.options.threshold if side == "preds" else None
            if (stray := rows.columns["pixels"] < 0).any():
                image, place = place_of(int(stray.argmax()), rows.starts)
                raise stray_values_error(f"Mask {place} of {by_arrival(side, image)}", threshold, advice)
            places = state.rows["pairs"].columns[side.removesuffix("s")]
            if ((places < 0) | (places >= rows.sizes.repeat(state.rows["pairs"].sizes))).any():
                raise ValueError("The state that was loaded is damaged: its pairs do not fit its masks.")
            sides.append(Rows(rows.starts, rows.columns | {"boxes": np.broadcast_to(0.0, (len(stray), 4))}))
        self._screen(sides[0], sides[1], ("mask", "masks"))

    def shapes(self, workspace: HostWorkspace, rows: Mapping[str, Rows[HostArray]], across_classes: bool) -> Shapes:
        preds, target, pairs = rows["preds"], rows["target"], rows["pairs"]
        found = Overlaps(
            preds.columns["pixels"],
            target.columns["pixels"],
            preds.starts[:-1].repeat(pairs.sizes) + pairs.columns["pred"],
            target.starts[:-1].repeat(pairs.sizes) + pairs.columns["target"],
            pairs.columns["shared"],
        )
        return known_overlaps(found, preds, target, self.options.protocol)


def _read_side(workspace: Workspace[ArrayT], side: str, batch: object) -> tuple[Sequence[Image], Rows[Any]]:
    """The images, and copies of their columns."""
    if not isinstance(batch, list | tuple):
        raise ValueError(f"{side} must be a list with a dict of 'masks' and 'labels' for each image.")
    images, sizes = [as_mask_image(workspace, item, f"{side}[{index}]") for index, item in enumerate(batch)], []
    for index, image in enumerate(images):
        name, masks = f"{side}[{index}]", image.get("masks")
        if masks is None:
            raise missing_key(name, "masks", image)
        if isinstance(masks, Mapping) or hasattr(masks, "counts"):
            raise ValueError(f"{name}['masks'] is one RLE. Put it in a list.")
        is_listed = isinstance(masks, list | tuple)
        size = len(masks) if is_listed else check_dense(shape_of(masks), "bool", f"The masks of {name}")[0]  # type: ignore[arg-type]
        if size > MAX_BOXES_PER_IMAGE:
            raise ValueError(f"{name} has {size:,} masks; the limit is {MAX_BOXES_PER_IMAGE:,}.")
        if not size and (labels := image.get("labels")) is not None and 0 not in shape_of(labels):
            raise ValueError(f"{name} has labels but no masks.")
        sizes.append(size)
    columns = read_columns(workspace, side, images, sizes, _WANTED[side], "masks") if any(sizes) else {}
    for values in columns.values():
        dtype_name(values.dtype)
    return images, Rows(starts_of(sizes), {key: workspace.xp.float_copy(values) for key, values in columns.items()})


def _stated_size(workspace: Workspace[ArrayT], image: Image, index: int) -> list[int] | None:
    """Only polygons need one."""
    if image.get("size") is None or not isinstance(image["masks"], list | tuple):
        return None
    size = workspace.host.convert(image["size"])
    if size.shape != (2,) or size.dtype.kind not in "iuf":
        raise ValueError(f"target[{index}]['size'] must be [height, width], not {image['size']!r:.50}.")
    return list(size.tolist())
