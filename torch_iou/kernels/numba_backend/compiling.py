"""How the Numba kernels are compiled."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable

from .. import geometry, layout

Function = TypeVar("Function", bound=Callable[..., Any])

# No kernel allocates, so none needs reference counts, whose atomics would tax every slice.
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_SOURCES = sorted([*Path(__file__).parent.glob("*.py"), Path(geometry.__file__), Path(layout.__file__)])
_DIGEST = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES))


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls."""
    # Numba's cache notices edits to a kernel's own file only. The name keys it to the helpers too.
    function.__qualname__ += f"_{_DIGEST:08x}"
    try:
        compiled: Callable[..., Any] = numba.njit(function, cache=True, nogil=True, **_OPTIONS)
    except RuntimeError:  # nowhere to write a cache
        compiled = numba.njit(function, nogil=True, **_OPTIONS)
    return compiled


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
    layout.order_key,
):
    inlined(_shared)
