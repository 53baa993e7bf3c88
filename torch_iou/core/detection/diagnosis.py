"""Matching a scene at one score and one IoU threshold, and saying why each other box is wrong."""

from __future__ import annotations

import numpy as np

from ...kernels.api import HostKernels
from ...kernels.arrays import HostArray, Integers
from ...kernels.sweep_spec import Pairs
from ..checks import real_number
from ..reports.box_diagnosis import (
    BACKGROUND,
    BOTH,
    CLASS,
    DUPLICATE,
    IGNORED,
    LOCATION,
    MISSED,
    RIGHT,
    BoxDiagnosis,
    Verdicts,
)
from .protocols import PROTOCOLS
from .scenes import Scene, best_first, images_of

NEAR = 0.1  # TIDE's: a prediction that overlaps every target less than this lies on the background


def diagnose(
    kernels: HostKernels, scene: Scene, score_threshold: float, iou_threshold: float, class_agnostic: bool = False
) -> BoxDiagnosis:
    """Predictions choose in order of score. If they have none, the highest IoU goes first, as in `BoxIoU`."""
    score_threshold = real_number("score_threshold", score_threshold)
    if not 0 < (iou_threshold := real_number("iou_threshold", iou_threshold)) <= 1:
        raise ValueError(f"iou_threshold must be above 0 and at most 1, not {iou_threshold!r}.")
    rules, ignored, scores = PROTOCOLS[scene.protocol], scene.ignored(), scene.preds.columns.get("scores")
    least = float(rules.least_overlaps([iou_threshold])[0])
    kept = np.arange(scene.preds.starts[-1]) if scores is None else _reaching(scores, score_threshold)
    scores = None if scores is None else scores.take(kept)
    pred_classes = _classes(scene, scene.preds.columns["labels"].take(kept))
    target_classes = _classes(scene, scene.target.columns["labels"])

    pairs = scene.shapes.pairs(kernels, kept, min(NEAR, least))
    pairs = _in_turns(pairs, scores, pred_classes, target_classes, earlier_wins=rules.voc_matching)
    alike = (pred_classes[pairs.preds] == target_classes[pairs.targets]) | class_agnostic
    enough, counts = pairs.overlaps >= least, ~ignored[pairs.targets]

    def match(rows: Integers) -> Integers:
        """The pairs that are made by going down `rows`."""
        choices = np.full(len(kept), -1)
        kernels.take_in_turn(pairs.preds[rows], pairs.targets[rows], ignored, choices)
        return np.asarray(rows[choices[choices >= 0]])

    if rules.voc_matching:
        made = match(np.sort(_firsts(np.flatnonzero(alike & enough), pairs.preds, len(kept))))
    else:  # a prediction falls back on an ignored target
        made = match(np.concatenate([np.flatnonzero(alike & enough & flags) for flags in (counts, ~counts)]))

    pred_outcomes, pred_pairs = np.full(len(kept), BACKGROUND, np.int8), np.full(len(kept), -1)
    pred_outcomes[pairs.preds[made]], pred_pairs[pairs.preds[made]] = np.where(counts[made], RIGHT, IGNORED), made
    open_pairs = counts & (pred_pairs[pairs.preds] < 0)
    own, other = (_firsts(np.flatnonzero(open_pairs & flags), pairs.preds, len(kept)) for flags in (alike, ~alike))
    for error, rows in (  # the last that fits is the one that TIDE finds first
        (BOTH, other[pairs.overlaps[other] > NEAR]),
        (DUPLICATE, own[enough[own]]),
        (CLASS, other[enough[other]]),
        (LOCATION, own[~enough[own]]),
    ):
        pred_outcomes[pairs.preds[rows]], pred_pairs[pairs.preds[rows]] = error, rows

    target_outcomes, target_pairs = np.where(ignored, IGNORED, MISSED).astype(np.int8), np.full(len(ignored), -1)
    aimed = np.sort(pred_pairs[(pred_outcomes == CLASS) | (pred_outcomes == LOCATION)])
    for rows in (_firsts(aimed, pairs.targets, len(ignored)), made[counts[made]]):
        target_outcomes[pairs.targets[rows]], target_pairs[pairs.targets[rows]] = pred_outcomes[pairs.preds[rows]], rows

    judged, background = pred_outcomes != IGNORED, len(scene.labels)
    across = match(np.flatnonzero(enough & counts & judged[pairs.preds]))
    true, unmatched = np.full(len(kept), background), ~ignored
    true[pairs.preds[across]], unmatched[pairs.targets[across]] = target_classes[pairs.targets[across]], False
    cells = (true * (background + 1) + pred_classes)[judged], target_classes[unmatched] * (background + 1) + background

    def verdicts(side: int, rows: Integers, classes: Integers, chosen: Integers, outcomes: HostArray) -> Verdicts:
        boxes = (scene.preds, scene.target)[side]
        images, shown = images_of(boxes, rows), np.full(len(rows), np.nan) if side or scores is None else scores
        partners, overlaps = np.append(pairs[1 - side], -1)[chosen], np.append(pairs.overlaps, np.nan)[chosen]
        return Verdicts(images, rows - boxes.starts.take(images), classes, shown, partners, overlaps, outcomes)

    return BoxDiagnosis(
        score_threshold,
        iou_threshold,
        scene.labels,
        scene.class_names,
        np.arange(len(scene.target.sizes)),
        verdicts(0, kept, pred_classes, pred_pairs, pred_outcomes),
        verdicts(1, np.arange(len(ignored)), target_classes, target_pairs, target_outcomes),
        np.concatenate(cells),
    )


