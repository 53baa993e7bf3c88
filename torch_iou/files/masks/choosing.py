"""Choosing each side's encoding, once for all its files: the only one that they all fit."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from typing import NamedTuple, TypeVar

import numpy as np

from ..options import option
from ..workers import results_of
from .candidates import Candidates, spelling
from .decoding import read_mask, read_palette
from .encodings import Colours, Encoding, Threshold
from .mask import Mask, Palette, is_nodata
from .palettes import IndexEvidence, refuse_indices, renumbering, worth_trying
from .runs import distinct
from .sources import Pairing

Fact = TypeVar("Fact")

_FILES_PER_TASK = 8


class Choice(NamedTuple):
    encoding: Encoding
    witness: str | None = None  # the file that ruled out the last other encoding
    palette: Palette | None = None  # the side's one palette, if its indices are read without being declared


def choose_both(
    preds: Candidates, target: Candidates, pairing: Pairing, workers: int, known: Choice | None = None
) -> tuple[Choice, Choice]:
    """One message asks for both sides' encodings. The targets' may be `known` from another model's turn."""
    choices, problems = [], []
    for candidates, named in ((preds, None), (target, pairing.named_encoding)):
        paths = [pair.target if candidates is target else pair.pred for pair in pairing.pairs]
        try:
            choices.append(known if known and candidates is target else _choose(candidates, paths, workers, named))
        except ValueError as error:
            problems.append(str(error))
    if problems:
        raise ValueError(" ".join(problems))
    guessed, true = choices
    for side, own, other in (("pred", guessed, true), ("target", true, guessed)):
        objection = own.palette and other.palette and renumbering(own.palette, other.palette)
        if objection and own.encoding.table == other.encoding.table:
            refuse_indices(side, own.encoding, objection)
    return guessed, true


def _choose(candidates: Candidates, paths: Sequence[str], workers: int, named: str | None) -> Choice:
    """Read files until one encoding is left. If several fit all files and disagree, only `named` may decide."""
    if isinstance(candidates.encodings[0], Threshold):
        return Choice(_for_threshold(candidates.encodings[0], *candidates.encodings[1:], paths=paths, workers=workers))
    palettes: set[Palette | None] = {None} if candidates.trusts_indices else set(map(read_palette, paths))
    encodings, coloured = worth_trying(candidates.encodings, palettes), False
    indices = IndexEvidence(candidates.side, [palette for palette in palettes if palette is not None])
    if len(encodings) == 1 and not indices.in_doubt(encodings):
        return Choice(encodings[0], None, indices.accept(encodings[0]))
    meanings: list[list[int | None]] = [[] for _ in encodings]
    alive, witness = list(range(len(encodings))), None
    with closing(_survey(_sample, paths, workers)) as samples:
        for path, sample in samples:
            if sample.values.dtype.kind == "f" and (sample.values % 1 > 0).any():  # scores, with a channel for a class
                return Choice(encodings[0])
            coloured |= sample.coloured
            if not indices.agree(path, sample):
                alive = [index for index in alive if encodings[index].palette != "index"] or indices.refuse(
                    encodings[0]
                )
            fitting = _fitting({index: encodings[index] for index in alive}, sample)
            for index, found in fitting.items():
                meanings[index] += found
            if fitting and len(fitting) < len(alive):  # if nothing fits, the file's error comes when it is scored
                alive, witness = list(fitting), path
            if len(alive) == 1 and not indices.in_doubt([encodings[alive[0]]]):
                break
    alive = [index for index in alive if encodings[index].name == named] or alive
    left = [encodings[index] for index in alive]
    if len({tuple(meanings[index]) for index in alive}) > 1:
        first, *others = dict.fromkeys(spelling(each, left) for each in left)
        ways = " or ".join([option(f"{candidates.side}_encoding", first), *others])
        raise ValueError(f"The {candidates.side} files fit several encodings that disagree. Pass {ways}.")
    if not meanings[alive[0]]:  # no file fits, so the errors should speak of the nearest encoding
        left = [encoding for encoding in left if isinstance(encoding, Colours) == coloured] or left
    return Choice(left[0], witness if len(left) == 1 else None, indices.accept(left[0]))


def _fitting(encodings: dict[int, Encoding], sample: Mask) -> dict[int, list[int | None]]:
    """A plain grey file speaks for its values before its colours, but black could be either."""
    found = {index: classes for index, each in encodings.items() if (classes := each.meanings(sample)) is not None}
    if sample.coloured or sample.palette is not None or not sample.values.any():
        return found
    return {index: classes for index, classes in found.items() if not isinstance(encodings[index], Colours)} or found


def _for_threshold(
    soft: Threshold, index: Encoding, binary: Encoding, *, paths: Sequence[str], workers: int
) -> Encoding:
    """A side of labels may lie wholly below a threshold that is meant for the other side's wider range."""
    if soft.threshold < 1:
        return soft

    def top_of(mask: Mask) -> float:
        values = soft.levels(mask)
        counted = ~np.any([is_nodata(values, void) for void in (np.nan, *soft.voids(mask))], 0)
        return float(values.max(where=counted, initial=0))

    # Predicted scores may all be low. True ones that never reach the threshold have another range.
    highest, wide = 0.0, soft.threshold if soft.advice == "target_threshold" else 1 if soft.threshold < 255 else 255
    with closing(_survey(top_of, paths, workers)) as tops:
        for _, top in tops:
            if (highest := max(highest, top)) > wide:
                return soft
    return index if highest <= 1 else binary


def _survey(
    fact_of: Callable[[Mask], Fact], paths: Sequence[str], workers: int
) -> Generator[tuple[str, Fact], None, None]:
    """A fact about each readable file. The first few mostly suffice, so only the rest go to the workers."""

    def facts(some: Sequence[str]) -> list[tuple[str, Fact]]:
        found = []
        for path in some:
            with suppress(ValueError, OSError):
                if (mask := read_mask(path)).hidden is None or not mask.hidden.all():
                    found.append((path, fact_of(mask)))
        return found

    for path in paths[:_FILES_PER_TASK]:
        yield from facts([path])
    tasks = [paths[start : start + _FILES_PER_TASK] for start in range(_FILES_PER_TASK, len(paths), _FILES_PER_TASK)]
    with results_of(facts, tasks, workers) as results:
        for found in results:
            yield from found


def _sample(mask: Mask) -> Mask:
    """A mask with one pixel of each of its values; of scores, with a few."""
    if mask.values.dtype.kind == "f" and ((start := mask.values.flat[:4096]) % 1 > 0).any():
        return Mask(start)
    values = distinct(
        mask._replace(values=mask.values.T) if mask.values.flags.f_contiguous and not mask.coloured else mask
    )
    if mask.coloured:
        values = (values[:, None].astype(np.int32) >> np.array([16, 8, 0])).astype(np.uint8)
    return mask._replace(values=values)
