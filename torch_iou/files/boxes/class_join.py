"""Joining the classes of two sides: by name where both have names, otherwise by id."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.messages import counted
from ..options import option
from ..text import some_of
from .annotations import Annotations, Label


class JoinedClasses(NamedTuple):
    key: str  # "name" or "id"
    names: list[str]
    of_preds: NDArray[np.int32]  # for each of the predictions' labels, its position in `names`
    of_target: NDArray[np.int32]
    outside: list[Label]  # predicted ids beyond the target's, which may be shifted or the model's further classes
    unlisted: list[Label]  # predicted ids that can be no class
    notes: list[str]


def join_classes(preds: Annotations, target: Annotations, offset: int) -> JoinedClasses:
    """`offset` is added to the predicted ids, before they are named."""
    classes, twins = _target_classes(target)
    names = list(classes.values())
    positions: dict[Label, int] = {name: position for position, name in enumerate(names)}
    positions |= {label: position for position, label in enumerate(classes)}
    of_target = np.array([positions[label] for label in target.labels], np.int32)
    ids = [label + offset for label in preds.labels if isinstance(label, int)]
    if ids and len(ids) < len(preds.labels):
        raise ValueError(f"{preds.source} gives some classes by number and others by name.")
    target_named = bool(target.names) or any(isinstance(label, str) for label in classes)
    outside: list[int] = []
    if by_name := bool(preds.labels) and (not ids or (bool(preds.names) and target_named)):
        unlisted = [value for value in ids if value not in preds.names]
        called = [preds.names.get(value, str(value)) for value in ids] or list(map(str, preds.labels))
        found = _by_name(called, ids, classes, names, target)
        listed = {_loosely(name) for name in (*called, *preds.names.values())}
        if classes and listed.isdisjoint(map(_loosely, classes.values())):
            raise ValueError(
                f"{preds.source} ({some_of(called)}) and {target.source} ({some_of(classes.values())}) have no class "
                f"names in common. Name the ids of each side with {option('classes')} and {option('pred_classes')}."
            )
    else:
        by_id = {label: position for label, position in positions.items() if isinstance(label, int)}
        if not target.names:
            by_id |= {int(name): position for position, name in enumerate(names) if name.isdecimal()}
        if ids and target_named and not by_id:
            advice = f"Pass {option('pred_classes')}."
            raise ValueError(f"{target.source} names its classes, but {preds.source} has only ids. {advice}")
        others = sorted({value for value in ids if value not in by_id})
        # Without names, a class that no target has is still a class if its id lies below one that does.
        outside = [value for value in others if target_named or (by_id and value > max(by_id))]
        unlisted = [value for value in others if value < 0]
        by_id |= {value: len(names) + position for position, value in enumerate(others)}
        names += map(str, others)
        found = [by_id[value] for value in ids]
    notes = [f"Empty categories passed over, which repeat another's name: {some_of(twins, 10)}."] if twins else []
    spellings = Counter(map(_loosely, classes.values()))
    if alike := [name for name in classes.values() if spellings[_loosely(name)] > 1]:
        notes.append(f"Classes of the target that are named alike, and scored apart: {some_of(alike, 20)}.")
    if extra := names[len(classes) :]:
        notes.append(f"Predicted classes that the target lacks, counted as wrong and not in AP: {some_of(extra, 20)}.")
    return JoinedClasses(
        "name" if by_name else "id",
        names,
        np.array(found, np.int32),
        of_target,
        [value - offset for value in outside],
        [value - offset for value in unlisted],
        notes,
    )


def _target_classes(target: Annotations) -> tuple[dict[Label, str], list[str]]:
    """Each class's label and name, and the names of the empty twins that were left out."""
    used = set(target.labels)
    ids = sorted(label for label in used if isinstance(label, int))
    if target.names:
        cause = f"the class id is not among the {counted(len(target.names), 'class', 'classes')} listed"
        target.refuse_labels([label for label in ids if label not in target.names], cause)
    else:
        target.refuse_labels([label for label in ids if label < 0], "the class id is negative")
    listed = target.names or {label: str(label) for label in ids}
    # Roboflow adds a root category with no boxes, which may have the name of a real one.
    in_use = {listed[label] for label in ids} if target.format == "coco" else set()
    twins = {label: name for label, name in listed.items() if label not in used and name in in_use}
    classes: dict[Label, str] = {label: name for label, name in listed.items() if label not in twins}
    others = sorted({label for label in used if isinstance(label, str)} - set(classes.values()))
    return classes | {name: name for name in others}, list(twins.values())


def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def _by_name(
    called: list[str], ids: list[int], classes: dict[Label, str], names: list[str], target: Annotations
) -> list[int]:
    """Each predicted name's position in `names`, to which new ones are added."""
    exact, loose = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
    for position, name in enumerate(names):
        exact[name].append(position)
        loose[_loosely(name)].append(position)
    labels, found = list(classes), []
    for index, name in enumerate(called):
        fitting = exact.get(name) or loose.get(_loosely(name), [])
        if len(fitting) > 1:  # twins can be told apart only where both sides number them alike
            fitting = [position for position in fitting if ids and labels[position] == ids[index]]
            if not fitting:
                raise ValueError(f"{target.source} has several classes named {name!r}, so they cannot join by name.")
        if not fitting:
            exact[name] = fitting = [len(names)]
            names.append(name)
        found.append(fitting[0])
    return found
