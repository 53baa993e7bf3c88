"""Reading, checking and counting pairs of mask files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.messages import counted
from ...kernels.arrays import Integers
from ..options import option, options_as_flags
from .candidates import spelling
from .choosing import Choice
from .decoding import read_mask
from .encodings import Colours, Stored
from .mask import Mask, Pixels
from .metrics import Cells, Margins, Scoring
from .nifti import on_grid_of
from .runs import shared_runs
from .sources import Pair, Skipped


class Tally(NamedTuple):
    cells: Cells
    scored: list[tuple[Pair, Margins]]
    bands: list[Integers]  # for boundary IoU
    skipped: list[Skipped]
    notes: Counter[str]  # how many files each is true of


class _File(NamedTuple):
    side: str
    path: str
    choice: Choice
    mask: Mask
    stored: Stored


class _Target:
    """A true mask, decoded once for all models."""

    def __init__(self, path: str, choice: Choice) -> None:
        self._path, self._choice, self._files = path, choice, dict[bool, _File]()

    @cached_property
    def mask(self) -> Mask:
        return read_mask(self._path)

    def file(self, mask: Mask) -> _File:
        """From `self.mask`, or from its reading as a volume."""
        if mask.coloured not in self._files:
            self._files[mask.coloured] = _file("target", self._path, self._choice, mask)
        return self._files[mask.coloured]


@dataclass(frozen=True)
class PairCounter:
    scoring: Scoring
    preds: Choice
    target: Choice
    skip_bad: bool
    targets_are_labels: bool  # their encoding is declared, so they are not one-hot however they look
    soft: bool  # a threshold is given

    def count(self, pair: Pair, target: _Target) -> tuple[Cells, Integers | None, list[str]]:
        """The counts, those near edges, and notes on the two files."""
        guessed, true, runs = *self._read(pair, target), None
        if not self.scoring.options.boundary:
            guessed, true, runs = shared_runs(guessed, true)
        own = target.file(true) if runs is None else _file("target", pair.target, self.target, true)
        files = _file("pred", pair.pred, self.preds, guessed), own
        return *self._count_one(*files, runs), [note for file in files for note in _notes(file)]

    def labels(self, pair: Pair) -> tuple[Pixels, Pixels]:
        """The classes of a pair's predicted and true pixels, with -1 for none."""
        guessed, true = self._read(pair, target := _Target(pair.target, self.target))
        return self.scoring.classes_of(_file("pred", pair.pred, self.preds, guessed).stored, target.file(true).stored)

    def _read(self, pair: Pair, target: _Target) -> tuple[Mask, Mask]:
        guessed, true = read_mask(pair.pred), target.mask
        by_value = not any(isinstance(side.encoding, Colours) for side in (self.preds, self.target))
        volumes = guessed.as_volume(), true.as_volume()
        if by_value and volumes[0].shape[-3:] == volumes[1].shape:  # only then do both sides fit that reading
            guessed, true = volumes
        try:
            _check_row_order(true, guessed)
            return on_grid_of(true, guessed), true
        except (ValueError, TypeError) as error:
            raise ValueError(f"{pair.pred} does not fit {pair.target}: {error}.") from None

    def _count_one(self, preds: _File, target: _File, runs: Integers | None) -> tuple[Cells, Integers | None]:
        self._check_shapes(preds, target)
        try:
            with options_as_flags():
                cells, bands = self.scoring.count(preds.stored, target.stored, runs)
        except ValueError as error:
            raise ValueError(f"{preds.path} does not fit {target.path}: {error}") from None
        for side, total in self.scoring.unknown_pixels(cells).items():
            file = target if side == "target" else preds
            found = file.choice.encoding.unknown(file.mask)
            raise ValueError(f"{file.path} has {counted(total, 'pixel')} of unknown {found}. {self._advice(file)}")
        return cells, bands

    def _check_shapes(self, preds: _File, target: _File) -> None:
        guessed, true, classes = preds.stored.values, target.stored.values, self.scoring.options.num_classes
        if not (self.targets_are_labels or target.mask.is_volume) and _looks_one_hot(true, classes):
            raise ValueError(
                f"{target.path} looks one-hot: it holds only 0 and 1, and an axis of {list(true.shape)} could hold "
                "channels. Save one label for each pixel, with 0 where no channel is set. If these are labels, pass "
                f"{option('target_encoding', 'index')}."
            )
        if guessed.ndim == true.ndim and guessed.shape != true.shape and not self.scoring.options.resize:
            raise ValueError(
                f"The sizes differ: {preds.path} is {_size(preds)} and {target.path} is {_size(target)}. "
                f"To scale predictions to their targets, pass {option('resize', 'nearest')}."
            )
        guessed = preds.mask.values
        are_scores = guessed.ndim == true.ndim + 1 and guessed.dtype.kind == "f"
        if are_scores and len(guessed) != classes and preds.choice.encoding.name not in ("map", "raw"):
            raise ValueError(
                f"{preds.path} has scores of shape {list(guessed.shape)}, with {len(guessed)} channels on the first "
                f"axis, but there are {classes} classes. Save scores as [C, H, W], and correct the classes or send the "
                f"channels to them with {option('pred_map')}."
            )

    def _advice(self, file: _File) -> str:
        (encoding, witness, _), classes = file.choice, self.scoring.options.num_classes
        reading = f"The {file.side} encoding is '{spelling(encoding)}'"
        reading += f", the only one that {witness} fits" if witness else ""
        if isinstance(encoding, Colours):
            ignoring = option("ignore_index", "#rrggbb")
            return f"{reading}. Give the colour a class in {option('classes')}, or pass {ignoring}."
        advice = f"Check {option(f'{file.side}_map')}, or pass {option('ignore_index')}"
        if classes == 2:
            top = float(np.nanmax(file.stored.values))
            middle = 32767.5 if top > 32767 else 127.5 if 127 < top < 256 else 0.5 if not top > 1 else top / 2
            name = "target_threshold" if self.soft and file.side == "target" else "threshold"
            advice += f", or {option(name, middle)} for soft masks"
        return f"{reading}, with {counted(classes, 'class', 'classes')}. {advice}."


