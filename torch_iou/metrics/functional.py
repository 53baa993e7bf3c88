"""`box_iou`."""

from __future__ import annotations

from typing import Any, Literal, overload

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core.backends import BackendName
from ..core.overlaps import arrange, plan_overlaps, remembered_plan
from ..kernels import torch_ops
from ..kernels.portable.overlaps import box_overlaps
from .placement import CPU, place

Kind = Literal["iou", "giou", "diou", "ciou"]


@overload
def box_iou(
    boxes1: Tensor,
    boxes2: Any,
    *,
    box_format: str = ...,
    aligned: bool = ...,
    kind: Kind = ...,
    backend: BackendName = ...,
) -> Tensor: ...
@overload
def box_iou(
    boxes1: Any,
    boxes2: Tensor,
    *,
    box_format: str = ...,
    aligned: bool = ...,
    kind: Kind = ...,
    backend: BackendName = ...,
) -> Tensor: ...
@overload
def box_iou(
    boxes1: Any,
    boxes2: Any,
    *,
    box_format: str = ...,
    aligned: bool = ...,
    kind: Kind = ...,
    backend: BackendName = ...,
) -> NDArray[np.floating[Any]]: ...
def box_iou(
    boxes1: Any,
    boxes2: Any,
    *,
    box_format: str = "xyxy",
    aligned: bool = False,
    kind: Kind = "iou",
    backend: BackendName = "auto",
) -> Any:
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
    format1, format2 = getattr(boxes1, "format", box_format), getattr(boxes2, "format", box_format)
    device, gives_tensor, traced = CPU, False, False
    for boxes in (boxes2, boxes1):
        if isinstance(boxes, Tensor):
            gives_tensor, traced = True, traced or boxes.requires_grad
            if not boxes.is_cpu:
                device = boxes.device
    if torch.compiler.is_dynamo_compiling() or (traced and torch.is_grad_enabled()):
        boxes1, boxes2 = _traced(boxes1, device), _traced(boxes2, device)
        plan = plan_overlaps(boxes1.shape, boxes1.dtype, format1, boxes2.shape, boxes2.dtype, format2, aligned, kind)
        return box_overlaps(torch_ops, *arrange(torch_ops, plan, boxes1, boxes2), plan.request).reshape(
            plan.result_shape
        )

    kernels, arrays = place(backend, device)
    boxes1, boxes2 = arrays.convert(boxes1), arrays.convert(boxes2)
    plan = remembered_plan(boxes1.shape, boxes1.dtype, format1, boxes2.shape, boxes2.dtype, format2, aligned, kind)
    boxes1, boxes2 = arrange(arrays.xp, plan, boxes1, boxes2)
    result = kernels.run("box_overlaps", boxes1, boxes2, plan.request).reshape(plan.result_shape)
    if kernels.takes_tensors:
        return result if gives_tensor else result.numpy()
    if not gives_tensor:
        return result
    return torch.from_numpy(result) if device is CPU else torch.from_numpy(result).to(device)


def _traced(boxes: Any, device: torch.device) -> Tensor:
    if not isinstance(boxes, Tensor):
        return torch.tensor(np.array(boxes), device=device)
    return (boxes if type(boxes) is Tensor else boxes.as_subclass(Tensor)).to(device)
