"""Charts of reports."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array

from ..core.checks import one_of
from ..core.reports import BoxDiagnosis, BoxIoUReport, BoxMAPReport, Comparison, PixelReport, SegmentationReport, divide
from ..core.reports.base import cell_text
from ..kernels import numpy_ops
from ..kernels.arrays import Floats, Integers
from .canvas import axes_or_new, class_colours, fonts, label

_MOST_NAMES = 200  # with more classes, charts show numbers
_MOST_CELL_TEXTS, _MOST_CELL_COUNTS = 20, 30  # classes
_MOST_CURVES = 12
_BLUE, _RED = "#4878b0", "#c44e52"


def plot_iou(
    report: PixelReport | BoxIoUReport, *, sort: bool = False, percent: bool = False, ax: Axes | None = None
) -> Axes:
    """A bar for each class's IoU, and a line at the mean. `sort` puts the best first."""
    if isinstance(report, PixelReport):
        return _bars(ax, report.class_names, report.iou, report.mean_iou, "IoU", sort, percent)
    if report.per_class is None:
        return _bars(ax, ["all boxes"], np.array([report.mean_iou]), report.mean_iou, "IoU", sort, percent)
    shown = report.classes_with_boxes()
    return _bars(ax, _names(report, shown), report.per_class.mean_iou[shown], report.mean_iou, "IoU", sort, percent)


def plot_ap(report: BoxMAPReport, *, sort: bool = False, percent: bool = False, ax: Axes | None = None) -> Axes:
    """A bar for each class's AP, and a line at the mean. `sort` puts the best first."""
    shown = report.classes_with_boxes()
    return _bars(ax, _names(report, shown), report.ap[shown], report.mean_ap, "AP", sort, percent)


def plot_comparison(comparison: Comparison, *, percent: bool = False, ax: Axes | None = None) -> Axes:
    """Each model's score and its interval, the best first."""
    order, scale = np.argsort(-comparison.scores, kind="stable"), 100 if percent else 1
    ax, positions = _rows(ax, [comparison.names[model] for model in order], 0.32, width=5.2)
    ax.hlines(positions, *(scale * comparison.intervals[order]).T, color=_BLUE, linewidth=2)
    ax.plot(scale * comparison.scores[order], positions, "o", color=_BLUE)
    ax.grid(axis="x", color="0.9")
    ax.set_title(label(comparison.headline) + ", with 95% intervals" * bool(comparison.resamples), fontfamily=fonts())
    return ax


def plot_differences(
    comparison: Comparison, model: str | int = -1, *, percent: bool = False, ax: Axes | None = None
) -> Axes:
    """A bar for each class: a model's score less the first's, the largest gain first, with its interval.

    `model` is a name or a position. A bar is pale if its interval holds 0.
    """
    index = comparison.names.index(one_of("model", model, comparison.names)) if isinstance(model, str) else model
    values, ends = (
        (100 if percent else 1) * figures[index]
        for figures in (comparison.class_differences, comparison.class_difference_intervals)
    )
    order = np.argsort(-values, kind="stable")[: np.count_nonzero(values == values)]
    values, (low, high) = values[order], ends[order].T
    ax, positions = _rows(ax, [comparison.class_names[each] for each in order], width=5.2)
    colours = to_rgba_array([_BLUE, _RED])[(values < 0).astype(int)]
    colours[(low <= 0) & (high >= 0), 3] = 0.4
    corners = np.stack([values[:, None] * [0, 1, 1, 0], positions[:, None] + [-0.4, -0.4, 0.4, 0.4]], 2)
    ax.add_collection(PolyCollection(list(corners), facecolors=colours))
    ax.hlines(positions, low, high, color="0.15", linewidth=1 if len(order) <= _MOST_NAMES else 0.2)
    ax.axvline(0, color="0.15", linewidth=0.8)
    everything = np.dstack([comparison.class_differences, comparison.class_difference_intervals])
    reach = np.nan_to_num(everything).ravel() * (100 if percent else 1)
    ax.update_datalim([(reach.min(initial=0), 0), (reach.max(initial=0), 0)])  # one scale for all models
    ax.autoscale_view(scaley=False)
    ax.tick_params(labeltop=len(order) > 30)
    names = f"{label(comparison.names[index])} - {label(comparison.names[0])}"
    ax.set_title(f"{names}\n{comparison.class_figure} by class", fontfamily=fonts(), fontsize=11)
    return ax


