"""From two folders, files or list files to pairs of mask files."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..folders import Entry, Name, find_files
from ..pairing import match_despite_suffixes, match_names, shortened
from ..text import numbered_lines, read_text, require_file, some_of
from .decoding import LOSSY_EXTENSIONS, MASK_EXTENSIONS


class Source(NamedTuple):
    """One side, as the user gave it."""

    path: Path
    root: Path | None  # of a list file's entries
    suffix: str | None

    @property
    def is_mask(self) -> bool:
        return self.path.suffix.lower() in MASK_EXTENSIONS and not self.path.is_dir()

    @property
    def is_list(self) -> bool:
        return not self.is_mask and self.path.is_file()


class Pair(NamedTuple):
    name: str
    target: Path
    pred: Path


class Skipped(NamedTuple):
    name: str
    reason: str


class Pairing(NamedTuple):
    pairs: list[Pair]
    unpaired: list[Skipped]
    spare_preds: int
    named_encoding: str | None  # what the targets' suffix says that they hold


def pair_masks(preds: Source, target: Source, suffixes: Mapping[str, str]) -> Pairing:
    """`suffixes` are those that a data set's targets may have, with their encodings, the preferred one first."""
    true, predicted = _entries(target, preds), _entries(preds, target)
    known = next((suffix for suffix in suffixes if any(entry.name.stem.endswith(suffix) for entry in true)), None)
    if known and target.suffix is None:
        true = _of_one_kind(true, known)
    wanted, offered = [entry.name for entry in true], [entry.name for entry in predicted]
    if target.is_mask and preds.is_mask:
        matches = [[0]]
    else:
        matches = (match_despite_suffixes if preds.suffix is None else _match_bare)(wanted, offered)
    if not any(matches):
        if not (target.is_list and preds.is_list and len(true) == len(predicted)):
            raise ValueError(
                f"No name in {target.path} ({some_of(wanted)}) fits one in {preds.path} ({some_of(offered)}). "
                "If the names end differently, pass --target-suffix and --pred-suffix."
            )
        matches = [[line] for line in range(len(true))]

    claims = Counter(index for found in matches for index in found)
    pairs, unpaired = [], []
    for (name, path), found in zip(true, matches, strict=True):
        if len(found) == 1 and claims[found[0]] == 1:
            pairs.append(Pair(str(name), path, predicted[found[0]].path))
            continue
        if not found:
            reason = f"{path} has no prediction in {preds.path}."
        elif len(found) > 1:
            reason = (
                f"{path} fits several predictions: {some_of(predicted[i].path for i in found)}. Pass --pred-suffix."
            )
        else:
            reason = f"{predicted[found[0]].path} fits several targets, {path} among them. Pass --target-suffix."
        unpaired.append(Skipped(str(name), reason))
    return Pairing(pairs, unpaired, len(predicted) - len(claims), suffixes[known] if known else None)


def _match_bare(wanted: Sequence[Name], offered: Sequence[Name]) -> list[list[int]]:
    """The predictions' suffix was given, so only names that some target starts with take part."""
    stems = {stem for name in wanted for stem in shortened(name.stem)}
    bare = [name if name.stem in stems else Name((), "") for name in offered]
    return match_despite_suffixes(wanted, bare)


def _entries(source: Source, other: Source) -> list[Entry]:
    if source.is_mask:
        require_file(source.path)
        entries = [Entry(Name.parse(source.path.name, MASK_EXTENSIONS), source.path)]
    elif source.is_list:
        entries = _listed(source.path, source.root or source.path.parent)
    else:
        entries = _without_photos(find_files(source.path, MASK_EXTENSIONS, outside=other.path))
    if source.suffix:
        suffix = Name.parse(source.suffix, MASK_EXTENSIONS).stem
        entries = [_renamed(entry, suffix) for entry in entries if entry.name.stem.endswith(suffix)]
    if not entries:
        ending = f" whose name ends in {source.suffix}" if source.suffix else ""
        raise ValueError(f"{source.path} holds no mask{ending}. Masks are {', '.join(sorted(MASK_EXTENSIONS))} files.")
    return entries


def _renamed(entry: Entry, suffix: str) -> Entry:
    return Entry(Name(entry.name.folders, entry.name.stem.removesuffix(suffix)), entry.path)


def _others_than(entries: Sequence[Entry], names: set[Name]) -> list[Entry]:
    """The entries that are not one of `names`, with or without a suffix."""
    return [e for e in entries if not any(Name(e.name.folders, stem) in names for stem in shortened(e.name.stem))]


def _of_one_kind(entries: list[Entry], suffix: str) -> list[Entry]:
    """Drop the other kinds of file that lie beside those with `suffix`."""
    chosen = [_renamed(entry, suffix) for entry in entries if entry.name.stem.endswith(suffix)]
    return chosen + _others_than(entries, {entry.name for entry in chosen})


def _without_photos(entries: list[Entry]) -> list[Entry]:
    """A JPEG beside a mask of its name is the photo."""
    masks = [entry for entry in entries if entry.path.suffix.lower() not in LOSSY_EXTENSIONS]
    if len(masks) == len(entries):
        return entries
    names = {Name(name.folders, stem) for name, _ in masks for stem in shortened(name.stem)}
    return sorted({*masks, *(entry for entry in entries if entry.name not in names)})


def _listed(path: Path, root: Path) -> list[Entry]:
    """A line is a path under `root`. Failing that, it is looked up there by name, with any extension."""
    lines = [line.strip("\"',;\t ").replace("\\", "/") for _, line in numbered_lines(read_text(path))]
    entries = [Entry(Name.parse(line, MASK_EXTENSIONS), root / line) for line in lines]
    lost = [index for index, entry in enumerate(entries) if not os.path.isfile(entry.path)]
    if lost:
        present = _without_photos(find_files(root, MASK_EXTENSIONS))
        matches = match_names([entry.name for entry in entries], [entry.name for entry in present])
        for index in lost:
            if len(matches[index]) == 1:
                entries[index] = Entry(entries[index].name, present[matches[index][0]].path)
    return entries
