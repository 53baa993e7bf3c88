"""A report as one self-contained web page."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from .. import plot
from ..core.reports import SegmentationReport
from ..core.reports.base import Table, cell_text
from ..core.reports.markup import Sheet
from ..files.boxes.report import BoxFilesReport
from ..files.folders import PHOTO_EXTENSIONS, Name, find_files
from ..files.masks.mask import Pixels
from ..files.masks.report import MaskFilesReport
from ..files.pairing import match_despite_suffixes
from ..files.report import FilesReport
from ..plot.boxes import outlines
from ..plot.canvas import axes_or_new, show_image
from ..plot.instances import mask_size
from ..plot.outcomes import draw_outcomes
from .exports import MOST_CONFUSED
from .pictures import drawing, rendered

NO_PICTURES = " To write the page with no pictures, pass --worst 0."
_BLANK_SIDE = 640


class Picture(NamedTuple):
    caption: str
    source: str


def as_html(
    report: FilesReport, title: str, worst: int, ranking: Mapping[str, str], photos: str | None, percent: bool
) -> bytes:
    """`ranking` holds the options of the report's `worst`."""
    with drawing():
        charts = [picture(ax.get_title(), ax, "svg") for ax in _charts(report, percent)]
        confusion = None
        if isinstance(report, BoxFilesReport) and len(report.class_names) <= MOST_CONFUSED:
            confusion = picture("Confusion matrix", plot.plot_confusion(report.diagnosis), "svg")
    boxes = report if isinstance(report, BoxFilesReport) else None
    return filled(
        "report.html",
        percent,
        title=title,
        report=report,
        tables=report.shown_tables(),
        curves=boxes and boxes.average_precision,
        diagnosis=boxes and boxes.diagnosis,
        confusion=confusion,
        charts=charts,
        drawn=list(_worst_pictures(report, report.worst(worst, **ranking), photos, percent)),
        worst=report.worst_images(worst, **ranking),
    )


def filled(template: str, percent: bool, **values: object) -> bytes:
    """The page lets only its own script run, which it knows by its hash."""
    folder = Path(__file__).with_name("templates")
    script = (folder / "sorting.js").read_text("utf-8")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )

    def show(table: Table | Sheet) -> Markup:
        sheet = table if isinstance(table, Sheet) else table.sheets(percent)[0]
        return Markup(f'<div class="table">{sheet.html()}</div>')

    environment.filters["cell"] = partial(cell_text, percent=percent)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment.get_template(template).render(values, show=show, script=script, digest=digest).encode()


def _charts(report: FilesReport, percent: bool) -> Iterator[Axes]:
    if isinstance(report, SegmentationReport):
        yield from (plot.plot_iou(report, sort=True, percent=percent), plot.plot_confusion(report))
    elif isinstance(report, BoxFilesReport):
        if curves := report.average_precision:
            yield from (plot.plot_precision_recall(curves), plot.plot_f1(curves))
            yield plot.plot_ap(curves, sort=True, percent=percent)
        yield plot.plot_iou(report, sort=True, percent=percent)


def _worst_pictures(report: FilesReport, rows: list[int], folder: str | None, percent: bool) -> Iterator[Picture]:
    for row, photo in zip(rows, photos_of(report, rows, folder), strict=True):
        name, score = report.images.rows[row][:2]
        figures = "no targets" if score != score else f"mean IoU {cell_text(score, percent)}"
        yield image_picture(f"{name}: {figures}", report, row, photo)


def image_picture(caption: str, report: FilesReport, row: int, photo: str | None) -> Picture:
    with drawing(photo, NO_PICTURES):
        return picture(caption, _draw(report, row, photo), "jpeg" if photo else "png")


def photos_of(report: FilesReport, rows: list[int], folder: str | None) -> list[str | None]:
    photos = _photos([Name.parse(str(row[0]), ()) for row in report.images.rows], folder) if folder and rows else {}
    return [(report.photo(row) if isinstance(report, BoxFilesReport) else None) or photos.get(row) for row in rows]


def flat_labels(report: MaskFilesReport, row: int) -> tuple[Pixels, Pixels]:
    """Of a volume, the middle slice across its shortest axis."""
    classes, true_classes = report.labels(row)
    while true_classes.ndim > 2:
        axis = int(np.argmin(true_classes.shape))
        classes, true_classes = (side.take(side.shape[axis] // 2, axis) for side in (classes, true_classes))
    return classes, true_classes


def _photos(names: list[Name], folder: str) -> dict[int, str]:
    """By row. They change no figure, so of several suffixes the shortest will do."""
    files = find_files(folder, PHOTO_EXTENSIONS).entries
    _, by_suffix = match_despite_suffixes(names, [entry.name for entry in files])
    if not by_suffix:
        raise ValueError(f"--images {folder} has none of the scored images, such as {names[0]}.")
    return {row: files[found[0]].path for row, found in enumerate(by_suffix[min(by_suffix, key=len)]) if found}


def _draw(report: FilesReport, row: int, photo: str | None) -> Axes:
    if isinstance(report, MaskFilesReport):
        labels = flat_labels(report, row)
        return plot.plot_masks(photo, *labels, class_names=report.class_names, colours=report.class_colours())
    assert isinstance(report, BoxFilesReport)
    preds, target, size = report.boxes(row)
    found = report.diagnosis
    size = size or mask_size(preds, target)
    sides = [outlines(side, size) for side in (preds, target)]
    extent = np.array(
        size or ((1, 1) if report.normalized else np.nanmax(np.vstack([[1, 1], *sides[0], *sides[1]]), 0))
    )
    blank = np.full(np.ceil(extent[::-1] * _BLANK_SIDE / extent.max()).astype(int), 235, np.uint8)
    ax = axes_or_new(None, 6, 5.2)
    shown = show_image(ax, photo or blank)
    scale = shown / extent if size or report.normalized or not photo else 1  # a photo of another size still fits
    guessed, true = ([points * scale for points in side] for side in sides)
    draw_outcomes(ax, found.matches_of(row), guessed, true, linewidth=1.8)
    return ax


def picture(caption: str, ax: Axes, kind: str, padding: float = 0.1) -> Picture:
    return Picture(caption, data_url(rendered(ax, kind, padding=padding), kind))


def data_url(data: bytes, kind: str) -> str:
    return f"data:image/{kind.replace('svg', 'svg+xml')};base64,{base64.b64encode(data).decode()}"
