"""`update` under `torch.compile`: one opaque operator, which hands the batch back to the eager metric.

A metric is named by a tensor and not by a constant, so one compiled step serves any number of metrics.
"""

from __future__ import annotations

import ast
import itertools
import weakref
from collections.abc import Iterator, Mapping
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from ..core.detection.images import as_image
from ..kernels.arrays import Shape
from .workspaces import own_format


class _Metric(Protocol):
    def _feed(self, scored: bool, *batch: object) -> Tensor | None: ...


_metrics: weakref.WeakValueDictionary[int, _Metric] = weakref.WeakValueDictionary()
_numbers = itertools.count()

_library = torch.library.Library("torch_iou", "FRAGMENT")
# Marking the handle as written keeps the call in the graph, and in order.
_library.define(
    "feed(Tensor(a!) handle, Tensor(b!) score, Tensor[] tensors, str outline, bool scored) -> ()",
    # Before torch had this tag, the handle on the CPU was enough to keep the call out of CUDA graphs.
    tags=(torch.Tag.cudagraph_unsafe,) if hasattr(torch.Tag, "cudagraph_unsafe") else (),
)


def register(metric: _Metric) -> Tensor:
    number = next(_numbers)
    _metrics[number] = metric
    with torch.inference_mode(False):
        return torch.from_numpy(np.array([number]))


def registered() -> list[_Metric]:
    return list(_metrics.values())


def feed(handle: Tensor, score_shape: Shape | None, batch: tuple[object, ...], keys: tuple[str, ...]) -> Tensor:
    """Without `score_shape`, the batch is only added."""
    tensors: list[Tensor] = []
    outline = _flatten(batch, tensors, keys)
    score = torch.empty(score_shape or (), dtype=torch.float32, device=tensors[0].device if tensors else None)
    torch.ops.torch_iou.feed(handle, score, tensors, outline, score_shape is not None)
    return score


def _flatten(value: object, tensors: list[Tensor], keys: tuple[str, ...]) -> str:
    """Move the tensors of a batch to `tensors`, and describe the rest as a Python literal."""
    if isinstance(value, Tensor):
        tensors.append(value.detach())
        box_format = own_format(value)
        return "''" if box_format is None else f"'{box_format.name.lower()}'"
    if isinstance(value, Mapping):
        value = as_image(value, "An image")
        return "{" + "".join([f"'{key}':{_flatten(value[key], tensors, keys)}," for key in keys if key in value]) + "}"
    if isinstance(value, (list, tuple)):  # torch 2.4 cannot trace a union
        return "[" + "".join([f"{_flatten(item, tensors, keys)}," for item in value]) + "]"
    if value is not None:
        raise ValueError("Under torch.compile, a metric takes tensors, or lists and dicts of them.")
    return "None"


def _unflatten(outline: object, tensors: Iterator[Tensor]) -> object:
    if isinstance(outline, str):
        tensor = next(tensors)
        if outline:
            tensor = tensor.detach()
            tensor.format = outline  # type: ignore[attr-defined]
        return tensor
    if isinstance(outline, dict):
        return {key: _unflatten(item, tensors) for key, item in outline.items()}
    return [_unflatten(item, tensors) for item in outline] if isinstance(outline, list) else None


def _run(handle: Tensor, score: Tensor, tensors: list[Tensor], outline: str, scored: bool) -> None:
    remaining = iter(tensors)
    result = _metrics[int(handle)]._feed(scored, *(_unflatten(side, remaining) for side in ast.literal_eval(outline)))
    if result is not None:
        score.copy_(result)


_library.impl("feed", _run, "CompositeExplicitAutograd")
_library.impl("feed", lambda *arguments: None, "Meta")
