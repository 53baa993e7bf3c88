"""JSON objects that a program wrote one after another, so that they differ only in their numbers and strings.

A parser reads the first, with each value replaced by its column. A kernel then holds all to that layout.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
import numpy as np

from ...core.workspace import HostWorkspace
from ...kernels.arrays import Floats, HostArray
from ...kernels.shape_spec import NUMBER_MARK, STRING_MARK
from ...kernels.threads import share_out, thread_limit
from .rows import Column, Numbering

EntryT = TypeVar("EntryT")

BETWEEN_ENTRIES = re.compile(rb"\}(\s*,\s*)\{")
_VALUE_OR_KEY = re.compile(rb'"(?:[^"\\]|\\.)*+"(\s*:)?|-?\d[\d.eE+-]*')
_PIECE_BYTES = 1 << 20
_MOST_COLUMNS = 256


class Scanned(NamedTuple, Generic[EntryT]):
    text: HostArray
    cells: Floats  # [entries, columns]
    where: EntryT  # an entry in which each value is its column: 3 for a number, and "3" for a string

    def numbers(self, columns: Sequence[float]) -> Floats:
        return self.cells.take(list(map(int, columns)), 1)

    def distinct(self, field: float | str) -> tuple[Column, Sequence[float | str]]:
        """Each entry's position among the distinct values of a field of `where`, and those in order of arrival."""
        values = self.cells[:, int(field)]
        runs = np.flatnonzero(np.append(True, values[1:] != values[:-1]))  # of equal entries
        keys = Numbering[float | str]()
        positions = keys.of(self._strings(runs, int(field)) if isinstance(field, str) else values[runs].tolist())
        return positions.repeat(np.diff(runs, append=len(values))), list(keys)

    def distinct_pairs(self, first: float | str, second: float | str | None) -> tuple[Column, list[tuple[Any, ...]]]:
        """The same for two fields together, or for one if the other is absent."""
        positions, keys = self.distinct(first)
        if second is None:
            return positions, [(key,) for key in keys]
        other_positions, others = self.distinct(second)
        codes, positions = np.unique(positions * np.int64(len(others)) + other_positions, return_inverse=True)
        return positions, [(keys[code // len(others)], others[code % len(others)]) for code in codes.tolist()]

    def _strings(self, rows: Column, column: int) -> list[str]:
        text, spans = self.text.data, self.cells[rows, column : column + 2].astype(np.int64)
        strings = [str(text[start:stop], "utf-8") for start, stop in spans.tolist()]
        if min("".join(strings), default=" ") < " ":
            raise ValueError("JSON has no control characters.")
        return strings


def scan_objects(host: HostWorkspace, text: HostArray, kind: type[EntryT]) -> Scanned[EntryT] | None:
    """For the bytes from the first object to the last, which get changed. None if they need a parser."""
    if not (second := BETWEEN_ENTRIES.search(text.data, 0, _PIECE_BYTES)):
        return None
    first, gap, width = text[: second.start() + 1].tobytes(), second[1], 0

    def numbered(token: re.Match[bytes]) -> bytes:
        nonlocal width
        if token[1]:
            return token[0]
        column, is_string = width, token[0].startswith(b'"')
        width += 1 + is_string
        return (b'"%d"' if is_string else b"%d") % column

    def marked(token: re.Match[bytes]) -> bytes:
        return token[0] if token[1] else b'"%c"' % STRING_MARK if token[0].startswith(b'"') else b"%c" % NUMBER_MARK

    try:
        msgspec.json.decode(first)  # the patterns hold only for valid JSON
        where = msgspec.json.decode(_VALUE_OR_KEY.sub(numbered, first), type=kind)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    if width > _MOST_COLUMNS:
        return None
    layout, starts, stops = gap + _VALUE_OR_KEY.sub(marked, first), [0], []
    while cut := BETWEEN_ENTRIES.search(text.data, starts[-1] + _PIECE_BYTES):  # a wrong cut cannot fit the layout
        stops.append(cut.start(1))
        starts.append(cut.end(1))
    stops.append(len(text))
    pieces: dict[int, Floats] = {}

    def scan(thread: int, begin: int, end: int) -> None:
        for piece in range(begin, end):
            if (cells := host.kernels.scan_entries(text[: stops[piece]], starts[piece], layout, len(gap))) is None:
                return
            pieces[piece] = cells

    share_out(scan, len(starts), min(thread_limit(), len(starts)))
    if len(pieces) < len(starts):
        return None
    return Scanned(text, np.concatenate([pieces[piece] for piece in range(len(starts))]), where)
