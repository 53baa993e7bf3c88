"""The validation loop, exact on any number of processes."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, TypeAlias, TypeVar, overload

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from tqdm.auto import tqdm

from .core.reports import Report
from .core.scoring import ReportT
from .metrics.base import Metric
from .sampling import own_rank, without_repeats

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

    The model runs in eval and inference mode, and gets its own modes back. The samples that a `DistributedSampler`
    repeats are left out. With `sync`, every rank must call this.

    Args:
        step: `step(model, batch)` returns the arguments of `update`. The default takes `(inputs, target)` batches, or
            dicts with "labels", and the outputs of plain modules, torchvision's models and objects with `.logits`.
        device: Where batches go. By default, where the model is.
        progress: Whether rank 0 shows a progress bar.
    """
    metrics = named_metrics(metric)
    modules = list(model.modules()) if isinstance(model, nn.Module) else []
    if device is None and isinstance(model, nn.Module):
        device = next((tensor.device for tensor in chain(model.parameters(), model.buffers())), None)
    destination = None if device is None else torch.device(device)
    for each in metrics.values():
        each.reset()
        each.to(destination)  # a rank with no batch must know its device too
    on_all_ranks = any(each.sync for each in metrics.values())
    with _evaluating(modules), _free_running(modules, on_all_ranks), without_repeats(loader), torch.inference_mode():
        for batch in tqdm(loader, "validating", leave=False) if progress and own_rank() == 0 else loader:
            arguments = (step or _default_step)(model, batch if destination is None else _moved(batch, destination))
            if not isinstance(arguments, tuple | list):
                raise ValueError(f"step must return (preds, target), not a {type(arguments).__name__}.")
            for each in metrics.values():
                each.update(*arguments)
    reports = {name: each.report() for name, each in metrics.items()}
    return reports if isinstance(metric, Mapping | nn.ModuleDict) else reports[""]


def named_metrics(metric: Metrics) -> dict[str, AnyMetric]:
    """One metric, named "", or a dict of them. Lightning's metric objects give their cores."""
    given = dict(metric.items()) if isinstance(metric, Mapping | nn.ModuleDict) else {"": metric}
    metrics: dict[str, Any] = {name: getattr(each, "core", each) for name, each in given.items()}
    if not all(isinstance(each, Metric) for each in metrics.values()):
        raise ValueError("metric must be a SegmentationMIoU, BoxIoU or BoxMAP, or a dict of them.")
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
            if module.training != training:
                module.train(training)  # a module may do more in `train` than set its flag
        for module, training in modes:  # a shared module has just followed its last parent
            module.training = training


@contextmanager
def _free_running(modules: list[nn.Module], on_all_ranks: bool) -> Iterator[None]:
    """DDP shares rank 0's buffers in `forward`, which a rank with no batch never calls. Share them here instead."""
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


def _moved(batch: object, device: torch.device) -> object:
    if isinstance(batch, Tensor):
        return batch.to(device, non_blocking=device.type == "cuda")
    if isinstance(batch, Mapping):
        moved = {key: _moved(value, device) for key, value in batch.items()}
        if all(value is batch[key] for key, value in moved.items()):
            return batch
        batch = copy.copy(batch) if isinstance(batch, MutableMapping) else {}  # keeps a BatchFeature's attributes
        batch.update(moved)
        return batch
    if isinstance(batch, list | tuple):
        items = [_moved(item, device) for item in batch]
        return batch._make(items) if hasattr(batch, "_make") else type(batch)(items)
    return batch.to(device) if hasattr(batch, "to") else batch


def _default_step(model: Any, batch: object) -> tuple[object, object]:
    advice = "Pass step=, a function of (model, batch) that returns (preds, target)."
    if isinstance(batch, Mapping) and "labels" in batch:
        output, target = model(**{key: value for key, value in batch.items() if key != "labels"}), batch["labels"]
    elif isinstance(batch, list | tuple) and len(batch) == 2:
        output, target = model(batch[0]), batch[1]
    else:
        raise ValueError(f"A batch is neither (inputs, target) nor a dict with 'labels'. {advice}")
    if isinstance(output, Mapping) and "out" in output:
        return output["out"], target
    if hasattr(output, "logits") and not hasattr(output, "pred_boxes"):
        return output.logits, target
    if isinstance(output, Tensor | list) or (isinstance(output, Mapping) and "boxes" in output):
        return output, target
    raise ValueError(f"The model returned a {type(output).__name__}, with no one place for predictions. {advice}")
