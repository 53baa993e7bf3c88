"""What became of each detection in AP's matching, and the figures that follow with no matching done again."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...kernels.arrays import Floats, HostArray


class ClassOutcomes(NamedTuple):
    """One class, for all sizes. Detections come best score first, and equal scores in order of arrival."""

    images: NDArray[np.int32]  # [D]
    scores: Floats
    right: HostArray  # [D] unsigned, a bit for each IoU threshold: it takes a target that counts
    ignored: HostArray  # likewise: it takes a crowd or a difficult target, and is neither right nor wrong
    capped: NDArray[np.bool_]  # [D]: past the last cap, so no part of AP
    target_images: NDArray[np.int32]  # [G], of the targets that count

    def flags(self, step: int) -> tuple[HostArray, HostArray]:
        """Which detections are right at that IoU threshold, and which are right or wrong."""
        bit = self.right.dtype.type(1 << step)
        return self.right & bit != 0, self.ignored & bit == 0

    def area_under_curve(self, step: int) -> float:
        """Each right detection adds one target's worth of recall, at the best precision from there on."""
        right, judged = self.flags(step)
        places = np.flatnonzero(right if judged.all() else right[judged]) + 1
        precision = np.arange(1, len(places) + 1) / places
        return float(np.maximum.accumulate(precision[::-1]).sum() / len(self.target_images))

    def tally(self) -> Tally:
        right, judged = self.flags(0)
        return Tally(self.scores[right][::-1], self.scores[judged][::-1], len(self.target_images))


class Tally(NamedTuple):
    """Ascending scores, at the lowest IoU threshold and with no cap."""

    right: Floats
    judged: Floats  # right or wrong
    num_targets: int

    @classmethod
    def pooled(cls, tallies: Sequence[Tally]) -> Tally:
        right, judged = (np.concatenate([np.empty(0), *(tally[side] for tally in tallies)]) for side in (0, 1))
        right.sort()
        judged.sort()
        return cls(right, judged, sum(tally.num_targets for tally in tallies))

    def reaching(self, thresholds: Floats) -> tuple[HostArray, HostArray]:
        """How many right predictions reach each threshold, and how many right or wrong ones."""
        right, judged = (len(scores) - scores.searchsorted(thresholds) for scores in (self.right, self.judged))
        return right, judged

    def f1(self, thresholds: Floats) -> Floats:
        if not self.num_targets:
            return np.full(len(thresholds), np.nan)
        right, judged = self.reaching(thresholds)
        return np.asarray(2 * right / (judged + self.num_targets))

    def best(self) -> tuple[float, float, float, float]:
        """The highest score threshold that gives the best F1, then its precision, recall and F1."""
        if not len(self.right):
            nothing = 0.0 if self.num_targets else math.nan
            return math.nan, math.nan, nothing, nothing
        right, judged = self.reaching(self.right)
        f1 = 2 * right / (judged + self.num_targets)
        at = len(f1) - 1 - f1[::-1].argmax()
        return float(self.right[at]), float(right[at] / judged[at]), float(right[at] / self.num_targets), float(f1[at])


def f1_curves(outcomes: Sequence[ClassOutcomes], thresholds: Floats) -> tuple[Floats, Floats]:
    tallies = [each.tally() for each in outcomes]
    by_class = np.array([tally.f1(thresholds) for tally in tallies]).reshape(len(tallies), len(thresholds))
    return by_class, Tally.pooled(tallies).f1(thresholds)
