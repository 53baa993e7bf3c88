"""Leaving out of a batch the samples that are there only to give all ranks equally many."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from ..core.detection.images import BOX_KEYS, as_image


class Repeats(NamedTuple):
    """Of a batch of `size` samples, only those at the positions `kept` count."""

    kept: Sequence[int] = ()
    size: int = 0
    refusal: str = ""  # why it cannot be known which they are

    def removed_from(self, batch: Sequence[object]) -> tuple[object, ...] | None:
        """The arguments of `update` for the samples that count, or None if none does."""
        if self.refusal:
            raise ValueError(self.refusal)
        if not self.kept:
            return None
        preds, target, *masks = batch
        masks = [mask if _is_shared(mask, target) else self._rows(mask) for mask in masks]
        return self._rows(preds), self._rows(target), *masks

    def _rows(self, side: Any) -> object:
        if isinstance(side, Mapping):
            padded = as_image(side, "The batch")
            return {key: self._rows(padded[key]) for key in BOX_KEYS if padded.get(key) is not None}
        if len(side) != self.size:
            raise ValueError(
                f"This batch of {self.size} samples holds one that the sampler repeats, but the metric got {len(side)} "
                "rows, so it cannot be left out. Give it the whole batch at once, with one row or list entry for each "
                "sample; to select pixels, pass mask. Or give the loader an EvalSampler."
            )
        if isinstance(side, list | tuple):
            return [side[row] for row in self.kept]
        if self.kept[-1] == len(self.kept) - 1:
            rows = side[: len(self.kept)]
        else:  # slices, since sending an index to a GPU would wait for it
            parts = [side[row : row + 1] for row in self.kept]
            rows = torch.cat(parts) if isinstance(side, torch.Tensor) else np.concatenate(parts)
        if hasattr(side, "format"):  # a slice of torchvision's BoundingBoxes forgets it
            rows.format = side.format
        return rows


def _is_shared(mask: Any, target: Any) -> bool:
    """Whether a mask has no rows of its own, because it is broadcast over the samples."""
    if mask is None or len(mask) == 1:
        return True
    if not (hasattr(mask, "ndim") and hasattr(target, "ndim")):
        return False
    return bool(mask.ndim < target.ndim - (target.shape[1:2] == (1,)))
