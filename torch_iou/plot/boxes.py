"""Boxes over an image."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.typing import ColorType

from ..core.detection.matched_iou import matched_overlaps
from ..core.detection.options import checked_formats, format_code
from ..kernels.geometry import corners
from .canvas import Numbers, Picture, Values, axes_or_new, show_image, to_numpy

Boxes: TypeAlias = "Values | Mapping[str, Values]"


def plot_boxes(
    image: Picture,
    preds: Boxes,
    target: Boxes,
    *,
    box_format: str | tuple[str, str],
    normalized: bool = False,
    pred_color: ColorType = "red",
    target_color: ColorType = "green",
    linewidth: float = 2,
    ax: Axes | None = None,
) -> Axes:
    """Draw predicted and true boxes, with the IoU of each pair that `BoxIoU` would match.

    Args:
        image: A path, a Pillow image, an array or a tensor.
        preds: Rows of four coordinates, rows that start with the class as in a YOLO file, one such row, or a dict
            with "boxes" and "labels". So is `target`.
        box_format: One format, or a (preds, target) pair.
        normalized: Whether coordinates are shares of the image's width and height.
    """
    formats = checked_formats(box_format)
    (predicted, pred_labels), (true, target_labels) = _read(preds, formats[0]), _read(target, formats[1])
    if pred_labels is None or target_labels is None:
        pred_labels, target_labels = np.zeros(len(predicted)), np.zeros(len(true))
    overlaps = matched_overlaps(predicted, pred_labels, true, target_labels)
    ax = axes_or_new(ax, 6.1, 5.2)
    width, height = show_image(ax, image)
    scale = np.array([width, height] * 2) if normalized else 1
    for boxes, colour in ((true * scale, target_color), (predicted * scale, pred_color)):
        for left, top, right, bottom in boxes:
            ax.add_patch(
                Rectangle((left, top), right - left, bottom - top, fill=False, edgecolor=colour, linewidth=linewidth)
            )
    backing = {"facecolor": "white", "alpha": 0.8, "edgecolor": "none", "pad": 1}
    for (left, top, _, _), overlap in zip((true * scale)[overlaps > 0], overlaps[overlaps > 0], strict=True):
        place = max(left, 0), max(top, 0)
        ax.annotate(
            f"IoU {overlap:.2f}", place, (2, -2), textcoords="offset points", va="top", fontsize=8, bbox=backing
        )
    keys = [Line2D([], [], color=colour, linewidth=linewidth) for colour in (target_color, pred_color)]
    ax.legend(keys, ["target", "prediction"], loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False)
    ax.set(xlim=(0, width), ylim=(height, 0))
    return ax


def _read(side: Boxes, box_format: str | None) -> tuple[Numbers, Numbers | None]:
    """Corners, and labels if there are any."""
    boxes, labels = (side["boxes"], side.get("labels")) if isinstance(side, Mapping) else (side, None)
    code = format_code(getattr(boxes, "format", box_format))
    rows = np.atleast_2d(to_numpy(boxes)).astype(np.float64)
    rows = rows if rows.size else np.empty((0, 4))
    if rows.ndim != 2 or rows.shape[1] not in (4, 5, 6):
        raise ValueError(f"Boxes are rows of four coordinates, which may follow a class, not {list(rows.shape)}.")
    if rows.shape[1] > 4:
        labels, rows = rows[:, 0], rows[:, 1:5]
        if (labels % 1).any():
            raise ValueError("In a row of five or six numbers the first is the class, but here it is a fraction.")
    return np.stack(corners(*rows.T, code), 1), None if labels is None else to_numpy(labels).reshape(len(rows))  # type: ignore[call-arg]
