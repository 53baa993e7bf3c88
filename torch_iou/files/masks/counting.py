"""Counting pairs of mask files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...core.arrays import HOST
from ...core.backends import choose_backend
from ...core.faults import counted
from ...core.segmentation import SegmentationScorer
from ...kernels.layout import Array, add_counts
from .decoding import Mask, own_pixel_limit, read_mask
from .settling import Settled
from .sources import Pair, Skipped


class Tally(NamedTuple):
    counts: Array
    scored: list[tuple[Pair, float, float]]  # with its own mIoU and pixel accuracy
    skipped: list[Skipped]


class _Side(NamedTuple):
    path: Path
    mask: Mask
    stored: Array


@dataclass(frozen=True)
class PairCounter:
    scorer: SegmentationScorer
    preds: Settled
    target: Settled
    backend: str
    skip_bad: bool

    def count(self, pairs: Sequence[Pair]) -> Tally:
        tally = Tally(np.zeros(self.scorer.size, np.int64), [], [])
        for pair in pairs:
            try:
                counts = self._count_one(pair)
            except (ValueError, OSError) as error:
                if not self.skip_bad:
                    raise ValueError(f"{error} To score the other files, pass --skip-bad.") from None
                tally.skipped.append(Skipped(pair.name, str(error)))
            else:
                add_counts(tally.counts, counts)
                own = self.scorer.report(counts)
                tally.scored.append((pair, own.mean_iou, own.pixel_accuracy))
        return tally

    def labels(self, pair: Pair) -> tuple[Array, Array]:
        """The classes of a pair's predicted and true pixels, with -1 for none."""
        with own_pixel_limit():
            preds, target = self._read(pair)
        return self.scorer.classes_of(preds.stored, target.stored)

    def _read(self, pair: Pair) -> tuple[_Side, _Side]:
        sides = []
        for path, settled in ((pair.pred, self.preds), (pair.target, self.target)):
            mask = read_mask(path)
            try:
                sides.append(_Side(path, mask, settled.encoding.stored(mask)))
            except ValueError as error:
                raise ValueError(f"{path} cannot be scored: {error}.") from None
        return sides[0], sides[1]

    def _count_one(self, pair: Pair) -> Array:
        preds, target = self._read(pair)
        if (
            preds.stored.ndim == target.stored.ndim
            and preds.stored.shape != target.stored.shape
            and not self.scorer.options["resize"]
        ):
            raise ValueError(
                f"The sizes differ: {preds.path} is {_size(preds)} and {target.path} is {_size(target)}. "
                "To scale predictions to their targets, pass --resize nearest."
            )
        counts = np.zeros(self.scorer.size, np.int64)
        true = target.stored[None, None] if target.mask.paged else target.stored[None]  # pages are never one-hot
        try:
            self.scorer.add(counts, choose_backend(self.backend, "cpu"), HOST, preds.stored[None], true)
        except ValueError as error:
            raise ValueError(f"{preds.path} does not fit {target.path}: {error}") from None
        for side, values in self.scorer.unknown_values(counts).items():
            flag, file, settled = ("target", target, self.target) if side == "target" else ("pred", preds, self.preds)
            found = settled.encoding.unknown(file.mask) if values.are_whole else f"value ({values})"
            raise ValueError(
                f"{file.path} has {counted(values.total, 'pixel')} of unknown {found}. {self._advice(flag, settled)}"
            )
        return counts

    def _advice(self, side: str, settled: Settled) -> str:
        name, classes = settled.encoding.name, self.scorer.num_classes
        reading = f"The {side} encoding is '{name}'" + (
            f", the only one that {settled.witness} fits" if settled.witness else ""
        )
        if name == "colour":
            return f"{reading}. Give the colour a class in --classes, or pass --ignore-index '#rrggbb'."
        soft = ", or --threshold for soft masks" if classes == 2 else ""
        return (
            f"{reading}, with {counted(classes, 'class', 'classes')}. Check --{side}-map, or pass --ignore-index{soft}."
        )


def _size(side: _Side) -> str:
    return "x".join(map(str, side.stored.shape[::-1]))
