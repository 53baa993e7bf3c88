"""Pairing two lists of names."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from .folders import Name

_SUFFIX_START = re.compile(r"[_\-. ](?![_\-. ]*\d)")  # a number after a separator belongs to the name


def shortened(stem: str) -> Iterator[str]:
    """A stem, then the stem less each suffix that it may have: "a_1_gt_L", "a_1_gt", "a_1"."""
    yield stem
    for found in reversed(list(_SUFFIX_START.finditer(stem, 1))):
        yield stem[: found.start()]


def match_names(wanted: Sequence[Name], offered: Sequence[Name]) -> list[list[int]]:
    """For each wanted name, the offered ones with its stem. Folders decide where a stem repeats."""
    exact: dict[Name, list[int]] = defaultdict(list)
    deeper: dict[Name, list[int]] = defaultdict(list)  # by each shorter ending of the path
    wanted_folders = {name.folders for name in wanted if name.folders}
    for index, name in enumerate(offered):
        exact[name].append(index)
        if name.folders not in wanted_folders:  # otherwise it belongs to that folder
            for ending in _endings(name):
                deeper[ending].append(index)
    uses = Counter(name.stem for name in wanted)

    def find(name: Name) -> list[int]:
        shallower = [index for ending in _endings(name) for index in exact.get(ending, ())]
        anywhere = deeper.get(Name((), name.stem), []) if uses[name.stem] == 1 else []
        return exact.get(name) or deeper.get(name) or shallower or anywhere

    return [find(name) for name in wanted]


def _endings(name: Name) -> list[Name]:
    return [Name(name.folders[start:], name.stem) for start in range(1, len(name.folders) + 1)]


def match_despite_suffixes(wanted: Sequence[Name], offered: Sequence[Name]) -> list[list[int]]:
    """As `match_names`, where the wanted names may all end in one suffix, and each offered name in any."""
    first = wanted[0].stem
    suffixes = [first[len(stem) :] for stem in shortened(first)]
    attempts = []
    for suffix in suffixes:
        if all(name.stem.endswith(suffix) for name in wanted):
            keys = [Name(name.folders, name.stem.removesuffix(suffix)) for name in wanted]
            stems = {name.stem for name in keys}
            attempts.append(match_names(keys, [_cut_to(name, stems) for name in offered]))
            if all(attempts[-1]):
                break
    return max(attempts, key=lambda matches: sum(map(bool, matches)))


def _cut_to(name: Name, stems: Collection[str]) -> Name:
    return Name(name.folders, next((stem for stem in shortened(name.stem) if stem in stems), name.stem))
