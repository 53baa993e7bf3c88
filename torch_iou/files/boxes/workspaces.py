"""Choosing the kernels for a job on files. With little work, numpy is done before Numba has loaded."""

from __future__ import annotations

import sys

import numpy as np

from ...core.backends import BackendName
from ...core.workspace import HostWorkspace, array_workspace
from .rows import Rows

# The least work that repays loading Numba.
_ROWS, _PAIRS, _MASKS = 300_000, 4_000_000, 20_000


def has_numba() -> bool:
    return "numba" in sys.modules


def for_samples(backend: BackendName) -> HostWorkspace:
    return array_workspace("numpy" if backend == "auto" and not has_numba() else backend)


def for_scoring(backend: BackendName, preds: Rows, target: Rows, loaded: bool) -> HostWorkspace:
    is_small = not loaded and preds.starts[-1] < _ROWS and np.dot(preds.sizes + 1, target.sizes + 1) < _PAIRS
    if "masks" in preds.columns:
        is_small &= preds.starts[-1] + target.starts[-1] < _MASKS
    if "masks" in preds.columns or "corners" in preds.columns:
        is_small &= not has_numba()
    return array_workspace("numpy" if backend == "auto" and is_small else backend)
