"""Checking arrays of instance masks, and handing them to their kernel."""

from __future__ import annotations

from ...kernels.arrays import ArrayT, Shape
from ..dtypes import dtype_name
from ..limits import MAX_MASK_PIXELS
from ..workspace import Workspace


def check_dense(shape: Shape, dtype: object, name: str) -> Shape:
    """Return the shape as [N, H, W]. With no masks, it may have any rank."""
    dtype_name(dtype)
    if len(shape) == 4 and shape[1] == 1:
        shape = shape[0], shape[2], shape[3]
    if len(shape) != 3:
        if shape[:1] != (0,):
            raise ValueError(f"{name} must have shape [N, H, W] or [N, 1, H, W], not {list(shape)}.")
        return 0, 0, 0
    if shape[1] * shape[2] > MAX_MASK_PIXELS:
        raise ValueError(f"{name} have {shape[1] * shape[2]:,} pixels each; the limit is {MAX_MASK_PIXELS:,}.")
    return tuple(shape)


def read_dense(workspace: Workspace[ArrayT], given: object, name: str) -> ArrayT:
    if hasattr(given, "orig_shape"):
        raise ValueError(f"{name} is one of Ultralytics' objects. Pass its tensor of masks: result.masks.data.")
    masks = workspace.convert(given)
    return masks.reshape(check_dense(masks.shape, masks.dtype, name))


def dense_overlaps(
    workspace: Workspace[ArrayT], masks1: ArrayT, masks2: ArrayT, threshold: float | None, aligned: bool
) -> tuple[ArrayT, ArrayT, ArrayT]:
    """The kernel's job, where a side with no masks may be of any size."""
    if not len(masks1):
        masks1 = masks1.reshape(0, *masks2.shape[1:])
    elif not len(masks2):
        masks2 = masks2.reshape(0, *masks1.shape[1:])
    return workspace.kernels.mask_overlaps(masks1, masks2, threshold, aligned)


def stray_values_error(name: str, threshold: float | None, advice: str) -> ValueError:
    """For a mask whose area came back negative."""
    if threshold is not None:
        return ValueError(f"{name} holds NaN. Check whether the model has diverged.")
    return ValueError(
        f"{name} holds floats other than 0 and 1, or several integers besides 0. {advice} If 255 marks padding "
        "or void, pass masks == 1. A map of instances needs a mask for each: map == ids[:, None, None]."
    )
