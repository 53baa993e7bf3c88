"""Boxes as columns, with their images laid end to end."""

from __future__ import annotations

import struct
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ...kernels import arrays
from ...kernels.arrays import HostArray, Integers, starts_of

Column: TypeAlias = HostArray
Flags: TypeAlias = NDArray[np.bool_]
Key = TypeVar("Key", bound=Hashable)
# boxes [N, 4] as xywh, labels, and any of scores, iscrowd, area, difficult, corners [N, 8] and masks (see `outlines`)
Rows = arrays.Rows[HostArray]


def grouped(columns: dict[str, Column], images: Column, num_images: int) -> Rows:
    """From rows in any order, given the image of each. An image's rows keep their order."""
    if (images[1:] < images[:-1]).any():
        order = np.argsort(images, kind="stable")
        columns = {key: values[order] for key, values in columns.items()}
    return Rows(starts_of(np.bincount(images.astype(np.int64, copy=False), minlength=num_images)), dict(columns))


def moved(rows: Rows, positions: Integers, num_images: int) -> Rows:
    """Put each image at its position among `num_images`."""
    return grouped(rows.columns, positions.repeat(np.diff(rows.starts)), num_images)


def relabelled(rows: Rows, table: NDArray[np.int32]) -> Rows:
    return Rows(rows.starts, rows.columns | {"labels": table[rows.columns["labels"].astype(np.int32, copy=False)]})


def only(rows: Rows, wanted: Flags) -> Rows:
    kept = np.flatnonzero(wanted)
    return Rows(kept.searchsorted(rows.starts), {key: values[kept] for key, values in rows.columns.items()})


def heads(rows: Rows, images: Integers, most: int) -> Rows:
    """The first rows of some images."""
    sizes = np.minimum(np.diff(rows.starts)[images], most)
    starts = starts_of(sizes)
    taken = np.arange(starts[-1]) + (rows.starts[images] - starts[:-1]).repeat(sizes)
    return Rows(starts, {key: values[taken] for key, values in rows.columns.items()})


def in_blocks(first: Rows, second: Rows, size: int) -> Iterator[tuple[Rows, Rows]]:
    """Views of the same whole images on two sides, about `size` rows at a time."""
    blocks = (first.starts[:-1] + second.starts[:-1]) // size
    for start, stop in pairwise([0, *np.flatnonzero(np.diff(blocks)) + 1, len(blocks)]):
        yield between(first, start, stop), between(second, start, stop)


def between(rows: Rows, start: int, stop: int) -> Rows:
    """A view of the images from `start` up to `stop`."""
    starts = rows.starts[start : stop + 1]
    return Rows(starts - starts[0], {key: values[starts[0] : starts[-1]] for key, values in rows.columns.items()})


class Numbering(dict[Key, int]):
    """Numbers values in the order that they first come."""

    def __missing__(self, value: Key) -> int:
        self[value] = number = len(self)
        return number

    def of(self, values: Sequence[Key]) -> NDArray[np.int32]:
        return np.fromiter(map(self.__getitem__, values), np.int32, len(values))


def stacked(parts: Iterable[dict[str, Column]], **dtypes: DTypeLike) -> dict[str, Column]:
    """Join the parts' flat columns as they come, so that the parts and the whole are never in memory together."""
    buffers = {key: bytearray() for key in dtypes}
    for part in parts:
        for key, values in part.items():
            buffers[key] += np.ascontiguousarray(values, dtypes[key]).data
    return {key: np.frombuffer(buffer, dtypes[key]) for key, buffer in buffers.items()}


def objects(values: Sequence[object]) -> Column:
    return np.fromiter(values, object, len(values))


def floats_of(values: Sequence[float]) -> Column:
    """Read-only, and twice as quick as numpy's own ways."""
    return np.frombuffer(struct.pack(f"{len(values)}d", *values))
