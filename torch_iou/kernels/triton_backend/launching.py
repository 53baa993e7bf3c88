"""Building and starting Triton kernels."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl

from ..building import build, source_digest

DEVICE_TYPE = "cuda"  # the tests' simulator takes CPU tensors
_DIGEST = source_digest(__file__)
_compiled: dict[Hashable, Any] = {}


class Kernel(triton.JITFunction):  # type: ignore[misc]
    @property
    def cache_key(self) -> str:
        key = f"{super().cache_key}{_DIGEST}"
        self.used_global_vals.clear()  # all are constants, and Triton would take 2 µs to compare each at every launch
        return key


def kernel(*varying: str) -> Callable[[Callable[..., None]], Kernel]:
    """Mark a function that the host launches. No value of a `varying` argument compiles it again."""
    return partial(Kernel, do_not_specialize=varying)


def unspecialised_kernel(function: Callable[..., None]) -> Kernel:
    """A kernel that only constants and types compile again, so that its launches can have a `key`."""
    hints = function.__annotations__.items()
    return Kernel(function, do_not_specialize=[name for name, hint in hints if hint is not tl.constexpr])


class Launch(NamedTuple):
    kernel: Kernel
    programs: int
    warps: int
    arguments: tuple[Any, ...]  # constants included
    key: Hashable = None  # all constants and types that vary. It spares Triton's search for the compiled kernel
    registers: int | None = None  # the most for a thread. Left to itself, ptxas may spill to fit in another program


def run(device: torch.device, *launches: Launch) -> None:
    """All are built before the first starts, so a job that cannot be built has written nothing."""
    if device.type != DEVICE_TYPE:
        raise ValueError(f"The triton backend takes CUDA tensors, but the input is on {device}. Use backend='auto'.")
    with torch.cuda.device(device.index if device.type == "cuda" else -1):  # Triton launches on the current device
        for start, arguments in [(_built(launch), launch.arguments) for launch in launches if launch.programs]:
            start(*arguments)


def _built(launch: Launch) -> Callable[..., None]:
    if launch.key is None:
        compiled = build(partial(_compile, launch), partial(_variant, launch))
    else:
        key = launch.kernel.fn, triton.runtime.driver.active.get_current_device(), launch.warps, launch.key
        if (compiled := _compiled.get(key)) is None:
            compiled = _compiled[key] = build(partial(_compile, launch), partial(_variant, launch))
    start: Callable[..., None] = compiled[launch.programs, 1, 1]
    return start


def _compile(launch: Launch) -> Any:
    # A fused multiply-add would round differently from the other backends, and so could move a match that lies
    # exactly at a threshold.
    compiled = launch.kernel.run(
        *launch.arguments,
        grid=None,
        warmup=True,
        num_warps=launch.warps,
        maxnreg=launch.registers,
        enable_fp_fusion=False,
    )
    compiled[1, 1, 1]  # loads it, which may fail too
    return compiled


def _variant(launch: Launch) -> tuple[Any, ...]:
    """The kernel, device, dtypes and constants."""
    pairs = zip(launch.kernel.params, launch.arguments, strict=True)
    return launch.kernel, *(value if parameter.is_constexpr else _kind(value) for parameter, value in pairs)


def _kind(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_kind, value))
    return (value.device, value.dtype) if isinstance(value, torch.Tensor) else type(value)
