"""Inner objects as plain values, so that the pickle of a report on files names no module that may move."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import Any

_KIND = "@"  # the key of a packed object's class


class Packer:
    """For classes that keep each argument of their constructor under its name."""

    def __init__(self, kinds: Iterable[type]) -> None:
        self._arguments = {kind: list(inspect.signature(kind).parameters) for kind in kinds}
        self._kinds = {kind.__name__: kind for kind in self._arguments}

    def packed(self, value: Any) -> Any:
        if (kind := type(value)) in self._arguments:
            return {_KIND: kind.__name__} | {name: self.packed(getattr(value, name)) for name in self._arguments[kind]}
        if kind is dict:
            return {key: self.packed(item) for key, item in value.items()}
        return kind(map(self.packed, value)) if kind in (list, tuple) else value

    def unpacked(self, value: Any) -> Any:
        if (kind := type(value)) is dict:
            items = {key: self.unpacked(item) for key, item in value.items()}
            return self._kinds[items.pop(_KIND)](**items) if isinstance(items.get(_KIND), str) else items
        return kind(map(self.unpacked, value)) if kind in (list, tuple) else value
