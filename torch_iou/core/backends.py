"""Choosing kernels, and falling back when the tuned ones do not work."""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, Literal

from .options import one_of

BackendName = Literal["auto", "numpy", "torch", "numba", "triton"]
BACKENDS: tuple[BackendName, ...] = ("auto", "numpy", "torch", "numba", "triton")
HOST_BACKENDS = ("auto", "numpy", "numba")  # those that need no torch

_TUNED = {"cpu": "numba", "cuda": "triton"}
_PLAIN = {"numba": "numpy", "triton": "torch"}


def _module(name: str) -> Any:
    return importlib.import_module(f"..kernels.{name}_backend", __package__)


class Backend:
    """The kernels for one choice of `backend` on one kind of device. Its fallback takes the same arrays."""

    def __init__(self, name: str, automatic: bool) -> None:
        self.name = name
        self.takes_tensors = name in ("torch", "triton")
        self._may_fall_back = automatic and name in _PLAIN
        self._kernels: dict[str, Callable[..., Any]] = {}

    def run(self, job: str, *arguments: Any) -> Any:
        name, may_fall_back = self.name, self._may_fall_back  # another thread may fall back meanwhile
        try:
            return (self._kernels.get(job) or self._load(job, arguments[0]))(*arguments)
        except Exception as error:
            if not may_fall_back or "MemoryError" in type(error).__name__:
                raise
            # A kernel is built before it writes, so the job can start again. If it fails again, the input is at fault.
            plain = _PLAIN[name]
            result = getattr(_module(plain), job)(*arguments)
            cause = " ".join(str(error).split())[:300]
            message = f"torch_iou cannot use {name}, and falls back to the slower {plain} backend. "
            self.name, self._may_fall_back, self._kernels = plain, False, {}
            warnings.warn(f"{message}{type(error).__name__}: {cause}", RuntimeWarning, stacklevel=2)
            return result

    def _load(self, job: str, sample: Any) -> Callable[..., Any]:
        try:
            module = _module(self.name)
        except ImportError as error:
            raise ImportError(f"The {self.name} backend cannot load ({error}). Run: pip install {self.name}") from error
        if self._may_fall_back and hasattr(module, "probe"):
            module.probe(job, sample.device)
        self._kernels[job] = kernel = getattr(module, job)
        return kernel  # type: ignore[no-any-return]


@cache
def choose_backend(name: str, device_type: str) -> Backend:
    if one_of("backend", name, BACKENDS) != "auto":
        return Backend(name, automatic=False)
    return Backend(_TUNED.get(device_type, "torch"), automatic=True)
