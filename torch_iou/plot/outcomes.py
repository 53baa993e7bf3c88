"""Outlines of any shape, styled and labelled by what became of them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.typing import ColorType

from ..core.reports.base import Table
from ..kernels.arrays import Floats
from .canvas import fonts, label

_Outlines: TypeAlias = Sequence[Floats] | Mapping[int, Floats] | Floats  # by place in the image

_MOST_LABELS = 40  # more would hide the picture
_FONT_SIZE = 8  # points
_SHADE = (0, 0, 0, 0.55)  # under each line, so that it shows on any photo


class _Style(NamedTuple):
    name: str
    colour: ColorType
    dashes: Literal["solid", "dashed", "dotted"] = "solid"


# In the order of drawing. After the first, each style of a target is followed by its prediction's.
_STYLES = (
    _Style("ignored", "#bbbbbb", "dotted"),
    _Style("found target", "#2ee62e"),
    _Style("right", "#33bbff"),
    _Style("missed", "#ffdd00", "dashed"),
    _Style("extra", "#ff3355", "dashed"),
    _Style("target", "green"),
    _Style("prediction", "red"),
)
_IGNORED, _FOUND, _RIGHT, _MISSED, _EXTRA, _TARGET, _PREDICTION = range(len(_STYLES))


def draw_outcomes(
    ax: Axes,
    matches: Table,
    preds: _Outlines,
    target: _Outlines,
    linewidth: float,
    pred_color: ColorType | None = None,
    target_color: ColorType | None = None,
) -> None:
    """On axes that show the image. `matches` are its rows of a diagnosis, and each box is an outline of [K, 2] points.

    An outline of several rings has a row of NaN after each. A row whose outcome is empty is drawn as a plain
    prediction or target.
    """
    is_pred, outcomes = matches["side"] == "pred", matches["outcome"]
    kinds = np.select(
        [outcomes == "ignored", outcomes == "right", outcomes == ""], [_IGNORED, _FOUND, _TARGET], _MISSED
    )
    kinds += is_pred & (kinds != _IGNORED)
    shapes = [(preds if own else target)[box] for own, box in zip(is_pred, matches["box"], strict=True)]
    given = [None, *[target_color, pred_color] * 3]
    colours = [style.colour if own is None else own for style, own in zip(_STYLES, given, strict=True)]
    width = linewidth * min(1, max(0.35, math.sqrt(60 / max(1, len(shapes)))))  # thinner where boxes are many
    keys = []
    for kind in np.unique(kinds):
        (name, _, dashes), members = _STYLES[kind], [shapes[row] for row in np.flatnonzero(kinds == kind)]
        name = name if kind >= _TARGET else f"{name} ({len(members):,})"
        members = [ring for points in members for ring in _rings(points)]
        shade = PolyCollection(members, facecolors="none", edgecolors=[_SHADE], linewidths=1.6 * width)
        lines = PolyCollection(members, facecolors="none", edgecolors=[colours[kind]], linewidths=width, label=name)
        lines.set_linestyle(dashes)
        for each in (shade, lines):
            ax.add_collection(each, autolim=False)
        keys.append(Line2D([], [], color=colours[kind], linewidth=2.5, linestyle=dashes, label=name))

    # Errors first, and the most confident of those. A found target has the label of its prediction.
    rows = np.lexsort((-np.nan_to_num(matches["score"]), -kinds))
    rows = rows[~np.isin(kinds[rows], (_IGNORED, _FOUND))]
    texts = [_text(*cells) for cells in zip(*(matches[key][rows] for key in _LABELLED), strict=True)]
    labels = [(text, shapes[row], colours[kinds[row]]) for text, row in zip(texts, rows, strict=True) if text]
    shown = _place_labels(ax, labels)
    title = f"{shown:,} of {len(labels):,} labels are shown" if shown < len(labels) else None
    if keys:
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0)}
        ax.legend(
            handles=keys,
            ncols=3 if len(keys) > 4 else 4,
            frameon=False,
            fontsize=9,
            title=title,
            title_fontsize=8,
            **place,
        )  # type: ignore[call-overload]


def _rings(points: Floats) -> list[Floats]:
    if not len(points) or not math.isnan(points[-1, 0]):
        return [points]
    return [ring[:-1] for ring in np.split(points, np.flatnonzero(np.isnan(points[:-1, 0])) + 1)]


_LABELLED = ("side", "class", "score", "iou", "outcome")
_CAUSES = {"class": "wrong class", "both": "wrong class and place", "duplicate": "duplicate"}


def _text(side: str, name: str, score: float, iou: float, outcome: str) -> str:
    words = [label(name), "" if math.isnan(score) else f"{score:.2f}"]
    if side == "pred" and outcome in _CAUSES:
        words.append(_CAUSES[outcome])
    elif side == "pred" and not math.isnan(iou):
        words.append(f"IoU {iou:.2f}")
    return " ".join(filter(None, words))


def _place_labels(ax: Axes, labels: Sequence[tuple[str, Floats, ColorType]]) -> int:
    """Put each at the top or the bottom of its outline, unless it would cover another. Return how many fit."""
    (_, width), (height, _) = ax.get_xlim(), ax.get_ylim()
    room = np.array(ax.bbox.size) * 72 / ax.figure.dpi  # points
    unit = max(width / room[0], height / room[1]) * _FONT_SIZE  # the font's size, in the image's pixels
    line = 1.35 * unit
    placed: list[tuple[float, float, float]] = []
    for text, points, colour in labels:
        if len(placed) == _MOST_LABELS:
            break
        left, top = np.fmin.reduce(points, initial=math.inf).tolist()
        right, bottom = np.fmax.reduce(points, initial=-math.inf).tolist()
        if not (left <= width and top <= height and right >= 0 and bottom >= 0):
            continue
        length = unit * (0.3 + sum(0.6 if char.isascii() else 1 for char in text))
        x = max(0, min(left, width - length))
        for y in (max(0, min(y, height - line)) for y in (top - line, bottom, top)):
            if not any(x < end and start < x + length and abs(y - other) < line for start, end, other in placed):
                placed.append((x, x + length, y))
                backing = {"facecolor": colour, "alpha": 0.85, "edgecolor": "none", "pad": 1}
                ink = "black" if np.dot(to_rgb(colour), (0.3, 0.59, 0.11)) > 0.5 else "white"
                style = {"color": ink, "fontsize": _FONT_SIZE, "fontfamily": fonts(), "bbox": backing}
                ax.text(x + 0.1 * unit, y + line / 2, text, va="center", in_layout=False, **style)  # type: ignore[arg-type]
                break
    return len(placed)
