"""How the Numba kernels are compiled."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

from .. import bad_values, box_spec, geometry
from ..building import BuildError, build, source_digest

Function = TypeVar("Function", bound=Callable[..., Any])

# No kernel allocates, so none needs reference counts, whose atomics would tax every slice.
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_DIGEST = source_digest(__file__)


class _DiskCache(FunctionCache):  # type: ignore[misc]
    """A cache only saves time, so a damaged one is emptied and a full one is done without."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return build(partial(super().load_overload, signature, context), lambda: (self, signature))
        except BuildError:
            with suppress(BuildError):
                build(self.flush, lambda: self)
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(BuildError):
            build(partial(super().save_overload, signature, compiled), lambda: self)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls."""
    function.__qualname__ += f"_{_DIGEST}"  # Numba's cache notices edits to a kernel's own file only
    dispatcher = numba.njit(function, nogil=True, **_OPTIONS)
    with suppress(RuntimeError):  # nowhere to write a cache
        dispatcher._cache = _DiskCache(function)
    compile_for = dispatcher.compile
    dispatcher.compile = lambda signature: build(partial(compile_for, signature), lambda: (function, signature))
    return dispatcher


def inlined(function: Function) -> Function:
    """Let kernels call a function, at no cost."""
    register_jitable(forceinline=True, **_OPTIONS)(function)
    return function


def helper(function: Function) -> Function:
    """Let kernels call a function that is too large, or too rarely run, to copy into each caller."""
    register_jitable(**_OPTIONS)(function)
    return function


for _shared in (
    geometry.corners,
    geometry.make_box,
    geometry.coco_box,
    geometry.ratio,
    geometry.intersection,
    geometry.iou,
    geometry.share_inside,
    geometry.aspect_angle,
    geometry.overlap,
    bad_values.order_key,
    box_spec.threshold_start,
):
    inlined(_shared)
