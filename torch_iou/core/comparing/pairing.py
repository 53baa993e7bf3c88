"""Checking that models were scored alike and on the same targets, and lining up their images."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ...kernels.arrays import Integers
from .entries import Entry
from .resampling import placed

_AREA_TOLERANCE = 0.02  # coordinates may have been rounded to half precision
_SAME_IMAGES = "Score all models on the same images"


def pair_up(entries: Mapping[str, Entry]) -> tuple[list[Any], list[Integers]]:
    """The images, and where each model's own lie among them. Both are empty if some report knows no images."""
    (first, reference), *others = entries.items()
    for name, entry in others:
        for key, own in entry.settings.items():
            if own != reference.settings.get(key, own):
                raise ValueError(
                    f"{first} has {key}={reference.settings[key]!r:.200}, but {name} has {key}={own!r:.200}."
                )
    images, positions = _line_up(entries)
    for model, (name, entry) in enumerate(others, 1):
        if unequal := _unequal_totals(reference.targets, entry.targets):
            raise ValueError(f"{first} and {name} have different targets: {unequal}. {_SAME_IMAGES}.")
        if images and len(rows := _unequal_images(reference, entry, positions[0], positions[model], len(images))):
            advice = "" if isinstance(images[0], str) else ", in the same order and units"
            raise ValueError(
                f"{first} and {name} have different targets in {len(rows):,} of {len(images):,} images, such as "
                f"{images[rows[0]]}. {_SAME_IMAGES}{advice}."
            )
    return images, positions


def _line_up(entries: Mapping[str, Entry]) -> tuple[list[Any], list[Integers]]:
    """By name or by index where all have them, and otherwise in order."""
    first = next(iter(entries))
    if {type(entry.images[0]) if entry.images else None for entry in entries.values()} in ({str}, {int}):
        keys = {name: _numbered(entry.images or ()) for name, entry in entries.items()}
        for name in entries:
            for has, lacks in ((first, name), (name, first)):
                if strays := sorted(set(keys[has][: entries[has].listed]).difference(keys[lacks])):
                    raise ValueError(
                        f"{lacks} lacks {len(strays):,} of the images that {has} has, such as {strays[0][0]}. "
                        f"{_SAME_IMAGES}."
                    )
        places = {key: place for place, key in enumerate(sorted(set().union(*keys.values())))}
        return [name for name, _ in places], [np.array([places[key] for key in own]) for own in keys.values()]
    sizes = {name: len(entry.image_targets) for name, entry in entries.items() if entry.image_targets is not None}
    for name, size in sizes.items():
        if size != sizes[other := next(iter(sizes))]:
            raise ValueError(f"{other} has {sizes[other]:,} images, but {name} has {size:,}. {_SAME_IMAGES}.")
    count = sizes[first] if len(sizes) == len(entries) else 0
    return list(range(count)), [np.arange(count)] * len(entries)


def _numbered(names: Iterable[Any]) -> Sequence[tuple[Any, int]]:
    """A list of files may repeat a name."""
    seen: dict[Any, int] = {}
    keys = []
    for name in names:
        keys.append((name, seen.get(name, 0)))
        seen[name] = keys[-1][1] + 1
    return keys


def _unequal_totals(first: Mapping[str, int], second: Mapping[str, int]) -> str:
    """The name "" stands for all classes together, and is all that a report with no classes has."""
    for name in ("",) if {""} in (first.keys(), second.keys()) else first | second:  # type: ignore[operator]
        if (counts := (first.get(name, 0), second.get(name, 0)))[0] != counts[1]:
            return "{:,} and {:,}".format(*counts) + (f" of the class {name}" if name else " boxes")
    return ""


def _unequal_images(first: Entry, second: Entry, own: Integers, theirs: Integers, count: int) -> Integers:
    unequal = np.zeros(count, bool)
    if first.image_targets is not None and second.image_targets is not None:
        differs = placed(first.image_targets, own, count) != placed(second.image_targets, theirs, count)
        unequal |= differs.reshape(count, -1).any(1)
    if first.image_areas is not None and second.image_areas is not None:
        areas = placed(first.image_areas, own, count), placed(second.image_areas, theirs, count)
        # One scale for all images is a change of units.
        unequal |= ~np.isclose(areas[0] * areas[1].sum(), areas[1] * areas[0].sum(), _AREA_TOLERANCE, 0, True)
    return np.flatnonzero(unequal)
