"""`torch-iou pair`: the IoU of two label rows, and their picture."""

from __future__ import annotations

import json

import numpy as np

from ..core.reports.base import printable
from ..files.boxes.annotations import Annotations, Image
from ..files.boxes.layouts import TextRules
from ..files.boxes.metrics import overlap
from ..files.boxes.text_rows import read_row
from ..files.boxes.units import in_pixels
from ..files.folders import Name
from ..files.photos import photo_size
from .outputs import Outputs


def compare_rows(
    outputs: Outputs,
    target: str,
    pred: str,
    image: str | None = None,
    target_format: str | None = None,
    pred_format: str | None = None,
) -> None:
    true, guessed = read_row(target, TextRules("target", target_format)), read_row(pred, TextRules("pred", pred_format))
    if not image and ("png" in outputs.paths or true.normalized != guessed.normalized):
        cause = "--png draws on the photo" if "png" in outputs.paths else "One row is normalised and one in pixels"
        raise ValueError(f"{cause}, so pass --image.")
    photo = [Image(Name((), ""), size=photo_size(image) if image else None)]
    sides = [in_pixels(side, np.zeros(1, np.int64), photo, side) for side in (guessed, true)]
    iou = overlap(sides[0].rows, sides[1].rows)
    outputs.notes = [f"The target is read as {true.format}, and the prediction as {guessed.format}."]
    if true.labels != guessed.labels:
        classes = f"{true.labels[0]} and {guessed.labels[0]}"
        outputs.notes = [*outputs.notes, f"The classes differ ({classes}), so `torch-iou box` would not match them."]
    outputs.text = "\n".join([f"IoU {iou:.4f}", *map(printable, outputs.notes)])
    outputs.contents["json"] = json.dumps({"iou": iou, "notes": outputs.notes}).encode() + b"\n"
    if image and "png" in outputs.paths:
        outputs.contents["png"] = _picture(image, *sides)


def _picture(image: str, preds: Annotations, target: Annotations) -> bytes:
    from ..plot import plot_boxes
    from .pictures import drawing, rendered

    with drawing(image):
        ax = plot_boxes(image, preds.rows.columns["boxes"], target.rows.columns["boxes"], box_format="xywh")
        return rendered(ax, "png", dpi=150)
