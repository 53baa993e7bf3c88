"""The outlines of instance masks over an image."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..core.checks import ClassNames
from ..core.detection import MaskMAPOptions, MaskMAPScorer
from ..core.detection.mask_images import as_mask_image
from ..core.state import State
from ..core.workspace import array_workspace
from ..kernels.arrays import Floats
from .boxes import outlines
from .canvas import Numbers, Picture, axes_or_new, show_image, to_numpy
from .outcomes import draw_outcomes

_Side = dict[str, Any]


def plot_instances(
    image: Picture,
    preds: object,
    target: object,
    *,
    threshold: float | None = None,
    class_names: ClassNames | None = None,
    score_threshold: float = 0.25,
    iou_threshold: float = 0.5,
    linewidth: float = 2,
    ax: Axes | None = None,
) -> Axes:
    """Draw the outlines of right, extra and missed masks, as `MaskMAP.diagnose` matches them.

    Args:
        image: A path, a Pillow image, an array or a tensor. Masks of another size are stretched over it.
        preds: One image's masks, labels and scores, as `MaskMAP` takes them. So is `target`, with no scores.
        threshold: That of `MaskMAP`, for predicted probabilities or logits.
    """
    scorer = MaskMAPScorer(MaskMAPOptions(class_names=class_names, threshold=threshold))
    host = array_workspace("numpy")
    guessed, true = (
        dict(as_mask_image(host, _on_host(side), name)) for side, name in ((preds, "preds"), (target, "target"))
    )
    ax = axes_or_new(ax, 8, 6.4)
    shown = show_image(ax, image)
    width, height = size = mask_size(guessed, true) or shown
    true.setdefault("size", (height, width))  # for polygons
    state = State(scorer.parts, host)
    state.append(host, scorer.add(host, state.counts(host), [guessed], [true]))
    matches = scorer.diagnose(host, state.snapshot(), score_threshold, iou_threshold).matches

    def traced(side: _Side, name: str, threshold: float | None) -> dict[int, Floats]:
        """Only the masks that are drawn, by their place."""
        places = matches["box"][matches["side"] == name].tolist()
        masks = [side["masks"][place] for place in places]
        masks = [_as_rle(mask, threshold) if isinstance(mask, np.ndarray) else mask for mask in masks]
        found = outlines({"masks": masks}, size)  # type: ignore[dict-item]
        return {place: points * np.divide(shown, size) for place, points in zip(places, found, strict=True)}

    draw_outcomes(ax, matches, traced(guessed, "pred", threshold), traced(true, "target", None), linewidth)
    return ax


def mask_size(*sides: Mapping[str, Any]) -> tuple[float, float] | None:
    """The width and height that an image's masks state, or else its "size"."""
    sizes = [
        mask["size"] if isinstance(mask, Mapping) else mask.shape[-2:]
        for side in sides
        for mask in side.get("masks", ())
        if isinstance(mask, Mapping) or getattr(mask, "ndim", 0) >= 2
    ]
    sizes += [side["size"] for side in sides if side.get("size") is not None]
    return next(((width, height) for height, width in sizes), None)


def _on_host(side: Any) -> object:
    if not isinstance(side, Mapping):
        return side.cpu() if hasattr(side, "cpu") else side
    side = {key: to_numpy(value) if hasattr(value, "detach") else value for key, value in side.items()}
    if getattr(side.get("masks"), "dtype", None) == np.dtype(object):  # from a report on files
        side["masks"] = list(side["masks"])
    return side


def _as_rle(mask: Numbers, threshold: float | None) -> dict[str, list[int]]:
    inside = (mask != 0 if threshold is None or mask.dtype == bool else mask > threshold).reshape(mask.shape[-2:])
    edges = np.flatnonzero(np.diff(inside.ravel("F"), prepend=False))
    return {"size": list(inside.shape), "counts": np.diff(edges, prepend=0, append=inside.size).tolist()}
