"""COCO's matching by score and its precision-recall curves, for one class, in numpy.

A setting is an area range and an IoU threshold. Each has a matching of its own, so flags here are [..., A, T].
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .. import numpy_ops as xp
from ..arrays import Floats, HostArray
from ..geometry import coco_box, iou, share_inside
from ..sweep_spec import Curves, Detections, SweepRules, SweepTargets
from .matching import image_pairs
from .overlaps import pick


class _Offers(NamedTuple):
    """Pairs of a detection and a target that it overlaps enough for the lowest threshold."""

    detection: HostArray
    target: HostArray
    overlap: HostArray

    def only(self, rows: HostArray) -> _Offers:
        return _Offers(*(column[rows] for column in self))


def sweep_detections(detections: Detections, targets: SweepTargets, rules: SweepRules) -> Curves:
    ranks = _ranks_in_image(detections.images)
    kept = ranks < rules.caps[-1]
    detections, ranks = Detections(detections.boxes[:, kept], detections.images[kept]), ranks[kept]

    right, excused = _match(_offers(detections, targets, rules.thresholds[0]), ranks, targets, rules)
    areas = (detections.boxes[2] * detections.boxes[3])[:, None, None]
    in_range = (areas >= rules.area_ranges[:, :1]) & (areas <= rules.area_ranges[:, 1:])
    wrong = in_range & ~(right | excused)

    precision = np.zeros((*right.shape[1:], len(rules.recall_points)))
    for area, step in np.ndindex(*right.shape[1:]):
        judged = right[:, area, step], wrong[:, area, step]
        precision[area, step] = _precision_at(rules.recall_points, *judged, targets.counted[area].sum())
    outcomes = np.full(len(kept), -1, np.int8)
    outcomes[kept] = np.where(right[:, 0, 0], 1, np.where(wrong[:, 0, 0], 0, -1))
    return Curves(precision, np.stack([right[ranks < cap].sum(0) for cap in rules.caps], 1), outcomes)


def _ranks_in_image(images: HostArray) -> HostArray:
    by_image = np.argsort(images, kind="stable")
    ranks = np.empty_like(by_image)
    ranks[by_image] = np.arange(len(images)) - np.searchsorted(images[by_image], images[by_image])
    return ranks


def _offers(detections: Detections, targets: SweepTargets, least: float) -> _Offers:
    """The overlap with a crowd is the share of the detection that lies inside it."""
    predicted, true = coco_box(*detections.boxes), coco_box(*targets.boxes)
    found = [_Offers(np.empty(0, int), np.empty(0, int), np.empty(0))]
    for detection, target in image_pairs(xp, detections.images, targets.images):
        pair = pick(predicted, detection), pick(true, target)
        overlap = np.where(targets.crowd[target], share_inside(xp, *pair), iou(xp, *pair))
        found.append(_Offers(detection, target, overlap).only(overlap >= least))
    return _Offers(*map(np.concatenate, zip(*found, strict=True)))


def _match(offers: _Offers, ranks: HostArray, targets: SweepTargets, rules: SweepRules) -> tuple[HostArray, HostArray]:
    """Which detections take a target that counts, and which an ignored one.

    Detections choose in order of score. Images do not interact, so all their best detections have one turn, then all
    their second best. A crowd is never used up.
    """
    settings = len(rules.area_ranges), len(rules.thresholds)
    right, excused = np.zeros((2, len(ranks), *settings), bool)
    taken = np.zeros((len(targets.crowd), *settings), bool)
    offers = offers.only(np.lexsort((offers.target, offers.overlap, offers.detection, ranks[offers.detection])))
    turns = np.split(np.arange(len(offers.detection)), np.flatnonzero(np.diff(ranks[offers.detection])) + 1)
    for detection, target, overlap in (offers.only(turn) for turn in turns if len(turn)):
        available = (overlap[:, None, None] >= rules.thresholds) & ~taken[target]
        counts = targets.counted.T[target, :, None]
        firsts = np.flatnonzero(np.diff(detection, prepend=-1))
        chosen = _favourites(firsts, available, counts)
        right[detection[firsts]] = np.logical_or.reduceat(chosen & counts, firsts)
        excused[detection[firsts]] = np.logical_or.reduceat(chosen & ~counts, firsts)
        taken[target] |= chosen & ~targets.crowd[target, None, None]
    return right, excused


def _favourites(firsts: HostArray, available: HostArray, counts: HostArray) -> HostArray:
    """A detection prefers a target that counts, then the higher overlap, then the later target.

    Its offers start at one of `firsts`, and are sorted by the last two.
    """
    place = np.arange(1, len(available) + 1)[:, None, None]
    merit = available * (place + len(available) * counts)
    best = np.maximum.reduceat(merit, firsts).repeat(np.diff(firsts, append=len(merit)), 0)
    return np.logical_and(available, merit == best)


def _precision_at(recall_points: Floats, right: HostArray, wrong: HostArray, num_targets: int) -> Floats:
    """The best precision at each recall or above, and 0 past the last recall that is reached."""
    found = np.arange(1, right.sum() + 1)
    precision, recall = found / (found + wrong.cumsum()[right]), found / max(1, num_targets)
    best_from_here = np.maximum.accumulate(np.append(precision, 0)[::-1])[::-1]
    return best_from_here[np.searchsorted(recall, recall_points)]
