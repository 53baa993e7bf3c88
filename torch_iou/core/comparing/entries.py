"""What a comparison needs of each kind of report, for one headline."""

from __future__ import annotations

import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import partial

import numpy as np

from ...kernels.arrays import Floats, HostArray
from ..reports import BoxIoUReport, BoxMAPReport, MultilabelReport, PixelReport, Report, SegmentationReport
from ..reports.segmentation import BY_CLASS
from . import resampling

_NO_SCORES = re.compile("num_[a-z]+|best_threshold")
_PIXEL_HEADLINE = re.compile("(groups/)?(per_image/)?([^/]+)(?:/(.*))?", re.DOTALL)
_POOLED_BY_CLASS = {
    "mean_dice": "dice",
    "mean_accuracy": "recall",
    "pixel_accuracy": "recall",
    "mean_boundary_iou": "boundary_iou",
}


@dataclass
class Entry:
    """One model. Arrays by image are in its report's order."""

    settings: dict[str, object]  # which all models must share
    targets: dict[str, int]  # how many each class has
    class_figure: str
    class_names: Sequence[str]
    class_scores: Floats
    score: float = np.nan
    summary: dict[str, float] = field(default_factory=dict)
    images: Sequence[str] | Sequence[int] | None = None  # names or indices in the data set
    listed: int | None = None  # the images after these are known from the predictions alone
    image_targets: HostArray | None = None  # [N, ...]: equal for equal targets
    image_areas: Floats | None = None  # [N]: of the targets
    image_scores: Floats | None = None
    resampler: resampling.Resampler | None = None
    lack: str = ""  # why there is no resampler, to follow the model's name


def entries_of(reports: Mapping[str, Report], headline: str | None) -> tuple[str, dict[str, Entry]]:
    """The headline, and each model's entry."""
    if headline is None:
        headline = "mean_ap" if any(map(_curves, reports.values())) else "mean_iou"
    (first, kind), *others = ((name, _kind(report, headline)) for name, report in reports.items())
    for name, other in others:
        if other != kind:
            advice = " To compare them by IoU, choose the headline mean_iou." * all(
                isinstance(report, BoxIoUReport) for report in reports.values()
            )
            raise ValueError(f"{first} is a report of {kind}, but {name} is one of {other}.{advice}")
    return headline, {name: _entry(name, report, headline) for name, report in reports.items()}


def _curves(report: Report) -> BoxMAPReport | None:
    return report if isinstance(report, BoxMAPReport) else getattr(report, "average_precision", None)


def _kind(report: Report, headline: str) -> str:
    if isinstance(report, PixelReport):
        return "multilabel IoU" if isinstance(report, MultilabelReport) else "segmentation"
    curves = _curves(report)
    return "AP" if curves is report or (curves and headline in curves.to_dict()) else "box IoU, with no AP"


def _entry(name: str, report: Report, headline: str) -> Entry:
    figures = report.to_dict(by_class=BY_CLASS) if isinstance(report, PixelReport) else report.to_dict()
    choices = [key for key in figures if not _NO_SCORES.fullmatch(key)]
    if headline not in choices:
        near = get_close_matches(str(headline), choices, 5, 0.5) or choices[:5]
        advice = " Figures by image need per_image=True." * (isinstance(report, PixelReport) and not report.per_image)
        raise ValueError(
            f"{name} has no score {headline!r} for a headline. It has {', '.join(near)}, for example.{advice}"
        )
    curves, origin = _curves(report), report.origin()
    if isinstance(report, PixelReport):
        entry = _of_pixels(report, headline)
    elif curves and _kind(report, headline) == "AP":
        entry = _of_curves(curves, headline)
    else:
        assert isinstance(report, BoxIoUReport)
        entry = _of_matches(report, headline)
    entry.score, entry.summary = figures[headline], (curves.summary() if curves else {}) | report.summary()
    if origin:
        entry.images, entry.listed = origin.images["image"].tolist(), origin.listed
        entry.settings |= origin.settings
        if entry.image_scores is None:
            entry.image_scores = origin.images["mean_iou"]
        if "num_preds" in origin.images.columns:  # as in the worst images, predictions with no target rank as 0
            scores = entry.image_scores
            entry.image_scores = np.where(np.isnan(scores) & (origin.images["num_preds"] > 0), 0, scores)
        if not origin.in_pixels:
            entry.image_areas = None
    return entry


def _counts(names: Sequence[str], counts: HostArray) -> dict[str, int]:
    return {name: count for name, count in zip(names, counts.tolist(), strict=True) if count}


