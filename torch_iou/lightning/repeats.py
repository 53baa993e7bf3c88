"""`SkipRepeats`."""

from __future__ import annotations

import math
from contextlib import ExitStack
from typing import Any

from ..core.public import public
from ..metrics.base import keeping_order, mark_indices, mark_repeats
from ..metrics.distributed import find_distributed_sampler
from ..metrics.repeats import Repeats
from ..sampling.shares import (
    Batches,
    Share,
    as_indices,
    is_repeatable,
    is_steerable,
    is_stock,
    listed_batches,
    share_of,
    wrapped_order,
    yielding,
)
from .base import Callback, LightningModule, Trainer

_UNKNOWN = "The sampler repeats samples, and {}. Give each loader an EvalSampler."


@public("torch_iou.lightning")
class SkipRepeats(Callback):
    """Keeps the samples that a distributed sampler repeats out of the metrics, in validation and tests.

    It also tells those that keep rows for each image which samples a batch holds.

    Lightning adds it to a `Trainer` by itself, if torch_iou is installed and a metric's class has been imported.
    """

    def __init__(self) -> None:
        self.current_repeats: Repeats | None = None
        self._repeats: dict[tuple[int, int], Repeats] = {}  # by loader and batch
        self._samples: dict[int, list[Any]] = {}  # by loader: the indices in each batch
        self._step_fetches = False  # it takes a dataloader_iter, so its batch is known only afterwards
        self._steering, self._restart = ExitStack(), False

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return SkipRepeats, ()

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        lead(trainer)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._finish()
        is_alone, with_indices = trainer.world_size == 1, bool(keeping_order())
        if is_alone and not with_indices:
            return
        loop: Any = trainer._active_loop
        self._step_fetches = hasattr(loop._data_fetcher, "iterator_wrapper")
        loaders, mode = loop._combined_loader.flattened, loop._combined_loader._mode
        self._restart = False
        if mode == "sequential" or len(loaders) == 1:
            for index, loader in enumerate(loaders):
                if not is_alone:
                    self._repeats |= {(index, number): repeats for number, repeats in self._find(loader)[1].items()}
                if with_indices and not self._step_fetches:
                    self._samples[index] = self._pin(loader, loop.max_batches[index])
        elif not is_alone:
            self._trim(loaders, mode, loop.max_batches)
        if self._restart:  # Lightning has started the loaders already
            iter(loop._data_fetcher)

    def _find(self, loader: Any) -> tuple[Batches, dict[int, Repeats]]:
        sampler, batch_sampler = find_distributed_sampler(loader), getattr(loader, "batch_sampler", None)
        if sampler is None or sampler.num_replicas == 1:
            return [], {}
        if (order := wrapped_order(sampler)) is not None and not sampler.drop_last:
            share = Share.dealt(order, sampler.rank, sampler.num_replicas)
            self._steer(sampler, share.own + share.padding)
        else:
            share = share_of(sampler)
        if not share.padding:
            return [], {}
        if batch_sampler is None:  # the sampler's items may be samples or batches
            return [], {len(share.own) + turn: Repeats() for turn in range(len(share.padding))}
        with yielding(sampler, share.own + share.padding) if hasattr(sampler.dataset, "_sampler") else ExitStack():
            batches = [list(batch) for batch in batch_sampler]
        if not is_stock(batch_sampler):  # it may not give the same order twice
            self._steer(batch_sampler, batches)
        return batches, share.repeats_in(batches)

    def _pin(self, loader: Any, steps: float) -> list[Any]:
        """The batches that the loader is about to give."""
        source, batches = listed_batches(loader, None if math.isinf(steps) else int(steps))
        if batches is not None and is_steerable(source) and not is_repeatable(loader):
            self._steer(source, batches)
        return batches or []

    def _trim(self, loaders: list[Any], mode: str, lengths: list[float]) -> None:
        """A step gets a batch of each loader, and a metric's rows may be from any. So the loaders leave repeats out."""
        ends, spares = list(lengths), {}
        for index, loader in enumerate(loaders):
            batches, found = self._find(loader)
            if found and not batches:
                self._repeats[0, min(found)] = Repeats(refusal=_UNKNOWN.format("a combined loader does not batch them"))
            elif found:
                for number, repeats in found.items():
                    batches[number] = [batches[number][row] for row in repeats.kept]
                own = [batch for batch in batches if batch]
                ends[index], spares[index] = min(len(own), ends[index]), (own, len(batches) - len(own))
        for index, (own, emptied) in spares.items():
            is_last = ends[index] == max(ends) and (mode == "max_size" or len(set(ends)) == 1)
            if emptied and (is_last or mode != "max_size"):  # this rank must take as many steps as the others
                mixed = _UNKNOWN.format(f"in mode {mode!r} a batch of them comes beside batches that count")
                self._repeats[0, len(own)] = Repeats(refusal="" if is_last else mixed)
                own = [*own, list(find_distributed_sampler(loaders[index]) or ())[-1:]]
            self._steer(loaders[index].batch_sampler, own)

    def _steer(self, sampler: Any, items: list[int] | Batches) -> None:
        self._steering.enter_context(yielding(sampler, items))
        self._restart = True

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: object, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if self._step_fetches and self._repeats:
            self._mark(Repeats(refusal=_UNKNOWN.format("a step that takes dataloader_iter hides which it has")))
        else:
            self._mark(self._repeats.get((dataloader_idx, batch_idx)))
        if self._samples:
            batches, repeats = self._samples[dataloader_idx], self.current_repeats
            indices = as_indices(batches[batch_idx]) if batch_idx < len(batches) else None
            mark_indices(
                keeping_order(), indices if not (indices and repeats) else [indices[row] for row in repeats.kept]
            )

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: object,
        batch: object,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        self._mark(self._repeats.get((dataloader_idx, batch_idx)))  # the hooks that follow may feed metrics too

    def _mark(self, repeats: Repeats | None) -> None:
        if repeats is not self.current_repeats:
            self.current_repeats = repeats
            mark_repeats(repeats)

    def _finish(self, *_: object) -> None:
        self._mark(None)
        if self._samples:
            mark_indices(keeping_order(), None)
        self._repeats, self._samples = {}, {}
        self._steering.close()

    on_test_start = on_validation_start
    on_test_batch_start = on_validation_batch_start
    on_test_batch_end = on_validation_batch_end
    on_validation_epoch_end = on_test_epoch_end = on_exception = _finish  # type: ignore[assignment]


def lead(trainer: Any) -> None:
    """Give a trainer one `SkipRepeats`, ahead of the callbacks that may feed metrics."""
    own = next((each for each in trainer.callbacks if isinstance(each, SkipRepeats)), None) or SkipRepeats()
    trainer.callbacks = [own, *(each for each in trainer.callbacks if not isinstance(each, SkipRepeats))]
