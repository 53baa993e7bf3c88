"""`score_boxes`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ...core.arrays import HOST
from ...core.atomic import PathLike
from ...core.backends import HOST_BACKENDS, Backend, BackendName, choose_backend
from ...core.box_iou import BoxIoUScorer
from ...core.box_map import BoxMAPScorer
from ...core.faults import counted
from ...core.options import one_of, whole_number
from ...core.reports import BoxIoUReport, BoxMAPReport
from ...core.reports.base import Floats, Table
from ...kernels.layout import Array
from ..classes import read_classes
from ..folders import PHOTO_EXTENSIONS, find_files
from ..options import TEXT_LAYOUTS
from ..report import ImageScores, fields_of
from .annotations import Annotations, Image, Size
from .joining import JoinedClasses, find_by_name, join_classes, join_images
from .reading import own_class_names, photo_size, read_annotations, read_sizes

Batch: TypeAlias = list[dict[str, Array]]

_IMAGES_TO_REPAY_NUMBA = 1000  # with less work than either, numpy is done before Numba has loaded
_PAIRS_TO_REPAY_NUMBA = 2_000_000
_SHIFT_SAMPLE = 500  # images


@dataclass(frozen=True, eq=False, repr=False)
class BoxFilesReport(ImageScores, BoxIoUReport):
    """A `BoxIoUReport`, with each image's own scores, and COCO's AP if the predictions have scores."""

    average_precision: BoxMAPReport | None
    mean_ap: float | None
    stats: Floats | None
    normalized: bool  # whether image sizes were unknown, so that boxes are shares of the image
    _scenes: Sequence[tuple[dict[str, Array], dict[str, Array]]]
    _sizes: Sequence[Size | None]

    def boxes(self, row: int) -> tuple[dict[str, Array], dict[str, Array], Size | None]:
        """The predicted and true xywh boxes of a row of `images`, and its width and height if they are known."""
        return *self._scenes[row], self._sizes[row]

    def to_dict(self, prefix: str = "") -> dict[str, float]:
        return super().to_dict(prefix) | (self.average_precision.to_dict(prefix) if self.average_precision else {})

    def tables(self) -> list[Table]:
        return super().tables() + (self.average_precision.tables() if self.average_precision else [])

    def notes(self) -> list[str]:
        return [*self.remarks, *super().notes()]


def score_boxes(
    preds: PathLike,
    target: PathLike,
    *,
    classes: PathLike | Sequence[str] | None = None,
    pred_classes: PathLike | Sequence[str] | None = None,
    pred_class_offset: int | None = None,
    target_format: str | None = None,
    pred_format: str | None = None,
    images: PathLike | None = None,
    image_sizes: PathLike | None = None,
    score_threshold: float = 0.25,
    iou_thresholds: Sequence[float] = (0.5, 0.75),
    class_agnostic: bool = False,
    max_detections: Sequence[int] = (1, 10, 100),
    backend: BackendName = "auto",
) -> BoxFilesReport:
    """Score label text, COCO JSON or VOC XML, in any mix. The options are those of `torch-iou box`."""
    options: dict[str, Any] = {"iou_thresholds": iou_thresholds, "score_threshold": score_threshold}
    plain = BoxIoUScorer(box_format="xywh", class_agnostic=class_agnostic, **options)
    offset = (
        None if pred_class_offset is None else whole_number("pred_class_offset", pred_class_offset, -(2**31), 2**31)
    )
    true = read_annotations(
        Path(target), "target", one_of("target_format", target_format, (None, *TEXT_LAYOUTS)), Path(preds)
    )
    predicted = read_annotations(
        Path(preds), "pred", one_of("pred_format", pred_format, (None, *TEXT_LAYOUTS)), Path(target)
    )
    if true.kind == "results":
        raise ValueError(f"{target} lists no images, so it cannot be the target. Are --target and --pred swapped?")
    _name_classes(predicted, true, pred_classes, classes)
    listed, pred_positions, remarks = join_images(predicted, true)
    predicted.image_rows = pred_positions[predicted.image_rows]
    joined = join_classes(predicted, true, offset)
    sizes = (
        _image_sizes(listed, images, image_sizes)
        if predicted.normalized or true.normalized
        else [i.size for i in listed]
    )
    in_pixels = _to_pixels((predicted, true), sizes)

    kernels = _kernels(backend, predicted, true, len(listed))
    targets = _batch(true, len(listed), labels=joined.target, iscrowd=true.crowd, area=true.area)
    guesses = _batch(predicted, len(listed), labels=joined.preds, scores=predicted.scores)
    _check_shift(predicted, joined, targets, kernels)

    names = joined.names or None
    overall = _score(
        BoxIoUScorer(box_format="xywh", class_names=names, class_agnostic=class_agnostic, **options),
        kernels,
        guesses,
        targets,
    )
    curves = None
    if predicted.scores is not None:
        scorer = BoxMAPScorer(box_format="xywh", class_names=names, max_detections=max_detections)
        curves = scorer.report(scorer.record(HOST, guesses, targets), kernels, sizes_known=in_pixels)
    remarks = [f"Scored {counted(len(listed), 'image')}.", *remarks, *true.remarks, *predicted.remarks, *joined.remarks]
    if curves is None:
        remarks.append("The predictions have no scores, so all of them count, and there is no AP.")
    elif not in_pixels:
        remarks.append("Image sizes are unknown, so AP by size is undefined. Pass --images or --image-sizes.")
    scenes = list(zip(guesses, targets, strict=True))
    rows = [
        (str(image.name), *plain.brief(_counts(plain, kernels, [p], [t])))
        for image, (p, t) in zip(listed, scenes, strict=True)
    ]
    return BoxFilesReport(
        **fields_of(overall),
        images=Table(("image", "mean_iou", "num_targets", "num_preds"), rows),
        remarks=tuple(remarks),
        average_precision=curves,
        mean_ap=curves.mean_ap if curves else None,
        stats=curves.stats if curves else None,
        normalized=not in_pixels,
        _scenes=scenes,
        _sizes=sizes,
    )


def _kernels(name: str, preds: Annotations, target: Annotations, num_images: int) -> Backend:
    pairs = np.dot(*(np.bincount(side.image_rows, minlength=num_images) + 1 for side in (preds, target)))
    is_small = num_images < _IMAGES_TO_REPAY_NUMBA and pairs < _PAIRS_TO_REPAY_NUMBA
    return choose_backend("numpy" if one_of("backend", name, HOST_BACKENDS) == "auto" and is_small else name, "cpu")


def _name_classes(preds: Annotations, target: Annotations, pred_classes: Any, classes: Any) -> None:
    """`classes` names the ids of the target. Beside COCO's own names, it can only be meant for text predictions."""
    shared = read_classes(classes).names_by_id() if classes else {}
    if pred_classes:
        preds.names = read_classes(pred_classes).names_by_id()
    elif preds.kind == "text":
        preds.names = own_class_names(preds.source) or (shared if target.names else {})
    target.names = target.names or shared or own_class_names(target.source)


