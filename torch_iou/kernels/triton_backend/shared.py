"""The modules that all backends share, as Triton kernels can use them."""

from __future__ import annotations

import ast
from types import FunctionType, ModuleType
from typing import Any

import triton
import triton.language as tl

from .. import bad_values as _bad_values
from .. import box_spec as _box_spec
from .. import geometry as _geometry
from .. import pixel_spec as _pixel_spec
from .. import rotated as _rotated
from . import ops


class _Unannotated(triton.JITFunction):  # type: ignore[misc]
    """Triton would evaluate the annotations, which are of other types than its own."""

    def parse(self) -> Any:
        tree = super().parse()
        for node in ast.walk(tree):
            if isinstance(node, ast.arg):
                node.annotation = None
        tree.body[0].returns = None
        return tree


def _for_triton(source: ModuleType) -> Any:
    """A twin of a module, in which numbers are compile-time constants and functions are Triton functions."""
    twin = ModuleType(f"{source.__name__}_triton")
    for name, value in vars(source).items():
        if isinstance(value, int | float):
            setattr(twin, name, tl.constexpr(value))
        elif isinstance(value, FunctionType) and value.__module__ == source.__name__:
            setattr(twin, name, _Unannotated(FunctionType(value.__code__, vars(twin), name)))
    return twin


def _as_argument(source: ModuleType) -> Any:
    """A module's functions as one constant, since Triton 3.6 cannot pass a module."""
    functions = {name: value for name, value in vars(source).items() if isinstance(value, triton.KernelInterface)}
    return tl.constexpr(type("Ops", (), functions))


XP = _as_argument(ops)
bad_values, box_spec, geometry, pixel_spec = map(_for_triton, (_bad_values, _box_spec, _geometry, _pixel_spec))
rotated = _for_triton(_rotated)
rotated.corners = geometry.corners
