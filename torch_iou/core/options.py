"""The options that every metric takes."""

import copy
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

from .backends import BACKENDS, BackendName
from .checks import one_of

_NOT_STORED = ("backend", "sync", "process_group")  # these say how a process works, not what it counts


@dataclass(frozen=True, kw_only=True)
class Options:
    """A subclass's fields are its metric's signature. Once checked, each holds its one spelling in JSON."""

    metric: ClassVar[str]

    headline: str = "mean_iou"
    backend: BackendName = "auto"
    sync: bool = True
    process_group: object = None

    def __post_init__(self) -> None:
        one_of("backend", self.backend, BACKENDS)

    def _keep(self, **checked: object) -> None:
        vars(self).update(checked)

    def arguments(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def stored(self) -> dict[str, Any]:
        return copy.deepcopy({key: value for key, value in self.arguments().items() if key not in _NOT_STORED})

    def require_same_counts(self, other: Self, source: str) -> None:
        for key, own in self.arguments().items():
            if key not in ("headline", *_NOT_STORED) and (theirs := getattr(other, key)) != own:
                raise ValueError(f"{source} has {key}={theirs!r:.200}, but this metric has {key}={own!r:.200}.")
