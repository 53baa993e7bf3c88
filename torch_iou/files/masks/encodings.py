"""The ways in which a mask file stores classes."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ...core.labels import Destinations
from ...kernels.layout import Array
from ..text import some_of
from .colours import GREY, distinct, translate
from .decoding import Mask


@dataclass(frozen=True)
class Encoding:
    """Values, which may be repeated in red, green and blue. A palette's index is its value."""

    name: str
    table: Destinations  # from what `stored` gives

    def stored(self, mask: Mask) -> Array:
        """An array for `table` to look up."""
        if mask.lossy:
            raise ValueError("it is a JPEG, which blurs labels. Save masks as PNG, or for two classes pass --threshold")
        return _plain_values(mask, white=1 if 1 in self.table else 255)

    def meanings(self, sample: Mask) -> list[int | None] | None:
        """The class of each pixel of a small mask, or None if any is unknown."""
        try:
            return [self.table[value] for value in self.stored(sample).ravel().tolist()]
        except (KeyError, ValueError):
            return None

    def unknown(self, mask: Mask) -> str:
        """What a mask holds that this encoding does not know."""
        values = distinct(Mask(self.stored(mask)))
        return "value " + some_of(value for value in values[:100_000].tolist() if value not in self.table)


def _plain_values(mask: Mask, white: int) -> Array:
    if mask.values.dtype == bool:
        return mask.values.view(np.uint8) * np.uint8(white)
    return translate(mask, _grey_level, np.uint8) if mask.coloured else mask.values


def _grey_level(colours: Array) -> Array:
    if (colours % GREY).any():
        raise ValueError(
            f"it holds colours, such as #{colours[colours % GREY != 0][0]:06x}. Colour masks need --preset, or "
            "--classes with a colour for each class, and then every file of that side must hold those colours"
        )
    return colours & 0xFF


@dataclass(frozen=True)
class Colours(Encoding):
    """`table` is keyed by position in `known`."""

    known: Array  # sorted 0xRRGGBB

    @classmethod
    def of(cls, colours: Destinations) -> Colours:
        known = sorted(colours)
        return cls("colour", {position: colours[colour] for position, colour in enumerate(known)}, np.array(known))

    def stored(self, mask: Mask) -> Array:
        def positions(values: Array) -> Array:
            colours = _as_colours(mask, values)
            found = np.searchsorted(self.known[:-1], colours)
            return np.where(self.known[found] == colours, found, len(self.known))

        return translate(mask, positions, np.min_scalar_type(len(self.known)))

    def unknown(self, mask: Mask) -> str:
        strays = np.setdiff1d(_as_colours(mask, distinct(mask)), self.known)
        cause = (
            f" ({len(strays):,} such colours: was it smoothly resized, or saved as JPEG?)" if len(strays) > 50 else ""
        )
        return "colour " + some_of(f"#{colour:06x}" for colour in strays) + cause


def _as_colours(mask: Mask, values: Array) -> Array:
    if mask.coloured:
        return values
    if mask.palette is not None:
        return mask.palette[values]
    if values.dtype not in (np.uint8, bool):
        raise ValueError(f"it holds {values.dtype} values, but its side is read as colours")
    return values.astype(np.int32) * (0xFFFFFF if values.dtype == bool else GREY)


@dataclass(frozen=True)
class Threshold(Encoding):
    """Soft masks: 1 above the threshold, else 0. Ignored values become 2, and NaN 3."""

    threshold: float
    ignored: Collection[int]

    def stored(self, mask: Mask) -> Array:
        values = _plain_values(mask, white=255)
        if values.dtype.kind != "f" and 0 < self.threshold < 1 and ((values > 1) & (values < 255)).any():
            raise ValueError(
                f"its values run to {values.max()}, and --threshold {self.threshold:g} applies to them as stored. "
                "Pass 127.5 for the middle of 0 to 255, or 0 to make all but black the foreground"
            )
        labels = (values > self.threshold).view(np.uint8)
        for value in self.ignored:
            labels[values == value] = 2
        if values.dtype.kind == "f":
            labels[np.isnan(values)] = 3
        return labels

    def unknown(self, mask: Mask) -> str:
        return "value NaN"
