"""Deciding, from shapes and dtypes alone, how a segmentation batch is to be read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, cast

from ...kernels.arrays import ArrayT, Shape
from ...kernels.pixel_spec import PredictionRule
from ..dtypes import dtype_name, round_like
from ..workspace import Workspace
from .by_image import check_batch_axis, check_image_size
from .messages import ONE_IMAGE
from .options import SegmentationOptions


class BatchView(NamedTuple):
    """The shapes to view each side in, which differ from its own by singleton axes at most, and how to predict."""

    preds_shape: Shape
    target_shape: Shape
    rule: PredictionRule


def is_image_list(batch: object) -> bool:
    return isinstance(batch, (list, tuple)) and len(batch) > 0 and getattr(batch[0], "ndim", 0) > 0


def single_images(workspace: Workspace[ArrayT], *batch: object) -> list[list[ArrayT]]:
    """Each image of preds, target and perhaps a mask, as a batch of one."""
    given = zip(("preds", "target", "mask"), batch, strict=False)
    sides = {name: cast(Sequence[object], side) for name, side in given if name != "mask" or side is not None}
    if len({len(side) for side in sides.values()}) > 1:
        sizes = ", ".join(f"{len(side)} in {name}" for name, side in sides.items())
        raise ValueError(f"The numbers of images differ: {sizes}.")
    return [
        [workspace.convert(part)[None] for part in image if part is not None]
        for image in zip(*sides.values(), strict=True)
    ]


def view_batch(
    options: SegmentationOptions, preds: Shape, preds_dtype: object, target: Shape, target_dtype: object
) -> BatchView:
    given = f"preds has shape {list(preds)} and target has shape {list(target)}"
    dtype = dtype_name(preds_dtype)
    is_float = "float" in dtype
    _check_dtypes(options, dtype, dtype_name(target_dtype))

    if _lacks_batch_axis(options, preds, target, is_float):
        raise ValueError(f"{given}, so the scores have their channels on axis 0. {ONE_IMAGE}")
    are_matrices = len(preds) == len(target) == 2

    preds, target, said_labels = _drop_singleton_channels(preds or (1,), target or (1,), is_float)
    scores = len(preds) == len(target) + 1
    said_labels |= options.one_hot is False
    if not (scores or said_labels) and len(target) >= 4 and options.num_classes in (target[1], target[-1]):
        raise ValueError(
            f"{given}: the target looks one-hot, since an axis has num_classes entries. For [B, C, ...] masks "
            "pass one_hot=True, or use MultilabelIoU if classes overlap. If these are labels, pass one_hot=False."
        )
    if scores:
        _check_scores(options, preds[1], is_float, given)
    elif len(preds) != len(target):
        raise ValueError(
            f"{given}. Pass labels [B, ...] or scores [B, C, ...] against labels [B, ...]. For a one-hot target, "
            "pass one_hot=True."
        )

    pixels = preds[:1] + preds[2:] if scores else preds
    resize = None if pixels == target else options.resize
    is_spatial = resize or options.boundary or (options.resize and options.per_image and are_matrices)
    if is_spatial and not (scores or options.one_hot) and len(target) == 2:  # one image with no batch axis
        preds, pixels, target = (1, *preds), (1, *pixels), (1, *target)
    if options.per_image and are_matrices and pixels == target and len(target) == 2:
        check_batch_axis(target, given)
    _check_images(options, target, given)
    if pixels != target:
        _check_resize(resize, pixels, target, scores or options.threshold is not None, given)
    if options.threshold is None:
        return BatchView(preds, target, PredictionRule(scores, None, resize, options.align_corners))
    threshold = round_like(options.threshold, "float32" if resize == "bilinear" else dtype)
    return BatchView((preds[0], 1, *preds[1:]), target, PredictionRule(True, threshold, resize, options.align_corners))


def view_mask(mask: Shape, dtype: object, target: Shape, viewed: Shape) -> tuple[Shape, bool]:
    """The shape from which the mask broadcasts to `viewed`, the target's view, and whether it is bool."""
    is_bool = dtype_name(dtype) == "bool"
    if not is_bool and dtype_name(dtype) != "uint8":
        raise ValueError(
            f"mask must be bool or uint8, and not 0 where a pixel counts, but its dtype is {dtype_name(dtype)}."
        )
    same_pixels = [size for size in mask if size != 1] == [size for size in target if size != 1]
    if mask == target or (same_pixels and len(mask) != len(target)):
        return viewed, is_bool
    shape = mask[:1] + mask[2:] if len(mask) == len(viewed) + 1 and mask[1] == 1 else mask
    fits = all(size in (1, full) for size, full in zip(shape[::-1], viewed[::-1], strict=False))
    if not fits or len(shape) > len(viewed) or len(shape) == 1 < len(viewed):  # a vector may mean samples or columns
        raise ValueError(f"mask has shape {list(mask)}, but target has shape {list(target)}.")
    return shape, is_bool


