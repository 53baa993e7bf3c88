"""Pairing two lists of names, by one rule for the folders and one suffix for each side."""

from __future__ import annotations

import operator
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import islice, takewhile
from typing import NamedTuple, TypeAlias

from .folders import Name

Matches: TypeAlias = list[list[int]]  # for each wanted name, the positions of the offered ones that fit it

_SUFFIX_START = re.compile(r"[_\-. ](?![_\-. ]*\d)")  # a number after a separator belongs to the name
_PROBES = 50


class _Move(NamedTuple):
    """Replaces `length` folders of a path, from `start` on."""

    start: int
    length: int
    new: tuple[str, ...]

    def applied(self, name: Name) -> Name:
        return Name(name.folders[: self.start] + self.new + name.folders[self.start + self.length :], name.stem)


def match_names(wanted: Sequence[Name], offered: Sequence[Name]) -> Matches:
    """By the whole path; else by paths that all differ in one way; else, if no folder is shared, by the stem."""
    by_name, by_stem = defaultdict[Name, list[int]](list), defaultdict[str, list[int]](list)
    for position, name in enumerate(offered):
        by_name[name].append(position)
        by_stem[name.stem].append(position)
    if any(name in by_name for name in wanted):
        return [by_name.get(name, []) for name in wanted]
    if {folder for name in wanted for folder in name.folders}.isdisjoint(f for name in offered for f in name.folders):
        return [by_stem.get(name.stem, []) for name in wanted]
    probes = list(islice((name for name in wanted if name.stem in by_stem), _PROBES))
    moves = _shortest_moves([(name, offered[position]) for name in probes for position in by_stem[name.stem]])
    if len({move.new for move in moves}) > 1:  # several folders could be meant, so every name fits twice or more
        everywhere = sorted({p for name in probes for m in moves for p in by_name.get(m.applied(name), ())})
        return [everywhere if name.stem in by_stem else [] for name in wanted]
    return [sorted({p for move in moves for p in by_name.get(move.applied(name), ())}) for name in wanted]


def _shortest_moves(pairs: Sequence[tuple[Name, Name]]) -> set[_Move]:
    """The moves from a first name to its second that keep the most folders, and at least one."""
    by_kept: dict[int, set[_Move]] = defaultdict(set)
    for (old, _), (new, _) in pairs:
        head = _alike(old, new)
        tail = _alike(old[head:][::-1], new[head:][::-1])
        by_kept[head + tail].add(_Move(head, len(old) - head - tail, new[head : len(new) - tail]))
    most = max(by_kept, default=0)
    return by_kept[most] if most else set()


def _alike(first: Sequence[str], second: Sequence[str]) -> int:
    """How many folders they start with in common."""
    return sum(1 for _ in takewhile(bool, map(operator.eq, first, second)))


def shortened(stem: str) -> Iterator[str]:
    """A stem, then the stem less each suffix that it may have: "a_1_gt_L", "a_1_gt", "a_1"."""
    yield stem
    for found in reversed(list(_SUFFIX_START.finditer(stem, 1))):
        yield stem[: found.start()]


def match_despite_suffixes(
    wanted: Sequence[Name], offered: Sequence[Name], bare: bool = False
) -> tuple[str, dict[str, Matches]]:
    """As `match_names`, where the wanted names may all end in one suffix. `bare` offered names have none.

    Return that suffix, and the matches for each suffix of the offered names that fits any wanted one.
    """
    first, best = wanted[0].stem, ("", dict[str, Matches]())
    for suffix in (first[len(stem) :] for stem in shortened(first)):
        if not all(name.stem.endswith(suffix) for name in wanted):
            break
        keys = [Name(name.folders, name.stem.removesuffix(suffix)) for name in wanted]
        stems = () if bare else {name.stem for name in keys}
        cut = [_cut_to(name, stems) for name in offered]
        matches = match_names(keys, cut)
        endings = {position: offered[position].stem[len(cut[position].stem) :] for row in matches for position in row}
        by_suffix = {
            ending: [[position for position in row if endings[position] == ending] for row in matches]
            for ending in islice(dict.fromkeys(endings.values()), _PROBES)
        }
        best = (suffix, by_suffix) if by_suffix else best
        if all(matches):
            break
    return best


def _cut_to(name: Name, stems: Collection[str]) -> Name:
    return Name(name.folders, next((stem for stem in shortened(name.stem) if stem in stems), name.stem))
