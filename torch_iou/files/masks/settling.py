"""Settling each side's encoding, once for all its files."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...core.labels import Destinations, LabelRules
from ..classes import Classes
from .colours import distinct
from .decoding import Mask, read_mask
from .encodings import Colours, Encoding, Threshold


class Settled(NamedTuple):
    encoding: Encoding
    witness: Path | None = None  # the file that ruled out the last other encoding


def possible_encodings(
    side: str, classes: Classes, rules: LabelRules, threshold: float | None, chosen: str | None
) -> list[Encoding]:
    """What the options allow for `side`, "target" or "pred"."""
    ignored = dict.fromkeys(rules.ignored)

    def table(destinations: Destinations) -> Destinations:
        return {value: None if code in ignored else code for value, code in destinations.items()}

    if own_map := rules.target_map if side == "target" else rules.pred_map:
        if chosen:
            raise ValueError(f"Pass --{side}-map or --{side}-encoding, not both.")
        return [Encoding("map", ignored | own_map)]
    indices = table({index: index for index in range(rules.num_classes)}) | dict.fromkeys(classes.ignored) | ignored
    encodings = [Encoding("train" if classes.raw else "index", indices)]
    if classes.raw:
        encodings.append(Encoding("raw", ignored | classes.raw))
    if classes.colours:
        encodings.append(Colours.of(table(classes.colours)))
    if rules.num_classes == 2 and (chosen or not (ignored or classes.ignored)):
        encodings.append(Encoding("binary", ignored | table({0: 0, 255: 1})))
    if chosen:
        wanted = {"train": encodings[0].name, "index": encodings[0].name, "color": "colour"}.get(chosen, chosen)
        wanted = encodings[0].name if wanted == "raw" and not classes.raw else wanted
        if not (found := [encoding for encoding in encodings if encoding.name == wanted]):
            raise ValueError(
                f"--{side}-encoding {chosen} does not suit these classes, which allow {_names(encodings)}."
            )
        return found
    if threshold is not None:
        if rules.num_classes != 2:
            raise ValueError(f"--threshold separates two classes, but there are {rules.num_classes}.")
        return [Threshold(f"threshold {threshold:g}", {0: 0, 1: 1, 2: None}, threshold, rules.ignored), encodings[0]]
    if classes.raw_targets_only and classes.raw:
        del encodings[0 if side == "target" else 1]
    return encodings


def settle(side: str, encodings: list[Encoding], paths: Sequence[Path], named: str | None = None) -> Settled:
    """Read files until one encoding is left. If several fit all files and disagree, only `named` may decide."""
    if isinstance(soft := encodings[0], Threshold):
        # Labels 0 and 1 would all fall below a threshold that is meant for the other side's 0 to 255.
        reaches = soft.threshold < 1 or any(mask.values.max() > 1 for _, mask in _readable(paths))
        return Settled(encodings[0 if reaches else 1])
    if len(encodings) == 1:
        return Settled(encodings[0])
    meanings: dict[str, list[int | None]] = {encoding.name: [] for encoding in encodings}
    seen = set()
    for path, mask in _readable(paths):
        if mask.values.dtype.kind == "f" and (mask.values.ravel()[:4096] % 1).any():  # scores, a channel a class
            return Settled(encodings[0])
        sample = _sample(mask)
        if (key := (sample.coloured, sample.values.tobytes())) in seen:
            continue
        seen.add(key)
        # Colours are read from an RGB file. A grey or palette file speaks for its values, but black could be either.
        tried = [
            each for each in encodings if mask.coloured or not isinstance(each, Colours) or not sample.values.any()
        ]
        fitting = {each.name: found for each in tried if (found := each.meanings(sample)) is not None}
        if not fitting:  # a bad file: its error comes when it is scored
            continue
        encodings = [encoding for encoding in encodings if encoding.name in fitting]
        if len(encodings) == 1:
            return Settled(encodings[0], path)
        meanings = {name: meanings[name] + found for name, found in fitting.items()}
    if named in meanings:
        return Settled(next(encoding for encoding in encodings if encoding.name == named))
    if len({tuple(found) for found in meanings.values()}) > 1:
        raise ValueError(f"The {side} files fit several encodings. Pass --{side}-encoding {_names(encodings)}.")
    if not meanings[encodings[0].name]:  # no file fits, so the errors should speak of the nearest encoding
        coloured = next((mask.coloured for _, mask in _readable(paths)), False)
        encodings = [encoding for encoding in encodings if isinstance(encoding, Colours) == coloured] or encodings
    return Settled(encodings[0])


def _names(encodings: Sequence[Encoding]) -> str:
    return " or ".join(encoding.name for encoding in encodings)


def _readable(paths: Sequence[Path]) -> Iterator[tuple[Path, Mask]]:
    for path in paths:
        with suppress(ValueError, OSError):
            yield path, read_mask(path)


def _sample(mask: Mask) -> Mask:
    """A mask with one pixel of each of its values."""
    values = distinct(mask)
    if mask.coloured:
        values = (values[:, None] >> np.array([16, 8, 0])).astype(np.uint8)
    return mask._replace(values=values)
