"""Explaining the unknown values that were counted."""

from __future__ import annotations

from ...kernels.arrays import Shape
from ...kernels.pixel_spec import NOT_BINARY, SEVERAL_CHANNELS
from ..messages import BadValues, counted
from .options import SegmentationOptions

ONE_IMAGE = "For one image, pass preds[None] and target[None]."


def if_one_image(classes: int, shape: Shape) -> str:
    """Advice for a side that has its channels on axis 0."""
    return f" {ONE_IMAGE}" if shape[:1] == (classes,) else ""


def explain_unknown(options: SegmentationOptions, side: str, values: BadValues) -> str:
    map_name, is_mapped = ("target_map", options.target_map) if side == "target" else ("pred_map", options.pred_map)
    last = options.num_classes - 1
    if options.one_hot and values.low in (NOT_BINARY, SEVERAL_CHANNELS):
        causes = {
            NOT_BINARY: f"a value other than 0 and 1 (if it marks a class, as 255 may, pass {side} > 0; if it marks "
            "unlabelled pixels, pass it as ignore_index)",
            SEVERAL_CHANNELS: "several channels set (for classes that overlap, use MultilabelIoU)",
        }
        found = " or ".join(cause for code, cause in causes.items() if code in (values.low, values.high))
        return f"{side} is not one-hot: it holds {counted(values.total, 'pixel')} with {found}."
    if values.has_nan:
        advice = "Check whether the model has diverged." if side == "preds" else "Replace NaN with an ignore_index."
    elif not values.are_whole and side == "target":
        advice = "Labels are whole numbers: resize masks with nearest-neighbour sampling, and do not scale them."
    elif not values.are_whole:
        advice = (
            "Labels are whole numbers. For one score a pixel, pass num_classes=2 and threshold=0.5 for "
            "probabilities or threshold=0 for logits; otherwise pass scores as [B, C, ...]."
        )
    elif is_mapped:
        advice = f"{map_name} must list every stored value; send those that do not count to None."
    elif options.num_classes == 1 and values.low == values.high and values.low in (1, 255):
        mapping = f", {map_name}={{0: 0, 255: 1}}" if values.low == 255 else ""
        advice = f"The background is a class too: pass num_classes=2{mapping}, and exclude=0 to score only the object."
    elif values.low == values.high == options.num_classes != 255:
        advice = (
            f"The classes are 0 to {last}, counting the background. If it is a class, pass num_classes={last + 2}. "
            f"If it marks unlabelled pixels, pass ignore_index={values}."
        )
    elif values.low == values.high:
        advice = f"The classes are 0 to {last}. If it marks unlabelled pixels, pass ignore_index={values}."
        if values.low == 255 and options.num_classes == 2:
            advice += f" If it is the foreground, pass {map_name}={{0: 0, 255: 1}}."
    else:
        advice = f"The classes are 0 to {last}. Check num_classes, or pass ignore_index or {map_name}."
    return f"{side} holds {counted(values.total, 'pixel')} of unknown value ({values}). {advice}"
