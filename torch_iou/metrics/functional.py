"""`box_iou` and `mask_iou`."""

from __future__ import annotations

import warnings
from typing import Literal, overload

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _is_tracing, _len_torch_dispatch_stack
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from ..core.backends import BackendName
from ..core.detection import pairwise
from ..core.detection.masks import check_dense
from ..core.detection.options import BoxFormat
from ..core.detection.pairwise import box_overlaps, check_overlaps
from ..kernels import torch_ops
from ..kernels.arrays import HostArray
from ..kernels.box_spec import OverlapRequest
from ..kernels.portable.masks import inside_mask
from ..kernels.portable.overlaps import broadcast_overlaps
from ..kernels.portable.rotated import broadcast_rotated
from .workspaces import CPU, own_format, workspace_for

Kind = Literal["iou", "giou", "diou", "ciou"]
Formats = BoxFormat | tuple[BoxFormat, BoxFormat]


@overload
def box_iou(
    boxes1: Tensor,
    boxes2: ArrayLike,
    *,
    box_format: Formats = ...,
    aligned: bool = ...,
    kind: Kind = ...,
    backend: BackendName = ...,
) -> Tensor: ...
@overload
def box_iou(
    boxes1: ArrayLike,
    boxes2: Tensor,
    *,
    box_format: Formats = ...,
    aligned: bool = ...,
    kind: Kind = ...,
    backend: BackendName = ...,
) -> Tensor: ...
@overload
def box_iou(
    boxes1: ArrayLike,
    boxes2: ArrayLike,
    *,
    box_format: Formats = ...,
    aligned: bool = ...,
    kind: Kind = ...,
    backend: BackendName = ...,
) -> HostArray: ...
def box_iou(
    boxes1: ArrayLike,
    boxes2: ArrayLike,
    *,
    box_format: Formats = "xyxy",
    aligned: bool = False,
    kind: Kind = "iou",
    backend: BackendName = "auto",
) -> Tensor | HostArray:
    """The overlap of [..., N, K] and [..., M, K] boxes as [..., N, M], or with `aligned`, of row i with row i.

    Tensors give a tensor, with gradients if they need them; arrays and lists give an array. The result is float64 for
    float64 boxes, otherwise float32. A flat or inverted box has IoU 0, and a NaN coordinate gives NaN.

    Args:
        box_format: "xyxy", "xywh" or "cxcywh". For rotated boxes, torchvision's "xywhr" and "cxcywhr" (degrees,
            anticlockwise), "obb" (centre, size and radians clockwise, as in Ultralytics and mmcv) or "xyxyxyxy" (any
            quadrilateral that does not cross itself). A pair gives each side its own, as a `BoundingBoxes` does.
        kind: "iou", or for upright boxes the generalised, distance or complete IoU: "giou", "diou", "ciou".
        backend: The kernels. "auto" is Triton on CUDA, Numba on the CPU, and torch elsewhere.

    >>> box_iou([[0, 0, 4, 4]], [[0, 0, 4, 2], [4, 0, 8, 4]])
    array([[0.5, 0. ]], dtype=float32)
    """
    if isinstance(box_format, list):
        box_format = tuple(box_format)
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
    return _as_given(result, gives_tensor, device)


@overload
def mask_iou(masks1: Tensor, masks2: ArrayLike, *, aligned: bool = ..., backend: BackendName = ...) -> Tensor: ...
@overload
def mask_iou(masks1: ArrayLike, masks2: Tensor, *, aligned: bool = ..., backend: BackendName = ...) -> Tensor: ...
@overload
def mask_iou(masks1: ArrayLike, masks2: ArrayLike, *, aligned: bool = ..., backend: BackendName = ...) -> HostArray: ...
def mask_iou(
    masks1: ArrayLike, masks2: ArrayLike, *, aligned: bool = False, backend: BackendName = "auto"
) -> Tensor | HostArray:
    """The IoU of [N, H, W] and [M, H, W] masks as float32 [N, M], or with `aligned`, of mask i with mask i as [N].

    Masks may also be [N, 1, H, W]. They hold bools, integers that are not 0 inside the mask, or the floats 0 and 1.
    Two empty masks have IoU 0. Tensors give a tensor; arrays and lists give an array.

    >>> mask_iou([[[1, 1], [0, 0]]], [[[1, 0], [0, 0]], [[0, 0], [1, 1]]])
    array([[0.5, 0. ]], dtype=float32)
    """
    tensors = [masks for masks in (masks1, masks2) if isinstance(masks, Tensor)]
    device = ([masks.device for masks in tensors if not masks.is_cpu] + [CPU])[0]
    if tensors and _is_traced():
        return _masks_in_torch(_as_plain_tensor(masks1, device), _as_plain_tensor(masks2, device), aligned)
    result = pairwise.pairwise_mask_iou(workspace_for(backend, device), masks1, masks2, bool(aligned))
    return _as_given(result, bool(tensors), device)


