"""Checking COCO's RLEs and polygons, and turning them into runs."""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, compress, pairwise
from operator import attrgetter, itemgetter
from typing import Any, NoReturn, TypeAlias

import numpy as np

from ...kernels.arrays import HostArray, Integers, starts_of
from ...kernels.polygons import columns_before, fine
from ...kernels.portable.rle import group_sums, runs_of_counts
from ...kernels.shape_spec import Runs
from ..limits import MAX_MASK_PIXELS, MAX_MASK_SIDE, MAX_POLYGON_COLUMNS, MAX_POLYGON_COORDINATE, MAX_POLYGON_POINTS
from ..workspace import HostWorkspace
from .shape_overlaps import place_of

_SIZE_RULE = f"A size is [height, width], each from 1 to {MAX_MASK_SIDE:,}, with at most {MAX_MASK_PIXELS:,} pixels."
_BAD_SIZE = f"is an RLE with no size, or an impossible one. {_SIZE_RULE}"
_NORMALISED_REACH, _SMALLEST_PHOTO = 1.5, 32  # normalised points may lie a little outside their image
_SPILL, _SPILL_PIXELS = 1.1, 4
_KINDS = (
    'must be an RLE, {"size": [height, width], "counts": ...}, or a list of polygons, [[x1, y1, x2, y2, ...], ...]. '
    "Dense masks go in one [N, H, W] array for each image."
)


@dataclass(slots=True)
class RleStrings:
    """One image's compressed RLEs, as columns."""

    text: HostArray
    table: Integers  # [N, 4]: where the string starts and stops, the height and the width

    def __len__(self) -> int:
        return len(self.table)


Listed: TypeAlias = Sequence[object] | RleStrings  # an image's RLEs and lists of polygons
Sizes: TypeAlias = Sequence[Sequence[int] | None] | HostArray  # each image's height and width, where it is known


class NoSizeError(ValueError):
    """The target must state an image's size."""


class TooLongError(ValueError):
    """These images' polygons are too long to draw at once. Fewer of them may do."""


def _bad_sizes(sizes: HostArray) -> HostArray:
    bad: HostArray = ((sizes < 1) | (sizes > MAX_MASK_SIDE)).any(1) | (sizes[:, 0] * sizes[:, 1] > MAX_MASK_PIXELS)
    return bad


def known_sizes(sizes: Sizes | None, images: int, name: Callable[[int], str]) -> Integers:
    """[images, 2], with 0 where a size is not known."""
    if sizes is None or all(size is None for size in sizes):
        return np.zeros((images, 2), np.int64)
    rows = sizes if isinstance(sizes, np.ndarray) else [(0, 0) if size is None else size for size in sizes]
    known = np.array(rows, np.float64).reshape(images, 2)
    if (bad := (_bad_sizes(known) | (np.floor(known) != known).any(1)) & known.any(1)).any():
        raise ValueError(f"{name(int(bad.argmax()))} has size {known[bad.argmax()].tolist()}. {_SIZE_RULE}")
    return known.astype(np.int64)


def _starts(parts: Sequence[Any]) -> Integers:
    return starts_of(np.fromiter(map(len, parts), np.int64, len(parts)))


def is_rle_type(kind: type) -> bool:
    """A dict, or a class with the same fields."""
    return issubclass(kind, Mapping) or hasattr(kind, "counts")


def _fields(rles: list[Any], key: str) -> list[Any]:
    """None where one is missing."""
    with suppress(KeyError, TypeError, AttributeError, IndexError):
        return list(map(itemgetter(key) if isinstance(rles[0], Mapping) else attrgetter(key), rles))
    return [rle.get(key) if isinstance(rle, Mapping) else getattr(rle, key, None) for rle in rles]


