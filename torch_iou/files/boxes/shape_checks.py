"""Refusing boxes or masks whose numbers make far more sense if they mean something else."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...core.workspace import HostWorkspace
from ..options import TEXT_LAYOUTS, option
from .annotations import PIXEL_SIZED, Annotations, Image
from .join_checks import ENOUGH_TO_JUDGE, SAMPLE_ROWS, Sample
from .metrics import Sides, count_found
from .outlines import image_namer, with_boxes
from .rows import Column, Flags, Rows, between, heads

_SPILL, _ROUNDING = 0.05, 0.01  # of the image
_ENOUGH_SPILLED, _ENOUGH_NEAR_CORNERS = 5, 20
_FORMAT_IMAGES = 25
_CLOSE = 0.75  # an IoU that chance rarely reaches
# What each way to write a box is called, and the matrix that turns it into xywh.
_BOX_FORMATS = {
    "xywh": ("left, top, width, height", np.eye(4)),
    "xyxy": ("left, top, right, bottom", np.eye(4) - np.eye(4, k=2)),
    "cxcywh": ("centre x, centre y, width, height", np.eye(4) - np.eye(4, k=-2) / 2),
    "yxyx": ("top, left, bottom, right", (np.eye(4) - np.eye(4, k=2))[[1, 0, 3, 2]]),
}


def _reread(boxes: Column, found: Annotations, meant: str) -> Column:
    """As xywh, had the file's numbers been read as `meant`."""
    return np.asarray(boxes @ np.linalg.solve(_BOX_FORMATS[str(found.box_format)][1], _BOX_FORMATS[meant][1]))


def _remedy(found: Annotations, flag: str, meant: str) -> str:
    if found.format.endswith(("xyxy", "xywh")) and (layout := found.format[:-4] + meant) in TEXT_LAYOUTS:
        return f"pass {option(flag, layout)}"
    return f"save them as ({_BOX_FORMATS[str(found.box_format)][0]})"


def check_box_formats(sample: Sample) -> None:
    """Refuse a side whose numbers fit the other side's boxes only if they mean something else."""
    sides = sample.preds, sample.target
    rows = [between(each, 0, _FORMAT_IMAGES) for each in (sample.pred_rows, sample.target_rows)]
    boxes, targets = [each.columns["boxes"] for each in rows], rows[1].starts[-1]

    def found_with(side: int, changed: Column) -> int:
        preds, target = (
            Rows(each.starts, each.columns | {"boxes": changed}) if each is rows[side] else each for each in rows
        )
        return count_found(preds, target, True, _CLOSE)

    own, doubts = found_with(0, boxes[0]), []
    enough = max(ENOUGH_TO_JUDGE, 4 * own, targets / 5)
    for side, (found, flag) in enumerate(zip(sides, ("pred_format", "target_format"), strict=True)):
        if (
            (boxes[side] % 1).any()
            and boxes[side].max() < PIXEL_SIZED < boxes[1 - side].max(initial=0) / 16
            and not own
        ):
            raise ValueError(
                f"The boxes of {found.source} look normalised to 0..1, but are read as pixels. Multiply them by the "
                "image's width and height."
            )
        if found.box_format and enough <= targets:
            count, meant = max((found_with(side, _reread(boxes[side], found, name)), name) for name in _BOX_FORMATS)
            if count >= enough:
                doubts.append(
                    f"{count:,} would if those of {found.source} were ({_BOX_FORMATS[meant][0]}): if they are, "
                    f"{_remedy(found, flag, meant)}."
                )
    if doubts:  # both sides may have one, and changing the wrong side would make both wrong
        raise ValueError(f"Only {own:,} of {targets:,} sampled targets fit a box. {' Or '.join(doubts)}")


def check_target_format(target: Annotations, images: Sequence[Image]) -> None:
    """The two sides agree if both are misread alike. But the boxes then leave their images, or are too like corners."""
    if not target.box_format:
        return
    boxes, known = target.rows.columns["boxes"], [(1, 1) if target.normalized else image.size for image in images]
    sizes = np.array([size or (np.nan, np.nan) for size in known[: len(target.images)]], float).repeat(
        target.rows.sizes, 0
    )
    spilled = _outside(boxes, sizes, _SPILL)
    if spilled.sum() >= _ENOUGH_SPILLED:
        for meant in ("xyxy", "cxcywh", "xywh"):
            if not _outside(_reread(boxes, target, meant), sizes, _ROUNDING).any():
                target.refuse(
                    spilled,
                    f"the box reaches outside its image, which none would as ({_BOX_FORMATS[meant][0]}). If they are "
                    f"so, {_remedy(target, 'target_format', meant)}, and check the predictions too. If not, clip them",
                )
    elif target.box_format == "xywh" and np.isnan(sizes).all() and (boxes[:, 2:] >= boxes[:, :2]).all():
        near = np.unique(boxes[(boxes[:, :2] > 0.8 * boxes[:, 2:]).any(1)], axis=0)
        if len(near) >= _ENOUGH_NEAR_CORNERS:
            raise ValueError(
                f"The boxes of {target.source} look like ({_BOX_FORMATS['xyxy'][0]}): many have a left or top close to "
                f"their width or height, and none beyond it. If they are so, {_remedy(target, 'target_format', 'xyxy')}"
                f", and check the predictions too. If not, give their images' sizes with {option('image_sizes')}."
            )


def _outside(boxes: Column, sizes: Column, margin: float) -> Flags:
    """The boxes that are inverted, or that pass an edge by more than a share of their image."""
    low, extent = boxes.T[:2] / sizes.T, boxes.T[2:] / sizes.T
    return np.asarray(((low < -margin) | (extent < 0) | (low + extent > 1 + margin)).any(0))


def check_masks_in_boxes(host: HostWorkspace, data: Sides) -> None:
    """Refuse masks that miss the targets which their own boxes find."""
    images = np.flatnonzero(data.preds.sizes * data.target.sizes)[:_FORMAT_IMAGES]
    stated, around = [], []
    for rows, source in zip((data.preds, data.target), data.sources, strict=True):
        side, name = heads(rows, images, SAMPLE_ROWS), image_namer([data.images[image] for image in images], source)
        stated.append(with_boxes(host, side, name))
        around.append(with_boxes(host, Rows(side.starts, side.columns | {"boxes": 0 * side.columns["boxes"]}), name))
    by_boxes, by_masks = (count_found(each[0], each[1], True) for each in (stated, around))
    if by_boxes >= max(ENOUGH_TO_JUDGE, 4 * by_masks):
        wrong = int(count_found(around[0], stated[1], True) > count_found(stated[0], around[1], True))
        raise ValueError(
            f"The masks of {data.sources[wrong]} do not lie in their own boxes: the boxes find {by_boxes:,} sampled "
            f"targets, and the masks {by_masks:,}. An RLE must run down the columns, and a "
            "polygon be in the photo's pixels."
        )
