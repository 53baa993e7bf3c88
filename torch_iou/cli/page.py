"""A report as one self-contained web page."""

from __future__ import annotations

import base64
from collections.abc import Iterator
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
from .pictures import drawing, rendered

_BLANK_SIDE = 640


class Picture(NamedTuple):
    caption: str
    source: str


def as_html(report: FilesReport, title: str, worst: int, photos: str | None) -> bytes:
    template = Path(__file__).with_name("page.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["cell"] = cell_text
    with drawing():
        charts = [_picture(ax.get_title(), ax, "svg") for ax in _charts(report)]
    drawn = list(_worst_pictures(report, report.worst(worst), photos))
    page = environment.from_string(template).render(
        title=title, report=report, charts=charts, drawn=drawn, worst=report.worst_images(worst)
    )
    return page.encode()


def _charts(report: FilesReport) -> Iterator[Axes]:
    if isinstance(report, SegmentationReport):
        yield from (plot.plot_iou(report), plot.plot_confusion(report))
    elif isinstance(report, BoxFilesReport):
        yield plot.plot_iou(report)
        if curves := report.average_precision:
            yield from (plot.plot_ap(curves), plot.plot_precision_recall(curves))


def _worst_pictures(report: FilesReport, rows: list[int], folder: str | None) -> Iterator[Picture]:
    photos = _photos([Name.parse(str(row[0]), ()) for row in report.images.rows], folder) if folder and rows else {}
    for row in rows:
        name, score = report.images.rows[row][:2]
        photo = (report.photo(row) if isinstance(report, BoxFilesReport) else None) or photos.get(row)
        with drawing(photo, " To write the page with no pictures, pass --worst 0."):
            ax = _draw(report, row, photo)
            picture = _picture(f"{name}: mean IoU {cell_text(score)}", ax, "jpeg" if photo else "png")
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
    kept = preds["scores"] >= report.score_threshold if "scores" in preds else slice(None)
    real = target["iscrowd"] == 0 if "iscrowd" in target else slice(None)
    sides = [{key: side[key][rows] for key in ("boxes", "labels")} for side, rows in ((preds, kept), (target, real))]
    boxes = np.concatenate([side["boxes"] for side in sides])
    extent = np.array(size or ((1, 1) if report.normalized else np.maximum((boxes[:, :2] + boxes[:, 2:]).max(0), 1)))
    as_shares = bool(size or report.normalized or not photo)  # so that a photo of another size still fits
    for side in sides:
        side["boxes"] = side["boxes"] / np.tile(extent if as_shares else (1, 1), 2)
        side["labels"] = side["labels"] * (not report.class_agnostic)
    blank = np.full(np.ceil(extent[::-1] * _BLANK_SIDE / extent.max()).astype(int), 235, np.uint8)
    return plot.plot_boxes(photo or blank, *sides, box_format="xywh", normalized=as_shares, linewidth=1.5)


def _picture(caption: str, ax: Axes, kind: str) -> Picture:
    data = base64.b64encode(rendered(ax, kind)).decode()
    return Picture(caption, f"data:image/{kind.replace('svg', 'svg+xml')};base64,{data}")
