"""Scoring columns of boxes. Every call from the box readers into the core's scorers and kernels is here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core.backends import BackendName
from ...core.checks import as_list
from ...core.detection import BoxIoUOptions, BoxIoUScorer, BoxMAPOptions, BoxMAPScorer
from ...core.detection.coco_masks import NoSizeError
from ...core.detection.coco_overlaps import coco_overlaps
from ...core.detection.diagnosis import diagnose
from ...core.detection.protocols import PROTOCOLS
from ...core.detection.rotated import record_overlaps
from ...core.detection.scenes import Scene, Shapes, known_overlaps
from ...core.detection.shape_overlaps import Overlaps
from ...core.limits import MAX_BOX_LABEL
from ...core.parts import Snapshot
from ...core.reports import BoxDiagnosis, BoxIoUReport, BoxMAPReport, divide
from ...core.reports.box_iou import BoxFigures
from ...core.workspace import HostWorkspace, array_workspace
from ...kernels import box_spec, numpy_ops
from ...kernels.arrays import Floats, HostArray, Integers, starts_of
from ...kernels.box_spec import Boxes, MatchRules
from ..options import option
from .annotations import Image
from .outlines import image_namer, masks_by_image
from .rows import Column, Rows, grouped, in_blocks
from .workspaces import for_scoring

_BLOCK_ROWS = 1 << 17  # matching copies its rows


class Scoring(NamedTuple):
    """The options of `score_boxes` that are about the figures."""

    matching: BoxIoUOptions
    average_precision: BoxMAPOptions
    backend: BackendName


class Sides(NamedTuple):
    """Two joined sides. Masks need their images' sizes, and names for their errors."""

    preds: Rows
    target: Rows
    class_names: Sequence[str]
    images: Sequence[Image] = ()
    sources: tuple[str, str] = ("preds", "target")


class Scores(NamedTuple):
    iou: BoxIoUReport
    average_precision: BoxMAPReport | None
    image_iou: Floats  # [images]: the mean over its targets
    image_targets: Integers
    image_preds: Integers


def load_kernels(scoring: Scoring) -> None:
    """Score one box with the tuned kernels, so that they are ready."""
    columns: dict[str, Column] = {"boxes": np.ones((1, 4)), "labels": np.zeros(1, np.int32)}
    starts = np.array([0, 1])
    sides = Rows(starts, columns | {"scores": np.full(1, 1e300)}), Rows(starts, columns)
    score(*sides, ["a"], scoring, True, True)
    diagnosed(Sides(*sides, ["a"]), scoring, True)


def score(preds: Rows, target: Rows, names: Sequence[str], scoring: Scoring, in_pixels: bool, loaded: bool) -> Scores:
    """`loaded` says that the tuned kernels cost nothing to start."""
    workspace = for_scoring(scoring.backend, preds, target, loaded)
    options = replace(scoring.matching, class_names=names or None)
    scorer, has_scores = BoxIoUScorer(options), "scores" in preds.columns
    records = {"preds": _records(preds), "target": _records(target)} if has_scores else {}
    counts, by_image = workspace.new_counts(scorer.parts.size), []
    for guessed, true in in_blocks(preds, target, _BLOCK_ROWS):
        if has_scores:  # once, for both matchings
            kept = np.flatnonzero(guessed.columns["scores"] >= options.score_threshold)
            scorer.parts.view(counts, "left_out")[box_spec.LOW_SCORE] += guessed.starts[-1] - len(kept)
            guessed = Rows(
                np.searchsorted(kept, guessed.starts), {k: guessed.columns[k][kept] for k in ("boxes", "labels")}
            )
        scorer.match(workspace, counts, _as_boxes(guessed), _as_boxes(true))
        by_image.append(_by_image(workspace, guessed, true, len(names), options.class_agnostic))
    curves = None
    if has_scores:
        sweeper = BoxMAPScorer(replace(scoring.average_precision, class_names=names or None))
        state = Snapshot(np.empty(0), sweeper.parts.joined([records]))
        sweeper.check(state)
        scene = sweeper.scene(state.rows, sweeper.shapes(workspace, state.rows, False))
        curves = sweeper.summary(workspace, _in_file_order(scene, preds), in_pixels)
    return Scores(scorer.report(workspace, Snapshot(counts)), curves, *map(np.concatenate, zip(*by_image, strict=True)))


def _in_file_order(scene: Scene, preds: Rows) -> Scene:
    """DOTA's script, as VOC's, takes equal scores in the order of a class's file."""
    if "lines" not in preds.columns or not PROTOCOLS[scene.protocol].voc_matching:
        return scene
    return scene._replace(preds=Rows(preds.starts, scene.preds.columns | {"turns": preds.columns["lines"]}))


def score_shapes(data: Sides, scoring: Scoring, in_pixels: bool, loaded: bool) -> Scores:
    """`score`, for masks and rotated boxes. Both matchings use one set of overlaps."""
    preds, target, names = data.preds, data.target, data.class_names or None
    workspace, scorer = (
        for_scoring(scoring.backend, preds, target, loaded),
        BoxIoUScorer(replace(scoring.matching, class_names=names)),
    )
    found, counts = _overlaps(workspace, data, scoring.matching.class_agnostic), workspace.new_counts(scorer.parts.size)
    everything = [np.ones(side.starts[-1], bool) for side in (preds, target)]
    target_iou = scorer.match_overlaps(workspace, counts, (preds, target), found, everything)
    counted, curves, kept = np.flatnonzero(~np.isnan(target_iou)), None, preds.sizes
    sums, totals = (np.bincount(target.images[counted], each, len(kept)) for each in (target_iou[counted], None))
    if "scores" in preds.columns:
        kept = np.diff(starts_of(preds.columns["scores"] >= scoring.matching.score_threshold)[preds.starts])
        sweeper = BoxMAPScorer(replace(scoring.average_precision, class_names=names))
        shapes = known_overlaps(found, preds, target, sweeper.options.protocol)
        scene = _in_file_order(sweeper.scene({"preds": preds, "target": target}, shapes), preds)
        curves = sweeper.summary(workspace, scene, in_pixels)
    return Scores(scorer.report(workspace, Snapshot(counts)), curves, divide(numpy_ops, sums, totals), totals, kept)


