"""The types of arrays, and of a batch of images as columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from torch import Tensor

Shape: TypeAlias = tuple[int, ...]
HostArray: TypeAlias = NDArray[Any]  # of any dtype
Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
ArrayT = TypeVar("ArrayT", HostArray, "Tensor")  # mypy checks a function that uses it once for each library

# numpy has no bfloat16 and Numba no float16, so on the host both travel as tagged bits.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
FLOAT16 = np.dtype([("float16", np.uint16)])


@dataclass(slots=True)
class Rows(Generic[ArrayT]):
    """Images laid end to end: image i holds rows `starts[i]:starts[i + 1]` of every column."""

    starts: Integers  # [images + 1], always on the host
    columns: dict[str, ArrayT]

    @property
    def sizes(self) -> Integers:
        return self.starts[1:] - self.starts[:-1]

    @property
    def images(self) -> NDArray[np.int32]:
        """The image of each row."""
        return np.arange(len(self.starts) - 1, dtype=np.int32).repeat(self.sizes)


def starts_of(sizes: ArrayLike) -> Integers:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def joined_starts(batches: Sequence[Rows[Any]]) -> Integers:
    """Of one batch after another."""
    steps = np.diff(np.concatenate([[0], *(rows.starts for rows in batches)]))
    return starts_of(np.delete(steps, starts_of([len(rows.starts) for rows in batches])[:-1]))
