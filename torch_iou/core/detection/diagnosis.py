"""Matching a scene at one score and one IoU threshold, and saying why each other box is wrong."""

from __future__ import annotations

import numpy as np

from ...kernels.api import HostKernels
from ...kernels.arrays import HostArray, Integers
from ...kernels.sweep_spec import Pairs, Turns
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
    alike = pred_classes.take(pairs.preds) == target_classes.take(pairs.targets)
    enough, counts = pairs.overlaps >= least, ~ignored.take(pairs.targets)
    by_pred, turns = _turns(pairs, scores, alike, earlier_wins=rules.voc_matching)
    alike |= class_agnostic

    def choose(turns: Turns, reusable: HostArray, *offers: HostArray) -> Integers:
        """The pairs that predictions take from the first of `offers`, or else from the next."""
        choices = np.full(len(kept), -1)
        for usable in filter(np.any, offers):
            kernels.take_in_turn(pairs, turns, usable, reusable, choices)
        return choices.compress(choices >= 0)

    def best(usable: HostArray) -> Integers:
        return choose(by_pred, np.ones(len(ignored), bool), usable)

    if rules.voc_matching:
        made = choose(turns, ignored, np.bincount(best(alike & enough), minlength=len(alike)) > 0)
    else:
        made = choose(turns, ignored, alike & enough & counts, alike & enough & ~counts)

    pred_outcomes, pred_pairs = np.full(len(kept), BACKGROUND, np.int8), np.full(len(kept), -1)
    pred_outcomes[pairs.preds[made]], pred_pairs[pairs.preds[made]] = np.where(counts[made], RIGHT, IGNORED), made
    open_pairs = counts & (pred_pairs[pairs.preds] < 0)
    own, other = best(open_pairs & alike), best(open_pairs & ~alike)
    for error, rows in (  # the last that fits is the one that TIDE finds first
        (BOTH, other[pairs.overlaps[other] > NEAR]),
        (DUPLICATE, own[enough[own]]),
        (CLASS, other[enough[other]]),
        (LOCATION, own[~enough[own]]),
    ):
        pred_outcomes[pairs.preds[rows]], pred_pairs[pairs.preds[rows]] = error, rows

    target_outcomes, target_pairs = np.where(ignored, IGNORED, MISSED).astype(np.int8), np.full(len(ignored), -1)
    aimed = pred_pairs.compress((pred_outcomes == CLASS) | (pred_outcomes == LOCATION))
    aimed = aimed[best_first(pairs.overlaps[aimed] if scores is None else scores[pairs.preds[aimed]])[0]]
    for rows in (aimed[np.unique(pairs.targets[aimed], return_index=True)[1]], made[counts[made]]):
        target_outcomes[pairs.targets[rows]], target_pairs[pairs.targets[rows]] = pred_outcomes[pairs.preds[rows]], rows

    judged, background = pred_outcomes != IGNORED, len(scene.labels)
    across = choose(turns, ignored, enough & counts & judged.take(pairs.preds))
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


def _turns(pairs: Pairs, scores: HostArray | None, alike: HostArray, earlier_wins: bool) -> tuple[Turns, Turns]:
    """A turn for each prediction as they came, and the turns of the matching.

    Of equal overlaps, a prediction prefers its own class, and then follows the protocol.
    """
    merits = (alike.astype(np.int64) << 40) + (-pairs.targets if earlier_wins else pairs.targets)
    starts = np.flatnonzero(np.diff(pairs.preds, prepend=-1) != 0)
    by_pred = Turns(starts, np.append(starts[1:], len(alike))[: len(starts)], merits)
    if scores is None:
        order = np.lexsort((pairs.preds, pairs.targets, ~alike, -pairs.overlaps))
        return by_pred, Turns(order, order + 1, merits)
    order = best_first(scores.take(pairs.preds.take(starts)))[0]
    return by_pred, Turns(starts.take(order), by_pred.stops.take(order), merits)