def _overlaps(workspace: HostWorkspace, data: Sides, across_classes: bool) -> Overlaps:
    def name(side: str, image: int) -> str:
        return image_namer(data.images, data.sources[side == "target"])(image)

    if "corners" in data.target.columns:
        return record_overlaps(workspace, data.preds, data.target, across_classes, name)
    labels = None if across_classes else (data.preds.columns["labels"], data.target.columns["labels"])
    sizes = np.array([image.size or (0, 0) for image in data.images]).reshape(-1, 2)[:, ::-1]
    sides = masks_by_image(data.preds), masks_by_image(data.target)
    try:
        return coco_overlaps(workspace, *sides, sizes=sizes, labels=labels, name=name)
    except NoSizeError as error:
        raise ValueError(f"{error} Pass {option('images')} or {option('image_sizes')}.") from None


def diagnosed(data: Sides, scoring: Scoring, loaded: bool) -> BoxDiagnosis:
    """At the thresholds of the precision and recall, and by AP's protocol."""
    scorer = BoxMAPScorer(replace(scoring.average_precision, class_names=data.class_names or None))
    rows, workspace = (
        {"preds": data.preds, "target": data.target},
        for_scoring(scoring.backend, data.preds, data.target, loaded),
    )
    if "masks" in data.target.columns or "corners" in data.target.columns:
        shapes: Shapes = known_overlaps(
            _overlaps(workspace, data, True), data.preds, data.target, scorer.options.protocol
        )
    else:
        shapes = scorer.shapes(workspace, rows, True)
    options, scene, kernels = scoring.matching, scorer.scene(rows, shapes), workspace.kernels
    return diagnose(kernels, scene, options.score_threshold, as_list(options.iou_thresholds)[0], options.class_agnostic)


def count_found(preds: Rows, target: Rows, class_agnostic: bool, iou: float = 0.5) -> int:
    """The targets that a prediction of any score matches."""
    (totals,) = _match(array_workspace("numpy"), preds, target, 0, class_agnostic, iou)
    return int(totals[box_spec.threshold_start(0) + box_spec.FOUND_TARGETS])


def overlap(preds: Rows, target: Rows) -> float:
    """The IoU of one box on each side, whatever their classes."""
    return float(_by_image(array_workspace("numpy"), preds, target, 0, True)[0][0])


def _as_boxes(side: Rows) -> Boxes[HostArray]:
    """Without scores, so that every prediction counts. The copies are writable, so one kernel serves all."""
    wanted = [key for key in ("boxes", "labels", "iscrowd") if key in side.columns]
    return Boxes(side.starts, {key: numpy_ops.float_copy(side.columns[key]) for key in wanted}, box_spec.XYWH)


def _match(
    workspace: HostWorkspace, preds: Rows, target: Rows, num_labels: int, class_agnostic: bool, iou: float = 0.5
) -> Integers:
    """A row of counts for each label and one for the rest."""
    counts = workspace.new_counts(box_spec.BOX_ROWS + (num_labels + 1) * box_spec.threshold_start(1))
    rules = MatchRules(np.array([iou]), 0.0, float(MAX_BOX_LABEL), num_labels, class_agnostic)
    workspace.kernels.match_boxes(counts, _as_boxes(preds), _as_boxes(target), rules)
    return counts[box_spec.BOX_ROWS :].reshape(num_labels + 1, -1)


def _by_image(
    workspace: HostWorkspace, preds: Rows, target: Rows, num_classes: int, class_agnostic: bool
) -> tuple[Floats, Integers, Integers]:
    """The kernel counts by label. So each class of an image is matched as an image, and labelled by its image."""
    num_images, sides = len(target.starts) - 1, []
    images = [side.images.astype(np.int64) for side in (preds, target)]
    keys = [
        numbers if class_agnostic else numbers * num_classes + side.columns["labels"]
        for numbers, side in zip(images, (preds, target), strict=True)
    ]
    groups = np.append(np.unique(keys[1]), np.iinfo(np.int64).max)
    for side, numbers, own in zip((preds, target), images, keys, strict=True):
        positions = np.searchsorted(groups, own)
        kept = np.flatnonzero(groups[positions] == own)
        columns = {key: side.columns[key][kept] for key in ("boxes", "iscrowd") if key in side.columns}
        sides.append(grouped(columns | {"labels": numbers[kept]}, positions[kept], len(groups)))
    figures = BoxFigures(numpy_ops, _match(workspace, sides[0], sides[1], num_images, True)[:-1])
    return figures.mean_iou, figures.num_targets, preds.sizes


def _records(side: Rows) -> Rows:
    # In place, so that the old boxes can go. Scores may be a view of the same table.
    side.columns.update({key: np.ascontiguousarray(values) for key, values in side.columns.items()})
    wanted = [key for key in ("boxes", "labels", "scores", "iscrowd", "difficult", "area") if key in side.columns]
    return Rows(side.starts, {key: side.columns[key].astype(np.float64, copy=False) for key in wanted})
