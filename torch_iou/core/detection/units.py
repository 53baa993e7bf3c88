"""Refusing boxes that seem to be in other units than their format or the other side, since they would score as any."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...kernels.arrays import HostArray, Rows
from ...kernels.rotated import CLOCKWISE_RADIANS

_TURN, _HALF_TURN = 6.3, 3.15  # in radians, and a little more for rounding
# How many small angles it takes to suspect radians. "xywhr" is also Ultralytics' name for what is "obb" here.
_ANGLES_TO_TELL = {"xywhr": 3, "cxcywhr": 50}
_LARGEST_SHARE = 1.5  # no normalised box reaches this far


def check_angle_units(sides: Sequence[Rows[HostArray]], formats: Sequence[str | None]) -> None:
    """For the records of preds and target. `formats` are those that the options name."""
    for name, side, box_format in zip(("preds", "target"), sides, formats, strict=True):
        if box_format in ("obb", *_ANGLES_TO_TELL) and (angles := side.columns.get("angle")) is not None:
            strays = 0 if name == "target" else max(2, len(angles) // 2)  # a model's angles may pass a turn
            if box_format != "obb":
                _refuse_radians(name, angles / CLOCKWISE_RADIANS, box_format)
            elif len(wide := _beyond(_TURN, angles)) > strays:
                raise _degrees_error(name, wide[0])
            if (
                name == "target"
                and are_normalised(side)
                and (np.sin(2 * angles[np.isfinite(angles)]) ** 2 > 1e-6).any()
            ):
                raise ValueError(
                    "The target boxes look normalised, but a box with an angle needs both axes in the same unit. "
                    "Scale both sides to pixels, or pass their corners as 'xyxyxyxy'."
                )


def check_pair_angles(boxes1: HostArray, boxes2: HostArray, box_format: str) -> None:
    """For `box_iou`. Either side may be a model's, so both must look wrong."""
    if box_format == "obb":
        if len(wide := _beyond(2 * _TURN, boxes2[..., 4])) and len(_beyond(2 * _TURN, boxes1[..., 4])):
            raise _degrees_error("Each side", wide[0])
    elif box_format in _ANGLES_TO_TELL:
        _refuse_radians("both sides", np.concatenate([boxes1[..., 4], boxes2[..., 4]], None), box_format)


def _beyond(limit: float, angles: HostArray) -> HostArray:
    wide = angles[np.abs(angles) > limit]
    return wide[np.isfinite(wide)] if len(wide) else wide


def _degrees_error(name: str, angle: float) -> ValueError:
    return ValueError(
        f"{name} has a box at an angle of {angle:g}, but box_format='obb' takes radians, from -2π to 2π. Convert "
        "degrees that turn clockwise to radians. For degrees that turn anticlockwise, pass box_format='cxcywhr'."
    )


def _refuse_radians(name: str, degrees: HostArray, box_format: str) -> None:
    if np.abs(degrees).max(initial=0) < _HALF_TURN and (
        np.count_nonzero(np.abs(degrees - degrees.round()) > 1e-4) >= _ANGLES_TO_TELL[box_format]
    ):
        raise ValueError(
            f"The angles of {name} all lie within π, so they look like radians, but box_format={box_format!r} takes "
            "degrees, as in torchvision. For Ultralytics' xywhr and for mmcv, pass box_format='obb'. If they are "
            "degrees, leave out box_format and pass torchvision's BoundingBoxes."
        )


def check_scales(preds: Rows[HostArray], target: Rows[HostArray]) -> None:
    """For records. An untrained model's boxes may all be tiny, but then they lie in one place."""
    check_target_scale(preds, target)
    if are_normalised(preds) and np.ptp(preds.columns["boxes"][:, :2], axis=0).max() > 0.25:
        _refuse_beside_pixels("preds", target)


def check_target_scale(preds: Rows[HostArray], target: Rows[HostArray]) -> None:
    if are_normalised(target):
        _refuse_beside_pixels("target", preds)


def may_differ_in_scale(preds: Rows[Any], target: Rows[Any]) -> bool:
    """A glance at the first boxes of a batch in any format, to spare the others `check_target_scale`."""
    true, predicted = target.columns["boxes"], preds.columns["boxes"]
    if not (len(true) and len(predicted)) or "V" in (true.dtype.kind, predicted.dtype.kind):  # bfloat16
        return False
    return bool(0 < true.item(0, 2) < _LARGEST_SHARE < predicted.item(0, 2))


def _refuse_beside_pixels(name: str, other: Rows[HostArray]) -> None:
    sizes = other.columns["boxes"][:, 2:]
    if len(sizes) and np.median(sizes.min(1)) > 2 * _LARGEST_SHARE:
        raise ValueError(
            f"The boxes of {name} look normalised, while those of the other side are in pixels. Multiply them by "
            "their image's width and height."
        )


def refuse_added_pixel(target: Rows[HostArray], protocol: str) -> None:
    if are_normalised(target):
        raise ValueError(
            f"The target boxes look normalised, but protocol={protocol!r} adds a pixel to each width and height. "
            "Pass boxes in pixels."
        )


def are_normalised(side: Rows[HostArray]) -> bool:
    boxes = side.columns["boxes"]
    return all((np.abs(some) < _LARGEST_SHARE).all() for some in (boxes[:1], boxes)) and bool((boxes % 1).any())
