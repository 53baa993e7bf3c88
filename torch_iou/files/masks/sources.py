"""From two folders, files or lists to pairs of mask files."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ..folders import Entry, Listing, Name, extension, find_files, named_files, passed_over
from ..options import option
from ..pairing import Matches, match_despite_suffixes, match_names, shortened
from ..text import numbered_lines, read_text, require_file, some_of
from .decoding import MASK_EXTENSIONS, PHOTO_LIKE_EXTENSIONS


class Source(NamedTuple):
    """One side, as the user gave it."""

    side: str  # "target" or "pred"
    path: Path | list[str]
    root: Path | None  # of a list's entries
    suffix: str | None

    @property
    def is_mask(self) -> bool:
        return isinstance(self.path, Path) and extension(self.path.name) in MASK_EXTENSIONS and not self.path.is_dir()

    @property
    def is_list(self) -> bool:
        return isinstance(self.path, list) or (not self.is_mask and self.path.is_file())

    def __str__(self) -> str:
        return f"the list of {self.side} files" if isinstance(self.path, list) else str(self.path)


class Pair(NamedTuple):
    name: str
    target: str
    pred: str


class Skipped(NamedTuple):
    name: str
    reason: str


class Pairing(NamedTuple):
    pairs: list[Pair]
    unpaired: list[Skipped]
    named_encoding: str | None  # what the targets' suffix says that they hold
    notes: list[str]


def pair_masks(preds: Source, target: Source, suffixes: Mapping[str, str]) -> Pairing:
    """`suffixes` are those that a data set's targets may have, with their encodings, the preferred one first."""
    (true, left_out), (predicted, others) = _listing(target, preds), _listing(preds, target)
    known = next((suffix for suffix in suffixes if any(entry.name.stem.endswith(suffix) for entry in true)), None)
    if known and target.suffix is None:
        true, left_out = _keeping(_of_one_kind(true, known), Listing(true, left_out))
    if target.is_mask and preds.is_mask:
        matches, how = [[0]], ""
    else:
        matches, how = _matches(true, predicted, target, preds, target.suffix or known or "")

    claims = Counter(index for found in matches for index in found)
    pairs, unpaired = list[Pair](), list[Skipped]()
    for (name, path), found in zip(true, matches, strict=True):
        if len(found) == 1 and claims[found[0]] == 1:
            pairs.append(Pair(str(name), path, predicted[found[0]].path))
            continue
        if not found:
            reason = f"{path} has no prediction in {preds}."
        elif len(found) > 1:
            several = [predicted[index].path for index in found]
            reason = f"{path} fits several predictions: {some_of(several)}. {_choosing(several, 'pred')}"
        else:
            rivals = (entry.path for entry, theirs in zip(true, matches, strict=True) if found[0] in theirs)
            several = list(islice(rivals, 4)) if len(unpaired) < 100 else [path]
            reason = (
                f"{predicted[found[0]].path} fits several targets: {some_of(several)}. {_choosing(several, 'target')}"
            )
        unpaired.append(Skipped(str(name), reason))
    beside = {entry.path + ".msk" for entry in (*true, *predicted) if extension(entry.path) in (".tif", ".tiff")}
    notes = [
        f"Target: {target}. Predictions: {preds}.{how}",
        *passed_over([path for path in left_out if path not in beside], target),
        *passed_over([path for path in others if path not in beside], preds),
    ]
    if spare := [str(entry.name) for index, entry in enumerate(predicted) if index not in claims]:
        notes.append(f"Predictions with no target, left out: {len(spare):,} ({some_of(spare)}).")
    return Pairing(pairs, unpaired, suffixes[known] if known else None, notes)


def on_shared_targets(pairings: Sequence[Pairing]) -> list[Pairing]:
    """Several models' pairs, without the targets that any of them lacks. Each lists all of those as unpaired."""
    if len(pairings) == 1:
        return list(pairings)
    shared = set.intersection(*({pair[:2] for pair in pairing.pairs} for pairing in pairings))
    unpaired = list(dict.fromkeys(each for pairing in pairings for each in pairing.unpaired))
    kept = [[pair for pair in pairing.pairs if pair[:2] in shared] for pairing in pairings]
    if len({len(each.pairs) + len(each.unpaired) for each in pairings}) > 1 or len(set(map(len, kept))) > 1:
        raise ValueError("The models have different targets. Keep predictions out of the targets' folder.")
    if not shared:
        raise ValueError(f"No target has a prediction from every model. {unpaired[0].reason}")
    return [pairing._replace(pairs=pairs, unpaired=unpaired) for pairing, pairs in zip(pairings, kept, strict=True)]


def _choosing(paths: Sequence[str], side: str) -> str:
    """How to choose among files of one name."""
    if len({extension(path) for path in paths}) > 1:
        return f"Pass {option(f'{side}_suffix')} with the extension to take."
    return "Give the one folder that is meant, or lay out both sides in the same subfolders."


