"""`score_boxes`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ...core.atomic import PathLike
from ...core.backends import HOST_BACKENDS, BackendName
from ...core.checks import one_of, whole_number
from ...core.detection import BoxIoUOptions, BoxMAPOptions
from ...core.messages import counted
from ...core.reports import BoxIoUReport, BoxMAPReport
from ...core.reports.base import Table
from ...kernels.arrays import Floats, HostArray
from ..classes import ClassSource, read_classes
from ..folders import Paths, one_or_many
from ..options import IMAGE_KEYS, IOU_TYPES, TEXT_LAYOUTS, option, options_as_flags
from ..report import FilesReport, extended
from ..workers import alongside
from .annotations import Size
from .data_set import DataSet, FileOptions, read_data_set, read_target
from .metrics import Scoring, load_kernels, score
from .rows import Column, between
from .ultralytics import run_output

# Predictions of this size take about as long to read as Numba takes to load, so the two are done at once. Larger ones
# gain little by that, and would be in memory twice.
_BYTES_TO_READ_ALONGSIDE = range(16 << 20, 128 << 20)
_FILES_TO_READ_ALONGSIDE = range(2000, 12_000)


@dataclass(frozen=True, eq=False, repr=False)
class BoxFilesReport(FilesReport, BoxIoUReport):
    """A `BoxIoUReport`, with each image's own scores, and COCO's AP if the predictions have scores."""

    average_precision: BoxMAPReport | None
    mean_ap: float | None
    stats: Floats | None
    normalized: bool  # whether image sizes were unknown, so that boxes are shares of the image
    target_format: str
    pred_format: str
    image_key: str  # "name" or "id": what joined the two sides
    class_key: str
    _data: DataSet

    def boxes(self, row: int) -> tuple[dict[str, Column], dict[str, Column], Size | None]:
        """The predicted and true xywh boxes of a row of `images`, and its width and height if they are known."""
        row = range(len(self._data.images))[row]
        preds, target = (
            {key: values.view(bool) if key in ("iscrowd", "difficult") else values for key, values in columns.items()}
            for columns in (between(side, row, row + 1).columns for side in (self._data.preds, self._data.target))
        )
        return preds, target, self._data.images[row].size

    def photo(self, row: int) -> str | None:
        """The path of that image's photo, if it was found."""
        return self._data.images[row].photo

    def to_dict(self, prefix: str = "") -> dict[str, float]:
        return super().to_dict(prefix) | (self.average_precision.to_dict(prefix) if self.average_precision else {})

    def tables(self) -> list[Table]:
        return super().tables() + (self.average_precision.tables() if self.average_precision else [])

    def notes(self) -> list[str]:
        return [*self.remarks, *super().notes()]


def score_boxes(
    preds: Paths,
    target: Paths,
    *,
    classes: ClassSource | None = None,
    pred_classes: ClassSource | None = None,
    pred_class_offset: int | None = None,
    target_format: str | None = None,
    pred_format: str | None = None,
    split: str | None = None,
    image_key: str | None = None,
    iou_type: str | None = None,
    images: PathLike | None = None,
    image_sizes: PathLike | None = None,
    score_threshold: float = 0.25,
    iou_thresholds: Sequence[float] = (0.5, 0.75),
    class_agnostic: bool = False,
    max_detections: Sequence[int] = (1, 10, 100),
    backend: BackendName = "auto",
) -> BoxFilesReport:
    """Score label text, COCO JSON, VOC XML, labelme JSON or CSV, in any mix. The options are `torch-iou box`'s."""
    with options_as_flags():
        matching = BoxIoUOptions(
            iou_thresholds=iou_thresholds, score_threshold=score_threshold, class_agnostic=class_agnostic
        )
        scoring = Scoring(
            matching, BoxMAPOptions(max_detections=max_detections), one_of("backend", backend, HOST_BACKENDS)
        )
        if pred_class_offset is not None:
            pred_class_offset = whole_number("pred_class_offset", pred_class_offset, -(2**31), 2**31)
    options = FileOptions(
        None if classes is None else read_classes(classes),
        None if pred_classes is None else read_classes(pred_classes),
        pred_class_offset,
        one_of("target_format", target_format, (None, *TEXT_LAYOUTS)),
        one_of("pred_format", pred_format, (None, *TEXT_LAYOUTS)),
        split,
        one_of("image_key", image_key, (None, *IMAGE_KEYS)),
        one_of("iou_type", iou_type, (None, *IOU_TYPES)),
        images,
        image_sizes,
    )
    guessed, true = one_or_many(preds, "pred"), one_or_many(target, "target")

    def read() -> DataSet:
        labelled = read_target(true, options, guessed if isinstance(guessed, Path) else None)
        return read_data_set(guessed, labelled, options, true if isinstance(true, Path) else None)

    loaded = backend != "numpy" and _is_middling(guessed)
    data = alongside(read, lambda: load_kernels(scoring)) if loaded else read()
    return _report(data, scoring, loaded)


def _is_middling(source: Path | list[str]) -> bool:
    if isinstance(source, list):
        return len(source) in _FILES_TO_READ_ALONGSIDE
    if (source := run_output(source, True)).is_dir():
        with os.scandir(source) as items:
            return sum(1 for _ in islice(items, _FILES_TO_READ_ALONGSIDE.stop)) in _FILES_TO_READ_ALONGSIDE
    return source.is_file() and source.stat().st_size in _BYTES_TO_READ_ALONGSIDE


def _report(data: DataSet, scoring: Scoring, loaded: bool) -> BoxFilesReport:
    scores = score(data.preds, data.target, data.class_names, scoring, not data.normalized, loaded)
    curves, remarks = scores.average_precision, [f"Scored {counted(len(data.images), 'image')}.", *data.notes]
    if curves is None:
        remarks.append("The predictions have no scores, so all of them count, and there is no AP.")
    elif data.normalized:
        advice = f"Pass {option('images')} or {option('image_sizes')}."
        remarks.append(f"Image sizes are unknown, so AP by size is undefined. {advice}")
    by_image: dict[str, HostArray | list[str]] = {
        "image": [str(image.name) for image in data.images],
        "mean_iou": scores.image_iou,
        "num_targets": scores.image_targets,
        "num_preds": scores.image_preds,
    }
    return extended(
        BoxFilesReport,
        scores.iou,
        images=Table.from_columns(by_image),
        remarks=tuple(remarks),
        average_precision=curves,
        mean_ap=curves.mean_ap if curves else None,
        stats=curves.stats if curves else None,
        normalized=data.normalized,
        _inputs=data.inputs,
        _data=data,
        **data.how,
    )
