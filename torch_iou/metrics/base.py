"""What every metric can do."""

from __future__ import annotations

import copy
from typing import Any, Generic, Self, TypeVar

import torch
from torch import Tensor, nn

from ..core.atomic import PathLike
from ..core.backends import BACKENDS, BackendName
from ..core.options import one_of
from ..core.reports import Report
from ..core.scorer import Scorer
from ..core.storage import read_state, write_state
from ..kernels.layout import Array
from . import tracing
from .placement import CPU, shared_device
from .ranks import Ranks

ReportType = TypeVar("ReportType", bound=Report)


class Metric(nn.Module, Generic[ReportType]):
    """State is neither a parameter nor a buffer: DDP would overwrite it, and `.half()` would round it."""

    def __init__(self, scorer: Scorer, backend: BackendName, sync: bool, process_group: Any) -> None:
        super().__init__()
        self._scorer = scorer
        self.backend: BackendName = one_of("backend", backend, BACKENDS)
        self._ranks = Ranks(bool(sync), process_group)
        self._device = CPU  # of the latest batch
        self._handle = tracing.register(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._handle = tracing.register(self)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_device": CPU, "_handle": None}  # type: ignore[no-untyped-call,no-any-return]

    @property
    def options(self) -> dict[str, Any]:
        """The options that decide the result, as the constructor takes them."""
        return copy.deepcopy(self._scorer.options)

    @property
    def sync(self) -> bool:
        """Whether `compute` and `report` sum over ranks."""
        return self._ranks.sync

    @sync.setter
    def sync(self, sync: bool) -> None:
        self._ranks.sync = sync

    @property
    def process_group(self) -> Any:
        return self._ranks.group

    @process_group.setter
    def process_group(self, group: Any) -> None:
        self._ranks = Ranks(self.sync, group)

    def update(self, preds: Any, target: Any) -> None:
        """Add a batch. Wrong shapes raise now; bad values raise from `compute` and `report`."""
        self._feed(False, preds, target)

    def forward(self, preds: Any, target: Any) -> Tensor:
        """`update`, and return this batch's own headline number on this rank: NaN if it holds bad values."""
        return self._feed(True, preds, target)  # type: ignore[no-any-return]

    def _feed(self, scored: bool, preds: Any, target: Any, *more: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return tracing.feed(self._handle, scored, (preds, target, *more))
        device = shared_device(preds, target)
        result = self._add(scored, device, preds, target, *more)
        if device != self._device:
            self._device = device
        return result

    def compute(self) -> Tensor:
        """The headline number as a 0-dim float32 tensor, NaN with no data. With `sync`, every rank must call it."""
        return scalar(self._headline(), self._device)

    def merge(self, other: Self) -> None:
        """Add the state of another metric that has the same options."""
        if not isinstance(other, Metric):
            raise ValueError(f"Only a {self._scorer.name} can be merged, not a {type(other).__name__}.")
        self._scorer.require_options(other._scorer.name, other._scorer.options, "The other metric")
        self._absorb(other._export())

    def save(self, path: PathLike) -> None:
        """Write this rank's state to a file."""
        write_state(path, self._scorer, self._export())

    def load(self, path: PathLike) -> None:
        """Replace the state with one that a metric with the same options saved."""
        arrays = read_state(path, self._scorer)
        if not self._is_state(arrays):
            raise ValueError(f"{path} is damaged: its arrays do not fit its options.")
        self.reset()
        self._absorb(arrays)

    def extra_repr(self) -> str:
        shown = (f"{key}={value!r:.60}" for key, value in self._scorer.options.items() if value not in (None, []))
        return ", ".join(shown)

    def reset(self) -> None:
        """Forget every batch, and any bad values."""
        raise NotImplementedError

    def report(self) -> ReportType:
        """A frozen snapshot of every figure. With `sync`, every rank must call it."""
        raise NotImplementedError

    def _add(self, scored: bool, device: torch.device, *batch: Any) -> Tensor | None:
        raise NotImplementedError

    def _headline(self) -> float:
        raise NotImplementedError

    def _export(self) -> dict[str, Array]:
        """This rank's state, on the host."""
        raise NotImplementedError

    def _is_state(self, arrays: dict[str, Array]) -> bool:
        raise NotImplementedError

    def _absorb(self, arrays: dict[str, Array]) -> None:
        raise NotImplementedError


def scalar(value: float, device: torch.device) -> Tensor:
    return torch.full((), value, dtype=torch.float32, device=device)
