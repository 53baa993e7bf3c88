"""Charts of reports."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from ..core.reports import BoxIoUReport, BoxMAPReport, PixelReport, SegmentationReport, divide
from ..core.reports.base import cell_text
from ..kernels import numpy_ops
from ..kernels.arrays import Floats
from .canvas import axes_or_new, class_colours, fonts, label

_MOST_NAMES = 200  # with more classes, charts show numbers
_MOST_CELL_TEXTS = 20  # classes
_MOST_CURVES = 12


def plot_iou(report: PixelReport | BoxIoUReport, *, ax: Axes | None = None) -> Axes:
    """A bar for each class's IoU, and a line at the mean."""
    if isinstance(report, PixelReport):
        return _bars(ax, report.class_names, report.iou, report.mean_iou, "IoU")
    if report.per_class is None:
        return _bars(ax, ["all boxes"], np.array([report.mean_iou]), report.mean_iou, "IoU")
    return _bars(ax, report.class_names, report.per_class.mean_iou, report.mean_iou, "IoU")


def plot_ap(report: BoxMAPReport, *, ax: Axes | None = None) -> Axes:
    """A bar for each class's AP, and a line at the mean."""
    return _bars(ax, report.class_names, report.ap, report.mean_ap, "AP")


def _bars(ax: Axes | None, names: Sequence[str], values: Floats, mean: float, figure: str) -> Axes:
    named = len(names) <= _MOST_NAMES
    ax = axes_or_new(ax, 6.2, 1.1 + 0.2 * len(names) if named else 8)
    positions = np.arange(len(names))
    if named:
        bars = ax.barh(positions, np.nan_to_num(values), color="#4878b0")
        ax.bar_label(
            bars,
            ["-" if np.isnan(value) else f"{value:.3f}" for value in values],
            padding=3,
            fontsize=8,
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.5},
        )
        ax.set_yticks(positions, [label(name) for name in names], fontsize=9, fontfamily=fonts())
    else:
        ax.hlines(positions, 0, np.nan_to_num(values), color="#4878b0")
        ax.set_ylabel("class")
    ax.axvline(mean, color="#c44e52", linestyle="--", linewidth=1, zorder=0)
    ax.set(xlim=(0, 1.1), xticks=np.linspace(0, 1, 6), ylim=(len(names) - 0.4, -0.6))
    ax.set_title(f"{figure} by class (mean {cell_text(mean)})")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plot_confusion(report: SegmentationReport, *, ax: Axes | None = None) -> Axes:
    """The share of each true class that went to each class. Classes that are on neither side are left out."""
    shown = np.flatnonzero(~np.isnan(report.iou)) if report.support.any() else np.arange(len(report.iou))
    counts, names = report.confusion[np.ix_(shown, shown)], [label(report.class_names[index]) for index in shown]
    columns = names
    if report.unassigned.any():
        counts, columns = np.column_stack([counts, report.unassigned[shown]]), [*names, "(no class)"]
    shares = divide(numpy_ops, counts, report.support[shown, None])
    named = len(names) <= _MOST_NAMES
    side = 2.5 + min(0.4 * len(names), 6 + 0.06 * len(names)) if named else 9
    ax = axes_or_new(ax, side + 1, side)
    picture = ax.imshow(shares, "Blues", vmin=0, vmax=1, interpolation="nearest" if named else "antialiased")
    ax.figure.colorbar(picture, ax=ax, label="share of the true class", fraction=0.04, pad=0.02)
    if named:
        style = {"fontsize": 9 if len(names) <= 40 else 6, "fontfamily": fonts()}
        ax.set_xticks(range(len(columns)), columns, rotation=90, **style)  # type: ignore[arg-type]
        ax.set_yticks(range(len(names)), names, **style)  # type: ignore[arg-type]
    if len(names) <= _MOST_CELL_TEXTS:
        for row, column in np.argwhere(shares >= 0.005):
            colour = "white" if shares[row, column] > 0.5 else "black"
            ax.text(column, row, f"{shares[row, column]:.2f}", ha="center", va="center", fontsize=8, color=colour)
    ax.set(xlabel="predicted", ylabel="true", title="Confusion matrix")
    return ax


def plot_precision_recall(report: BoxMAPReport, *, iou_threshold: float | None = None, ax: Axes | None = None) -> Axes:
    """Each class's curve and their mean, at one of the report's IoU thresholds: by default the lowest."""
    found = np.flatnonzero(np.isclose(report.iou_thresholds, iou_threshold or report.iou_thresholds[0]))
    if not len(found):
        raise ValueError(f"iou_threshold must be one of the report's, {np.round(report.iou_thresholds, 4).tolist()}.")
    ax = axes_or_new(ax, 6.2, 4)
    shown = np.flatnonzero(report.num_targets)
    curves, few = report.precision[shown, found[0]], len(shown) <= _MOST_CURVES
    lines = [
        ax.plot(report.recall_points, curve, color=colour if few else "0.8", linewidth=1.2 if few else 0.6)[0]
        for curve, colour in zip(curves, class_colours(np.arange(len(shown))), strict=True)
    ]
    if lines:
        mean = ax.plot(report.recall_points, curves.mean(0), color="black", linewidth=2.2)
        names = [label(report.class_names[index]) for index in shown] if few else ["each class"]
        legend = ax.legend(
            [*lines[: len(names)], *mean], [*names, "mean"], loc="upper left", bbox_to_anchor=(1, 1), frameon=False
        )
        for text in legend.get_texts():
            text.set_fontfamily(fonts())
    ax.set(xlim=(0, 1), ylim=(0, 1.02), xlabel="recall", ylabel="precision")
    ax.set_title(f"Precision and recall at IoU {report.iou_thresholds[found[0]]:g}")
    return ax
