"""From `ignore_index`, maps and `unknown` to one lookup table for each side."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from ...kernels.arrays import HostArray
from ...kernels.pixel_spec import Lookup
from ..checks import as_list, one_of, whole_number
from ..limits import MAX_LABEL_VALUE

LabelMap: TypeAlias = Mapping[int, int | None] | Iterable[Sequence[int | None]]
Destinations: TypeAlias = dict[int, int | None]  # stored value -> class, or None to ignore it


@dataclass(frozen=True)
class LabelRules:
    """The label options, in one spelling for each meaning."""

    num_classes: int
    ignored: tuple[int, ...]
    target_map: Destinations | None
    pred_map: Destinations | None
    unknown: str

    @classmethod
    def from_options(
        cls, num_classes: int, ignore_index: object, target_map: object, pred_map: object, unknown: str
    ) -> LabelRules:
        ignored = {_label_value("ignore_index", value) for value in as_list(ignore_index)}
        targets = _destinations("target_map", target_map, num_classes, ignored)
        preds = _destinations("pred_map", pred_map, num_classes, ignored)
        if targets and _only_drops(targets):
            ignored, targets = ignored | set(targets), None
        if preds and _only_drops(preds):
            raise ValueError(
                "pred_map sends no value to a class. A map lists every value; to drop some, use ignore_index."
            )
        inside = sorted(value for value in ignored if 0 <= value < num_classes)
        if inside and (targets or preds):
            raise ValueError(
                f"ignore_index {inside[0]} is also a class, so with a map it could mean a stored value or a mapped "
                "one. Send the stored value to None in the map, or use exclude to leave a class out of the mean."
            )
        return cls(num_classes, tuple(sorted(ignored)), targets, preds, one_of("unknown", unknown, ("error", "ignore")))

    @cached_property
    def moves_preds(self) -> bool:
        """False if `pred_map` keeps every class in place and knows no further channel."""
        if not self.pred_map:
            return False
        kept = {value: code for value, code in self.pred_map.items() if code is not None or value == self.num_classes}
        return self.unknown == "ignore" or kept != {value: value for value in range(self.num_classes)}

    def lookups(self) -> tuple[Lookup[HostArray], Lookup[HostArray]]:
        """Of predictions and targets."""
        return self._lookup(self.pred_map), self._lookup(self.target_map)

    def _lookup(self, destinations: Destinations | None) -> Lookup[HostArray]:
        dropped: Destinations = dict.fromkeys(self.ignored)
        codes = (
            dropped | destinations if destinations else {value: value for value in range(self.num_classes)} | dropped
        )
        low = min(codes) - 1
        table = np.full(max(codes) - low + 2, self.num_classes + (self.unknown == "error"), np.int16)
        table[[value - low for value in codes]] = [
            self.num_classes if code is None else code for code in codes.values()
        ]
        values = np.flatnonzero(table < self.num_classes)
        breaks = (np.diff(values) != 1) | (np.diff(table[values]) != 1)
        span = max(np.split(values, np.flatnonzero(breaks) + 1), key=len)
        first = int(span[0]) if len(span) else 0
        return Lookup(table, low, len(span), first + low, int(table[first]))


def _label_value(name: str, value: object) -> int:
    return whole_number(name, value, -MAX_LABEL_VALUE, MAX_LABEL_VALUE)


def _only_drops(destinations: Destinations) -> bool:
    return all(code is None for code in destinations.values())


def _destinations(name: str, label_map: object, num_classes: int, ignored: set[int]) -> Destinations | None:
    destinations: Destinations = {}
    for pair in label_map.items() if isinstance(label_map, Mapping) else as_list(label_map):
        if len(parts := as_list(pair)) != 2:
            raise ValueError(f"{name} must be a dict or a list of [from, to] pairs, but it holds {pair!r}.")
        stored = _label_value(f"A key of {name}", parts[0])
        code = None if parts[1] is None else _label_value(f"A value of {name}", parts[1])
        if code in ignored or (code == 255 and num_classes <= 255):
            code = None
        if code is not None and not 0 <= code < num_classes:
            raise ValueError(
                f"{name} sends {stored} to {code}, but the classes are 0 to {num_classes - 1}. "
                "To ignore it, send it to None."
            )
        if destinations.setdefault(stored, code) != code:
            raise ValueError(f"{name} sends {stored} to both {destinations[stored]} and {code}.")
    return dict(sorted(destinations.items())) or None
