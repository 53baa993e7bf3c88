"""All that AP and the diagnosis read. They know a shape only by its areas and overlaps."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from ...kernels.api import HostKernels
from ...kernels.arrays import Floats, HostArray, Integers, Rows
from ...kernels.sweep_spec import NO_PAIRS, BoxSides, Pairs, PlacedBoxes
from ..limits import MAX_OVERLAPPING_PAIRS
from .protocols import PROTOCOLS
from .shape_overlaps import Overlaps, overlap_ratios
from .units import refuse_added_pixel


class Shapes(Protocol):
    """`preds` and `targets` are rows of the scene. Results refer to positions in them."""

    def target_areas(self) -> Floats: ...

    def for_sweep(self, preds: Integers, targets: Integers) -> tuple[Floats, BoxSides | Pairs]:
        """The predictions' areas, and what the sweep needs for their overlaps with the targets."""

    def pairs(self, kernels: HostKernels, preds: Integers, least: float) -> Pairs:
        """Those of ascending `preds` and the targets of any class that overlap by `least` or more."""


class Scene(NamedTuple):
    preds: Rows[HostArray]  # labels, and scores unless boxes are to match by IoU. Any "turns" order equal scores
    target: Rows[HostArray]  # labels, and any of iscrowd, difficult and area
    shapes: Shapes
    protocol: str
    labels: Integers  # [C] ascending
    class_names: tuple[str, ...]

    def ignored(self) -> HostArray:
        """The targets that need not be found. Each excuses any number of predictions."""
        crowd = crowds(self.target)
        return crowd | _flags(self.target, "difficult") if PROTOCOLS[self.protocol].voc_matching else crowd


def _flags(side: Rows[HostArray], key: str) -> HostArray:
    return side.columns[key] != 0 if key in side.columns else np.zeros(side.starts[-1], bool)


class UprightBoxes:
    """From a column of xywh "boxes" on each side."""

    def __init__(self, preds: Rows[HostArray], target: Rows[HostArray], protocol: str) -> None:
        rules, true = PROTOCOLS[protocol], np.array(target.columns["boxes"].T, np.float64, order="C")
        if rules.added_pixel:
            refuse_added_pixel(target, protocol)
        true[2:] += rules.added_pixel
        self._preds, self._target, self._true, self._added_pixel = preds, target, true, rules.added_pixel
        self._predicted = np.ascontiguousarray(preds.columns["boxes"], np.float64)  # [N, 4]: a box is one fetch
        self._crowd = crowds(target) & (not rules.voc_matching)

    def _boxes(self, preds: Integers) -> Floats:
        boxes = self._predicted.take(preds, 0).T.copy()
        np.maximum(boxes[2:], 0, out=boxes[2:])  # an inverted prediction is flat
        if self._added_pixel:
            boxes[2:] += 1
        return boxes

    def target_areas(self) -> Floats:
        return np.asarray(self._true[2] * self._true[3])

    def for_sweep(self, preds: Integers, targets: Integers) -> tuple[Floats, BoxSides]:
        boxes = self._boxes(preds)
        return boxes[2] * boxes[3], BoxSides(boxes, self._true.take(targets, 1), self._crowd[targets])

    def pairs(self, kernels: HostKernels, preds: Integers, least: float) -> Pairs:
        predicted = PlacedBoxes(self._boxes(preds), images_of(self._preds, preds))
        true = PlacedBoxes(self._true, self._target.images)
        pairs = kernels.box_pairs(predicted, true, self._crowd, least, MAX_OVERLAPPING_PAIRS)
        if len(pairs.preds) > MAX_OVERLAPPING_PAIRS:
            raise ValueError(
                f"More than {MAX_OVERLAPPING_PAIRS:,} pairs of boxes overlap, which is the limit of a diagnosis. "
                "Raise the score threshold."
            )
        return pairs


class KnownOverlaps:
    """Shapes of any kind, whose overlaps are worked out already. A diagnosis needs those across classes too."""

    def __init__(self, pred_areas: Floats, target_areas: Floats, pairs: Pairs) -> None:
        self._pred_areas, self._target_areas, self._pairs = pred_areas, target_areas, pairs
        self._sizes = np.bincount(pairs.preds, minlength=len(pred_areas))
        self._stops = self._sizes.cumsum()

    def _of(self, preds: Integers) -> Pairs:
        sizes = self._sizes.take(preds)
        paired = sizes.nonzero()[0]  # most predictions overlap nothing
        sizes = sizes.take(paired)
        rows = (self._stops.take(preds.take(paired)) - sizes.cumsum()).repeat(sizes)
        rows += np.arange(len(rows))
        return Pairs(paired.repeat(sizes), self._pairs.targets.take(rows), self._pairs.overlaps.take(rows))

    def target_areas(self) -> Floats:
        return self._target_areas

    def for_sweep(self, preds: Integers, targets: Integers) -> tuple[Floats, Pairs]:
        pairs = self._of(preds)
        if not len(targets):
            return self._pred_areas.take(preds), NO_PAIRS
        place_of = np.empty(len(self._target_areas), np.int64)  # the others' entries fail the test below
        place_of[targets] = np.arange(len(targets))
        places = place_of.take(pairs.targets)
        given = targets.take(places, mode="clip") == pairs.targets
        return self._pred_areas.take(preds), Pairs(pairs.preds, places, pairs.overlaps).only(given)

    def pairs(self, kernels: HostKernels, preds: Integers, least: float) -> Pairs:
        pairs = self._of(preds)
        return pairs.only(pairs.overlaps >= least)


def known_overlaps(found: Overlaps, preds: Rows[HostArray], target: Rows[HostArray], protocol: str) -> KnownOverlaps:
    """A prediction's "area" decides its size range, and has no part in its overlaps."""
    ratios = overlap_ratios(found, None if PROTOCOLS[protocol].voc_matching else crowds(target))
    stated = preds.columns.get("area", np.nan)
    areas = np.where(np.isnan(stated), found.pred_areas, stated)
    return KnownOverlaps(areas, found.target_areas, Pairs(found.preds, found.targets, ratios))


def crowds(target: Rows[HostArray]) -> HostArray:
    return _flags(target, "iscrowd")


def images_of(side: Rows[HostArray], rows: Integers) -> HostArray:
    """For ascending rows."""
    return Rows(rows.searchsorted(side.starts), side.columns).images


def best_first(values: HostArray, starts: Integers | None = None) -> tuple[Integers, Floats]:
    """The order of falling values, with equal ones as they came, and the values in it. Groups at `starts` stay apart.

    Sorting integers is several times as quick as an argsort, so each value's lowest bits make way for its position.
    """
    starts = np.array([0, len(values)]) if starts is None else starts
    keys, low = np.subtract(0, values, dtype=np.float64).view(np.int64), (1 << len(values).bit_length()) - 1
    keys ^= (keys >> 63) & (2**63 - 1)  # negative floats count the other way
    keys &= ~low
    keys |= np.arange(len(keys))
    for start, stop in pairwise(starts.tolist()):
        keys[start:stop].sort()
    order = np.bitwise_and(keys, low, out=keys)
    values = values.take(order)
    rises = np.flatnonzero(values[1:] > values[:-1]) + 1
    if (starts[starts.searchsorted(rises)] != rises).any():  # some differ only in those bits
        mending = np.lexsort((-values, Rows(starts, {}).images))
        return order[mending], values[mending]
    return order, values