def _split(items: list[Any], wanted: Callable[[type], bool]) -> tuple[HostArray, list[Any], list[Any]]:
    """Which items are of a wanted type, those items, and the others."""
    kinds = {kind: wanted(kind) for kind in set(map(type, items))}
    verdicts = set(kinds.values())
    if len(verdicts) < 2:
        return np.full(len(items), True in verdicts), *((items, []) if True in verdicts else ([], items))
    chosen = np.array([kinds[type(item)] for item in items])
    return chosen, list(compress(items, chosen.tolist())), list(compress(items, (~chosen).tolist()))


def _numbers(parts: list[Any], whole: bool, refuse: Callable[[int], NoReturn]) -> tuple[HostArray, Integers]:
    """Lists or arrays of numbers end to end, and where each starts. Fractional ones may also come as [K, 2] points."""
    dtype = np.int64 if whole else np.float64
    if set(map(type, parts)) <= {list, tuple}:
        with suppress(struct.error, TypeError, ValueError, OverflowError):
            layout = f"{(starts := _starts(parts))[-1]}{'q' if whole else 'd'}"
            return np.frombuffer(struct.pack(layout, *chain.from_iterable(parts)), dtype), starts
    arrays = []
    for index, part in enumerate(parts):
        try:
            values = np.asarray(part.tolist() if hasattr(part, "device") else part)
        except (TypeError, ValueError):
            refuse(index)
        if values.dtype.kind not in "iuf" or not (values.ndim == 1 or (values.shape[1:] == (2,) and not whole)):
            refuse(index)
        if whole and not ((np.abs(values) < 2.0**62) & (np.floor(values) == values)).all():
            refuse(index)
        arrays.append(values.astype(dtype).reshape(-1))
    return np.concatenate(arrays), _starts(arrays)


