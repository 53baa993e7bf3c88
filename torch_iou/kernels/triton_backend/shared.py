"""`geometry` and `layout`, as Triton kernels can use them."""

from __future__ import annotations

from types import FunctionType, ModuleType
from typing import Any

import triton
import triton.language as tl

from .. import geometry as plain_geometry
from .. import layout as plain_layout
from . import ops


def _for_triton(source: ModuleType) -> Any:
    """A twin of a module, in which numbers are compile-time constants and functions are Triton functions."""
    twin = ModuleType(f"{source.__name__}_triton")
    names = vars(twin)
    names.update(tl=tl, Any=tl.constexpr, Array=tl.tensor, Box=tl.tuple, int=tl.constexpr)  # Triton reads annotations
    for name, value in vars(source).items():
        if isinstance(value, int | float):
            names[name] = tl.constexpr(value)
        elif isinstance(value, FunctionType) and value.__module__ == source.__name__:
            names[name] = triton.jit(FunctionType(value.__code__, names, name))
    return twin


def _as_argument(source: ModuleType) -> Any:
    """A module's functions as one constant, since Triton 3.6 cannot pass a module."""
    functions = {name: value for name, value in vars(source).items() if isinstance(value, triton.KernelInterface)}
    return tl.constexpr(type("Ops", (), functions))


XP = _as_argument(ops)
geometry = _for_triton(plain_geometry)
layout = _for_triton(plain_layout)