def _lacks_batch_axis(options: SegmentationOptions, preds: Shape, target: Shape, is_float: bool) -> bool:
    """Scores [C, ...] against [...] or [1, ...], which cannot be a batch."""
    is_image = len(preds) > 2 and target in (preds[1:], (1, *preds[1:]))
    return is_float and is_image and preds[0] == options.num_classes != target[0]


def _check_images(options: SegmentationOptions, target: Shape, given: str) -> None:
    if options.boundary and len(target) != 3 and target != (0,):
        raise ValueError(f"{given}. boundary is for images [B, H, W], not for volumes or vectors.")
    if options.per_image and len(target) == 1 and target != (0,):
        raise ValueError(f"{given}. With per_image, axis 0 counts the images. {ONE_IMAGE}")
    if options.per_image:
        check_image_size(target[1:])


def _check_dtypes(options: SegmentationOptions, preds: str, target: str) -> None:
    for side, dtype, mapped in (("preds", preds, options.labels.moves_preds), ("target", target, options.target_map)):
        if dtype == "bool" and options.num_classes > 2 and not mapped and options.one_hot is None:
            raise ValueError(
                f"{side} is bool, which cannot hold {options.num_classes} classes. If it is one-hot, pass "
                "one_hot=True. If these are labels, pass one_hot=False."
            )
    if options.threshold is not None and "float" not in preds:
        raise ValueError(f"threshold needs float scores, but preds is {preds}. Leave threshold out to pass labels.")


def _drop_singleton_channels(preds: Shape, target: Shape, is_float: bool) -> tuple[Shape, Shape, bool]:
    """Below rank 4, an axis 1 of size 1 may be a height; it is a channel only where the other side says so."""
    said_labels = target[1:2] == (1,) and (
        len(target) > len(preds) or (len(target) == len(preds) and (len(target) >= 4 or (is_float and preds[1] != 1)))
    )
    if said_labels:
        target = target[:1] + target[2:]
    if preds[1:2] == (1,) and len(preds) == len(target) + 1:
        preds = preds[:1] + preds[2:]
    return preds, target, said_labels


def _check_scores(options: SegmentationOptions, channels: int, is_float: bool, given: str) -> None:
    if not is_float:
        raise ValueError(f"{given}. Scores must be floats; if preds is one-hot, take its argmax over axis 1.")
    if options.threshold is not None:
        raise ValueError(f"{given}. threshold is for one score a pixel; leave it out to take the argmax of {channels}.")
    if channels == 0 or (channels != options.num_classes and not options.labels.moves_preds):
        raise ValueError(
            f"{given}: the scores have {channels} channels on axis 1, but num_classes is {options.num_classes}. "
            "Pass scores as [B, C, ...], and correct num_classes or send the channels to classes with pred_map."
        )


def _check_resize(resize: str | None, preds: Shape, target: Shape, scores: bool, given: str) -> None:
    if preds[0] != target[0] and (resize is not None or len(target) != 2):
        raise ValueError(f"{given}: the batch sizes differ.")
    if resize is None:
        advice = "resize='bilinear' or 'nearest'" if scores else "resize='nearest'"
        raise ValueError(f"{given}: the sizes differ. To scale predictions to the target's size, pass {advice}.")
    if resize == "bilinear" and not scores:
        raise ValueError(f"{given}. resize='bilinear' blends scores; for labels, pass resize='nearest'.")
    if resize == "bilinear" and len(target) not in (3, 4):
        raise ValueError(f"{given}. resize='bilinear' is for images and volumes; otherwise pass resize='nearest'.")
    if len(target) > 4 or 0 in preds[1:]:
        raise ValueError(f"{given}. Resizing takes one to three spatial axes, none of them empty.")
