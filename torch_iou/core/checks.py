"""Checking the values of options."""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

ClassNames: TypeAlias = Iterable[str] | Mapping[int, str]
Choice = TypeVar("Choice")


def one_of(name: str, value: Choice, choices: Sequence[Choice]) -> Choice:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def whole_number(name: str, value: object, low: int, high: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise ValueError(f"{name} must be an integer, not {value!r}.")
    number = operator.index(value)
    if not low <= number <= high:
        raise ValueError(f"{name} must be from {low:,} to {high:,}, not {number}.")
    return number


def real_number(name: str, value: object) -> float:
    if isinstance(value, bool) or not hasattr(value, "__float__") or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


def as_list(values: object) -> list[Any]:
    """None, one value, or several in any container."""
    if hasattr(values, "tolist"):
        values = values.tolist()
    if values is None:
        return []
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def checked_names(class_names: object, num_classes: int | None) -> list[str] | None:
    if class_names is None:
        return None
    if isinstance(class_names, Mapping):  # id2label of transformers, names of Ultralytics
        if set(class_names) != set(range(len(class_names))):
            raise ValueError("class_names given as a dict must have the keys 0, 1, 2 and so on.")
        class_names = [class_names[index] for index in range(len(class_names))]
    names = tuple(map(str, as_list(class_names)))
    if num_classes is not None and len(names) != num_classes:
        raise ValueError(f"class_names has {len(names)} names, but num_classes is {num_classes}.")
    # Real lists repeat names ("screen" in ADE20K), and each class needs a key of its own in a log.
    uses = Counter(names)
    return [f"{name}_{index}" if uses[name] > 1 else name for index, name in enumerate(names)]