def _names(report: SegmentationReport | BoxIoUReport | BoxMAPReport | BoxDiagnosis, shown: Integers) -> list[str]:
    return [report.class_names[index] for index in shown]


def _rows(ax: Axes | None, names: Sequence[str], height: float = 0.2, width: float = 6.2) -> tuple[Axes, Integers]:
    """Axes with a row for each name, from the top down."""
    named, positions = len(names) <= _MOST_NAMES, np.arange(len(names))
    ax = axes_or_new(ax, width, 1.1 + height * max(len(names), 2) if named else 8)
    if named:
        ax.set_yticks(positions, [label(name) for name in names], fontsize=9, fontfamily=fonts())
    else:
        ax.set_ylabel("rank")
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.spines[["top", "right"]].set_visible(False)
    return ax, positions


def _bars(
    ax: Axes | None, names: Sequence[str], values: Floats, mean: float, figure: str, sort: bool, percent: bool
) -> Axes:
    order, scale = np.argsort(-values, kind="stable") if sort else np.arange(len(names)), 100 if percent else 1
    ax, positions = _rows(ax, [names[index] for index in order])
    values = scale * values[order]
    if len(names) <= _MOST_NAMES:
        bars = ax.barh(positions, np.nan_to_num(values), color=_BLUE)
        ax.bar_label(
            bars,
            ["-" if np.isnan(value) else f"{value:.{1 if percent else 3}f}" for value in values],
            padding=3,
            fontsize=8,
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.5},
        )
    else:
        ax.hlines(positions, 0, np.nan_to_num(values), color=_BLUE)
        ax.set_ylabel("rank" if sort else "class")
    ax.axvline(scale * mean, color=_RED, linestyle="--", linewidth=1, zorder=0)
    ax.set(xlim=(0, 1.1 * scale), xticks=np.linspace(0, scale, 6))
    ax.set_title(f"{figure} by class (mean {cell_text(mean, percent)})")
    return ax


def plot_confusion(report: SegmentationReport | BoxDiagnosis, *, ax: Axes | None = None) -> Axes:
    """The share of each true class that went to each class. Classes that are on neither side are left out.

    For boxes, the cells are numbered with their counts.
    """
    if is_boxes := isinstance(report, BoxDiagnosis):
        shown = np.flatnonzero(report.confusion[:-1].sum(1) + report.confusion[:, :-1].sum(0))
        counts = report.confusion[np.ix_(*[np.append(shown, -1)] * 2)]
        names = columns = [*map(label, _names(report, shown)), "(background)"]
    else:
        shown = np.flatnonzero(~np.isnan(report.iou)) if report.support.any() else np.arange(len(report.iou))
        counts = report.confusion[np.ix_(shown, shown)]
        names = columns = [*map(label, _names(report, shown))]
        if report.unassigned.any():
            counts, columns = np.column_stack([counts, report.unassigned[shown]]), [*names, "(no class)"]
    shares = divide(numpy_ops, counts, counts.sum(1, keepdims=True))
    named = len(names) <= _MOST_NAMES
    side = 2.5 + min(0.4 * len(names), 6 + 0.06 * len(names)) if named else 9
    ax = axes_or_new(ax, side + 1, side)
    picture = ax.imshow(shares, "Blues", vmin=0, vmax=1, interpolation="nearest" if named else "antialiased")
    ax.figure.colorbar(picture, ax=ax, label="share of the true class", fraction=0.04, pad=0.02)
    if named:
        style = {"fontsize": 9 if len(names) <= 40 else 6, "fontfamily": fonts()}
        ax.set_xticks(range(len(columns)), columns, rotation=90, **style)  # type: ignore[arg-type]
        ax.set_yticks(range(len(names)), names, **style)  # type: ignore[arg-type]
    if len(shown) <= (_MOST_CELL_COUNTS if is_boxes else _MOST_CELL_TEXTS):
        for row, column in np.argwhere(counts if is_boxes else shares >= 0.005):
            text = str(counts[row, column]) if is_boxes else f"{shares[row, column]:.2f}"
            colour = "white" if shares[row, column] > 0.5 else "black"
            ax.text(column, row, text, ha="center", va="center", fontsize=8, color=colour, in_layout=False)
    ax.set(xlabel="predicted", ylabel="true", title="Confusion matrix")
    return ax


