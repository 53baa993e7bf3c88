"""COCO's matching by score and its precision-recall curves, for one class, in numpy."""

from __future__ import annotations

import numpy as np

from .. import numpy_ops as xp
from ..geometry import coco_box, iou, share_inside
from ..layout import Array, Curves, Detections, SweepRules, SweepTargets
from .matching import image_pairs
from .overlaps import pick


def sweep_detections(detections: Detections, targets: SweepTargets, rules: SweepRules) -> Curves:
    images = detections.images
    by_image = np.argsort(images, kind="stable")
    ranks = np.empty_like(by_image)  # each detection's place within its image
    ranks[by_image] = np.arange(len(images)) - np.searchsorted(images[by_image], images[by_image])
    kept = ranks < rules.caps[-1]
    boxes, images, ranks = detections.boxes[:, kept], images[kept], ranks[kept]

    areas = (boxes[2] * boxes[3])[:, None, None]
    outside = (areas < rules.area_ranges[:, :1]) | (areas > rules.area_ranges[:, 1:])  # [D, A, 1]
    right, excused = _match(boxes, images, ranks, targets, rules)  # [D, A, T]
    wrong = ~(right | excused | outside)

    precision = np.zeros((*right.shape[1:], len(rules.recall_points)))
    for area, threshold in np.ndindex(*right.shape[1:]):
        hits = right[:, area, threshold]
        found = np.arange(1, hits.sum() + 1)
        at_hits = found / (found + wrong[:, area, threshold].cumsum()[hits])
        envelope = np.maximum.accumulate(np.append(at_hits, 0)[::-1])[::-1]
        recall = found / max(1, targets.counted[area].sum())
        precision[area, threshold] = envelope[np.searchsorted(recall, rules.recall_points)]
    outcomes = np.full(len(kept), -1, np.int8)
    outcomes[kept] = np.where(right[:, 0, 0], 1, np.where(wrong[:, 0, 0], 0, -1))
    return Curves(precision, np.stack([right[ranks < cap].sum(0) for cap in rules.caps], 1), outcomes)


def _match(boxes: Array, images: Array, ranks: Array, targets: SweepTargets, rules: SweepRules) -> tuple[Array, Array]:
    """Return which detections match a target that counts, and which an ignored one."""
    settings = (len(rules.area_ranges), len(rules.thresholds))
    right, excused = np.zeros((2, len(images), *settings), bool)
    predicted, true = coco_box(*boxes), coco_box(*targets.boxes)
    found: list[list[Array]] = []
    for detection, target in image_pairs(xp, images, targets.images):
        pair = pick(predicted, detection), pick(true, target)
        overlap: Array = np.where(targets.crowd[target], share_inside(xp, *pair), iou(xp, *pair))
        found.append([column[overlap >= rules.thresholds[0]] for column in (detection, target, overlap)])
    if not found:
        return right, excused
    detection, target, overlap = (np.concatenate(column) for column in zip(*found, strict=True))
    # Images do not interact, so all the first detections choose at once, then all the second ones. A detection
    # prefers a target that counts, then the higher overlap, then the later target.
    order = np.lexsort((target, overlap, detection, ranks[detection]))
    taken = np.zeros((len(targets.crowd), *settings), bool)
    for turn in np.split(order, np.flatnonzero(np.diff(ranks[detection[order]])) + 1) if len(order) else ():
        choosers, offers = detection[turn], target[turn]
        available = (overlap[turn, None, None] >= rules.thresholds) & ~taken[offers]
        merit = available * (
            np.arange(1, len(turn) + 1)[:, None, None] + len(turn) * targets.counted.T[offers, :, None]
        )
        first = np.diff(choosers, prepend=-1) != 0
        best = np.maximum.reduceat(merit, np.flatnonzero(first))
        right[choosers[first]] = best > len(turn)
        excused[choosers[first]] = (best > 0) & (best <= len(turn))
        taken[offers] |= available & (merit == best[first.cumsum() - 1]) & ~targets.crowd[offers, None, None]
    return right, excused
