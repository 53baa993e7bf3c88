"""An Ultralytics data set, by its `data.yaml`, and the folder of a run."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from ..classes import Classes, document_classes
from ..folders import PHOTO_EXTENSIONS, Entry, find_files, named_files, passed_over
from ..options import option
from ..text import numbered_lines, read_text, read_yaml, some_of
from .annotations import Annotations

RUN_JSON = "predictions.json"

_SPLITS = ("train", "val", "test")
_COCO_IDS = [value for value in range(1, 91) if value not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]


class Split(NamedTuple):
    photos: list[Entry]
    labels: list[Entry]  # for each photo, whether or not the file exists
    classes: Classes
    is_coco: bool  # then a run's JSON has COCO's own category ids
    notes: list[str]


def is_data_set(path: Path | list[str]) -> bool:
    return isinstance(path, Path) and path.suffix.lower() in (".yaml", ".yml") and not path.is_dir()


def read_split(path: Path, split: str) -> Split:
    document = read_yaml(path)
    fields = document if isinstance(document, dict) else {}
    fields = {key: value for key, value in fields.items() if value not in ("null", "~")}
    listed = fields.get(split) or (fields.get("validation") if split == "val" else None)
    places = listed if isinstance(listed, list) else [listed]
    if not listed or not all(isinstance(place, str) for place in places):
        others = [option("split", name) for name in _SPLITS if name != split and fields.get(name)]
        advice = f" Pass {' or '.join(others)}." if others else ""
        raise ValueError(f"{path} gives no folder or list of images for the split {split!r}.{advice}")
    if not fields.get("names") and str(fields.get("nc")).isdecimal():
        fields["names"] = list(map(str, range(min(int(fields["nc"][:9]), 1 << 17))))
    classes = document_classes(path, fields)
    found = [_locate(path, str(fields.get("path") or ""), str(place)) for place in places]
    files, notes = [], [f"The split {split} of {path} is {some_of(found)}."]
    for place in found:
        if place.is_dir():
            listing = find_files(place, PHOTO_EXTENSIONS)
            files += [entry.path for entry in listing.entries]
            notes += passed_over([other for other in listing.others if not other.endswith(".txt")], place)
        else:
            files += [_listed_photo(place, line) for _, line in numbered_lines(read_text(place))]
    if not files:
        raise ValueError(f"The split {split} of {path} has no images in {some_of(found)}.")
    photos = sorted(named_files(list(dict.fromkeys(files)), PHOTO_EXTENSIONS))
    labels = [Entry(name, _label_path(photo)) for name, photo in photos]
    wanted = {entry.path for entry in labels}
    if not any(map(os.path.isfile, wanted)):
        raise ValueError(f"The split {split} of {path} has no label files, such as {labels[0].path}.")
    for folder in (Path(_label_path(str(place / "x.jpg"))).parent for place in found if place.is_dir()):
        present = find_files(folder, (".txt",)).entries if folder.is_dir() else []
        notes += passed_over([entry.path for entry in present if entry.path not in wanted], folder)
    is_coco = len(classes.names) == 80 and found[0].name in ("val2017.txt", "test-dev2017.txt")
    return Split(photos, labels, classes, is_coco, notes)


def _locate(yaml: Path, root: str, place: str) -> Path:
    """Under `path`, wherever that can start. Failing that, the data set has moved, and lies around its YAML."""
    root, place = os.path.expanduser(root.replace("\\", "/")), place.replace("\\", "/")
    declared = [start / root for start in (yaml.parent, Path(), Path("datasets"))] if root else []
    for roots in (declared, [yaml.parent]):
        for ending in (place, place.removeprefix("../")):  # Roboflow writes a "../" too many
            existing = {os.path.realpath(each / ending): each / ending for each in roots if (each / ending).exists()}
            if len(existing) > 1:
                raise ValueError(f"{yaml}: {place} could be {' or '.join(existing)}. Make its 'path' absolute.")
            if existing:
                (real, found), *_ = existing.items()
                return Path(real) if ".." in found.parts else found
    raise ValueError(f"{yaml} names {os.path.join(root, place)}, which does not exist. Correct its 'path'.")


def _listed_photo(listing: Path, line: str) -> str:
    line = line.strip().replace("\\", "/")
    beside = listing.parent / line
    return str(beside if line.startswith("./") or beside.exists() else Path(line))


def _label_path(photo: str) -> str:
    """The last folder named images becomes labels."""
    parts = list(Path(os.path.abspath(photo)).with_suffix(".txt").parts)
    if "images" in parts:
        parts[-1 - parts[::-1].index("images")] = "labels"
    label = os.path.join(*parts)
    return label if os.path.isabs(photo) else os.path.relpath(label)


def run_output(folder: Path, prefer_json: bool) -> Path:
    """Where a run keeps its predictions. Its JSON always has scores, but needs the photos' sizes."""
    labels, results = folder / "labels", folder / RUN_JSON
    if results.is_file() and (prefer_json or not labels.is_dir()):
        return results
    if labels.is_dir() and (prefer_json or results.is_file()):
        return labels
    return folder


def run_numbering(results: Annotations, names: dict[int, str], is_coco: bool) -> tuple[dict[int, str], int]:
    """The names of the class ids in a run's JSON, and what to add to the ids first."""
    ids = {label for label in results.labels if isinstance(label, int)}
    if is_coco:
        return dict(zip(_COCO_IDS, names.values(), strict=True)), 0
    fitting = [offset for offset in (-1, 0) if {value + offset for value in ids} <= set(names)]
    if ids and len(fitting) == 2 and not results.has_file_names:  # the versions that write file names count from 1
        raise ValueError(
            f"{results.source} could count classes from 1 or from 0. Pass {option('pred_class_offset', -1)} for 1, "
            f"as Ultralytics now writes them, or {option('pred_class_offset', 0)}."
        )
    return names, fitting[0] if fitting else 0
