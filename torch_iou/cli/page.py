"""A report as one self-contained web page."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np
from matplotlib.axes import Axes

from .. import plot
from ..core.reports import SegmentationReport
from ..core.reports.base import cell_text
from ..files.boxes.scoring import BoxFilesReport
from ..files.folders import PHOTO_EXTENSIONS, Name, find_files
from ..files.masks.scoring import MaskFilesReport
from ..files.pairing import match_despite_suffixes
from ..files.report import FilesReport
from ..plot.boxes import outlines
from ..plot.canvas import axes_or_new, show_image
from ..plot.outcomes import draw_outcomes
from .pictures import drawing, rendered

_BLANK_SIDE = 640
_MOST_CONFUSED = 2000  # classes


class Picture(NamedTuple):
    caption: str
    source: str


def as_html(report: FilesReport, title: str, worst: int, ranking: Mapping[str, str], photos: str | None) -> bytes:
    """`ranking` holds the options of the report's `worst`."""
    template = Path(__file__).with_name("page.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["cell"] = cell_text
    with drawing():
        charts = [_picture(ax.get_title(), ax, "svg") for ax in _charts(report)]
        confusion = None
        if isinstance(report, BoxFilesReport) and len(report.class_names) <= _MOST_CONFUSED:
            confusion = _picture("Confusion matrix", plot.plot_confusion(report.diagnosis), "svg")
    boxes = report if isinstance(report, BoxFilesReport) else None
    page = environment.from_string(template).render(
        title=title,
        report=report,
        tables=report.shown_tables(),
        curves=boxes and boxes.average_precision,
        diagnosis=boxes and boxes.diagnosis,
        confusion=confusion,
        charts=charts,
        drawn=list(_worst_pictures(report, report.worst(worst, **ranking), photos)),
        worst=report.worst_images(worst, **ranking),
    )
    return page.encode()


def _charts(report: FilesReport) -> Iterator[Axes]:
    if isinstance(report, SegmentationReport):
        yield from (plot.plot_iou(report), plot.plot_confusion(report))
    elif isinstance(report, BoxFilesReport):
        if curves := report.average_precision:
            yield from (plot.plot_precision_recall(curves), plot.plot_f1(curves), plot.plot_ap(curves))
        yield plot.plot_iou(report)


def _worst_pictures(report: FilesReport, rows: list[int], folder: str | None) -> Iterator[Picture]:
    photos = _photos([Name.parse(str(row[0]), ()) for row in report.images.rows], folder) if folder and rows else {}
    for row in rows:
        name, score = report.images.rows[row][:2]
        figures = "no targets" if score != score else f"mean IoU {cell_text(score)}"
        photo = (report.photo(row) if isinstance(report, BoxFilesReport) else None) or photos.get(row)
        with drawing(photo, " To write the page with no pictures, pass --worst 0."):
            ax = _draw(report, row, photo)
            picture = _picture(f"{name}: {figures}", ax, "jpeg" if photo else "png")
        yield picture


def _photos(names: list[Name], folder: str) -> dict[int, str]:
    """By row. They change no figure, so of several suffixes the shortest will do."""
    files = find_files(folder, PHOTO_EXTENSIONS).entries
    _, by_suffix = match_despite_suffixes(names, [entry.name for entry in files])
    if not by_suffix:
        raise ValueError(f"--images {folder} has none of the scored images, such as {names[0]}.")
    return {row: files[found[0]].path for row, found in enumerate(by_suffix[min(by_suffix, key=len)]) if found}


def _draw(report: FilesReport, row: int, photo: str | None) -> Axes:
    if isinstance(report, MaskFilesReport):
        classes, true_classes = report.labels(row)
        while true_classes.ndim > 2:  # the middle slice of a volume, across its shortest axis
            axis = int(np.argmin(true_classes.shape))
            classes, true_classes = (side.take(side.shape[axis] // 2, axis) for side in (classes, true_classes))
        return plot.plot_masks(photo, classes, true_classes, class_names=report.class_names)
    assert isinstance(report, BoxFilesReport)
    preds, target, size = report.boxes(row)
    found = report.diagnosis
    sides = [outlines(side["boxes"]) for side in (preds, target)]
    extent = np.array(size or ((1, 1) if report.normalized else np.concatenate(sides).max((0, 1), initial=1)))
    blank = np.full(np.ceil(extent[::-1] * _BLANK_SIDE / extent.max()).astype(int), 235, np.uint8)
    ax = axes_or_new(None, 6, 5.2)
    shown = show_image(ax, photo or blank)
    scale = shown / extent if size or report.normalized or not photo else 1  # a photo of another size still fits
    draw_outcomes(ax, found.matches_of(row), sides[0] * scale, sides[1] * scale, linewidth=1.8)
    return ax


def _picture(caption: str, ax: Axes, kind: str) -> Picture:
    data = base64.b64encode(rendered(ax, kind)).decode()
    return Picture(caption, f"data:image/{kind.replace('svg', 'svg+xml')};base64,{data}")