class CocoMasks:
    """One side of some images, each a list of RLEs and lists of polygons. `name` takes an image's place among them.

    If one image is `RleStrings`, all are, of one text.
    """

    def __init__(self, host: HostWorkspace, images: Sequence[Listed], name: Callable[[int], str]) -> None:
        self.starts, self._name, self._host = _starts(images), name, host
        self._images = np.arange(len(images)).repeat(np.diff(self.starts))
        in_text = [image for image in images if isinstance(image, RleStrings)]
        masks = list(chain.from_iterable(image for image in images if not isinstance(image, RleStrings)))
        self._sort_out(masks)
        self._strings: tuple[HostArray, Integers] | None = None
        if in_text:
            table = np.concatenate([image.table for image in in_text])
            self._strings = in_text[0].text, table[:, :2]
            keys = self._images, table[:, 2], table[:, 3]  # again, only a size that differs from the last is looked at
            self._sized_rows = np.flatnonzero(
                np.append(True, np.any([key[1:] != key[:-1] for key in keys], 0))[: len(table)]
            )
            self._sizes = table[self._sized_rows, 2:]
        self._check(self._sized_rows, _bad_sizes(self._sizes), _BAD_SIZE)

    def _sort_out(self, masks: list[Any]) -> None:
        is_rle, rles, self._polygons = _split(masks, is_rle_type)
        self._rle_rows, self._polygon_rows = np.flatnonzero(is_rle), np.flatnonzero(~is_rle)
        self._counts, sizes = _fields(rles, "counts"), _fields(rles, "size")
        # An image's sizes are mostly equal, and then only the first is looked at.
        rle_starts, self._sized_rows = np.searchsorted(self._rle_rows, self.starts), self._rle_rows
        with suppress(ValueError, RuntimeError):  # arrays cannot say whether they are equal
            groups = [sizes[start:stop] for start, stop in pairwise(rle_starts.tolist()) if start < stop]
            if all(group.count(group[0]) == len(group) for group in groups):
                sizes = [group[0] for group in groups]
                self._sized_rows = self._rle_rows[rle_starts[:-1][np.diff(rle_starts) > 0]]
        numbers, starts = _numbers(sizes, True, lambda index: self._refuse(self._sized_rows[index], _BAD_SIZE))
        self._check(self._sized_rows, np.diff(starts) != 2, _BAD_SIZE)
        self._sizes = numbers.reshape(-1, 2)

    def _refuse(self, row: int, fault: str, error: type[ValueError] = ValueError) -> NoReturn:
        image, place = place_of(row, self.starts)
        raise error(f"Mask {place} of {self._name(image)} {fault}")

    def _check(self, rows: Integers, bad: HostArray, fault: str | Callable[[int], str]) -> None:
        if bad.any():
            index = int(np.argmax(bad))
            self._refuse(rows[index], fault if isinstance(fault, str) else fault(index))

    def share_sizes(self, sizes: Integers) -> None:
        """Where an image's row of [images, 2] `sizes` is 0, write the size of its first RLE. All RLEs must agree."""
        images = self._images[self._sized_rows]
        first = np.flatnonzero(np.diff(images, prepend=-1))
        first = first[sizes[images[first], 0] == 0]
        sizes[images[first]] = self._sizes[first]
        self._check(
            self._sized_rows,
            (sizes[images] != self._sizes).any(1),
            lambda index: (
                f"has size {self._sizes[index].tolist()}, but the image or its other masks have size "
                f"{sizes[images[index]].tolist()}. An image's masks must all be of one [height, width]."
            ),
        )

    def read(self, sizes: Integers, borrowed: HostArray | bool = False) -> tuple[Runs, Integers]:
        """The masks in an order of their own, and the place of each in it.

        `borrowed` marks the images whose size is only that of the other side's masks. Their polygons must fit it.
        """
        is_text, texts, lists = _split(self._counts, lambda kind: issubclass(kind, str | bytes))
        parts, rows = [], [self._rle_rows[is_text], self._rle_rows[~is_text], self._polygon_rows]
        if self._strings:
            rows[0] = np.arange(len(self._images))
        if len(rows[0]):
            strings = self._strings or _as_bytes(texts)
            parts.append(self._complete(rows[0], *self._host.kernels.decode_rles(*strings), sizes))
        if lists:
            fault = "is an RLE whose counts are neither a string nor a list of whole numbers."
            counts = _numbers(lists, True, lambda index: self._refuse(rows[1][index], fault))
            parts.append(self._complete(rows[1], *runs_of_counts(*counts), sizes))
        if self._polygons:
            images = self._images[self._polygon_rows]
            parts.append(self._draw(sizes[images], np.broadcast_to(borrowed, len(sizes))[images]))
        places = np.empty(len(self._images), np.int64)
        places[np.concatenate(rows)] = np.arange(len(places))
        return _joined(parts), places

    def _complete(self, rows: Integers, runs: Runs, totals: Integers, sizes: Integers) -> Runs:
        height, width = sizes.T.take(self._images[rows], 1)
        self._check(rows, totals < 0, "is a damaged RLE: its counts hold something that is no length of a run.")
        self._check(
            rows,
            totals != height * width,
            lambda index: (
                f"is an RLE that does not add up: its counts cover {totals[index]:,} pixels, "
                f"but its size {[int(height[index]), int(width[index])]} has {height[index] * width[index]:,}."
            ),
        )
        return runs

    def _draw(self, sizes: Integers, borrowed: HostArray) -> Runs:
        rows = self._polygon_rows
        self._check(rows, ~_split(self._polygons, lambda kind: issubclass(kind, list | tuple))[0], _KINDS)
        starts, rings = _starts(self._polygons), list(chain.from_iterable(self._polygons))
        self._check(rows, np.diff(starts) == 0, "is an empty list, with no polygon.")
        owners = rows.repeat(np.diff(starts))
        numbers, ring_starts = _numbers(rings, False, lambda index: self._refuse(owners[index], _KINDS))
        lengths = np.diff(ring_starts)
        self._check(
            owners,
            (lengths < 6) | (lengths % 2 == 1),
            lambda index: f"has a polygon of {lengths[index]} numbers. It needs an x and a y for at least 3 points.",
        )
        ring_starts //= 2
        points = np.diff(ring_starts[starts])
        self._check(rows, points > MAX_POLYGON_POINTS, f"has too many points; the limit is {MAX_POLYGON_POINTS:,}.")
        reach = np.maximum.reduceat(np.abs(numbers), 2 * ring_starts[:-1])
        limit = f"has a coordinate that is not finite, or is beyond the limit of {MAX_POLYGON_COORDINATE:,}."
        self._check(owners, ~(reach <= MAX_POLYGON_COORDINATE), limit)
        if 0 < reach.max() <= (_NORMALISED_REACH if sizes.min() >= _SMALLEST_PHOTO else 1):
            self._refuse(rows[0], f"looks normalised to 0..1, but polygons are in pixels. It {_KINDS}")
        if (unsized := sizes[:, 0] == 0).any():
            fault = "is a polygon, so it needs its image's size, which no other mask gives."
            self._refuse(rows[unsized.argmax()], fault, NoSizeError)
        is_grid = (np.diff(starts) == sizes[:, 0]) & (2 * points == sizes.prod(1)) & (sizes[:, 0] > 1)
        self._check(rows, is_grid, f"has a number for each pixel. It {_KINDS}")
        if borrowed.any():
            extents = np.maximum.reduceat(numbers.reshape(-1, 2), ring_starts[starts[:-1]])[:, ::-1]
            if (outside := borrowed & (extents > _SPILL * sizes + _SPILL_PIXELS).any(1)).any():
                fault = (
                    f"is a polygon that reaches far outside {sizes[outside.argmax()].tolist()}, the size of the "
                    "predicted masks. Resize those to the photo's size. If they have it, the target must state it."
                )
                self._refuse(rows[outside.argmax()], fault, NoSizeError)

        corners = fine(numbers).reshape(-1, 2)
        columns = columns_before(corners[:, 0], sizes[:, 1].repeat(points))
        following = np.roll(columns, -1)
        following[ring_starts[1:] - 1] = columns[ring_starts[:-1]]
        flips = group_sums(np.abs(following - columns), ring_starts[starts])
        if flips.sum() > MAX_POLYGON_COLUMNS:
            raise TooLongError(
                f"The edges of the polygons of {self._name(int(self._images[rows[0]]))} pass {flips.sum():,} "
                f"columns of pixels in all; the limit is {MAX_POLYGON_COLUMNS:,}."
            )
        return self._host.kernels.draw_polygons(corners, ring_starts, starts, sizes, int(flips.sum()))


