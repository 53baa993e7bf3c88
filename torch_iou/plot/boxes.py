"""Boxes over an image."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.typing import ColorType

from ..core.checks import ClassNames, as_list, one_of
from ..core.detection.average_precision import box_shapes
from ..core.detection.diagnosis import diagnose
from ..core.detection.images import as_image, is_image
from ..core.detection.mask_outlines import mask_outlines
from ..core.detection.options import BoxOptions, checked_formats, format_code
from ..core.detection.protocols import PROTOCOLS, ProtocolName
from ..core.detection.rotated import as_corners, record_shapes, rotated_columns
from ..core.detection.scenes import Scene
from ..core.reports.base import Table
from ..core.workspace import array_workspace
from ..kernels import numpy_ops
from ..kernels.arrays import Floats, HostArray, Rows
from ..kernels.geometry import corners
from ..kernels.shape_spec import WIDTHS
from .canvas import Picture, Values, axes_or_new, show_image, to_numpy
from .outcomes import draw_outcomes

Boxes: TypeAlias = "Values | Mapping[str, Values]"


def plot_boxes(
    image: Picture,
    preds: Boxes,
    target: Boxes,
    *,
    box_format: str | tuple[str, str] | None = None,
    normalized: bool = False,
    class_names: ClassNames | None = None,
    score_threshold: float = 0.25,
    iou_threshold: float = 0.5,
    protocol: ProtocolName = "coco",
    pred_color: ColorType | None = None,
    target_color: ColorType | None = None,
    linewidth: float = 2,
    ax: Axes | None = None,
) -> Axes:
    """Draw right, extra and missed boxes, as `BoxMAP.diagnose` matches them, or `BoxIoU` if they have no scores.

    One box on each side is drawn red against green, with their IoU, whatever the thresholds.

    Args:
        image: A path, a Pillow image, an array or a tensor.
        preds: Rows of coordinates, rows of a YOLO file (class, box and an optional score), one such row, or an
            image as the metrics take it. So is `target`.
        box_format: One format, upright or rotated, or a (preds, target) pair. Boxes that know their own need none.
        normalized: Whether coordinates are shares of the image's width and height.
        pred_color: One colour for all predictions, in place of one for each outcome. Likewise `target_color`.
    """
    formats, protocol_name = checked_formats(box_format), one_of("protocol", protocol, tuple(PROTOCOLS))
    predicted, true = _read(preds, formats[0], ("scores",)), _read(target, formats[1], ("iscrowd", "difficult"))
    labels, names = _classes(predicted, true, class_names)
    ax = axes_or_new(ax, 8, 6.4)
    size = show_image(ax, image)
    for side in (predicted, true) if normalized else ():
        if "angle" in side:
            raise ValueError("A box with an angle cannot be normalised by width and height. Pass pixels, or corners.")
        side |= {key: side[key] * np.resize(size, side[key].shape[1]) for key in ("boxes", "corners") if key in side}
    rows = [Rows(np.array([0, len(side["boxes"])]), side) for side in (predicted, true)]
    if is_pair := len(predicted["boxes"]) == len(true["boxes"]) == 1:
        score_threshold, iou_threshold = -np.finfo(float).max, np.finfo(float).tiny
        pred_color, target_color = (
            default if given is None else given for given, default in ((pred_color, "red"), (target_color, "green"))
        )
    with numpy_ops.quietly():
        host = array_workspace("numpy")
        scene = Scene(
            rows[0], rows[1], box_shapes(host, rows[0], rows[1], protocol_name, True), protocol_name, labels, names
        )
        matches = diagnose(host.kernels, scene, score_threshold, iou_threshold).matches
    if is_pair:
        matches = Table.from_columns(matches.columns | {"outcome": ["", ""]})
    draw_outcomes(ax, matches, outlines(predicted), outlines(true), linewidth, pred_color, target_color)
    return ax


def outlines(side: Mapping[str, HostArray], size: tuple[float, float] | None = None) -> Sequence[Floats] | Floats:
    """Each shape's points, from one image's records or "masks". `size` is its width and height."""
    if "masks" in side:
        return mask_outlines(array_workspace("numpy"), list(side["masks"]), size and (int(size[1]), int(size[0])))
    return as_corners(*record_shapes(Rows(np.array([0, len(side["boxes"])]), dict(side)))).reshape(-1, 4, 2)


def _read(side: Boxes, box_format: str | None, optional: tuple[str, ...]) -> dict[str, HostArray]:
    """Boxes as xywh, the "angle" or "corners" of rotated ones, and whichever other columns there are."""
    image = as_image(side, "The image") if is_image(side) and not hasattr(side, "ndim") else {"boxes": side}
    if "boxes" not in image:
        raise ValueError(f"An image has no 'boxes': its keys are {list(image)}. For masks, use plot_instances.")
    if "corners" in image:  # from a report on files, beside the upright boxes around them
        image, box_format = {**image, "boxes": image["corners"]}, "xyxyxyxy"
    given = {key: to_numpy(image[key]) for key in ("boxes", "labels", *optional) if image.get(key) is not None}  # type: ignore[arg-type]
    code = format_code(getattr(image, "format", getattr(image["boxes"], "format", box_format)))
    rows, width = np.atleast_2d(given.pop("boxes")).astype(np.float64), WIDTHS[code]
    rows = rows if rows.size else np.empty((0, width))
    if rows.ndim != 2 or rows.shape[1] - width not in (0, 1, 2):
        count = {4: "four", 5: "five", 8: "eight"}[width]
        raise ValueError(f"Boxes are rows of {count} coordinates, which may follow a class, not {list(rows.shape)}.")
    if rows.shape[1] > width:
        has_scores = rows.shape[1] > width + 1 and "scores" in optional
        given |= {"labels": rows[:, 0]} | ({"scores": rows[:, -1]} if has_scores else {})
        if (rows[:, 0] % 1).any():
            raise ValueError(f"In a row of {rows.shape[1]} numbers the first is the class, but here it is a fraction.")
        rows = rows[:, 1 : width + 1]
    for key, values in given.items():
        if values.size != len(rows):
            raise ValueError(f"There are {len(rows)} boxes, but {values.size} values in {key!r}.")
    columns: dict[str, HostArray] = {key: values.reshape(-1) for key, values in given.items()}
    if "scores" in columns:
        columns["scores"] = columns["scores"].astype(np.float64)
    if width > 4:
        numbers: HostArray = rows.T
        with numpy_ops.quietly():
            return columns | rotated_columns(numbers, code)
    left, top, right, bottom = corners(*rows.T, code)  # type: ignore[call-arg]
    return columns | {"boxes": np.stack([left, top, right - left, bottom - top], 1)}


def _classes(
    predicted: dict[str, HostArray], true: dict[str, HostArray], class_names: ClassNames | None
) -> tuple[HostArray, tuple[str, ...]]:
    """Number both sides' labels from 0. If a side with boxes has none, all are of one nameless class."""
    sides = [side.get("labels") for side in (predicted, true) if len(side["boxes"])]
    given = [labels for labels in sides if labels is not None]
    numbers, names = np.zeros(len(predicted["boxes"]) + len(true["boxes"]), np.int64), [""]
    if given and len(given) == len(sides):
        seen, numbers = np.unique(np.concatenate(given), return_inverse=True)
        known = dict(enumerate(as_list(BoxOptions(class_names=class_names).class_names)))
        names = [str(known.get(label, label if isinstance(label, str) else int(label))) for label in seen.tolist()]
    predicted["labels"], true["labels"] = np.split(numbers, [len(predicted["boxes"])])
    return np.arange(len(names)), tuple(names)