def count_images(counters: Sequence[PairCounter], images: Sequence[Sequence[Pair]]) -> list[Tally]:
    """A tally for each model. An image has a pair for each, and is skipped for all if one cannot be scored."""
    # Once it has freed a block this large, glibc reuses masks' memory, and does not have it zeroed anew for each.
    np.empty(30 << 20, np.uint8)
    first, skipped = counters[0], list[Skipped]()
    tallies = [Tally(first.scoring.added([]), [], [], skipped, Counter()) for _ in counters]
    parts: list[list[Cells]] = [[] for _ in counters]
    for pairs in images:
        target = _Target(pairs[0].target, first.target)
        try:
            results = [counter.count(pair, target) for counter, pair in zip(counters, pairs, strict=True)]
        except (ValueError, OSError) as error:
            if not first.skip_bad:
                raise ValueError(f"{error} To score the other files, pass {option('skip_bad', True)}.") from None
            skipped.append(Skipped(pairs[0].name, str(error)))
            continue
        for tally, own, pair, (cells, near_edges, notes) in zip(tallies, parts, pairs, results, strict=True):
            own.append(cells)
            tally.scored.append((pair, first.scoring.margins(cells)))
            tally.bands.extend([] if near_edges is None else [near_edges.copy()])
            tally.notes.update(notes)
    return [tally._replace(cells=first.scoring.added(own)) for tally, own in zip(tallies, parts, strict=True)]


def _file(side: str, path: str, choice: Choice, mask: Mask) -> _File:
    try:
        stored = choice.encoding.stored(mask)
    except ValueError as error:
        raise ValueError(f"{path} cannot be scored: {error}.") from None
    if side == "pred" and mask.hidden is not None and stored.values.ndim == 3 and stored.values.dtype.kind == "f":
        best = np.where(np.isnan(stored.values).any(0), np.nan, stored.values.argmax(0))  # a score cannot say "none"
        stored = Stored(best)
    return _File(side, path, choice, mask, stored.without(mask.hidden))


def _check_row_order(target: Mask, preds: Mask) -> None:
    if target.northings and preds.northings:
        first, last = target.northings
        if np.abs(np.subtract(preds.northings, (last, first))).max() < abs(last - first) / 4:
            raise ValueError("its rows cover the same ground in the opposite order. Resample it to the target's grid")


def _looks_one_hot(values: Pixels, classes: int) -> bool:
    """The background may have no channel, and a volume's channels may overlap.

    Two classes are 0 and 1 anyway, so there an image's two channels must also be opposites.
    """
    sizes = {axis: values.shape[axis] for axis in (0, -1) if values.ndim > 2}
    axes = [axis for axis, size in sizes.items() if size > 1 and size in (classes, classes - 1)]
    if not axes or values.max() != 1 or values.min() != 0:
        return False
    if classes == 2 and values.ndim == 3:
        return any((values.sum(axis) == 1).all() for axis in axes)
    return any(sizes[axis] == classes or np.ptp(values, axis).any() for axis in axes)  # grey may be stored thrice


def _notes(file: _File) -> list[str]:
    files, nodata = "Targets" if file.side == "target" else "Predictions", file.mask.nodata
    notes = [] if file.mask.hidden is None else [f"{files} with a mask, whose hidden pixels are no class"]
    if nodata is not None and not file.mask.coloured:
        swatch = file.mask._replace(values=np.array([nodata if file.mask.palette is None else int(nodata)]))
        is_class = (file.choice.encoding.meanings(swatch) or [None])[0] is not None
        notes.append(f"{files} with nodata={nodata:g}, which is {'a class and counts' if is_class else 'ignored'}")
    return notes


def _size(file: _File) -> str:
    return "x".join(map(str, file.stored.values.shape[::-1]))
