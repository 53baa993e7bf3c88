"""From each class's pixels that are right, that are its own and that are given to it, to figures on any device."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Generic, Literal, TypeAlias

from ...kernels.api import ArrayOps
from ...kernels.arrays import ArrayT
from .base import divide, mean_along, mean_of_defined

Empty: TypeAlias = Literal["skip", "skip_target", "perfect"]


class PixelFigures(Generic[ArrayT]):
    """Each figure is worked out when it is asked for. Classes are on the last axis."""

    def __init__(
        self, xp: ArrayOps[ArrayT], right: ArrayT, support: ArrayT, predicted: ArrayT, in_means: ArrayT
    ) -> None:
        """From each class's pixels that are right, that are its own, and that are given to it."""
        self.xp: ArrayOps[ArrayT] = xp
        self.right: ArrayT = right
        self.support: ArrayT = support
        self.predicted: ArrayT = predicted
        self.in_means: ArrayT = in_means

    @property
    def iou(self) -> ArrayT:
        return divide(self.xp, self.right, self.support + self.predicted - self.right)

    @property
    def dice(self) -> ArrayT:
        return divide(self.xp, 2 * self.right, self.support + self.predicted)

    @property
    def precision(self) -> ArrayT:
        return divide(self.xp, self.right, self.predicted)

    @property
    def recall(self) -> ArrayT:
        return divide(self.xp, self.right, self.support)

    @property
    def mean_iou(self) -> ArrayT:
        return mean_along(self.xp, self.iou, -1, self.in_means)

    @property
    def mean_dice(self) -> ArrayT:
        return mean_along(self.xp, self.dice, -1, self.in_means)

    @property
    def mean_accuracy(self) -> ArrayT:
        return mean_along(self.xp, self.recall, -1, self.in_means)

    @property
    def pixel_accuracy(self) -> ArrayT:
        return divide(self.xp, self.right.sum(-1), self.support.sum(-1))

    @property
    def frequency_weighted_iou(self) -> ArrayT:
        weights = self.support * self.in_means
        return divide(self.xp, self.xp.where(weights > 0, self.iou * weights, 0.0).sum(-1), weights.sum(-1))

    @property
    def micro_iou(self) -> ArrayT:
        right = (self.right * self.in_means).sum(-1)
        return divide(self.xp, right, ((self.support + self.predicted) * self.in_means).sum(-1) - right)


class ImageFigures(Generic[ArrayT]):
    """The same for counts of [N, C]."""

    def __init__(self, counts: PixelFigures[ArrayT], empty: Empty, labelled: ArrayT | None = None) -> None:
        """`labelled` [N, C] goes with "perfect": a class is absent only where it could have been labelled."""
        self.counts: PixelFigures[ArrayT] = counts
        self.empty = empty
        self._labelled: ArrayT | None = labelled

    def _settled(self, values: ArrayT) -> ArrayT:
        """Where an image's target lacks the class."""
        if self.empty == "skip_target":
            return self.counts.xp.where(self.counts.support > 0, values, math.nan)
        if self._labelled is None:
            return values
        return self.counts.xp.where((values == values) | ~self._labelled, values, 1.0)

    @cached_property
    def iou(self) -> ArrayT:
        return self._settled(self.counts.iou)

    @cached_property
    def dice(self) -> ArrayT:
        return self._settled(self.counts.dice)

    def __getattr__(self, name: str) -> ArrayT:
        """The means of `iou` and of `dice`, which are named alike."""
        kind, _, figure = name.rpartition("_")
        if figure not in ("iou", "dice") or kind not in ("class", "image", "mean", "mean_class"):
            raise AttributeError(name)
        xp, in_means = self.counts.xp, self.counts.in_means
        if kind.endswith("class"):
            by_class = mean_along(xp, getattr(self, figure), 0)
            return by_class if kind == "class" else mean_of_defined(xp, by_class, in_means)
        by_image = mean_along(xp, getattr(self, figure), 1, in_means)
        return by_image if kind == "image" else mean_of_defined(xp, by_image)
