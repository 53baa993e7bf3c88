"""Loading a backend's kernels, and falling back when a tuned one cannot be built."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Literal, TypeVar, cast

from ..kernels.building import BuildError, build

BackendName = Literal["auto", "numpy", "torch", "numba", "triton"]
BACKENDS: tuple[BackendName, ...] = ("auto", "numpy", "torch", "numba", "triton")
HOST_BACKENDS: tuple[BackendName, ...] = ("auto", "numpy", "numba")  # those that need no torch

KernelsT = TypeVar("KernelsT")


def choose_kernels(backend: BackendName, plain: KernelsT, tuned: str, load: Callable[[], KernelsT]) -> KernelsT:
    """`load` imports the `tuned` backend, which takes the same arrays as `plain`. Only "auto" falls back."""
    if backend not in ("auto", tuned):
        return plain
    try:
        module = build(load, lambda: tuned)
    except BuildError as error:
        if backend == tuned:
            raise ImportError(f"The {tuned} backend cannot load ({error}). Run: pip install {tuned}") from error
        _warn_once(tuned, error)
        return plain
    return module if backend == tuned else cast(KernelsT, _FallingBack(module, plain, tuned))


class _FallingBack:
    """Each call tries the tuned kernel. Any exception but a failed build goes to the caller."""

    def __init__(self, module: object, plain: object, name: str) -> None:
        self._module, self._plain, self._name = module, plain, name

    def __getattr__(self, job: str) -> Callable[..., object]:
        kernel = getattr(self._module, job)

        def run(*arguments: object) -> object:
            try:
                return kernel(*arguments)
            except BuildError as error:
                if not hasattr(self._plain, job):  # a shortcut, whose caller knows the long way
                    raise
                _warn_once(self._name, error)
            return getattr(self._plain, job)(*arguments)

        setattr(self, job, run)
        return run


_warned: set[str] = set()


def _warn_once(tuned: str, error: BuildError) -> None:
    plain, cause = "numpy" if tuned == "numba" else "torch", " ".join(str(error).split())[:300]
    message = f"torch_iou cannot use {tuned} for this work, and falls back to the slower {plain} backend. {cause}"
    if message not in _warned:
        _warned.add(message)
        warnings.warn(message, RuntimeWarning, stacklevel=3)
