"""`score_boxes`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ...core.atomic import PathLike
from ...core.backends import HOST_BACKENDS, BackendName
from ...core.checks import one_of, whole_number
from ...core.detection import BoxIoUOptions, BoxMAPOptions
from ...core.detection.protocols import PROTOCOLS, ProtocolName
from ...core.messages import counted
from ...core.public import public
from ...core.reports import BoxDiagnosis, BoxIoUReport, BoxMAPReport
from ...core.reports.base import Origin, Table
from ...kernels import arrays
from ...kernels.arrays import Floats, HostArray, Integers, starts_of
from ..classes import ClassSource, read_classes
from ..folders import Name, Paths, one_or_many
from ..options import IMAGE_KEYS, IOU_TYPES, TEXT_LAYOUTS, WORST_BY, option, options_as_flags
from ..report import FilesReport, Model, extended, for_one_model, naming
from ..workers import alongside
from .annotations import Image, Size
from .data_set import DataSet, FileOptions, Target, read_data_set, read_target
from .metrics import Scoring, diagnosed, load_kernels, score, score_shapes
from .outlines import shown_columns
from .rows import Column, Rows, between
from .ultralytics import run_output

# Predictions of this size take about as long to read as Numba takes to load, so the two are done at once. Larger ones
# gain little by that, and would be in memory twice.
_BYTES_TO_READ_ALONGSIDE = range(16 << 20, 128 << 20)
_FILES_TO_READ_ALONGSIDE = range(2000, 12_000)


@public()
@dataclass(frozen=True, eq=False, repr=False)
class BoxFilesReport(FilesReport, BoxIoUReport):
    """A `BoxIoUReport`, with each image's own scores, a diagnosis, and AP if the predictions have scores."""

    _inner_types = (DataSet, arrays.Rows, Image, Name, Scoring, BoxIoUOptions, BoxMAPOptions)

    average_precision: BoxMAPReport | None
    mean_ap: float | None
    stats: Floats | None
    normalized: bool  # whether image sizes were unknown, so that boxes are shares of the image
    target_format: str
    pred_format: str
    image_key: str  # "name" or "id": what joined the two sides
    class_key: str
    _data: DataSet
    _scoring: Scoring
    _loaded: bool
    _listed: int | None  # images that the target lists. They come first
    iou_type: str = "bbox"

    @cached_property
    def diagnosis(self) -> BoxDiagnosis:
        """At `score_threshold` and the first of `iou_thresholds`, with images by name."""
        found = diagnosed(self._data.sides, self._scoring, self._loaded)
        return replace(found, _image_names=self.images["image"])

    def worst(self, count: int, by: str = "iou") -> list[int]:
        """Rows of `images`, the worst first: by mean IoU, or by the number of "extra" or of "missed" boxes.

        An image with predictions and no target has no IoU, and ranks as 0.
        """
        if one_of("by", by, WORST_BY) == "iou":
            scores, preds = self.images["mean_iou"], self.images["num_preds"]
            unlabelled = np.isnan(scores) * preds
            order = np.lexsort((-unlabelled, unlabelled > 0, np.nan_to_num(scores)))
            listed = ~np.isnan(scores) | (preds > 0)
        else:
            order, listed = np.argsort(-self.diagnosis.images[by], kind="stable"), self.diagnosis.images[by] > 0
        rows: list[int] = order[listed[order]][:count].tolist()
        return rows

    def worst_images(self, count: int, by: str = "iou") -> Table:
        return Table.from_columns(self.images.columns | self.diagnosis.images.columns).take(self.worst(count, by))

    def boxes(self, row: int) -> tuple[dict[str, Column], dict[str, Column], Size | None]:
        """The predicted and true xywh boxes of a row of `images`, and its width and height if they are known."""
        row = range(len(self._data.images))[row]
        preds, target = (shown_columns(between(side, row, row + 1)) for side in (self._data.preds, self._data.target))
        return preds, target, self._data.images[row].size

    def photo(self, row: int) -> str | None:
        """The path of that image's photo, if it was found."""
        return self._data.images[row].photo

    def to_dict(self, prefix: str = "") -> dict[str, float]:
        return super().to_dict(prefix) | (self.average_precision.to_dict(prefix) if self.average_precision else {})

    def tables(self) -> list[Table]:
        return super().tables() + (self.average_precision.tables() if self.average_precision else [])

    def classes_with_boxes(self) -> Integers:
        curves = self.average_precision
        return np.union1d(super().classes_with_boxes(), curves.classes_with_boxes() if curves else []).astype(np.int64)

    def shown_tables(self) -> list[Table]:
        """AP leads, and the classes share one table."""
        curves, by_iou = self.average_precision, self.class_table()
        if not curves or not by_iou:
            return super().shown_tables()
        of_ap = ["class", "ap", *["ap50"] * (len(curves.iou_thresholds) > 1), "best_f1", "best_score_threshold"]
        columns = {name: values for name, values in curves.class_table().columns.items() if name in of_ap}
        columns |= {name: values for name, values in by_iou.columns.items() if name != "matched_iou"}
        return [curves.tables()[-1], Table.from_columns(columns).take(self.classes_with_boxes()), super().tables()[-1]]

    def notes(self) -> list[str]:
        flag = option("max_detections")
        cap_option = flag if flag.endswith("=") else f"{flag} "
        on_ap = self.average_precision.notes_on_ap(cap_option) if self.average_precision else []
        return [*self.remarks, *on_ap, *super().notes()]

    def origin(self) -> Origin:
        return Origin(self.images, self._listed, not self.normalized, {"iou_type": self.iou_type})

    @staticmethod
    def _upgraded(state: dict[str, Any]) -> dict[str, Any]:
        state, curves = dict(state), state["average_precision"]
        preds, target = (
            Rows(
                starts_of([len(image["boxes"]) for image in side]),
                {key: np.concatenate([image[key] for image in side]) for key in side[0]},
            )
            for side in zip(*state.pop("_scenes"), strict=True)
        )
        sizes = zip(state["images"]["image"], state.pop("_sizes"), strict=True)
        images = [Image(Name((), name), size=size) for name, size in sizes]
        how = dict.fromkeys(("target_format", "pred_format", "image_key", "class_key"), "unknown to torch_iou 0.1.0")
        data = DataSet(preds, target, list(state["class_names"]), images, state["normalized"], how, [], [])
        matching = BoxIoUOptions(**{key: state[key] for key in ("iou_thresholds", "score_threshold", "class_agnostic")})
        scoring = Scoring(matching, BoxMAPOptions(max_detections=curves and curves.max_detections), "auto")
        return state | how | {"_inputs": None, "_data": data, "_scoring": scoring, "_loaded": False, "_listed": None}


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
            if not loaded and (loaded := may_fork and _is_middling(source)):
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
