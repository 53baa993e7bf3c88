"""Masks side by side."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch
from matplotlib.typing import ColorType

from ..core.checks import as_list
from ..kernels.arrays import Floats, Integers
from .canvas import Numbers, Picture, Values, axes_or_new, class_colours, fonts, label, show_image, thinning, to_numpy

_MOST_KEYS = 21
_NO_CLASS = (0.1, 0.1, 0.1)
_RIGHT, _WRONG = (0.93, 0.93, 0.93), (0.85, 0.1, 0.1)


def plot_masks(
    image: Picture | None,
    preds: Values,
    target: Values,
    *,
    class_names: Sequence[str] | None = None,
    ignore_index: int | Iterable[int] | None = None,
    colours: Sequence[ColorType] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the image, the target, the prediction and the errors side by side, as the `child_axes` of `ax`.

    Args:
        image: A path, a Pillow image, an array or a tensor; or None to leave it out.
        preds: Labels [H, W], or scores [C, H, W].
        target: Labels [H, W]. Negative ones, and `ignore_index`, are drawn black, unless a class is.
        colours: One for each class, in any form that matplotlib takes.
    """
    preds, target = to_numpy(preds), to_numpy(target)
    preds, target = (side[0] if side.ndim == 3 and len(side) == 1 else side for side in (preds, target))
    if target.ndim != 2 or preds.shape[-2:] != target.shape or preds.ndim > 3:
        raise ValueError(
            f"plot_masks takes one image's labels, not preds {list(preds.shape)} and target {list(target.shape)}."
        )
    step = thinning(target.shape)
    preds, target = preds[..., ::step, ::step], target[::step, ::step]
    preds, target = (_classes(side, ignore_index) for side in (preds.argmax(0) if preds.ndim == 3 else preds, target))
    panels: dict[str, Picture] = {} if image is None else {"image": image}
    panels |= {
        "target": painted(target, colours),
        "prediction": painted(preds, colours),
        "errors": errors(preds, target),
    }

    ax = axes_or_new(ax, 3.2 * len(panels), 0.9 + 3.1 * min(target.shape[0] / target.shape[1], 2))
    ax.set_axis_off()
    for position, (title, picture) in enumerate(panels.items()):
        panel = ax.inset_axes((position / len(panels), 0, 0.98 / len(panels), 0.92))
        show_image(panel, picture)
        panel.set_title(title, fontsize=10)
    listed = largest_classes([preds, target])
    known = as_list(class_names)
    names = ["no class" if c < 0 else label(known[c] if c < len(known) else c) for c in listed]
    keys = [Patch(color=colour) for colour in painted(listed, colours)]
    legend = ax.legend(keys, names, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=7, frameon=False, fontsize=8)
    for text in legend.get_texts():
        text.set_fontfamily(fonts())
    return ax


def _classes(labels: Numbers, ignore_index: int | Iterable[int] | None) -> Integers:
    if (labels % 1 != 0).any():
        raise ValueError("Labels are whole numbers. For one score a pixel, pass scores > threshold.")
    return np.where(np.isin(labels, as_list(ignore_index)) | (labels < 0), -1, labels.astype(np.int64))


def largest_classes(masks: Sequence[Integers]) -> Integers:
    """As many as a legend can hold, in order."""
    present, areas = np.unique(np.stack(masks), return_counts=True)
    return np.sort(present[np.argsort(-areas)[:_MOST_KEYS]])


def painted(classes: Integers, colours: Sequence[ColorType] | None) -> Floats:
    """RGB from 0 to 1."""
    if colours is None:
        return np.where(classes[..., None] < 0, _NO_CLASS, class_colours(classes))
    table = to_rgba_array(colours)[:, :3]
    if classes.max(initial=0) >= len(table):
        raise ValueError(f"There are {len(table)} colours, but a label is {classes.max()}. Pass it as ignore_index.")
    spare = np.array([_NO_CLASS, (1, 1, 1), (0.5, 0.5, 0.5), (0.75, 0.75, 0.75)])
    distances = np.minimum(np.abs(spare[:, None] - table).max(2).min(1), 0.2)  # the first that no class is near
    return np.asarray(np.vstack([table, spare[distances.argmax()]])[np.maximum(classes, -1)])


def errors(preds: Integers, target: Integers) -> Floats:
    return np.array([_RIGHT, _WRONG, _NO_CLASS])[np.where(target < 0, 2, preds != target)]
