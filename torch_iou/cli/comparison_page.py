"""A comparison as one self-contained web page."""

from __future__ import annotations

import io
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.colors import to_hex
from PIL import Image

from .. import plot
from ..core.messages import counted
from ..core.reports import Comparison
from ..core.reports.base import cell_text
from ..files.masks.report import MaskFilesReport
from ..files.report import FilesReport
from ..kernels.arrays import Floats
from ..plot import masks
from ..plot.canvas import axes_or_new, show_image
from .page import NO_PICTURES, data_url, filled, flat_labels, image_picture, photos_of, picture
from .pictures import drawing

_PANEL_SIDE = 640  # pixels


class _SideBySide(NamedTuple):
    name: str
    panels: list[tuple[str, list[str]]]  # a caption, and the sources of the pictures under it
    keys: list[tuple[str, str]]  # classes and their colours


def as_html(
    comparison: Comparison,
    reports: Mapping[str, FilesReport],
    target: str,
    count: int,
    photos: str | None,
    percent: bool,
) -> bytes:
    names = comparison.names
    with drawing():
        chart = picture("Each model's score", plot.plot_comparison(comparison, percent=percent), "svg")
        differences = [
            picture(f"{name} less {names[0]}", plot.plot_differences(comparison, name, percent=percent), "svg")
            for name in names[1:]
        ]
    return filled(
        "comparison.html",
        percent,
        heading=f"{counted(len(names), 'model')} by {comparison.headline}",
        title=f"{', '.join(names)} against {target}",
        comparison=comparison,
        models=comparison.model_sheet(percent),
        chart=chart,
        verdicts=_verdicts(comparison),
        classes=comparison.class_sheet(percent),
        gains=comparison.class_difference_sheet(percent),
        differences=differences,
        listed=comparison.most_different_images(count),
        image_figure="Dice" if "dice" in comparison.class_figure else "IoU",
        images=list(_most_different(comparison, reports, count, photos, percent)),
    )


def _verdicts(comparison: Comparison) -> list[str]:
    """What the intervals of the differences say, in words."""
    (low, high), (first, *others) = comparison.difference_intervals[1:].T, comparison.names
    kinds = {
        f"Ahead of {first}, with an interval above 0": low > 0,
        f"Behind {first}, with an interval below 0": high < 0,
        f"Not told apart from {first} by these images": (low <= 0) & (high >= 0),
    }
    found = [f"{words}: {', '.join(np.array(others)[flags])}." for words, flags in kinds.items() if flags.any()]
    return found + [
        note for note in comparison.remarks if note.startswith(("With fewer than", "There are no intervals"))
    ]


def _most_different(
    comparison: Comparison, reports: Mapping[str, FilesReport], count: int, folder: str | None, percent: bool
) -> Iterator[_SideBySide]:
    places = comparison.most_different(count)
    names = [str(comparison.image_names[place]) for place in places]
    # Of a name that repeats, the nth here is the nth in each report. One that a report lacks has no boxes there.
    repeats = [comparison.image_names[:place].count(name) for place, name in zip(places, names, strict=True)]
    rows, photos = [], dict[str, str | None]()
    for report in reports.values():
        found = (np.flatnonzero(report.images["image"] == name)[n:] for name, n in zip(names, repeats, strict=True))
        rows.append({place: int(own[0]) for place, own in zip(places, found, strict=True) if len(own)})
        if wanted := {
            name: rows[-1][p] for p, name in zip(places, names, strict=True) if p in rows[-1] and name not in photos
        }:
            photos.update(zip(wanted, photos_of(report, list(wanted.values()), folder), strict=True))
    for place, name in zip(places, names, strict=True):
        models = [
            (f"{model}: {cell_text(score, percent)}", report, own.get(place))
            for (model, report), own, score in zip(
                reports.items(), rows, comparison.image_scores[:, place], strict=True
            )
        ]
        if of_masks := [(text, each, row or 0) for text, each, row in models if isinstance(each, MaskFilesReport)]:
            yield _masks(name, of_masks, photos[name])
            continue
        panels = [
            (f"{text} (no boxes)", []) if row is None else (text, [image_picture(text, each, row, photos[name]).source])
            for text, each, row in models
        ]
        yield _SideBySide(name, panels, [])


def _masks(name: str, models: list[tuple[str, MaskFilesReport, int]], photo: str | None) -> _SideBySide:
    """Each panel is a picture of its own, so that they wrap on a narrow screen."""
    first, panels, drawn = models[0][1], list[tuple[str, list[str]]](), []
    colours = first.class_colours()
    for caption, report, row in models:
        labels = flat_labels(report, row)
        step = -(-max(labels[1].shape) // _PANEL_SIDE)
        preds, target = (side[::step, ::step].astype(np.int64) for side in labels)
        panels.append((caption, [_png(masks.painted(preds, colours)), _png(masks.errors(preds, target))]))
        drawn.append(preds)
    panels.insert(0, ("target", [_png(masks.painted(target, colours))]))
    if photo:
        with drawing(photo, NO_PICTURES):
            show_image(ax := axes_or_new(None, 5, 5), photo)
            panels.insert(0, ("image", [picture("", ax, "jpeg", padding=0).source]))
    listed = masks.largest_classes([target, *drawn])
    names = [first.class_names[index] if index >= 0 else "no class" for index in listed]
    return _SideBySide(name, panels, list(zip(names, map(to_hex, masks.painted(listed, colours)), strict=True)))


def _png(colours: Floats) -> str:
    """A small mask is enlarged here, or the browser would blur it."""
    image, data = Image.fromarray((255 * colours + 0.5).astype(np.uint8)), io.BytesIO()
    times = max(1, _PANEL_SIDE // max(image.size))
    image.resize((times * image.width, times * image.height), Image.Resampling.NEAREST).save(data, "png")
    return data_url(data.getvalue(), "png")
