"""Choosing kernels, and falling back when a tuned one cannot be built."""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, Literal

from ..kernels.building import BuildError, build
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
        self._warned: set[str] = set()

    def run(self, job: str, *arguments: Any) -> Any:
        try:
            return (self._kernels.get(job) or self._load(job))(*arguments)
        except BuildError as error:
            if not self._may_fall_back:
                raise
            self._warn(error)
        return getattr(_module(_PLAIN[self.name]), job)(*arguments)

    def _load(self, job: str) -> Callable[..., Any]:
        try:
            module = build(lambda: _module(self.name), lambda: self.name)
        except BuildError as error:
            if not self._may_fall_back:
                raise ImportError(
                    f"The {self.name} backend cannot load ({error}). Run: pip install {self.name}"
                ) from error
            self._warn(error)
            module = _module(_PLAIN[self.name])
        self._kernels[job] = kernel = getattr(module, job)
        return kernel  # type: ignore[no-any-return]

    def _warn(self, error: BuildError) -> None:
        cause = " ".join(str(error).split())[:300]
        if cause not in self._warned:
            self._warned.add(cause)
            message = (
                f"torch_iou cannot use {self.name} here, and falls back to the slower {_PLAIN[self.name]} backend. "
            )
            warnings.warn(message + cause, RuntimeWarning, stacklevel=3)


@cache
def choose_backend(name: str, device_type: str) -> Backend:
    if one_of("backend", name, BACKENDS) != "auto":
        return Backend(name, automatic=False)
    return Backend(_TUNED.get(device_type, "torch"), automatic=True)
