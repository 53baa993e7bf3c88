"""Joining the images of two sides, by file name or by id."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ...kernels.arrays import Integers
from ..folders import Name
from ..options import option
from ..pairing import match_names
from ..text import some_of
from .annotations import Annotations, Image


class JoinedImages(NamedTuple):
    key: str  # "name" or "id"
    images: list[Image]  # the targets', then any that only the predictions have
    of_preds: Integers  # for each of the predictions' images, its position here
    notes: list[str]


def find_by_name(wanted: Sequence[Name], offered: Sequence[Name], source: object) -> list[int | None]:
    """For each wanted name, the one offered name that fits, if any."""
    matches = match_names(wanted, offered)
    for name, found in zip(wanted, matches, strict=True):
        if len(found) > 1:
            raise ValueError(
                f"The image {name} fits several in {source}: {some_of(offered[index] for index in found)}."
            )
    return [found[0] if found else None for found in matches]


def join_images(preds: Annotations, target: Annotations, key: str | None) -> JoinedImages:
    """A file name decides where both sides have one. Otherwise an id is the target's id, or failing that a stem."""
    by_id = _by_id(preds, target)
    if key == "id" and not all(image.id is not None for side in (preds, target) for image in side.images):
        raise ValueError(f"{option('image_key', 'id')} needs image ids on both sides, as COCO JSON has.")
    ids_fit = None not in by_id and bool(by_id)
    if key == "id" or (key is None and ids_fit and not (preds.has_file_names and target.has_file_names)):
        return _joined("id", by_id, preds, target)
    try:
        return _joined("name", _by_name(preds, target), preds, target)
    except ValueError as error:
        if key is None and ids_fit:
            raise ValueError(f"{error} To join by image id instead, pass {option('image_key', 'id')}.") from None
        if key is None and not preds.has_file_names and any(position is not None for position in by_id):
            _joined("id", by_id, preds, target)  # its error names the id that is unknown
        raise


def rival_join(preds: Annotations, target: Annotations, joined: JoinedImages) -> JoinedImages | None:
    """The join by stem, where the ids fit both ways and the two disagree."""
    if joined.key == "id":
        with suppress(ValueError):
            rival = join_images(preds, target, "name")
            return None if np.array_equal(rival.of_preds, joined.of_preds) else rival
    return None


def _by_id(preds: Annotations, target: Annotations) -> list[int | None]:
    positions = {str(image.id): position for position, image in enumerate(target.images) if image.id is not None}
    return [None if image.id is None else positions.get(str(image.id)) for image in preds.images]


def _by_name(preds: Annotations, target: Annotations) -> list[int | None]:
    if all(len(side.images) == 1 and side.images[0].path == side.source for side in (preds, target)):
        return [0]  # two files that were given by themselves
    names, offered = [image.name for image in target.images], [image.name for image in preds.images]
    if not preds.has_file_names:  # Ultralytics writes the stem "000139" as the number 139
        numbers = {image.id for image in preds.images if isinstance(image.id, int)}
        names = [_unpadded(name, numbers) for name in names]
        offered = [_unpadded(name, numbers) for name in offered]
    positions: list[int | None] = [None] * len(offered)
    for position, found in enumerate(find_by_name(names, offered, preds.source)):
        if found is not None and (other := positions[found]) is not None:
            both = some_of(target.images[each].name for each in (other, position))
            raise ValueError(f"The image {offered[found]} fits several in {target.source}: {both}.")
        if found is not None:
            positions[found] = position
    return positions


def _unpadded(name: Name, numbers: set[int]) -> Name:
    is_number = name.stem.isdecimal() and len(name.stem) < 100 and int(name.stem) in numbers
    return Name(name.folders, str(int(name.stem))) if is_number else name


def _joined(key: str, positions: list[int | None], preds: Annotations, target: Annotations) -> JoinedImages:
    uses = Counter(position for position in positions if position is not None)
    if positions and not uses:
        advice = f" Is it another {option('split')}?" if target.images[0].photo else ""
        raise ValueError(
            f"{preds.source} ({some_of(image.name for image in preds.images)}) and {target.source} "
            f"({some_of(image.name for image in target.images)}) have no image {key}s in common.{advice}"
        )
    if repeated := [position for position, count in uses.items() if count > 1]:
        raise ValueError(f"The image {target.images[repeated[0]].name} fits several in {preds.source}.")
    if target.lists_all_images and None in positions:
        strays = np.array([position is None for position in positions], bool)
        preds.refuse(strays.repeat(np.diff(preds.rows.starts)), f"its image is not in {target.source}")
    images, joined = list(target.images), []
    for image, position in zip(preds.images, positions, strict=True):
        if position is None:
            images.append(image)
        elif image.size and images[position].size is None:
            images[position] = images[position]._replace(size=image.size)
        joined.append(len(images) - 1 if position is None else position)
    notes = []
    if missing := len(target.images) - len(uses):
        notes.append(f"Images with no predictions listed, scored as having no detections: {missing:,}.")
    if extra := len(images) - len(target.images):
        notes.append(f"Images with no target listed, scored as having no objects: {extra:,}.")
    return JoinedImages(key, images, np.array(joined, np.int64), notes)
