"""From two sides' paths to one data set of boxes, with shared images, classes and units."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...core.atomic import PathLike
from ...core.backends import BackendName
from ..classes import Classes
from ..folders import PHOTO_EXTENSIONS, Name, find_files
from ..options import TEXT_LAYOUTS, option
from ..photos import photo_size
from .annotations import Annotations, Image, outline_cause
from .class_join import join_classes
from .image_join import find_by_name, join_images
from .join_checks import Sample, check_class_ids, check_image_key, check_shared_names
from .layouts import TextRules
from .metrics import Sides
from .reading import own_classes, read_annotations, read_sizes
from .rows import Rows, moved, relabelled
from .shape_checks import check_box_formats, check_target_format
from .ultralytics import RUN_JSON, Split, is_data_set, read_split, run_numbering, run_output
from .units import in_pixels
from .workspaces import for_samples

_SHAPES = {"segm": "the masks", "obb": "the rotated boxes"}


@dataclass(frozen=True)
class FileOptions:
    """The options of `score_boxes` that are about reading."""

    classes: Classes | None = None
    pred_classes: Classes | None = None
    pred_class_offset: int | None = None
    target_format: str | None = None
    pred_format: str | None = None
    split: str | None = None
    image_key: str | None = None
    iou_type: str | None = None
    images: PathLike | None = None
    image_sizes: PathLike | None = None
    backend: BackendName = "auto"


class Target(NamedTuple):
    """It is never changed, so it can serve several sets of predictions."""

    annotations: Annotations
    classes: Classes | None
    split: Split | None


class DataSet(NamedTuple):
    preds: Rows
    target: Rows
    class_names: list[str]
    images: list[Image]
    normalized: bool  # no size is known, so boxes are shares of the image
    how: dict[str, str]  # each side's format, and the keys that joined them
    notes: list[str]
    inputs: list[str]
    iou_type: str = "bbox"
    sources: tuple[str, str] = ("preds", "target")

    @property
    def sides(self) -> Sides:
        return Sides(self.preds, self.target, self.class_names, self.images, self.sources)


def read_target(source: Path | list[str], options: FileOptions, other: Path | None) -> Target:
    split = read_split(source, options.split or "val") if isinstance(source, Path) and is_data_set(source) else None
    if options.split and not split:
        raise ValueError(f"{option('split')} needs a data.yaml as the target.")
    classes = options.classes or own_classes(split or source)
    keypoints = (classes and classes.keypoint_numbers) or (split and (split.classes.keypoint_numbers or 0))
    rules = TextRules(
        "target", options.target_format, set(classes.names if classes else ()), keypoints, options.iou_type
    )
    found = read_annotations(split or source, rules, other)
    if found.format == "results":
        raise ValueError(f"{source} lists no images, so it cannot be the target. Are the two sides swapped?")
    if not found.images:
        raise ValueError(f"{source} lists no images.")
    if classes and not found.names:
        found.names = classes.names_by_id()
    return Target(found, classes, split)


def read_data_set(source: Path | list[str], target: Target, options: FileOptions, other: Path | None) -> DataSet:
    true = target.annotations
    preds, offset = _read_preds(source, target, options, other)
    images = join_images(preds, true, options.image_key)
    sized, notes = _with_sizes(
        images.images, options, preds.normalized or true.normalized or options.iou_type == "segm"
    )
    images = images._replace(images=sized)
    classes = join_classes(preds, true, offset)
    own_positions = np.arange(len(true.images))
    preds, true = in_pixels(preds, images.of_preds, sized, true), in_pixels(true, own_positions, sized, preds)
    sample = Sample.of(for_samples(options.backend), preds, true, images)
    if not options.image_key:
        check_image_key(sample, images)
    check_box_formats(sample)
    check_target_format(true, sized)
    if options.classes and not options.pred_classes and options.pred_class_offset is None:
        check_shared_names(sample, classes)
    check_class_ids(sample, classes, offset, stated=options.pred_class_offset is not None)
    how = {"target_format": true.format, "pred_format": preds.format, "image_key": images.key, "class_key": classes.key}
    shift = f", with {offset:+} on the predicted ids" if offset else ""
    notes = [
        f"Target: {true.source}, read as {true.format}. Predictions: {preds.source}, read as {preds.format}.",
        f"Images are joined by {images.key}, and classes by {classes.key}{shift}.",
        *_shape_notes(options.iou_type, true.outlined),
        *(images.notes + true.notes + preds.notes + classes.notes),
        *(note for listed in (target.classes, options.pred_classes) if listed for note in listed.notes),
        *notes,
    ]
    if preds.class_files:  # DOTA's script takes equal scores in the order of its files
        preds.rows.columns["lines"] = preds.rows.columns["places"]
    guessed, labelled = (
        Rows(side.rows.starts, {key: values for key, values in side.rows.columns.items() if key != "places"})
        for side in (preds, true)
    )
    return DataSet(
        moved(relabelled(guessed, classes.of_preds), images.of_preds, len(sized)),
        moved(relabelled(labelled, classes.of_target), own_positions, len(sized)),
        classes.names,
        sized,
        preds.normalized or true.normalized,
        how,
        notes,
        [path for side in (preds, true) for path in _paths(side) if path],
        options.iou_type or "bbox",
        (preds.source, true.source),
    )


def _shape_notes(iou_type: str | None, outlined: bool) -> list[str]:
    if iou_type in _SHAPES:
        return [f"Overlaps are those of {_SHAPES[iou_type]}."]
    advice = f"For masks, pass {option('iou_type', 'segm')}."
    return [f"Overlaps are those of the upright boxes around the outlines. {advice}"] if outlined else []


def _paths(side: Annotations) -> list[str | None]:
    return [side.source, *side.class_files, *(image.path for image in side.images)]


def _read_preds(
    given: Path | list[str], target: Target, options: FileOptions, other: Path | None
) -> tuple[Annotations, int]:
    """The predictions with the names of their ids, and what to add to those ids."""
    true, offset = target.annotations, options.pred_class_offset
    prefer_json = bool(target.split) and not options.pred_format
    source = run_output(given, prefer_json) if isinstance(given, Path) and given.is_dir() else given
    classes = options.pred_classes or own_classes(source) or own_classes(given)
    names = {*(classes.names if classes else ()), *true.names.values(), *map(str, true.labels)}
    declared = [each.keypoint_numbers for each in (classes, target.classes, true) if each and each.keypoint_numbers]
    is_outlined = target.split and true.format == "polygon" and not options.pred_classes
    keypoints = declared[0] if declared else 0 if is_outlined else None
    names |= set(options.classes.names if options.classes else ())
    rules = TextRules("pred", options.pred_format, names, keypoints, options.iou_type)
    preds = read_annotations(source, rules, other)
    if preds.outlined and not options.iou_type and not options.pred_format:
        raise ValueError(f"{preds.source}: {outline_cause('pred')}.")
    has_ids = any(isinstance(label, int) for label in preds.labels)
    if offset and preds.labels and not has_ids:
        raise ValueError(f"{preds.source} names its classes, so {option('pred_class_offset')} does not apply.")
    if options.pred_classes:
        if preds.labels and not has_ids and preds.format not in TEXT_LAYOUTS:
            raise ValueError(f"{preds.source} names its classes, so {option('pred_classes')} does not apply.")
        if has_ids and not true.names and true.labels and not any(isinstance(label, str) for label in true.labels):
            raise ValueError(f"{option('pred_classes')} joins by name, so pass {option('classes')} for the target too.")
        preds.names = options.pred_classes.names_by_id()
    elif classes and not preds.names:
        preds.names = classes.names_by_id()
    if options.classes and true.format == "coco" and true.names != (shared := options.classes.names_by_id()):
        # The target has names of its own, so these can only be meant for the predictions.
        if preds.names and not set(shared.values()) <= {*true.names.values(), *preds.names.values()}:
            raise ValueError(f"Both sides name their classes, so {option('classes')} does not apply.")
        preds.names = preds.names or shared
    is_run = isinstance(source, Path) and source.name == RUN_JSON and (source != given or target.split)
    if is_run and offset is None and has_ids and preds.format == "results" and (preds.names or target.classes):
        is_coco = bool(target.split and target.split.is_coco and len(preds.names or true.names) == 80)
        numbering, offset = run_numbering(preds, preds.names or true.names, is_coco)
        preds.names = numbering if is_coco else preds.names
    return preds, offset or 0


def _with_sizes(images: Sequence[Image], options: FileOptions, needed: bool) -> tuple[list[Image], list[str]]:
    """Add what `image_sizes` and the photos tell. Photos are opened only if their sizes are `needed`."""
    names, notes, images = [image.name for image in images], list[str](), list(images)
    if options.image_sizes:
        stated, notes = read_sizes(Path(options.image_sizes))
        for position, index in _found_in(options.image_sizes, names, [image.name for image in stated]):
            images[position] = images[position]._replace(size=stated[index].size or images[position].size)
    if options.images and needed:
        files = find_files(options.images, PHOTO_EXTENSIONS).entries
        for position, index in _found_in(options.images, names, [entry.name for entry in files]):
            images[position] = images[position]._replace(photo=files[index].path)
    return [
        each._replace(size=photo_size(each.photo)) if each.photo and not each.size else each for each in images
    ], notes


def _found_in(source: PathLike, names: Sequence[Name], offered: Sequence[Name]) -> list[tuple[int, int]]:
    pairs = [(own, other) for own, other in enumerate(find_by_name(names, offered, source)) if other is not None]
    if not pairs:
        raise ValueError(f"{source} has none of the labelled images, such as {names[0]}.")
    return pairs