def read_image(
    host: HostWorkspace, masks: Listed, size: Integers, name: Callable[[int], str], borrowed: bool = False
) -> tuple[Runs, Integers]:
    """`size` is [1, 2]. If it is 0, that of the RLEs is written there."""
    side = CocoMasks(host, [masks], name)
    side.share_sizes(size)
    return side.read(size, borrowed)


def _as_bytes(texts: list[Any]) -> tuple[HostArray, Integers]:
    """The strings end to end, and the span of each."""
    try:
        joined = "".join(texts).encode("ascii")
    except (TypeError, UnicodeError):
        texts = [text.encode("utf-8", "surrogatepass") if isinstance(text, str) else text for text in texts]
        joined = b"".join(texts)
    starts = _starts(texts)
    return np.frombuffer(joined, np.uint8), np.stack([starts[:-1], starts[1:]], 1)


def _joined(parts: list[Runs]) -> Runs:
    if len(parts) == 1:
        return parts[0]
    parts = parts or [Runs(np.zeros(1, np.int64), np.empty((0, 2), np.int32), np.empty(0, np.int64))]
    starts = starts_of(np.concatenate([np.diff(part.starts) for part in parts]))
    return Runs(starts, np.concatenate([part.spans for part in parts]), np.concatenate([part.areas for part in parts]))
