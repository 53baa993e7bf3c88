"""`update` under `torch.compile`: one opaque operator, which hands the batch back to the eager metric.

A metric is named by a tensor and not by a constant, so one compiled step serves any number of metrics.
"""

from __future__ import annotations

import ast
import itertools
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..core.box_inputs import BOX_KEYS

_metrics: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_numbers = itertools.count()

_library = torch.library.Library("torch_iou", "FRAGMENT")
# Marking the handle as written keeps the call in the graph, and in order.
_library.define(
    "feed(Tensor(a!) handle, Tensor(b!) score, Tensor[] tensors, str outline, bool scored) -> ()",
    tags=(torch.Tag.cudagraph_unsafe,),
)


def register(metric: Any) -> Tensor:
    number = next(_numbers)
    _metrics[number] = metric
    with torch.inference_mode(False):
        return torch.from_numpy(np.array([number]))


def feed(handle: Tensor, scored: bool, batch: tuple[Any, ...]) -> Tensor:
    tensors: list[Tensor] = []
    outline = _flatten(batch, tensors)
    score = tensors[0].new_empty((), dtype=torch.float32) if tensors else torch.empty((), dtype=torch.float32)
    torch.ops.torch_iou.feed(handle, score, tensors, outline, scored)
    return score


def _flatten(value: Any, tensors: list[Tensor]) -> str:
    """Move the tensors of a batch to `tensors`, and describe the rest as a Python literal."""
    if isinstance(value, Tensor):
        tensors.append(value.detach())
        box_format = getattr(value, "format", None)
        return "''" if box_format is None else f"'{box_format.name.lower()}'"
    if isinstance(value, Mapping):
        return "{" + "".join([f"'{key}':{_flatten(value[key], tensors)}," for key in BOX_KEYS if key in value]) + "}"
    if isinstance(value, list | tuple):
        return "[" + "".join([f"{_flatten(item, tensors)}," for item in value]) + "]"
    if value is not None:
        raise ValueError("Under torch.compile, a metric takes tensors, or lists and dicts of them.")
    return "None"


def _unflatten(outline: Any, tensors: Iterator[Tensor]) -> Any:
    if isinstance(outline, str):
        tensor = next(tensors)
        if outline:
            tensor = tensor.detach()
            tensor.format = outline  # type: ignore[attr-defined]
        return tensor
    if isinstance(outline, dict):
        return {key: _unflatten(item, tensors) for key, item in outline.items()}
    return None if outline is None else [_unflatten(item, tensors) for item in outline]


def _run(handle: Tensor, score: Tensor, tensors: list[Tensor], outline: str, scored: bool) -> None:
    result = _metrics[int(handle)]._feed(scored, *_unflatten(ast.literal_eval(outline), iter(tensors)))
    if scored:
        score.copy_(result)


_library.impl("feed", _run, "CompositeExplicitAutograd")
_library.impl("feed", lambda *arguments: None, "Meta")
