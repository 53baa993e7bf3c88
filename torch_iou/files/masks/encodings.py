"""The ways in which a mask file stores classes."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from ...core.segmentation.labels import Destinations
from ..options import option
from ..text import some_of
from .mask import Mask, Pixels, is_nodata, shown_colours
from .runs import GREY, distinct, translate

_VOID = 1 << 20  # stands for a nodata value that no lookup table can hold, such as NaN


class Stored(NamedTuple):
    values: Pixels  # for an encoding's table to look up
    void: int | None = None  # a further value that this file ignores

    def without(self, pixels: NDArray[np.bool_] | None) -> Stored:
        """With those pixels ignored too."""
        void = _VOID if self.void is None else self.void
        return self if pixels is None else Stored(np.where(pixels, np.int32(void), self.values), void)


@dataclass(frozen=True)
class Encoding:
    """Values, which may be repeated in red, green and blue."""

    name: str
    table: Destinations  # from what `stored` gives
    # A palette pixel's value: its index, its grey level, or its level if the file shows only greys and else its index.
    palette: Literal["index", "grey", "either"] = field(default="index", kw_only=True)

    def stored(self, mask: Mask) -> Stored:
        if mask.lossy:
            raise ValueError(
                "it is a JPEG or a lossy WebP, which blurs labels. Save masks as PNG, or for two classes pass "
                + option("threshold")
            )
        values, nodata = self.levels(mask), mask.nodata
        if nodata is not None and mask.palette is not None and values is not mask.values:
            return Stored(values).without((mask.values == nodata) & ~np.isin(values, list(self.table)))
        if nodata is None or nodata in self.table:
            return Stored(values)
        if nodata.is_integer() and abs(nodata) < _VOID:
            return Stored(values, int(nodata))
        if values.dtype.kind != "f" and values.itemsize < 4:  # they cannot hold it
            return Stored(values)
        return Stored(values).without(is_nodata(values, nodata))

    def levels(self, mask: Mask) -> Pixels:
        """One number for each pixel."""
        if mask.coloured or self._shows_levels(mask):
            return translate(mask, lambda values: _grey_level(as_colours(mask, values)), np.uint8)
        return mask.values

    def _shows_levels(self, mask: Mask) -> bool:
        if mask.palette is None or self.palette == "index":
            return False
        return self.palette == "grey" or not (as_colours(mask, distinct(mask)) % GREY).any()

    def meanings(self, sample: Mask) -> list[int | None] | None:
        """The class of each pixel of a small mask, or None if any is unknown."""
        try:
            values, void = self.stored(sample)
            numbers = cast("list[int]", values.ravel().tolist())  # a whole float finds its key too
            return [None if value == void else self.table[value] for value in numbers]
        except (KeyError, ValueError):
            return None

    def unknown(self, mask: Mask) -> str:
        """What a mask holds that this encoding does not know."""
        values, void = self.stored(mask)
        if values.dtype.kind == "f" and (values % 1 != 0).any():
            return "value NaN" if np.isnan(values).any() else f"value (from {values.min():.7g} to {values.max():.7g})"
        found = distinct(Mask(values))[:100_000].tolist()
        return "value " + some_of(int(value) for value in found if value not in self.table and value != void)


def _grey_level(colours: NDArray[np.int32]) -> Pixels:
    if (colours % GREY).any():
        raise ValueError(
            f"it holds colours, such as #{colours[colours % GREY != 0][0]:06x}. Colour masks need {option('preset')}, "
            f"or {option('classes')} with a colour for each class, and then every file of that side must hold those "
            "colours"
        )
    return colours & 0xFF


def as_colours(mask: Mask, values: Pixels) -> NDArray[np.int32]:
    """How some of a mask's values are shown, as 0xRRGGBB."""
    if mask.coloured:
        return values.astype(np.int32, copy=False)
    if mask.palette is not None:
        return shown_colours(mask.palette, values)
    if values.dtype != np.uint8:
        raise ValueError(f"it holds {values.dtype} values, but its side is read as colours")
    return values.astype(np.int32) * GREY


@dataclass(frozen=True)
class Colours(Encoding):
    """`table` is keyed by position in `known`."""

    known: tuple[int, ...]  # sorted 0xRRGGBB

    @classmethod
    def of(cls, colours: Destinations) -> Colours:
        known = tuple(sorted(colours))
        return cls(
            "colour", {position: colours[colour] for position, colour in enumerate(known)}, known, palette="grey"
        )

    def stored(self, mask: Mask) -> Stored:
        known, void = np.array(self.known, np.int32), len(self.known) + 1
        nodata = None if mask.nodata is None else mask.nodata * (GREY if mask.coloured else 1)

        def positions(values: Pixels) -> Pixels:
            colours = as_colours(mask, values)
            found = np.searchsorted(known[:-1], colours)
            otherwise = len(known) if nodata is None else np.where(values == nodata, void, len(known))
            return np.where(known.take(found) == colours, found, otherwise)

        return Stored(translate(mask, positions, np.min_scalar_type(void)), None if nodata is None else void)

    def unknown(self, mask: Mask) -> str:
        strays = np.setdiff1d(as_colours(mask, distinct(mask)), self.known)
        cause = (
            f" ({len(strays):,} such colours: was it smoothly resized, or saved as JPEG?)" if len(strays) > 50 else ""
        )
        return "colour " + some_of(f"#{colour:06x}" for colour in strays) + cause


@dataclass(frozen=True)
class Threshold(Encoding):
    """Soft masks: 1 above the threshold, else 0. Ignored values become 2, and NaN 3."""

    threshold: float
    ignored: Collection[int]
    advice: str  # the option that sets this side's threshold

    def voids(self, mask: Mask) -> list[float]:
        """A nodata value of 0 or 1 is a label all the same."""
        return [*self.ignored, *([] if mask.nodata in (None, 0, 1) else [mask.nodata or 0])]

    def stored(self, mask: Mask) -> Stored:
        values = self.levels(mask)
        labels = (values > self.threshold).view(np.uint8)
        if values.dtype.kind == "f":
            labels[np.isnan(values)] = 3
        for value in self.voids(mask):
            labels[is_nodata(values, value)] = 2
        if values.dtype.kind != "f" and 0 < self.threshold < 256:
            self._check_scale(values, labels == 1)
        return Stored(labels)

    def _check_scale(self, values: Pixels, above: NDArray[np.bool_]) -> None:
        """Refuse a threshold that is meant for a smaller range than these whole numbers have."""
        top = int(values.max(where=above, initial=0))
        if top <= (1 if self.threshold < 1 else 1 << 15):
            return
        if not (above & (values != top)).any():  # two levels, so any threshold does
            return
        full = 255 if top < 256 else 65535
        raise ValueError(
            f"its values run to {top}, and the threshold {self.threshold:g} applies to them as stored. Pass "
            f"{option(self.advice, full / 2)} for the middle of 0 to {full}, or 0 to make all but black the foreground"
        )

    def unknown(self, mask: Mask) -> str:
        return "value NaN"