def _matches(
    true: list[Entry], predicted: list[Entry], target: Source, preds: Source, target_suffix: str
) -> tuple[Matches, str]:
    """Each target's predictions, and a note on how they were found."""
    wanted, offered = [entry.name for entry in true], [entry.name for entry in predicted]
    shared, by_suffix = match_despite_suffixes(wanted, offered, bare=preds.suffix is not None)
    if not by_suffix:
        if not (target.is_list and preds.is_list and len(true) == len(predicted)):
            raise ValueError(
                f"No name in {target} ({some_of(wanted)}) fits one in {preds} ({some_of(offered)}). If the names end "
                f"differently, pass {option('target_suffix')} and {option('pred_suffix')}. Otherwise give two list "
                "files, which pair line by line."
            )
        return [[line] for line in range(len(true))], " The lists share no name, and are paired in order."
    if len(by_suffix) > 1:
        ways = []
        for suffix, matches in islice(by_suffix.items(), 4):
            sample = predicted[next(found for found in matches if found)[0]].path
            lacking = [entry.path for entry, found in zip(true, matches, strict=True) if not found]
            gap = f", which leaves {some_of(lacking)} with no prediction" if lacking else ""
            ways.append(f"{option('pred_suffix', suffix or extension(sample))} takes those like {sample}{gap}")
        raise ValueError(f"The names in {preds} end in several ways, and only one is scored: {'; '.join(ways)}.")
    ((suffix, matches),) = by_suffix.items()
    endings = shared + target_suffix, suffix + (preds.suffix or "")
    less = f", less the suffixes {endings[0]!r} and {endings[1]!r}" if any(endings) else ""
    return matches, f" Files are paired by name{less}."


def _listing(source: Source, other: Source) -> Listing:
    if source.root and not source.is_list:
        raise ValueError(f"{option(f'{source.side}_root')} is for a list of files, which {source} is not.")
    if isinstance(source.path, list):
        found = Listing(
            named_files([os.path.join(source.root or "", path) for path in source.path], MASK_EXTENSIONS), []
        )
    elif source.is_mask:
        require_file(source.path)
        found = Listing(named_files([str(source.path)], MASK_EXTENSIONS), [])
    elif source.is_list:
        found = Listing(_listed(source.path, source.root or source.path.parent), [])
    else:
        found = find_files(source.path, MASK_EXTENSIONS, other.path if isinstance(other.path, Path) else None)
        if extension(f"x{source.suffix or ''}") not in PHOTO_LIKE_EXTENSIONS:
            found = _keeping(_without_photos(found.entries), found)
    if source.suffix:
        suffix = Name.parse(f"x{source.suffix}", MASK_EXTENSIONS).stem[1:]
        kind = extension(f"x{source.suffix}") if suffix != source.suffix else ""
        ending_so = (entry for entry in found.entries if entry.name.stem.endswith(suffix))
        found = _keeping([_renamed(entry, suffix) for entry in ending_so if entry.path.lower().endswith(kind)], found)
    if not found.entries:
        ending = f" whose name ends in {source.suffix}" if source.suffix else ""
        raise ValueError(f"{source} holds no mask{ending}. Masks are {', '.join(sorted(MASK_EXTENSIONS))} files.")
    return found


def _keeping(entries: list[Entry], listing: Listing) -> Listing:
    """The rest of `listing` joins its other files."""
    kept = {entry.path for entry in entries}
    return Listing(entries, listing.others + [entry.path for entry in listing.entries if entry.path not in kept])


def _renamed(entry: Entry, suffix: str) -> Entry:
    return Entry(Name(entry.name.folders, entry.name.stem.removesuffix(suffix)), entry.path)


def _of_one_kind(entries: list[Entry], suffix: str) -> list[Entry]:
    """Drop the other kinds of file that lie beside those with `suffix`."""
    chosen = [_renamed(entry, suffix) for entry in entries if entry.name.stem.endswith(suffix)]
    names = {entry.name for entry in chosen}
    return chosen + [
        entry
        for entry in entries
        if not any(Name(entry.name.folders, stem) in names for stem in shortened(entry.name.stem))
    ]


def _without_photos(entries: list[Entry]) -> list[Entry]:
    """A JPEG or WebP beside a mask of its name is the photo."""
    masks = [entry for entry in entries if extension(entry.path) not in PHOTO_LIKE_EXTENSIONS]
    if len(masks) == len(entries):
        return entries
    names = {Name(name.folders, stem) for name, _ in masks for stem in shortened(name.stem)}
    return sorted({*masks, *(entry for entry in entries if entry.name not in names)})


def _listed(path: Path, root: Path) -> list[Entry]:
    """A line is a path under `root`. Failing that, it is looked up there by name, with any extension."""
    lines = [line.strip("\"',;\t ").replace("\\", "/") for _, line in numbered_lines(read_text(path))]
    entries = [Entry(Name.parse(line, MASK_EXTENSIONS), str(root / line)) for line in lines]
    lost = [index for index, entry in enumerate(entries) if not os.path.isfile(entry.path)]
    if lost:
        present = _without_photos(find_files(root, MASK_EXTENSIONS).entries)
        matches = match_names([entry.name for entry in entries], [entry.name for entry in present])
        for index in lost:
            if len(matches[index]) == 1:
                entries[index] = Entry(entries[index].name, present[matches[index][0]].path)
    return entries
