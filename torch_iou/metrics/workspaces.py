"""The workspaces that take tensors, and choosing one for a batch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum
from functools import cache, cached_property
from itertools import accumulate, pairwise
from typing import Protocol, cast

import torch
from torch import Tensor

from ..core.backends import BACKENDS, BackendName, choose_kernels
from ..core.checks import one_of
from ..core.detection.images import DENSE_KEYS, as_image, is_image
from ..core.dtypes import dtype_name
from ..core.state import AnyWorkspace
from ..core.workspace import MOST_COPIES, HostWorkspace, Workspace
from ..kernels import torch_ops
from ..kernels.api import Kernels, Shortcuts
from ..kernels.arrays import BFLOAT16, HostArray
from ..kernels.portable.backend import PortableKernels

CPU = torch.device("cpu")
_TORCH_KERNELS: Kernels[Tensor] = PortableKernels(torch_ops)


def _plain(tensor: Tensor) -> Tensor:
    """No autograd history, and no subclass to intercept every later call."""
    if type(tensor) is not Tensor:
        with torch._C.DisableTorchFunctionSubclass():
            return tensor.detach()
    return tensor.detach() if tensor.requires_grad else tensor


def own_format(boxes: object) -> Enum | None:
    """That of a torchvision `BoundingBoxes`, or None. Old compilers cannot ask a plain tensor for an attribute."""
    return None if type(boxes) in (Tensor, torch.nn.Parameter) else getattr(boxes, "format", None)


def is_capturing(tensor: Tensor) -> bool:
    return tensor.is_cuda and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def _joined_by_torch(values: Sequence[object]) -> Tensor | None:
    """None unless these are tensors on one device, and joining them rounds no wider values to half floats."""
    if not isinstance(values[0], Tensor):
        return None
    if len(values) == 1:
        return values[0]
    tensors = cast("list[Tensor]", list(values))
    try:
        joined = torch.cat(tensors)
    except (TypeError, RuntimeError):
        return None
    return joined if joined.itemsize > 2 or len({tensor.dtype for tensor in tensors}) == 1 else None


class NumpyWorkspace(HostWorkspace):
    """A CPU tensor is viewed, not copied."""

    def convert(self, value: object) -> HostArray:
        if not isinstance(value, Tensor):
            return super().convert(value)
        try:
            return value.numpy()
        except (RuntimeError, TypeError):  # it has gradients, is on a device, or is of a dtype that numpy lacks
            if dtype_name(value.dtype) == "bfloat16":
                return _plain(value).view(torch.int16).numpy(force=True).view(BFLOAT16)
            return value.numpy(force=True)

    def join(self, values: Sequence[object]) -> HostArray:
        joined = _joined_by_torch(values)
        return super().join(values) if joined is None else self.convert(joined)


class _TritonKernels(Kernels[Tensor], Shortcuts[Tensor], Protocol): ...


def _load_triton() -> _TritonKernels:
    from ..kernels import triton_backend

    return triton_backend


class TensorWorkspace(Workspace[Tensor]):
    def __init__(self, backend: BackendName, device: torch.device) -> None:
        self.xp, self.host, self._backend, self._device = torch_ops, host_workspace(backend), backend, device

    @cached_property
    def kernels(self) -> Kernels[Tensor]:
        return choose_kernels(self._backend, _TORCH_KERNELS, "triton", _load_triton)

    @cached_property
    def shortcuts(self) -> Shortcuts[Tensor] | None:
        return None if self.kernels is _TORCH_KERNELS else cast(Shortcuts[Tensor], self.kernels)

    def convert(self, value: object) -> Tensor:
        if isinstance(value, Tensor):
            value = _plain(value)
            return value if value.device == self._device else torch_ops.upload(value, self._device)
        array = self.host.convert(value)
        dtype_name(array.dtype)
        if not array.flags.writeable or any(step < 0 or step % array.itemsize for step in array.strides):
            array = array.copy()  # torch cannot view these
        return torch_ops.upload(torch.from_numpy(array), self._device)

    def join(self, values: Sequence[object]) -> Tensor:
        if (joined := _joined_by_torch(values)) is not None:
            return self.convert(joined)
        tensors = [self.convert(value) for value in values]
        if len({tensor.dtype for tensor in tensors}) > 1 and not all(map(torch.is_floating_point, tensors)):
            tensors = [torch_ops.widest_float(tensor) for tensor in tensors]  # torch would round integers to fit a half
        return torch.cat(tensors)

    def new_counts(self, size: int, lasting: bool, copies: int = MOST_COPIES) -> Tensor:
        # GPU programs add into different copies, so that their atomics seldom collide. Their number is a power of two.
        room = (1 << (21 if lasting else 17)) >> size.bit_length()
        shape = 1 if self._backend == "torch" else max(1, min(copies, room)), size
        if not lasting:
            return torch.zeros(shape, dtype=torch.int64, device=self._device)
        with torch.inference_mode(False):  # an inference tensor could not be reset outside that mode
            return self._once_written(torch.zeros(shape, dtype=torch.int64, device=self._device))

    def constant(self, values: HostArray) -> Tensor:
        return self._once_written(self.convert(values))

    def _once_written(self, tensor: Tensor) -> Tensor:
        if tensor.is_cuda:
            torch.cuda.current_stream(self._device).synchronize()
        return tensor

    def to_host(self, arrays: Sequence[Tensor]) -> list[HostArray]:
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)
        if len(arrays) == 1:
            return [arrays[0].cpu().numpy()]
        # One transfer for each dtype, since each costs as much as thousands of values.
        parts = {}
        for dtype in {array.dtype for array in arrays}:
            flat = [array.flatten() for array in arrays if array.dtype == dtype]
            joined, starts = torch.cat(flat).cpu().numpy(), accumulate([part.numel() for part in flat], initial=0)
            parts[dtype] = iter([joined[start:stop] for start, stop in pairwise(starts)])
        return [next(parts[array.dtype]).reshape(array.shape) for array in arrays]


@cache
def _numpy_workspace(backend: BackendName) -> NumpyWorkspace:
    return NumpyWorkspace(backend)


def host_workspace(backend: BackendName) -> NumpyWorkspace:
    return _numpy_workspace("numpy" if backend == "torch" else "auto" if backend == "triton" else backend)


@cache
def workspace_for(backend: BackendName, device: torch.device) -> AnyWorkspace:
    if one_of("backend", backend, BACKENDS) in ("numpy", "numba") or (backend == "auto" and device == CPU):
        return host_workspace(backend)
    return TensorWorkspace("torch" if backend == "auto" and device.type != "cuda" else backend, device)


def _shapes_in(image: Mapping[str, object]) -> object:
    """Its masks if they are on an accelerator, and otherwise its boxes."""
    for key in DENSE_KEYS:
        if key in image and isinstance(masks := image[key], Tensor) and not masks.is_cpu:
            return masks
    return image.get("boxes")


def _find_device(batch: object) -> torch.device | None:
    """The device of a tensor, or of the first one in a batch of images. An empty list has none."""
    if type(batch) is dict:  # the quickest check comes first
        batch = _shapes_in(batch)
    if isinstance(batch, Tensor):
        return batch.device
    if isinstance(batch, (list, tuple)):
        return _find_device(batch[0]) if batch else None
    if isinstance(batch, Mapping):
        return _find_device(_shapes_in(batch))
    return _find_device(as_image(batch, "An image")) if is_image(batch) else CPU


def batch_device(preds: object, target: object) -> torch.device | None:
    """An accelerator wins over the CPU: the labels travel to the scores, not the other way round."""
    if type(preds) is Tensor and type(target) is Tensor:  # the usual case, and the quickest
        return preds.device if not preds.is_cpu else CPU if target.is_cpu else target.device
    device = _find_device(preds)
    return _find_device(target) if device is None or device == CPU else device
