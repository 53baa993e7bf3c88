"""`score_boxes`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path

import numpy as np

from ...core.atomic import PathLike
from ...core.backends import HOST_BACKENDS, BackendName
from ...core.checks import one_of, whole_number
from ...core.detection import BoxIoUOptions, BoxMAPOptions
from ...core.detection.protocols import PROTOCOLS, ProtocolName
from ...core.messages import counted
from ...core.reports.base import Table
from ...kernels.arrays import HostArray
from ..classes import ClassSource, read_classes
from ..folders import Paths, one_or_many
from ..options import IMAGE_KEYS, IOU_TYPES, TEXT_LAYOUTS, option, options_as_flags
from ..report import Model, extended, for_one_model, naming
from ..workers import alongside
from .data_set import DataSet, FileOptions, Target, read_data_set, read_target
from .metrics import Scoring, load_kernels, score, score_shapes
from .report import BoxFilesReport
from .shape_checks import check_masks_in_boxes
from .ultralytics import run_output
from .workspaces import for_samples, has_numba

# Predictions of this size take about as long to read as Numba takes to load, so the two are done at once. Larger ones
# gain little by that, and would be in memory twice.
_BYTES_TO_READ_ALONGSIDE = range(16 << 20, 128 << 20)
_FILES_TO_READ_ALONGSIDE = range(2000, 12_000)
_SUSPICIOUS_IOU = 0.25


def score_box_models(
    models: Sequence[Model],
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
    max_detections: int | Sequence[int] | None = None,
    protocol: ProtocolName = "coco",
    backend: BackendName = "auto",
) -> list[BoxFilesReport]:
    """A report for each model's predictions. The target is read once."""
    with options_as_flags():
        matching = BoxIoUOptions(
            iou_thresholds=iou_thresholds, score_threshold=score_threshold, class_agnostic=class_agnostic
        )
        ranking = BoxMAPOptions(max_detections=max_detections, protocol=protocol)
        scoring = Scoring(matching, ranking, one_of("backend", backend, HOST_BACKENDS))
    options = FileOptions(
        None if classes is None else read_classes(classes),
        None,  # each model has its own classes, offset and format
        None,
        one_of("target_format", target_format, (None, *TEXT_LAYOUTS)),
        None,
        split,
        one_of("image_key", image_key, (None, *IMAGE_KEYS)),
        one_of("iou_type", iou_type, (None, *IOU_TYPES)),
        images,
        image_sizes,
        backend,
    )
    sources, true = [one_or_many(model.preds, "pred") for model in models], one_or_many(target, "target")
    shared = {"pred_classes": pred_classes, "pred_class_offset": pred_class_offset, "pred_format": pred_format}
    each_options = [_with_own(options, **{**shared, **model.options}) for model in models]
    true_path = true if isinstance(true, Path) else None

    @cache
    def labelled() -> Target:
        paths = [source for source in sources if isinstance(source, Path)]
        inside = (path for path in paths if true_path and path.resolve().is_relative_to(true_path.resolve()))
        return read_target(true, options, next(inside, paths[0] if paths else None))

    def read(position: int) -> tuple[DataSet, int]:
        data = read_data_set(sources[position], labelled(), each_options[position], true_path)
        return data, len(labelled().annotations.images)

    if len(models) > 1:
        labelled()  # here, and not in a fork
    may_fork = backend != "numpy" and iou_type != "segm"  # masks are slow to pickle
    reports, loaded = list[BoxFilesReport](), False
    for position, source in enumerate(sources):
        with naming(position, models):
            loaded = loaded or (may_fork and _is_middling(source))
            if loaded and not has_numba():
                data = alongside(partial(read, position), lambda: load_kernels(scoring))
            else:
                data = read(position)
            if position == len(models) - 1:
                labelled.cache_clear()  # scoring needs the memory
            reports.append(_report(*data, scoring, loaded))
    return reports


score_boxes = for_one_model(
    "score_boxes",
    score_box_models,
    "Score text, COCO JSON, VOC XML, labelme JSON, CSV or DOTA's files, in any mix, as `torch-iou box` does.",
)


def _with_own(
    options: FileOptions, pred_classes: ClassSource | None, pred_class_offset: int | None, pred_format: str | None
) -> FileOptions:
    if pred_class_offset is not None:
        with options_as_flags():
            pred_class_offset = whole_number("pred_class_offset", pred_class_offset, -(2**31), 2**31)
    return replace(
        options,
        pred_classes=None if pred_classes is None else read_classes(pred_classes),
        pred_class_offset=pred_class_offset,
        pred_format=one_of("pred_format", pred_format, (None, *TEXT_LAYOUTS)),
    )


def _is_middling(source: Path | list[str]) -> bool:
    if isinstance(source, list):
        return len(source) in _FILES_TO_READ_ALONGSIDE
    if (source := run_output(source, True)).is_dir():
        with os.scandir(source) as items:
            return sum(1 for _ in islice(items, _FILES_TO_READ_ALONGSIDE.stop)) in _FILES_TO_READ_ALONGSIDE
    return source.is_file() and source.stat().st_size in _BYTES_TO_READ_ALONGSIDE


def _report(data: DataSet, listed: int, scoring: Scoring, loaded: bool) -> BoxFilesReport:
    protocol, sizes_advice = scoring.average_precision.protocol, f"Pass {option('images')} or {option('image_sizes')}."
    if protocol != "coco" and "scores" not in data.preds.columns and data.preds.starts[-1]:
        raise ValueError(f"{option('protocol', protocol)} is a way to measure AP, but the predictions have no scores.")
    if PROTOCOLS[protocol].added_pixel and data.normalized and data.iou_type == "bbox":
        raise ValueError(
            f"{option('protocol', protocol)} adds a pixel to each box, but sizes are unknown. {sizes_advice}"
        )
    if data.iou_type == "bbox":
        scores = score(data.preds, data.target, data.class_names, scoring, not data.normalized, loaded)
    else:
        scores = score_shapes(data.sides, scoring, not data.normalized, loaded)
    if data.iou_type == "segm" and scores.iou.mean_iou < _SUSPICIOUS_IOU:
        check_masks_in_boxes(for_samples(scoring.backend), data.sides)
    curves, remarks = scores.average_precision, [f"Scored {counted(len(data.images), 'image')}.", *data.notes]
    if difficult := int(np.sum(data.target.columns.get("difficult", 0))):
        marked = f"{counted(difficult, 'object')} marked difficult"
        if PROTOCOLS[protocol].voc_matching:
            remarks.append(f"Ignored by AP and the diagnosis, but counted in the other figures: {marked}.")
        else:
            remarks.append(f"Counted like the others: {marked}. The protocols of VOC and DOTA ignore such objects.")
    if curves is None:
        remarks.append("The predictions have no scores, so all of them count, and there is no AP.")
    elif data.normalized:
        remarks.append(f"Image sizes are unknown, so AP by size is undefined. {sizes_advice}")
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
        iou_type=data.iou_type,
        _inputs=data.inputs,
        _data=data,
        _scoring=scoring,
        _loaded=loaded,
        _listed=listed,
        **data.how,
    )
