"""What palettes say for or against reading their indices as labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np

from ..options import option
from .candidates import spelling
from .encodings import Colours, Encoding, as_colours
from .mask import BLACK_AND_WHITE, Mask, Palette
from .runs import GREY

_DARK = 32  # a grey below this is a label, for nobody would choose it to show one


def worth_trying(encodings: list[Encoding], palettes: set[Palette | None]) -> list[Encoding]:
    """Without those that can only repeat another."""
    by_index = [encoding for encoding in encodings if encoding.palette == "index"]
    if by_index and (palettes == {None} or (palettes == {BLACK_AND_WHITE} and 1 in by_index[0].table)):
        encodings = [each for each in encodings if each.palette != "grey" or isinstance(each, Colours)]
    if len(palettes) > 1 or not (palette := next(iter(palettes))):
        return encodings
    swatches = [Mask(np.array([index], np.int32), palette=palette) for index in range(min(len(palette), 256))]

    def repeats(other: Encoding, first: Encoding) -> bool:
        """Black entries that the first does not know are padding."""
        pairs = [(other.meanings(swatch), first.meanings(swatch)) for swatch in swatches]
        known = [(own, theirs) for (own, theirs), colour in zip(pairs, palette, strict=False) if colour or theirs]
        return any(own for own, _ in known) and all(own in (None, theirs) for own, theirs in known)

    return [each for each in encodings if each in by_index or not any(repeats(each, first) for first in by_index)]


class IndexEvidence:
    """Whether a side's palettes let their indices be labels. Optimisers renumber each file, and keep the colours."""

    def __init__(self, side: str, palettes: list[Palette]) -> None:
        self._side, self._palettes = side, palettes
        self._shown: dict[int, tuple[int, str]] = {}  # an index's colour, and the first file that shows it
        self._objection = ""

    def in_doubt(self, encodings: Sequence[Encoding]) -> bool:
        return len(self._palettes) > 1 and any(encoding.palette == "index" for encoding in encodings)

    def agree(self, path: str, sample: Mask) -> bool:
        """False once one index has shown two colours."""
        if sample.palette is None or not self._palettes:
            return True
        used = dict(zip(sample.values.tolist(), as_colours(sample, sample.values).tolist(), strict=True))
        for index, colour in used.items():
            first, other = self._shown.setdefault(index, (colour, path))
            if first != colour:
                self._objection = f"index {index} is #{first:06x} in {other} and #{colour:06x} in {path}"
                return False
            if 0 < colour < _DARK * GREY and colour != index * GREY and not any(c % GREY for c in used.values()):
                self._objection = f"index {index} is the grey level {colour // GREY} in {path}"
        return True

    def accept(self, encoding: Encoding) -> Palette | None:
        """Refuse indices that the colours speak against. Return the side's one palette, if its indices are read."""
        if encoding.palette != "index":
            return None
        if self._objection:
            self.refuse(encoding)
        return self._palettes[0] if len(self._palettes) == 1 else None

    def refuse(self, encoding: Encoding) -> NoReturn:
        refuse_indices(self._side, encoding, self._objection)


def refuse_indices(side: str, encoding: Encoding, objection: str) -> NoReturn:
    twins = [replace(encoding, palette="grey"), replace(encoding, palette="index")]
    levels, indices = (option(f"{side}_encoding", spelling(each, twins)) for each in twins)
    raise ValueError(
        f"The colours of the {side} files contradict their indices: {objection}. If the colours are the labels, give "
        f"each class its colour in {option('classes')} and pass {option(f'{side}_encoding', 'colour')}; if the grey "
        f"levels are, pass {levels}; if the indices are, pass {indices}."
    )


def renumbering(own: Palette, other: Palette) -> str:
    """An objection, if `own` has only colours of `other`, and some at another index."""
    colours = [colour for colour in own if colour]
    moved = [colour for colour in colours if colour in other and other.index(colour) != own.index(colour)]
    if not moved or not set(colours) <= set(other) or own == BLACK_AND_WHITE:
        return ""
    return f"#{moved[0]:06x} has the index {own.index(moved[0])}, and {other.index(moved[0])} on the other side"