def _image_sizes(listed: Sequence[Image], photos: PathLike | None, table: PathLike | None) -> list[Size | None]:
    sizes, names = [image.size for image in listed], [image.name for image in listed]
    if table:
        stated = read_sizes(Path(table))
        found = find_by_name(names, [image.name for image in stated], table)
        sizes = [
            size if index is None else stated[index].size or size for size, index in zip(sizes, found, strict=True)
        ]
    if photos:
        files = find_files(Path(photos), PHOTO_EXTENSIONS)
        found = find_by_name(names, [entry.name for entry in files], photos)
        sizes = [
            size if size or index is None else photo_size(files[index].path)
            for size, index in zip(sizes, found, strict=True)
        ]
    if (table or photos) and not any(sizes):
        raise ValueError(f"{table or photos} has none of the labelled images, such as {names[0]}.")
    return sizes


def _to_pixels(sides: Sequence[Annotations], sizes: Sequence[Size | None]) -> bool:
    """Scale normalised boxes. Return False if both sides are normalised and no size is known."""
    if (
        not any(sizes)
        and all(side.normalized or not side.labels for side in sides)
        and any(side.normalized for side in sides)
    ):
        return False
    scales = np.array([size or (np.nan, np.nan) for size in sizes]).reshape(-1, 2)
    for side in sides:
        if side.normalized:
            unknown = np.isnan(scales[side.image_rows, 0])
            side.refuse(
                unknown, "the box is normalised, and its image's size is unknown. Pass --images or --image-sizes"
            )
            side.boxes = side.boxes * np.tile(scales[side.image_rows], 2)
    return True


def _batch(side: Annotations, num_images: int, **fields: Array | None) -> Batch:
    """A dict for each image, as the metrics take them."""
    order = np.argsort(side.image_rows, kind="stable")
    edges = np.searchsorted(side.image_rows[order], np.arange(num_images + 1)).tolist()
    columns = {key: values[order] for key, values in {"boxes": side.boxes, **fields}.items() if values is not None}
    return [{key: values[start:stop] for key, values in columns.items()} for start, stop in pairwise(edges)]


def _counts(scorer: BoxIoUScorer, kernels: Backend, preds: Batch, target: Batch) -> Array:
    counts = np.zeros(scorer.size, np.int64)
    scorer.add(counts, kernels, HOST, preds, target)
    return counts


def _score(scorer: BoxIoUScorer, kernels: Backend, preds: Batch, target: Batch) -> BoxIoUReport:
    return scorer.report(_counts(scorer, kernels, preds, target))


def _check_shift(preds: Annotations, joined: JoinedClasses, targets: Batch, kernels: Backend) -> None:
    """Refuse nameless ids that find far more of the targets once they are moved by one."""
    if not joined.shifted:
        return
    scorer, sample = (
        BoxIoUScorer(box_format="xywh", iou_thresholds=0.5),
        slice(None, None, -(-len(targets) // _SHIFT_SAMPLE)),
    )
    found = {}
    for offset, labels in ({0: joined.preds} | joined.shifted).items():
        report = _score(scorer, kernels, _batch(preds, len(targets), labels=labels)[sample], targets[sample])
        found[offset] = round(np.nan_to_num(report.recall[0]) * report.num_targets)
    best = max(found, key=found.__getitem__)
    if found[best] > max(2, 2 * found[0]):
        raise ValueError(
            f"The class ids of {preds.source} look shifted by one: they find {found[0]:,} targets as they are, and "
            f"{found[best]:,} with --pred-class-offset {best}. Pass that, or --pred-class-offset 0 to keep them."
        )
