"""Groups of classes, from text or a file, and the `dataset.json` that nnU-Net keeps beside its masks."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from ...core.atomic import PathLike
from ...core.checks import as_list
from ...core.limits import MAX_CLASS_FILE_BYTES
from ...core.segmentation.options import Groups
from ..classes import Classes, document_classes
from ..options import option
from ..text import read_json, read_yaml

GroupSource: TypeAlias = Groups | PathLike | Iterable[str]  # the groups, a file of them, or texts such as "core=2,3"


def named_classes(items: object, names: Sequence[str]) -> list[int | str]:
    """On a command line, a number is text too."""
    return [int(item) if item not in names and str(item).isdecimal() else item for item in as_list(items)]


def read_groups(source: GroupSource, known: Classes) -> Groups:
    pairs = list(_classes_of(source, known).items()) if isinstance(source, Mapping) else []
    for entry in [] if isinstance(source, Mapping) else as_list(source):
        if isinstance(entry, str) and "=" in entry and not os.path.isfile(entry):
            name, _, members = entry.partition("=")
            items = [item.strip() for item in members.split(",") if item.strip()]
            pairs += _classes_of({name.strip(): items}, known).items()
        else:
            pairs += _from_file(Path(entry), known).items()
    if len(dict(pairs)) < len(pairs):
        repeated = next(name for name, _ in pairs if sum(other == name for other, _ in pairs) > 1)
        raise ValueError(f"{option('groups')} names {repeated!r} twice.")
    return dict(pairs)


def _classes_of(written: Mapping[str, object], known: Classes) -> dict[str, Sequence[int | str]]:
    """Where the files store other ids than the indices, a number could be either."""
    groups = {name: named_classes(members, known.names) for name, members in written.items()}
    for group, number in ((name, item) for name in groups for item in groups[name] if isinstance(item, int)):
        if (index := known.raw.get(number)) is not None and index != number:
            other = f", and the index of {known.names[number]!r}" if 0 <= number < len(known.names) else ""
            raise ValueError(
                f"In {option('groups')}, {group!r} holds {number}, which is the id of {known.names[index]!r}{other}. "
                "Give its classes by name."
            )
    return dict(groups)


def _from_file(path: Path, known: Classes) -> Mapping[str, Sequence[int | str]]:
    if path.suffix.lower() not in (".json", ".yaml", ".yml"):
        raise ValueError(f"{option('groups')} takes NAME=CLASS,CLASS or a JSON or YAML file, not {str(path)!r}.")
    document = read_json(path, MAX_CLASS_FILE_BYTES) if path.suffix.lower() == ".json" else read_yaml(path)
    if not isinstance(document, dict) or not document:
        raise ValueError(f"{path} must be nnU-Net's dataset.json, or a mapping from names to lists of classes.")
    if not isinstance(document.get("labels"), dict):
        return _classes_of(document, known)
    own = document_classes(path, document)
    if not own.groups:
        raise ValueError(f"{path} has no regions. For its labels, pass it as {option('classes')}.")
    if list(own.names_by_id()) != list(known.names_by_id()):
        raise ValueError(f"The labels in {path} are not the ids of these classes. Pass it as {option('classes')}.")
    return own.groups


def find_dataset_file(preds: object, target: object) -> Path | None:
    """nnU-Net writes it among its predictions, above `fold_N/validation`, and beside the folder of targets."""
    places = []
    if isinstance(preds, Path) and preds.is_dir():
        folder = Path(os.path.abspath(preds))
        places += [folder, *([folder.parent.parent] if folder.parent.name.startswith("fold_") else [])]
    if isinstance(target, Path) and target.is_dir():
        places.append(Path(os.path.abspath(target)).parent)
    documents = {
        path: read_json(path, MAX_CLASS_FILE_BYTES) for place in places if (path := place / "dataset.json").is_file()
    }
    labels = {path: each["labels"] for path, each in documents.items() if isinstance(each, dict) and "labels" in each}
    first = next(iter(labels), None)
    if first and (others := [path for path in labels if labels[path] != labels[first]]):
        raise ValueError(
            f"{first} and {others[0]} list different labels. Pass the one that is meant as {option('classes')}."
        )
    return first
