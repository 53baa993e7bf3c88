"""Joining the images and the classes of two sides."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.faults import counted
from ...kernels.layout import Array
from ..folders import Name
from ..pairing import match_names
from ..text import some_of
from .annotations import Annotations, Image, Label


class JoinedImages(NamedTuple):
    images: list[Image]  # the targets', then any that only the predictions have
    of_preds: Array  # for each of the predictions' images, its index here
    remarks: list[str]


class JoinedClasses(NamedTuple):
    names: list[str]
    preds: Array  # [N]: indices into `names`
    target: Array
    shifted: dict[int, Array]  # `preds` at the neighbouring offsets that fit, if the join is by id alone
    remarks: list[str]


def find_by_name(wanted: Sequence[Name], offered: Sequence[Name], source: object) -> list[int | None]:
    """For each wanted name, the one offered name that fits, if any."""
    matches = match_names(wanted, offered)
    for name, found in zip(wanted, matches, strict=True):
        if len(found) > 1:
            raise ValueError(
                f"The image {name} fits several in {source}: {some_of(offered[index] for index in found)}."
            )
    return [found[0] if found else None for found in matches]


def join_images(preds: Annotations, target: Annotations) -> JoinedImages:
    positions = _image_positions(preds, target)
    if positions and all(position is None for position in positions):
        raise ValueError(
            f"{preds.source} ({some_of(image.name for image in preds.images)}) and {target.source} "
            f"({some_of(image.name for image in target.images)}) have no image names in common."
        )
    uses = Counter(position for position in positions if position is not None)
    if repeated := [position for position, count in uses.items() if count > 1]:
        raise ValueError(f"The image {target.images[repeated[0]].name} fits several in {preds.source}.")
    if target.kind != "text":  # only in YOLO's layout does a missing file mean an image with no objects
        strays = np.array([position is None for position in positions], bool)
        preds.refuse(strays[preds.image_rows], f"its image is not in {target.source}")
    images, joined = list(target.images), []
    for image, position in zip(preds.images, positions, strict=True):
        if position is None:
            images.append(image)
        elif images[position].size is None:
            images[position] = images[position]._replace(size=image.size)
        joined.append(len(images) - 1 if position is None else position)
    remarks = []
    if missing := len(target.images) - len(uses):
        remarks.append(f"Images with no predictions listed, scored as having no detections: {missing:,}.")
    if extra := len(images) - len(target.images):
        remarks.append(f"Images with no target listed, scored as having no objects: {extra:,}.")
    return JoinedImages(images, np.array(joined, np.int64), remarks)


def _image_positions(preds: Annotations, target: Annotations) -> list[int | None]:
    names = [image.name for image in target.images]
    if {preds.kind, target.kind} <= {"text", "voc"} and preds.source.is_file() and target.source.is_file():
        return [0]
    by_id = {str(image.id): position for position, image in enumerate(target.images) if image.id is not None}
    with_ids = [by_id.get(str(image.id)) for image in preds.images]
    if preds.kind == "results" and None not in with_ids:
        return with_ids
    wanted = [image.name for image in preds.images]
    if preds.kind == "results":  # Ultralytics writes the stem "000139" as the number 139
        numbered = [name for name in names if name.stem.isdecimal() and len(name.stem) < 100]
        padded = {int(name.stem): Name((), name.stem) for name in numbered}
        wanted = [
            padded.get(image.id, image.name) if isinstance(image.id, int) else image.name for image in preds.images
        ]
    with_names = find_by_name(wanted, names, target.source)
    return with_ids if preds.kind == "results" and with_ids.count(None) < with_names.count(None) else with_names


def join_classes(preds: Annotations, target: Annotations, offset: int | None) -> JoinedClasses:
    """By name where both sides have names, otherwise by id."""
    classes = _target_classes(target)
    names = list(classes.values())
    by_name = {name: position for position, name in enumerate(names)}
    by_label: dict[Label, int] = {label: position for position, label in enumerate(classes)}
    true = _positions(target.labels, by_name | by_label)

    target_named = bool(target.names) or any(isinstance(label, str) for label in classes)
    used = dict.fromkeys(preds.labels)
    ids = [label for label in used if isinstance(label, int)]
    if ids and len(ids) < len(used):
        raise ValueError(f"{preds.source} gives some classes by number and others by name.")
    if not ids or (preds.names and target_named):
        called = {label: _pred_name(preds, label, offset or 0) for label in used}
        found, remarks = _join_names(called, names, preds, target)
        return JoinedClasses(names, _positions(preds.labels, found), true, {}, remarks)

    by_id = by_label | {
        int(name): position for name, position in by_name.items() if not target.names and name.isdecimal()
    }
    known = [label for label in by_id if isinstance(label, int)]
    if target_named and not known:
        raise ValueError(f"{target.source} names its classes, but {preds.source} has only ids. Pass --pred-classes.")
    if not target_named:  # a class that no target has is still a class, if its id lies below one that does
        for label in (label + (offset or 0) for label in ids):
            if label not in by_id and 0 <= label < max(known, default=math.inf):
                by_id[label] = len(names)
                names.append(str(label))
    fits = {
        step: _positions(preds.labels, {label: by_id[label + step] for label in ids})
        for step in ((0, -1, 1) if offset is None else (offset, -offset))
        if all(label + step in by_id for label in ids)
    }
    if (offset or 0) not in fits:
        fix = f"pass --pred-class-offset {next(iter(fits))}" if fits else "pass --pred-class-offset"
        preds.refuse(
            np.array([label + (offset or 0) not in by_id for label in preds.labels]),  # type: ignore[operator]
            f"the class id is outside the target's, {min(known, default=0)} to {max(known, default=0)}. "
            f"If ids are shifted, {fix}; otherwise name the classes with --classes and --pred-classes",
        )
    chosen = fits.pop(offset or 0)
    return JoinedClasses(names, chosen, true, fits if offset is None else {}, [])


def _positions(labels: Sequence[Label], table: dict[Label, int]) -> Array:
    return np.fromiter(map(table.__getitem__, labels), np.int64, len(labels))


def _target_classes(target: Annotations) -> dict[Label, str]:
    used = set(target.labels)
    ids = sorted(label for label in used if isinstance(label, int))
    if target.names and not set(ids) <= set(target.names):
        unlisted = np.array([isinstance(label, int) and label not in target.names for label in target.labels])
        target.refuse(
            unlisted, f"the class id is not among the {counted(len(target.names), 'class', 'classes')} listed"
        )
    if ids and ids[0] < 0 and not target.names:
        target.refuse(np.array([label == ids[0] for label in target.labels]), "the class id is negative")
    classes: dict[Label, str] = {**target.names} or {label: str(label) for label in ids}  # type: ignore[dict-item]
    listed = set(classes.values())
    return classes | {
        name: name for name in sorted(label for label in used if isinstance(label, str)) if name not in listed
    }


def _pred_name(preds: Annotations, label: Label, offset: int) -> str:
    if isinstance(label, str):
        return label
    if label + offset not in preds.names:
        cause = f"the class id is not among the {len(preds.names)} listed. If ids are shifted, pass --pred-class-offset"
        preds.refuse(np.array([other == label for other in preds.labels]), cause)
    return preds.names[label + offset]


def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.casefold())


def _join_names(
    called: dict[Label, str], names: list[str], preds: Annotations, target: Annotations
) -> tuple[dict[Label, int], list[str]]:
    """Each predicted label's position in `names`, to which new ones are added."""
    known = len(names)
    exact, loose = (
        {name: index for index, name in enumerate(names)},
        {_loosely(name): index for index, name in enumerate(names)},
    )
    uses, loose_uses = Counter(names), Counter(map(_loosely, names))
    own_ids = {pair: index for index, pair in enumerate(target.names.items())}
    found: dict[Label, int] = {}
    for label, name in called.items():
        if uses[name] > 1 and (label, name) not in own_ids:
            raise ValueError(f"{target.source} has several classes named {name!r}, so they cannot be joined by name.")
        if name not in exact and loose_uses[_loosely(name)] != 1:
            exact[name] = len(names)
            names.append(name)
        found[label] = own_ids[label, name] if uses[name] > 1 else exact.get(name, loose.get(_loosely(name), -1))  # type: ignore[index]
    listed = {_loosely(name) for name in (*called.values(), *preds.names.values())}
    if known and called and not listed & set(loose):
        raise ValueError(
            f"{preds.source} ({some_of(called.values())}) and {target.source} ({some_of(names[:known])}) have no "
            "class names in common. Name the ids of each side with --classes and --pred-classes."
        )
    extra = [f"Predicted classes that the target lacks, counted as wrong: {some_of(names[known:], 20)}."]
    return found, extra if len(names) > known else []