def plot_precision_recall(report: BoxMAPReport, *, iou_threshold: float | None = None, ax: Axes | None = None) -> Axes:
    """Each class's curve and their mean, at one of the report's IoU thresholds: by default the lowest."""
    found = np.flatnonzero(np.isclose(report.iou_thresholds, iou_threshold or report.iou_thresholds[0]))
    if not len(found):
        raise ValueError(f"iou_threshold must be one of the report's, {np.round(report.iou_thresholds, 4).tolist()}.")
    curves = report.precision[report.num_targets > 0, found[0]]
    ax = _curves(ax, report, report.recall_points, curves, curves.sum(0) / max(1, len(curves)), "mean")
    ax.set(xlim=(0, 1), xlabel="recall", ylabel="precision")
    ax.set_title(f"Precision and recall at IoU {report.iou_thresholds[found[0]]:g}")
    return ax


def plot_f1(report: BoxMAPReport, *, ax: Axes | None = None) -> Axes:
    """F1 against the score threshold, for each class and for all together, with the best threshold marked."""
    ends = np.concatenate([[0, 1], *(each.scores[np.isfinite(each.scores)] for each in report.class_outcomes())])
    best = [report.best_threshold] * bool(np.isfinite(report.best_threshold))
    points = np.union1d(np.linspace(ends.min(), ends.max(), 401), best)
    by_class, together = report.f1_curves(points)
    ax = _curves(ax, report, points, by_class[report.num_targets > 0], together, "all classes")
    title = f"F1 at IoU {report.iou_thresholds[0]:g}"
    if best:
        ax.plot(best, [report.f1_at_best], "o", color=_RED)
        title += f" (best {report.f1_at_best:.3f}, from a score of {report.best_threshold:.3g})"
    ax.set(xlim=(points[0], points[-1]), xlabel="score threshold", ylabel="F1", title=title)
    return ax


def _curves(ax: Axes | None, report: BoxMAPReport, x: Floats, curves: Floats, overall: Floats, name: str) -> Axes:
    """A thin line for each class that has targets, and a thick one for them all."""
    ax, few = axes_or_new(ax, 6.2, 4), len(curves) <= _MOST_CURVES
    lines = [
        ax.plot(x, curve, color=colour if few else "0.8", linewidth=1.2 if few else 0.6)[0]
        for curve, colour in zip(curves, class_colours(np.arange(len(curves))), strict=True)
    ]
    if lines:
        thick = ax.plot(x, overall, color="black", linewidth=2.2)
        names = [*map(label, _names(report, np.flatnonzero(report.num_targets)))] if few else ["each class"]
        legend = ax.legend(
            [*lines[: len(names)], *thick], [*names, name], loc="upper left", bbox_to_anchor=(1, 1), frameon=False
        )
        for text in legend.get_texts():
            text.set_fontfamily(fonts())
    ax.set_ylim(0, 1.02)
    return ax
