"""Matching by score and its precision-recall curves, class by class, in numpy.

A setting is an area range and an IoU threshold. Each has a matching of its own, so flags here are [..., A, T].
"""

from __future__ import annotations

import math
from itertools import pairwise, starmap

import numpy as np

from ..arrays import Floats, HostArray
from ..sweep_spec import BoxSides, Curves, Detections, Pairs, PlacedBoxes, SweepRules, SweepTargets
from .pairs import box_pairs


def sweep_detections(
    detections: Detections, targets: SweepTargets, shapes: BoxSides | Pairs, rules: SweepRules
) -> Curves:
    slices = (starmap(slice, pairwise(side.starts)) for side in (detections, targets))
    classes = [_sweep_class(detections, targets, shapes, rules, *rows) for rows in zip(*slices, strict=True)]
    precision, found, *by_detection = zip(*classes, strict=True)
    return Curves(np.stack(precision), np.stack(found), *map(np.concatenate, by_detection))


def _sweep_class(
    detections: Detections, targets: SweepTargets, shapes: BoxSides | Pairs, rules: SweepRules, own: slice, true: slice
) -> Curves:
    """The curves lack their axis of classes."""
    images, ranks = detections.images[own], _ranks_in_image(detections.images[own])
    targets = SweepTargets(targets.reusable[true], targets.counted[:, true], targets.images[true], targets.starts)
    if isinstance(shapes, BoxSides):
        tried = np.flatnonzero(rules.past_cap | (ranks < rules.caps[-1]))
        predicted = PlacedBoxes(shapes.preds[:, own][:, tried], images[tried])
        placed = PlacedBoxes(shapes.targets[:, true], targets.images)
        pairs = box_pairs(predicted, placed, shapes.crowd[true], rules.thresholds[0], math.inf)
        pairs = pairs._replace(preds=tried[pairs.preds])
    else:
        left, right = shapes.preds - own.start, shapes.targets - true.start
        alike = (left >= 0) & (left < len(images)) & (right >= 0) & (right < len(targets.images))
        pairs = Pairs(left, right, shapes.overlaps).only(alike)
    right, excused = _match(_best_of_each(pairs) if rules.best_only else pairs, ranks, targets, rules)
    bits = np.uint64(1) << np.arange(len(rules.thresholds), dtype=np.uint64)
    outcomes = right[:, 0] @ bits, excused[:, 0] @ bits

    areas, kept = detections.areas[own, None, None], ranks[:, None, None] < rules.caps[-1]
    in_range = (areas >= rules.area_ranges[:, :1]) & (areas <= rules.area_ranges[:, 1:])
    right, wrong = kept & right, kept & in_range & ~(right | excused)
    precision = np.zeros((*right.shape[1:], len(rules.recall_points)))
    for area, step in np.ndindex(*right.shape[1:]):
        judged = right[:, area, step], wrong[:, area, step]
        precision[area, step] = _precision_at(rules.recall_points, *judged, targets.counted[area].sum())
    return Curves(precision, np.stack([right[ranks < cap].sum(0) for cap in rules.caps], 1), *outcomes, ranks)


def _ranks_in_image(images: HostArray) -> HostArray:
    by_image = np.argsort(images, kind="stable")
    ranks = np.empty(len(images), np.int32)
    ranks[by_image] = np.arange(len(images)) - np.searchsorted(images[by_image], images[by_image])
    return ranks


def _best_of_each(offers: Pairs) -> Pairs:
    offers = offers.only(np.lexsort((-offers.overlaps, offers.preds)))
    return offers.only(np.diff(offers.preds, prepend=-1) > 0)


def _match(offers: Pairs, ranks: HostArray, targets: SweepTargets, rules: SweepRules) -> tuple[HostArray, HostArray]:
    """Which detections take a target that counts, and which an ignored one.

    Detections choose in order of score. Images do not interact, so all their best detections have one turn, then all
    their second best.
    """
    settings = len(rules.area_ranges), len(rules.thresholds)
    right, excused = np.zeros((2, len(ranks), *settings), bool)
    taken = np.zeros((len(targets.images), *settings), bool)
    offers = offers.only(np.lexsort((offers.targets, offers.overlaps, offers.preds, ranks[offers.preds])))
    turns = np.split(np.arange(len(offers.preds)), np.flatnonzero(np.diff(ranks[offers.preds])) + 1)
    for detection, target, overlap in (offers.only(turn) for turn in turns if len(turn)):
        available = (overlap[:, None, None] >= rules.thresholds) & ~taken[target]
        counts = targets.counted.T[target, :, None]
        firsts = np.flatnonzero(np.diff(detection, prepend=-1))
        chosen = _favourites(firsts, available, counts)
        right[detection[firsts]] = np.logical_or.reduceat(chosen & counts, firsts)
        excused[detection[firsts]] = np.logical_or.reduceat(chosen & ~counts, firsts)
        taken[target] |= chosen & ~targets.reusable[target, None, None]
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
