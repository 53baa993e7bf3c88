"""The one class behind every metric."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from ..core import storage
from ..core.atomic import PathLike
from ..core.backends import BackendName
from ..core.options import Options
from ..core.order import Indices, in_order, place
from ..core.parts import Snapshot
from ..core.scoring import NO_MARK, ReportT, Scorer
from ..core.state import State, on_host
from ..core.workspace import Workspace
from ..kernels.arrays import ArrayT, HostArray, Rows
from ..kernels.building import BuildError
from ..kernels.portable.merging import fold_copies
from ..old_pickles import upgraded
from . import tracing
from .callers import calling_module, import_advice, refuse_counted_repeats
from .distributed import combine_ranks, is_distributed
from .repeats import Repeats
from .workspaces import CPU, batch_device, host_workspace, is_capturing, workspace_for

InputT = TypeVar("InputT")
_LOST = "lost in pickling"  # a group belongs to its process, and summing over the default one would be silently wrong


class Metric(nn.Module, Generic[InputT, ReportT]):
    """State is neither a parameter nor a buffer: DDP would overwrite it, and `.half()` would round it."""

    _options_type: ClassVar[type[Options]]
    _scorer_type: ClassVar[Callable[..., Scorer[Any, Any]]]

    def __init__(self, options: Options) -> None:
        super().__init__()
        self.backend: BackendName = options.backend
        self.sync = bool(options.sync)  # whether `compute` and `report` cover all ranks
        self._group = options.process_group
        self._start(options)

    def _start(self, options: Options) -> None:
        self._scorer: Scorer[Options, ReportT] = type(self)._scorer_type(options)
        self._state = State(self._scorer.parts, host_workspace(self.backend))
        self._device = CPU  # of the latest batch, or that `to` gave
        self._repeats: Repeats | None = None  # of the batch that a training loop is at
        self._indices: Indices | None = None  # of that batch's samples that count
        self._marks: set[int] = set()  # slots that the batches' shapes have set: on the host, to cost no launch
        self._handle = tracing.register(self)

    @property
    def options(self) -> dict[str, Any]:
        """The options that decide the result, as the constructor takes them."""
        return self._scorer.options.stored()

    @property
    def process_group(self) -> dist.ProcessGroup | None:
        return None if self._group == _LOST else cast("dist.ProcessGroup | None", self._group)

    @process_group.setter
    def process_group(self, group: dist.ProcessGroup | None) -> None:
        self._group = group

    def update(self, preds: InputT, target: InputT) -> None:
        """Add a batch. Wrong shapes raise now; bad values raise from `compute` and `report`."""
        self._feed(False, preds, target)

    def forward(self, preds: InputT, target: InputT) -> Tensor:
        """`update`, and return this batch's own headline on this rank: NaN if it holds bad values."""
        return cast(Tensor, self._feed(True, preds, target))

    def compute(self) -> Tensor:
        """The headline as a float32 tensor, NaN with no data. With `sync`, every rank must call it."""
        state = in_order(self._all_ranks())
        self._scorer.check(state)
        return _as_tensor(self._scorer.headline(host_workspace(self.backend), state), self._device)

    def report(self) -> ReportT:
        """A frozen snapshot of every figure. With `sync`, every rank must call it."""
        return self._scorer.report(host_workspace(self.backend), in_order(self._all_ranks()))

    def reset(self) -> None:
        """Forget every batch, and any bad values."""
        self._state.reset()
        self._marks.clear()

    def merge(self, other: Self) -> None:
        """Add the state of another metric that has the same options."""
        if not isinstance(other, Metric) or other._options_type is not self._options_type:
            raise ValueError(f"Only a {self._options_type.metric} can be merged, not a {type(other).__name__}.")
        self._scorer.options.require_same_counts(other._scorer.options, "The other metric")
        self._state.absorb(other._snapshot())

    def save(self, path: PathLike) -> None:
        """Write this rank's state to a file."""
        storage.write_file(path, self._stored())

    def load(self, path: PathLike) -> None:
        """Replace the state with one that a metric with the same options saved."""
        stored, source = storage.read_file(path), f"The state in {path}"
        self._scorer.options.require_same_counts(storage.stored_options(stored, self._options_type, source), source)
        state = storage.stored_state(stored, self._scorer.parts, source)
        self.reset()
        self._state.absorb(state)

    def extra_repr(self) -> str:
        return ", ".join(f"{key}={value!r:.60}" for key, value in self.options.items() if value not in (None, []))

    def __format__(self, spec: str) -> str:
        return super().__format__(spec) + import_advice(self._options_type.metric, calling_module())

    def _feed(self, scored: bool, *batch: object) -> Tensor | None:
        if is_dynamo_compiling():
            shape = self._scorer.headline_shape if scored else None
            return tracing.feed(self._handle, shape, batch, self._scorer.image_keys)
        if self._repeats is not None:
            return self._feed_without(self._repeats, scored, batch)
        scorer, state, last_device = self._scorer, self._state, self._device
        device = batch_device(batch[0], batch[1]) or last_device
        workspace, score = workspace_for(self.backend, device), None
        if scored:
            score = _as_tensor(self._add_and_score(state, workspace, batch), device)
        elif not scorer.parts.appended:
            scorer.add(workspace, state.counts(workspace), *batch)
        elif scorer.parts.size:
            own = workspace.new_counts(scorer.parts.size, lasting=False, copies=1)
            state.commit(workspace, own, self._add(workspace, own, batch))
        elif rows := self._add(workspace, state.counts(workspace), batch):
            state.append(workspace, rows)
        if device is not last_device and device != last_device:
            self._device = device
        if scorer.last_mark not in self._marks:
            self._marks.add(scorer.mark(*batch))
        return score

    def _add(
        self, workspace: Workspace[ArrayT], counts: ArrayT, batch: tuple[object, ...]
    ) -> Mapping[str, Rows[ArrayT]]:
        rows = self._scorer.add(workspace, counts, *batch) or {}
        if rows and isinstance(counts, Tensor) and is_capturing(counts):
            raise RuntimeError("This metric keeps rows for each image, which a CUDA graph would not add on replay.")
        if self._indices is not None:
            place(rows, self._indices)
        return rows

    def _feed_without(self, repeats: Repeats, scored: bool, batch: tuple[object, ...]) -> Tensor | None:
        """The call form still scores the whole batch: NaN for one of repeats alone would spoil a logged mean."""
        counted, score = repeats.removed_from(batch), None
        if scored:
            device = batch_device(batch[0], batch[1]) or self._device
            workspace = workspace_for(self.backend, device)
            scratch = State(self._scorer.parts, host_workspace(self.backend))
            score = _as_tensor(self._add_and_score(scratch, workspace, batch), device)
        try:
            self._repeats = None
            if counted is not None:
                self._feed(False, *counted)
        finally:
            self._repeats = repeats
        return score

    def _add_and_score(self, state: State, workspace: Workspace[ArrayT], batch: tuple[object, ...]) -> ArrayT:
        scorer, parts = self._scorer, self._scorer.parts
        counts, own = state.counts(workspace), workspace.new_counts(parts.size, lasting=False)
        rows = self._add(workspace, own, batch)
        score = None
        if scorer.options.headline == "mean_iou" and workspace.shortcuts:
            with suppress(BuildError):  # counts must go in together with their rows, so those merge into a spare
                score = scorer.merge_and_score(workspace, workspace.xp.zeros_like(own) if rows else counts, own)
            if score is not None and not rows:
                return score
        if score is None:
            stay = scorer.scores_on_device or not rows
            scored: Mapping[str, Rows[Any]] = rows if stay else parts.joined(on_host([(workspace, rows)]))
            score = scorer.batch_headline(workspace, Snapshot(fold_copies(workspace.xp, own, parts.maxed), scored))
        if rows:
            state.commit(workspace, own, rows)
        elif parts.size:
            workspace.kernels.add_counts(counts, own, parts.maxed)
        return score

    def _snapshot(self) -> Snapshot[HostArray]:
        state = self._state.snapshot()
        for slot in self._marks - {NO_MARK}:
            state.counts[slot] = 1
        return state

    def _all_ranks(self) -> Snapshot[HostArray]:
        own = self._snapshot()
        if not (self.sync and is_distributed()):
            return own
        if self._group == _LOST:
            raise RuntimeError("A process group cannot be pickled. Set metric.process_group again on this copy.")
        refuse_counted_repeats()
        return combine_ranks(self._scorer.options, self._scorer.parts, own, self.process_group, self._device)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """`to` moves no state, but tells a rank that gets no batch which device is its own."""
        device = fn(torch.empty(0, device=self._device)).device
        if device.type != "meta":
            self._device = device
        return cast(Self, super()._apply(fn, recurse))  # type: ignore[no-untyped-call]

    def _stored(self) -> storage.Stored:
        return storage.to_stored(self._scorer.options, self._scorer.parts, self._snapshot())

    def __getstate__(self) -> dict[str, object]:
        """Plain values and arrays only."""
        made_anew = ("_scorer", "_state", "_device", "_repeats", "_indices", "_marks", "_handle")
        attributes = super().__getstate__()  # type: ignore[no-untyped-call]
        kept = {key: value for key, value in attributes.items() if key not in made_anew}
        is_default = self._group is None or self._group is dist.group.WORLD
        return kept | {"_group": None if is_default else _LOST, "_pickled": tuple(self._stored())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgraded(state, self._options_type.metric, _LOST)
        stored, source = storage.Stored(*state.pop("_pickled")), "The pickled metric"
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._start(storage.stored_options(stored, self._options_type, source))
        self._state.absorb(storage.stored_state(stored, self._scorer.parts, source))

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        memo[id(self)] = twin = type(self).__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        twin._group, twin._device = self._group, self._device
        return twin


def mark_repeats(repeats: Repeats | None) -> None:
    """Tell every metric that sums over ranks which samples of the coming batch are repeats."""
    for metric in tracing.registered():
        if isinstance(metric, Metric):
            metric._repeats = repeats if metric.sync else None


def keeping_order(metrics: Iterable[object] | None = None) -> list[Metric[Any, Any]]:
    """Those of `metrics`, or of all that exist, which want the `_indices` of each batch."""
    given = tracing.registered() if metrics is None else metrics
    return [metric for metric in given if isinstance(metric, Metric) and "order" in metric._scorer.parts.appended]


def mark_indices(metrics: Iterable[Metric[Any, Any]], indices: Indices | None) -> None:
    """Tell them which samples of the data set the coming batch holds."""
    for metric in metrics:
        metric._indices = indices


def _as_tensor(values: HostArray | Tensor, device: torch.device) -> Tensor:
    if isinstance(values, Tensor):
        return values.float()
    if values.ndim:
        return torch.tensor(values, dtype=torch.float32, device=device)
    return torch.full((), float(values), dtype=torch.float32, device=device)