def _reaching(scores: HostArray, threshold: float) -> Integers:
    """Records are float64, in which a float32 score of 0.7 falls just short of 0.7."""
    with np.errstate(over="ignore"):
        return np.flatnonzero((scores >= threshold) | (scores == float(np.float32(threshold))))


def _classes(scene: Scene, labels: HostArray) -> Integers:
    whole = labels.astype(np.int64)
    return whole if not len(whole) or scene.labels[-1] < len(scene.labels) else scene.labels.searchsorted(whole)


def _in_turns(
    pairs: Pairs, scores: HostArray | None, pred_classes: Integers, target_classes: Integers, earlier_wins: bool
) -> Pairs:
    """The best score first, then the highest overlap, the prediction's own class, and the protocol's rule for ties."""
    unlike = pred_classes[pairs.preds] != target_classes[pairs.targets]
    if scores is None:
        return pairs.only(np.lexsort((pairs.preds, pairs.targets, unlike, -pairs.overlaps)))
    order = best_first(scores[pairs.preds])[0]
    # A prediction's pairs are still together. Most have one, so only the others are sorted.
    shared = np.flatnonzero(np.bincount(pairs.preds)[pairs.preds[order]] > 1)
    rows = order[shared]
    turns = np.diff(pairs.preds[rows], prepend=-1).astype(bool).cumsum()
    rows_by_tie = np.arange(len(rows))[:: 1 if earlier_wins else -1]
    rows_by_tie = rows_by_tie[np.argsort(unlike[rows[rows_by_tie]], kind="stable")]
    by_overlap = rows_by_tie[best_first(pairs.overlaps[rows[rows_by_tie]])[0]]
    keys = np.sort(turns[by_overlap] << 32 | np.arange(len(rows)))
    order[shared] = rows[by_overlap[keys & (1 << 32) - 1]]
    return pairs.only(order)


def _firsts(rows: Integers, owners: Integers, count: int) -> Integers:
    """The lowest of `rows` that each owner has."""
    firsts = np.full(count, len(owners))
    np.minimum.at(firsts, owners[rows], rows)
    return firsts[firsts < len(owners)]
