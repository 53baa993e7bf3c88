"""A report as one self-contained web page."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import jinja2
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from .. import plot
from ..core.reports.base import cell_text
from ..files.boxes.scoring import BoxFilesReport
from ..files.folders import PHOTO_EXTENSIONS, Name, find_files
from ..files.masks.decoding import own_pixel_limit
from ..files.pairing import match_despite_suffixes

if TYPE_CHECKING:
    from .commands import FilesReport

_BLANK_SIDE = 640


class Picture(NamedTuple):
    caption: str
    source: str


def as_html(report: FilesReport, title: str, worst: int, photos: str | None) -> bytes:
    plt.switch_backend("agg")
    template = Path(__file__).with_name("page.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["cell"] = cell_text
    # Charts keep their text as text, so the browser finds the glyphs that matplotlib's fonts lack.
    with plt.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings(), own_pixel_limit():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        charts = [_picture(ax.get_title(), ax, "svg") for ax in _charts(report)]
        drawn = list(_worst_pictures(report, report.worst(worst), photos))
    page = environment.from_string(template).render(
        title=title, report=report, charts=charts, drawn=drawn, worst=report.worst_images(worst)
    )
    return page.encode()


def _charts(report: FilesReport) -> Iterator[Axes]:
    yield plot.plot_iou(report)
    if not isinstance(report, BoxFilesReport):
        yield plot.plot_confusion(report)
    elif report.average_precision:
        yield plot.plot_ap(report.average_precision)
        yield plot.plot_precision_recall(report.average_precision)


def _worst_pictures(report: FilesReport, rows: list[int], folder: str | None) -> Iterator[Picture]:
    files = find_files(Path(folder), PHOTO_EXTENSIONS) if folder and rows else []
    names = [Name.parse(str(row[0]), ()) for row in report.images.rows]
    matches = match_despite_suffixes(names, [entry.name for entry in files]) if files else [[]] * len(names)
    for row in rows:
        photo = files[matches[row][0]].path if matches[row] else None
        try:
            ax = _draw(report, row, photo)
        except (OSError, SyntaxError) as error:
            raise ValueError(f"{photo} cannot be drawn: {error}") from None
        name, score = report.images.rows[row][:2]
        yield _picture(f"{name}: mean IoU {cell_text(score)}", ax, "jpeg" if photo else "png")


def _draw(report: FilesReport, row: int, photo: Path | None) -> Axes:
    if not isinstance(report, BoxFilesReport):
        classes, true_classes = report.labels(row)
        while true_classes.ndim > 2:  # the middle of a volume
            classes, true_classes = classes[len(classes) // 2], true_classes[len(classes) // 2]
        return plot.plot_masks(photo, classes, true_classes, class_names=report.class_names)
    preds, target, size = report.boxes(row)
    kept = preds["scores"] >= report.score_threshold if "scores" in preds else slice(None)
    real = ~target["iscrowd"] if "iscrowd" in target else slice(None)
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
    figure, data = ax.get_figure(root=True), io.BytesIO()
    assert figure is not None
    options = {"pil_kwargs": {"quality": 88}} if kind == "jpeg" else {}
    figure.savefig(data, format=kind, dpi=100, bbox_inches="tight", **options)  # type: ignore[arg-type]
    plt.close(figure)
    return Picture(
        caption, f"data:image/{kind.replace('svg', 'svg+xml')};base64,{base64.b64encode(data.getvalue()).decode()}"
    )
