"""`box_iou`."""

from __future__ import annotations

import warnings
from typing import Literal, overload

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.autograd import forward_ad

from ..core.backends import BackendName
from ..core.detection.options import BoxFormat
from ..core.detection.pairwise import box_overlaps, check_overlaps
from ..kernels import torch_ops
from ..kernels.arrays import HostArray
from ..kernels.portable.overlaps import broadcast_overlaps
from .workspaces import CPU, own_format, workspace_for

Kind = Literal["iou", "giou", "diou", "ciou"]


@overload
def box_iou(
    boxes1: Tensor,
    boxes2: ArrayLike,
    *,
    box_format: BoxFormat = ...,
    aligned: bool = ...,
    kind: Kind = ...,
    backend: BackendName = ...,
) -> Tensor: ...
@overload
def box_iou(
    boxes1: ArrayLike,
    boxes2: Tensor,
    *,
    box_format: BoxFormat = ...,
    aligned: bool = ...,
    kind: Kind = ...,
    backend: BackendName = ...,
) -> Tensor: ...
@overload
def box_iou(
    boxes1: ArrayLike,
    boxes2: ArrayLike,
    *,
    box_format: BoxFormat = ...,
    aligned: bool = ...,
    kind: Kind = ...,
    backend: BackendName = ...,
) -> HostArray: ...
def box_iou(
    boxes1: ArrayLike,
    boxes2: ArrayLike,
    *,
    box_format: BoxFormat = "xyxy",
    aligned: bool = False,
    kind: Kind = "iou",
    backend: BackendName = "auto",
) -> Tensor | HostArray:
    """The overlap of [..., N, 4] and [..., M, 4] boxes as [..., N, M], or with `aligned`, of row i with row i.

    Tensors give a tensor, with gradients if they need them; arrays and lists give an array. The result is float64 for
    float64 boxes, otherwise float32. A flat or inverted box has IoU 0, and a NaN coordinate gives NaN.

    Args:
        box_format: "xyxy", "xywh" or "cxcywh". A torchvision `BoundingBoxes` brings its own.
        kind: "iou", or the generalised, distance or complete IoU: "giou", "diou", "ciou".
        backend: The kernels. "auto" is Triton on CUDA, Numba on the CPU, and torch elsewhere.

    >>> box_iou([[0, 0, 4, 4]], [[0, 0, 4, 2], [4, 0, 8, 4]])
    array([[0.5, 0. ]], dtype=float32)
    """
    device, gives_tensor, needs_gradients = CPU, False, False
    for boxes in (boxes2, boxes1):
        if isinstance(boxes, Tensor):
            gives_tensor, needs_gradients = True, needs_gradients or boxes.requires_grad
            if not boxes.is_cpu:
                device = boxes.device
    if (needs_gradients and torch.is_grad_enabled()) or _is_traced():
        result = _in_torch(boxes1, boxes2, device, box_format, aligned, kind)
    else:
        result = box_overlaps(workspace_for(backend, device), boxes1, boxes2, box_format, aligned, kind)
    if not isinstance(result, np.ndarray):
        return result if gives_tensor else result.numpy()
    if not gives_tensor:
        return result
    return torch.from_numpy(result) if device is CPU else torch.from_numpy(result).to(device)


def _is_traced() -> bool:
    """Whether a compiler, a tracer or a transform such as `vmap` is watching. None can see into our kernels."""
    return (
        torch.compiler.is_dynamo_compiling()
        or torch._C._is_tracing()
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or torch._C._len_torch_dispatch_stack() > 0
    )


def _in_torch(
    given1: ArrayLike, given2: ArrayLike, device: torch.device, box_format: str, aligned: bool, kind: str
) -> Tensor:
    tensors = [_as_plain_tensor(boxes, device) for boxes in (given1, given2)]
    first, second = (
        (_sizes(boxes), boxes.dtype, own_format(given) or box_format)
        for boxes, given in zip(tensors, (given1, given2), strict=True)
    )
    request, dtype = check_overlaps(first, second, aligned, kind)
    boxes1, boxes2 = (
        torch_ops.astype(boxes.reshape(0, 4) if side[0] == (0,) else boxes, dtype)
        for boxes, side in zip(tensors, (first, second), strict=True)
    )
    return broadcast_overlaps(torch_ops, boxes1, boxes2, request)


def _as_plain_tensor(boxes: ArrayLike, device: torch.device) -> Tensor:
    if not isinstance(boxes, Tensor):
        return torch.tensor(np.array(boxes), device=device)
    return (boxes if own_format(boxes) is None else boxes.as_subclass(Tensor)).to(device)


def _sizes(boxes: Tensor) -> tuple[int, ...]:
    if torch.compiler.is_compiling() or not torch._C._is_tracing():
        return tuple(boxes.shape)
    with warnings.catch_warnings(action="ignore"):  # the tracer's sizes are tensors, and these only serve checks
        return tuple(map(int, boxes.shape))
