"""The counts of groups of classes, from those of the classes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ...kernels.api import ArrayOps
from ...kernels.arrays import ArrayT, HostArray
from ..reports.pixel_figures import PixelFigures


class GroupRules:
    def __init__(self, members: Mapping[str, Sequence[int]], classes: int) -> None:
        self._indices = [np.array(each) for each in members.values()]
        self.table: HostArray = np.zeros((len(members), classes), bool)
        for row, indices in zip(self.table, self._indices, strict=True):
            row[indices] = True

    def right(self, xp: ArrayOps[ArrayT], matrix: ArrayT) -> ArrayT:
        """[G]: the pixels that lie in a group on both sides."""
        return xp.concatenate([xp.take(xp.take(matrix, each, 0), each, 1).sum().reshape(1) for each in self._indices])

    def figures(self, classes: PixelFigures[ArrayT], right: ArrayT) -> PixelFigures[ArrayT]:
        """From counts of [..., C], and `right` [..., G]."""
        xp, axis = classes.xp, right.ndim - 1
        support, predicted = (
            xp.concatenate([xp.take(counts, each, axis).sum(axis)[None] for each in self._indices]).swapaxes(0, axis)
            for counts in (classes.support, classes.predicted)
        )
        return PixelFigures(xp, right, support, predicted, ~xp.zeros(right.shape[-1:], "bool", right))
