"""`validate`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import Any, TypeAlias, TypeVar, overload

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from tqdm.auto import tqdm

from ..core.reports import Report
from ..core.scoring import ReportT
from ..metrics.base import Metric, keeping_order, mark_indices
from ..metrics.boxes import MaskMAP
from ..metrics.distributed import gather_objects, is_distributed
from ..metrics.workspaces import CPU
from ..sampling.loaders import exact_epoch
from ..sampling.samplers import own_rank
from .batches import in_step, moved
from .steps import DefaultStep

ModelT = TypeVar("ModelT")
Step: TypeAlias = Callable[[ModelT, Any], Sequence[object]]
Device: TypeAlias = torch.device | str | int | None
AnyMetric: TypeAlias = Metric[Any, Any]
Metrics: TypeAlias = nn.Module | Mapping[str, nn.Module]  # ours, or their Lightning twins


@overload
def validate(
    model: ModelT,
    loader: Iterable[object],
    metric: Metric[Any, ReportT],
    step: Step[ModelT] | None = ...,
    device: Device = ...,
    progress: bool = ...,
) -> ReportT: ...
@overload
def validate(
    model: ModelT,
    loader: Iterable[object],
    metric: Mapping[str, nn.Module],
    step: Step[ModelT] | None = ...,
    device: Device = ...,
    progress: bool = ...,
) -> dict[str, Report]: ...
def validate(
    model: ModelT,
    loader: Iterable[object],
    metric: Metrics,
    step: Step[ModelT] | None = None,
    device: Device = None,
    progress: bool = True,
) -> Report | dict[str, Report]:
    """Reset `metric`, or each of a dict of metrics, run `model` over `loader`, and return the report or reports.

    The model runs in eval mode with no gradients, and gets its own modes back. The samples that a `DistributedSampler`
    or Accelerate repeats are left out, and all ranks take equally many steps. With `sync`, every rank must call this.

    Args:
        step: `step(model, batch)` returns the arguments of `update`. The default takes `(inputs, target)` batches, or
            dicts with "labels" or with "image" and "mask", and the outputs of plain modules, torchvision's models,
            objects with `.logits`, and transformers' DETR, Mask2Former and their kin.
        device: Where batches go. By default, where the model is.
        progress: Whether rank 0 shows a progress bar.
    """
    metrics = named_metrics(metric)
    step = step or DefaultStep(instances=any(isinstance(each, MaskMAP) for each in metrics.values()))
    modules = list(model.modules()) if isinstance(model, nn.Module) else []
    if device is None and isinstance(model, nn.Module):
        device = next((tensor.device for tensor in chain(model.parameters(), model.buffers())), None)
    destination = None if device is None else torch.device(device)
    for each in metrics.values():
        each.reset()
        each.to(destination)  # a rank with no batch must know its device too
    shared = [each for each in metrics.values() if each.sync] if is_distributed() else []
    # Not inference mode: FSDP, lazy modules and caches keep tensors from this loop, which training then uses.
    with _evaluating(modules), _free_running(modules, bool(shared)), torch.no_grad(), ExitStack() as stack:
        ordered = keeping_order(metrics.values())
        stack.callback(mark_indices, ordered, None)
        epoch = exact_epoch(loader, stack, bool(ordered))
        batches = epoch.batches
        if shared:
            batches = in_step(epoch, partial(gather_objects, group=shared[0].process_group, used=destination or CPU))
        shown = progress and own_rank() == 0
        if shown:
            batches = iter(tqdm(batches, "validating", epoch.length or None, leave=False))
        for batch, repeats, indices in batches:
            mark_indices(ordered, indices)
            arguments = step(model, batch if destination is None else moved(batch, destination))
            if not isinstance(arguments, tuple | list):
                raise ValueError(f"step must return (preds, target), not a {type(arguments).__name__}.")
            if (counted := arguments if repeats is None else repeats.removed_from(arguments)) is not None:
                for each in metrics.values():
                    each.update(*counted)
    reports = {name: each.report() for name, each in metrics.items()}
    return reports if isinstance(metric, Mapping | nn.ModuleDict) else reports[""]


def named_metrics(metric: Metrics) -> dict[str, AnyMetric]:
    """One metric, named "", or a dict of them. Lightning's metric objects give their cores."""
    given = dict(metric.items()) if isinstance(metric, Mapping | nn.ModuleDict) else {"": metric}
    metrics: dict[str, Any] = {name: getattr(each, "core", each) for name, each in given.items()}
    if not all(isinstance(each, Metric) for each in metrics.values()):
        raise ValueError(
            "metric must be a SegmentationMIoU, MultilabelIoU, BoxIoU, BoxMAP or MaskMAP, or a dict of them."
        )
    return metrics


@contextmanager
def _evaluating(modules: list[nn.Module]) -> Iterator[None]:
    modes = [(module, module.training) for module in modules]
    try:
        for root in modules[:1]:
            root.eval()
        yield
    finally:
        for module, training in modes:
            # The `train` of Ultralytics' YOLO starts a trainer. Its flag is that of the network inside it.
            if module.training != training and "trainer" not in inspect.signature(module.train).parameters:
                module.train(training)  # a module may do more in `train` than set its flag
        for module, training in modes:  # a shared module has just followed its last parent
            if module.training != training:
                module.training = training


@contextmanager
def _free_running(modules: list[nn.Module], on_all_ranks: bool) -> Iterator[None]:
    """DDP shares rank 0's buffers in `forward`, which one rank may be calling alone. Share them here instead."""
    wrappers = [(m, m.require_forward_param_sync) for m in modules if isinstance(m, DistributedDataParallel)]
    try:
        for wrapper, _ in wrappers:
            wrapper.require_forward_param_sync = True
            if on_all_ranks and wrapper.will_sync_module_buffers():
                for buffer in wrapper.modules_buffers:
                    dist.broadcast(
                        buffer.detach(), group=wrapper.process_group, src=dist.get_global_rank(wrapper.process_group, 0)
                    )
            wrapper.require_forward_param_sync = False
        yield
    finally:
        for wrapper, syncs in wrappers:
            wrapper.require_forward_param_sync = syncs