def _as_given(result: Tensor | HostArray, gives_tensor: bool, device: torch.device) -> Tensor | HostArray:
    if not isinstance(result, np.ndarray):
        return result if gives_tensor else result.numpy()
    if not gives_tensor:
        return result
    return torch.from_numpy(result) if device is CPU else torch.from_numpy(result).to(device)


def _is_traced() -> bool:
    """Whether a compiler, a tracer or a transform such as `vmap` is watching. None can see into our kernels."""
    return (
        is_dynamo_compiling()
        or _is_tracing()
        or _are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or _len_torch_dispatch_stack() > 0
    )


def _in_torch(
    given1: ArrayLike, given2: ArrayLike, device: torch.device, box_format: object, aligned: bool, kind: str
) -> Tensor:
    tensors = [_as_plain_tensor(boxes, device) for boxes in (given1, given2)]
    first, second = (
        (_sizes(boxes), boxes.dtype, own_format(given) or box_format)
        for boxes, given in zip(tensors, (given1, given2), strict=True)
    )
    comparison = check_overlaps(first, second, aligned, kind)
    sides = [
        torch_ops.astype(boxes.reshape(shape) if side[0] == (0,) else boxes, comparison.dtype)
        for boxes, side, shape in zip(tensors, (first, second), comparison.shapes, strict=True)
    ]
    if isinstance(comparison.request, OverlapRequest):
        return broadcast_overlaps(torch_ops, sides[0], sides[1], comparison.request)
    if not _is_traced():  # a graph cannot raise, and gives NaN
        pairwise.check_quads(torch_ops, sides, comparison.request)
    return broadcast_rotated(torch_ops, sides[0], sides[1], comparison.request)


def _masks_in_torch(masks1: Tensor, masks2: Tensor, aligned: bool) -> Tensor:
    """A graph cannot raise, so a mask with other floats than 0 and 1 gives NaN."""
    shapes = check_dense(_sizes(masks1), masks1.dtype, "masks1"), check_dense(_sizes(masks2), masks2.dtype, "masks2")
    pairwise.check_mask_pair(*shapes, aligned)
    sides, areas = [], []
    for masks in (masks1, masks2):
        inside, stray = inside_mask(torch_ops, masks.flatten(1), None)
        sides.append(torch_ops.widest_float(inside))
        areas.append(sides[-1].sum(1) if stray is None else torch.where(stray, torch.nan, sides[-1].sum(1)))
    shared = (sides[0] * sides[1]).sum(1, keepdim=True) if aligned else sides[0] @ sides[1].T
    return pairwise.mask_ratios(torch_ops, areas[0], areas[1], shared, aligned)


def _as_plain_tensor(boxes: ArrayLike, device: torch.device) -> Tensor:
    if not isinstance(boxes, Tensor):
        return torch.tensor(np.array(boxes), device=device)
    return (boxes if own_format(boxes) is None else boxes.as_subclass(Tensor)).to(device)


def _sizes(boxes: Tensor) -> tuple[int, ...]:
    if torch.compiler.is_compiling() or not _is_tracing():
        return tuple(boxes.shape)
    with warnings.catch_warnings(action="ignore"):  # the tracer's sizes are tensors, and these only serve checks
        return tuple(map(int, boxes.shape))
