"""Where a batch is worked on: one kind of array, the kernels that take it, and turning users' input into it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Generic

import numpy as np

from ..kernels import numpy_ops
from ..kernels.api import ArrayOps, HostKernels, Kernels, Shortcuts
from ..kernels.arrays import ArrayT, HostArray
from ..kernels.portable.backend import NUMPY_KERNELS
from .backends import HOST_BACKENDS, BackendName, choose_kernels
from .checks import one_of

MOST_COPIES = 16  # of the counts on a GPU


class Workspace(ABC, Generic[ArrayT]):
    """Kernels load when they are first needed. What is kept for a device is keyed by its workspace."""

    xp: ArrayOps[ArrayT]
    host: HostWorkspace  # for the work that only the host does

    @property
    @abstractmethod
    def kernels(self) -> Kernels[ArrayT]: ...

    @property
    def shortcuts(self) -> Shortcuts[ArrayT] | None:
        return None

    @abstractmethod
    def convert(self, value: object) -> ArrayT:
        """A view where that is possible."""

    @abstractmethod
    def join(self, values: Sequence[object]) -> ArrayT:
        """End to end, in a dtype that rounds none of them. One value alone need not be copied."""

    @abstractmethod
    def new_counts(self, size: int, lasting: bool, copies: int = MOST_COPIES) -> ArrayT:
        """Zeros, as the kernels take counts. Those that outlast the call are ready for every stream."""

    @abstractmethod
    def constant(self, values: HostArray) -> ArrayT:
        """Ready for every stream."""

    @abstractmethod
    def to_host(self, arrays: Sequence[ArrayT]) -> list[HostArray]:
        """Once every stream has written them."""


def _load_numba() -> HostKernels:
    from ..kernels import numba_backend

    return numba_backend


class HostWorkspace(Workspace[HostArray]):
    def __init__(self, backend: BackendName) -> None:
        self.xp, self.host, self._backend = numpy_ops, self, backend

    @cached_property
    def kernels(self) -> HostKernels:
        return choose_kernels(self._backend, NUMPY_KERNELS, "numba", _load_numba)

    def convert(self, value: object) -> HostArray:
        try:
            array = np.asarray(value)
        except ValueError as error:
            raise ValueError(f"Nested lists must have rows of equal length: {error}") from None
        if array is not value and hasattr(value, "fill_value") and np.ma.is_masked(value):
            raise ValueError("A masked array would lose its mask. Fill it with an ignore_index: array.filled(255).")
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))

    def join(self, values: Sequence[object]) -> HostArray:
        arrays = [self.convert(value) for value in values]
        if len({array.dtype for array in arrays}) > 1:
            arrays = [numpy_ops.widen(array) for array in arrays]
        return np.concatenate(arrays)

    def new_counts(self, size: int, lasting: bool = True, copies: int = 1) -> HostArray:
        return np.zeros(size, np.int64)

    def constant(self, values: HostArray) -> HostArray:
        return values

    def to_host(self, arrays: Sequence[HostArray]) -> list[HostArray]:
        return list(arrays)


@cache
def array_workspace(backend: BackendName) -> HostWorkspace:
    """For a process that has no tensors."""
    return HostWorkspace(one_of("backend", backend, HOST_BACKENDS))
