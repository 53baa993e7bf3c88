"""What every decoder returns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...core.limits import MAX_MASK_PIXELS
from ...kernels.arrays import Floats

Pixels: TypeAlias = NDArray[np.number]
Palette: TypeAlias = tuple[int, ...]  # each index's colour as 0xRRGGBB, without the black ones that end it

BLACK_AND_WHITE: Palette = (0, 0xFFFFFF)  # of a file with one bit a pixel
BEST_DEFLATE_RATIO = 1100  # more than its best of 1032 to 1


class Mask(NamedTuple):
    values: Pixels  # [H, W]; a volume; or [C, ...] scores
    coloured: bool = False  # then a last axis holds red, green and blue, and perhaps alpha
    palette: Palette | None = None
    lossy: bool = False
    is_volume: bool = False  # by the file's own word, so that no axis holds channels
    nodata: float | None = None
    affine: Floats | None = None  # [4, 4]: from voxels to space
    northings: tuple[float, float] | None = None  # of a GeoTIFF's first and last edge, in the order of its rows
    hidden: NDArray[np.bool_] | None = None  # [H, W]: the pixels that the file's own mask says hold no data
    slice_axis: int | None = None  # of an array whose colours may be a volume's slices: the axis that it had them on

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape[: -1 if self.coloured else None])

    def as_volume(self) -> Mask:
        if self.slice_axis is None:
            return self
        return self._replace(values=np.moveaxis(self.values, -1, self.slice_axis), coloured=False, slice_axis=None)


def palette_of(colours: ArrayLike) -> Palette:
    """From rows of red, green and blue."""
    packed = np.reshape(colours, (-1, 3)) @ [1 << 16, 1 << 8, 1]
    return tuple(np.trim_zeros(packed, "b").tolist())


def shown_colours(palette: Palette, indices: Pixels) -> NDArray[np.int32]:
    return np.array([*palette, 0], np.int32).take(indices.astype(np.intp), mode="clip")


def is_nodata(values: Pixels, nodata: float) -> NDArray[np.bool_]:
    return np.asarray(np.isnan(values) if math.isnan(nodata) else values == nodata)


def check_pixels(shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_MASK_PIXELS:
        raise ValueError(f"it declares {math.prod(shape):,} pixels, and the limit is {MAX_MASK_PIXELS:,}")


def real_numbers(values: NDArray[np.generic]) -> Pixels:
    """In this machine's byte order, with bits as bytes."""
    if values.dtype.kind not in "biuf" or values.dtype.itemsize > 8:
        raise ValueError(f"it holds {values.dtype} values, which are no labels or scores")
    if not values.size or values.ndim > 4:
        raise ValueError(f"its shape {list(values.shape)} is not that of an image or a volume")
    return np.asarray(values, np.uint8 if values.dtype == bool else values.dtype.newbyteorder("="))


def without_alpha(values: Pixels) -> Pixels:
    """Of grey with alpha, the grey. Colours keep their fourth channel, which nothing reads."""
    alpha = values[..., -1]
    if alpha.min() != alpha.max() and not np.ptp(values[..., :-1], axis=tuple(range(alpha.ndim))).any():
        raise ValueError("only its transparency varies, and that is never read; save the labels as grey values")
    return values[..., 0] if values.shape[-1] == 2 else values
