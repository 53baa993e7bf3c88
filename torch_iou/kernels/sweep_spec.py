"""The arguments and results of `sweep_detections`, `box_pairs` and `take_in_turn`. They are on the host."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arrays import Floats, HostArray, Integers


class Pairs(NamedTuple):
    """Predictions and targets of one image that overlap, by prediction and then by target.

    The overlap is the IoU, or with a crowd the share of the prediction that lies inside it.
    """

    preds: Integers  # [P]
    targets: Integers
    overlaps: Floats

    def only(self, rows: HostArray) -> Pairs:
        return Pairs(self.preds[rows], self.targets[rows], self.overlaps[rows])


NO_PAIRS = Pairs(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))


class Turns(NamedTuple):
    """The order in which predictions choose. A turn is a run of one prediction's pairs."""

    starts: Integers  # [turns]
    stops: Integers
    merits: Integers  # [P]: of equal overlaps in a turn, the highest merit wins


class PlacedBoxes(NamedTuple):
    boxes: Floats  # [4, N]: x, y, width, height
    images: NDArray[np.int32]  # [N] ascending


class BoxSides(NamedTuple):
    """Upright boxes, whose overlaps the sweep works out as it goes."""

    preds: Floats  # [4, D]: x, y, width, height
    targets: Floats  # [4, G]
    crowd: NDArray[np.bool_]  # [G]


class Detections(NamedTuple):
    """The predictions of a few classes, class by class, and best score first."""

    areas: Floats  # [D]
    images: NDArray[np.int32]  # [D]
    starts: Integers  # [C + 1]


class SweepTargets(NamedTuple):
    """The targets of those classes, class by class, and by image. A pair of two classes is passed over."""

    reusable: NDArray[np.bool_]  # [G]: any number of detections may take it
    counted: NDArray[np.bool_]  # [A, G]: the others are ignored in that area range
    images: NDArray[np.int32]  # [G]
    starts: Integers  # [C + 1]


class SweepRules(NamedTuple):
    thresholds: Floats  # [T] ascending
    area_ranges: Floats  # [A, 2], both ends included. The first holds every area
    caps: Integers  # [K] ascending: detections kept for each image
    recall_points: Floats  # [R]
    best_only: bool  # a detection tries only the target that it overlaps most, the earlier one on a tie
    past_cap: bool  # detections past the last cap need their `Curves.right` and `ignored` too
    num_images: int


class Curves(NamedTuple):
    """Entries of an area range with no target are 0."""

    precision: Floats  # [C, A, T, R]: the best precision at each recall or above, under the last cap
    found: Integers  # [C, A, K, T]: true positives
    # In the first range, a bit for each threshold:
    right: NDArray[np.uint64]  # [D]: it takes a target that counts
    ignored: NDArray[np.uint64]  # [D]: it takes one that does not
    ranks: NDArray[np.int32]  # [D]: how many detections of its class and image come before it


class Ranking(NamedTuple):
    """One class's detections, best score first, for `resampled_ap`."""

    images: NDArray[np.int32]  # [D]
    copies: NDArray[np.int32]  # [D]: -1 counts once for each draw of its image; k counts once if there are over k
    right: NDArray[np.uint64]  # [D], as in `Curves`
    ignored: NDArray[np.uint64]
    target_images: NDArray[np.int32]  # [G]