def _of_pixels(report: PixelReport, headline: str) -> Entry:
    parts = _PIXEL_HEADLINE.fullmatch(headline)
    assert parts
    grouped, by_image, figure, one_class = parts.groups()
    kind = "dice" if "dice" in figure else "iou"
    vector = figure if one_class is not None else f"class_{kind}" if by_image else _POOLED_BY_CLASS.get(figure, "iou")
    groups = report.groups if grouped and isinstance(report, SegmentationReport) else None
    scores, names = (groups, groups.names) if groups else (report, report.class_names)
    each = scores.per_image
    settings: dict[str, object] = {"class_names": report.class_names, "exclude": report.excluded}
    settings |= {"groups": (names, groups.classes)} if groups else {}
    settings |= {"boundary": width} if (width := getattr(report, "_band_width", None)) else {}
    settings |= {"empty": each.empty} if each and by_image else {}
    entry = Entry(
        settings,
        _counts(report.class_names, report.support),
        f"{grouped or ''}{by_image or ''}{vector}",
        names,
        getattr(each if by_image else scores, vector),
    )
    if each is None:
        old = "was scored by torch_iou 0.1.0, which kept no counts by image"
        return replace(
            entry, lack=old if report.origin() else "has nothing by image. Pass per_image=True to its metric"
        )
    entry.images = None if each.indices is None else each.indices.tolist()
    entry.image_targets, entry.image_scores = each.support, getattr(each, f"image_{kind}")
    if "boundary" in figure:
        return replace(entry, lack="keeps no counts near boundaries by image")
    if figure == "pixel_accuracy" and isinstance(report, MultilabelReport):
        return replace(entry, lack="keeps no counts by image of the pixels that neither side sets")
    in_means = ~np.isin(np.arange(len(names)), () if grouped else report.excluded)
    if one_class is not None:  # the mean of that class alone
        in_means = np.arange(len(names)) == names.index(one_class)
    rule = resampling.image_means if by_image else resampling.pooled_pixels
    return replace(entry, resampler=partial(rule, each, in_means, None if one_class is not None else figure, vector))


def _of_curves(report: BoxMAPReport, headline: str) -> Entry:
    names, vector = report.class_names, headline if headline in ("ap50", "ap75") else "ap"
    settings = ("protocol", "iou_thresholds", "max_detections")
    entry = Entry(
        {name: getattr(report, name) for name in settings} | {"targets": report._shapes},
        _counts(names, report.num_targets),
        vector,
        names,
        getattr(report, vector),
    )
    if report._image_areas is None:
        return replace(entry, lack="was made by torch_iou 0.1.0, which kept no detections")
    entry.image_areas, entry.image_targets = report._image_areas, np.zeros(len(report._image_areas), np.int64)
    for name, outcomes in zip(names, report.class_outcomes(), strict=True):
        np.add.at(entry.image_targets, outcomes.target_images, 1 + zlib.crc32(ascii(name).encode()))
    if headline not in ("mean_ap", "ap50", "ap75") and not headline.startswith("ap/"):
        return replace(entry, lack=f"cannot resample {headline}, but only mean_ap, ap50, ap75 and a class's AP")
    in_means = np.array([headline == f"ap/{name}" or "/" not in headline for name in names], bool)
    return replace(entry, resampler=partial(resampling.average_precision, report, in_means, vector))


def _of_matches(report: BoxIoUReport, headline: str) -> Entry:
    by_class, origin = report.per_class, report.origin()
    settings = ("iou_thresholds", "score_threshold", "class_agnostic")
    entry = Entry(
        {name: getattr(report, name) for name in settings},
        _counts(report.class_names, by_class.num_targets) if by_class else {},
        "iou" if headline.startswith(("mean_iou", "iou/")) else headline,
        report.class_names,
        np.empty(0),
    )
    entry.targets[""] = report.num_targets
    if by_class:
        entry.class_scores = report._figures(by_class).get(headline, by_class.mean_iou)
    if not origin:
        return replace(entry, lack="has nothing by image. BoxMAP and score_boxes have")
    entry.image_targets = origin.images["num_targets"]
    if headline != "mean_iou":
        return replace(entry, lack=f"cannot resample {headline}, but only mean_iou and AP")
    rule = partial(resampling.pooled_boxes, origin.images["mean_iou"], entry.image_targets, len(report.class_names))
    return replace(entry, resampler=rule)
