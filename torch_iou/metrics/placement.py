"""Where a batch is worked on, and getting its tensors there."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from ..core.arrays import HostArrays, dtype_name
from ..core.backends import Backend, choose_backend
from ..kernels import torch_ops
from ..kernels.layout import BFLOAT16, Array

CPU = torch.device("cpu")


def _plain(tensor: Tensor) -> Tensor:
    """No autograd history, and no subclass to intercept every later call."""
    if type(tensor) is not Tensor:
        with torch._C.DisableTorchFunctionSubclass():
            return tensor.detach()
    return tensor.detach() if tensor.requires_grad else tensor


class ToNumpy(HostArrays):
    """For the backends that take numpy arrays. A CPU tensor is viewed, not copied."""

    def convert(self, value: Any) -> Array:
        if not isinstance(value, Tensor):
            return super().convert(value)
        try:
            return value.numpy()
        except (RuntimeError, TypeError):  # it has gradients, is on a device, or is of a dtype that numpy lacks
            if dtype_name(value.dtype) == "bfloat16":
                return _plain(value).view(torch.int16).numpy(force=True).view(BFLOAT16)
            return value.numpy(force=True)

    def join(self, values: Sequence[Any]) -> Array:
        joined = _joined_by_torch(values)
        return super().join(values) if joined is None else self.convert(joined)


class ToTensors(HostArrays):
    """For the backends that take tensors."""

    xp = torch_ops

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def convert(self, value: Any) -> Array:
        if isinstance(value, Tensor):
            value = _plain(value)
            return value if value.device == self.device else torch_ops.upload(value, self.device)
        array = super().convert(value)
        dtype_name(array.dtype)
        if not array.flags.writeable or any(step < 0 or step % array.itemsize for step in array.strides):
            array = array.copy()  # torch cannot view these
        return torch_ops.upload(torch.from_numpy(array), self.device)

    def join(self, values: Sequence[Any]) -> Array:
        if (joined := _joined_by_torch(values)) is not None:
            return self.convert(joined)
        tensors = [self.convert(value) for value in values]
        if len({tensor.dtype for tensor in tensors}) > 1 and not all(map(torch.is_floating_point, tensors)):
            tensors = [torch_ops.widest_float(tensor) for tensor in tensors]  # torch would round integers to fit a half
        return torch.cat(tensors)

    def settle(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.current_stream(self.device).synchronize()


def _joined_by_torch(values: Sequence[Any]) -> Tensor | None:
    """None unless these are tensors on one device, and joining them rounds no wider values to half floats."""
    if not isinstance(values[0], Tensor):
        return None
    try:
        joined = torch.cat(list(values))
    except (TypeError, RuntimeError):
        return None
    return joined if joined.itemsize > 2 or len({value.dtype for value in values}) == 1 else None


def find_device(batch: Any) -> torch.device:
    """The device of a tensor, or of the first one in a batch of images."""
    if isinstance(batch, Tensor):
        return batch.device
    if isinstance(batch, list | tuple):
        return find_device(batch[0]) if batch else CPU
    return find_device(batch.get("boxes")) if isinstance(batch, Mapping) else CPU


def shared_device(preds: Any, target: Any) -> torch.device:
    """An accelerator wins over the CPU: the labels travel to the scores, not the other way round."""
    device = find_device(preds)
    return find_device(target) if device == CPU else device


TO_NUMPY = ToNumpy()


@cache
def place(backend_name: str, device: torch.device) -> tuple[Backend, HostArrays]:
    backend = choose_backend(backend_name, device.type)
    return backend, ToTensors(device) if backend.takes_tensors else TO_NUMPY
