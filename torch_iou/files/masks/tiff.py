"""TIFF and GeoTIFF, as their values are stored."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from .mask import BLACK_AND_WHITE, Mask, Palette, check_pixels, is_nodata, palette_of, real_numbers, without_alpha

_LOSSY = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY)
_COLOURS = (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
_ALPHA = ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
_MASK = tifffile.FILETYPE.MASK  # and not also reduced
_READABLE = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE, *_COLOURS)


class _Faults(logging.Filter):
    """tifffile logs damage and reads on, which would lose pages. Its lesser remarks are of no use here."""

    def filter(self, record: logging.LogRecord) -> bool:
        message = record.getMessage()
        if (record.levelno >= logging.ERROR and "TiffTag" not in message) or "missing" in message.lower():
            raise ValueError(f"it is damaged: {message}")
        return False


@contextmanager
def _opened(path: str) -> Iterator[TiffFile]:
    tifffile.logger().addFilter(faults := _Faults())
    try:
        with TiffFile(path, _multifile=False) as tiff:
            yield tiff
    finally:
        tifffile.logger().removeFilter(faults)


def read_tiff(path: str) -> Mask:
    with _opened(path) as tiff:
        parts = _full_series(tiff)
        page, lossy = parts[0].keyframe, parts[0].keyframe.compression in _LOSSY
        if page.photometric not in _READABLE or (page.photometric == PHOTOMETRIC.YCBCR and not lossy):
            raise ValueError("its colours are neither grey nor RGB; save it as one of those")
        coloured = page.photometric in _COLOURS and page.dtype == np.uint8 and page.samplesperpixel >= 3
        check_pixels((len(parts), parts[0].size // (page.samplesperpixel if coloured else 1)))
        arrays = [part.asarray(maxworkers=1) for part in parts]
        values = np.stack(arrays) if len(arrays) > 1 else arrays[0]
        nodata, palette, has_channels = _nodata(page), _palette(page), "C" in parts[0].axes
        # By default, tifffile saves an array of three or four slices as planes of colour.
        slice_axis = 0 if coloured and tiff.is_shaped and page.shaped[0] > 1 and values.ndim == 3 else None
        hidden, northings = _hidden(tiff, page, path), _northings(page)
    if page.samplesperpixel == 1:
        values = np.atleast_2d(values.squeeze() if values.ndim > 2 else values)
    else:  # to [H, W, samples], after any slices
        values = np.moveaxis(values.reshape(-1, *page.shaped), 1, -1)
        values = values.reshape(-1, page.imagelength, page.imagewidth, page.samplesperpixel)
        values = values if len(values) > 1 else values[0]
    pixels = real_numbers(values)
    if page.extrasamples in _ALPHA and (coloured or page.samplesperpixel == 2):
        if northings and pixels.ndim == 3:  # on a map, alpha is the mask
            hidden |= pixels[..., -1] == 0
            pixels[..., -1] = 1
        pixels = without_alpha(pixels)
    elif page.samplesperpixel > 1 and not coloured:  # bands, such as a score for each class
        pixels, has_channels = np.moveaxis(pixels, -1, 0), True
        if nodata is not None and pixels.dtype.kind == "f":
            missing, nodata = is_nodata(pixels, nodata), None
            pixels = np.where(missing, np.nan, pixels)
            hidden |= missing.reshape(-1, *hidden.shape).all(0)
    is_volume = pixels.ndim - coloured == 3 and not has_channels
    mask = Mask(pixels, coloured, palette, lossy, is_volume, nodata, northings=northings, slice_axis=slice_axis)
    return _with_hidden(mask, hidden) if hidden.any() else mask


def tiff_palette(path: str) -> Palette | None:
    with _opened(path) as tiff:
        return _palette(tiff.pages.first)


def _full_series(tiff: TiffFile) -> list[TiffPageSeries]:
    """Without overviews and masks. A writer that appends slices one by one makes a series of each."""
    parts = [series for series in tiff.series if not (series.keyframe.is_reduced or series.keyframe.is_mask)]
    if not parts:
        raise ValueError("it holds no image of full size")
    if len({(series.shape, series.dtype) for series in parts}) > 1:
        raise ValueError("its pages differ in size or kind")
    return parts


def _hidden(tiff: TiffFile, page: TiffPage, path: str) -> NDArray[np.bool_]:
    """By the mask that GDAL keeps in the file or beside it, and the one in which LERC keeps NaN."""
    masks = [series.keyframe.asarray(maxworkers=1) for series in tiff.series if series.keyframe.subfiletype == _MASK]
    if os.path.isfile(path + ".msk"):
        with _opened(path + ".msk") as beside:
            check_pixels(beside.pages.first.shape)
            masks.append(beside.pages.first.asarray(maxworkers=1))
    hidden = np.zeros((page.imagelength, page.imagewidth), bool)
    for mask in masks:
        if mask.shape != hidden.shape:
            raise ValueError("its mask has another size, or several bands")
        hidden |= mask == 0
    if page.compression == COMPRESSION.LERC:
        from imagecodecs import lerc_decode

        for index, (offset, size) in enumerate(zip(page.dataoffsets, page.databytecounts, strict=True)):
            tiff.filehandle.seek(offset)
            if size and (valid := lerc_decode(tiff.filehandle.read(size), masks=True)[1]) is not None:
                top, left = page.decode(None, index)[1][2:4]
                part = hidden[top : top + valid.shape[-2], left : left + valid.shape[-1]]
                part |= ~valid[: len(part), : part.shape[1]]
    return hidden


def _with_hidden(mask: Mask, hidden: NDArray[np.bool_]) -> Mask:
    """Whatever lies under the mask is replaced by a pixel that shows, so that it is no evidence of an encoding."""
    if mask.is_volume or len(mask.shape) > 3:
        raise ValueError("it has a mask, and several pages; save a file for each page")
    if mask.nodata is not None and len(mask.shape) == 2:  # a mask made from nodata follows the rule for nodata
        hidden &= (np.atleast_3d(mask.values)[..., :3] != mask.nodata).any(2)
    pixels = mask.values if len(mask.shape) == 2 else np.moveaxis(mask.values, 0, -1)
    pixels[hidden] = pixels[np.unravel_index(hidden.argmin(), hidden.shape)]
    return mask._replace(hidden=hidden if hidden.any() else None)


def _northings(page: TiffPage) -> tuple[float, float] | None:
    matrix, scale, tie = (page.tags.valueof(f"Model{name}Tag") for name in ("Transformation", "PixelScale", "Tiepoint"))
    if not matrix and not (scale and tie):
        return None
    first, step = (matrix[7], matrix[5]) if matrix else (tie[4] + tie[1] * scale[1], -scale[1])
    return first, first + step * page.imagelength


def _nodata(page: TiffPage) -> float | None:
    """As the samples would hold it: GDAL writes the lowest float32 with too few digits, or too many."""
    if not (text := str(page.tags.valueof("GDAL_NODATA") or "").strip()):
        return None
    value = float(text.replace(",", "."))
    if page.dtype is not None and page.dtype.kind == "f" and np.isfinite(value):
        limit = float(np.finfo(page.dtype).max)
        return float(page.dtype.type(np.copysign(limit, value) if abs(value) > 0.99999 * limit else value))
    return value


def _palette(page: TiffPage) -> Palette | None:
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        return palette_of(page.colormap.T >> (8 if page.colormap.max() > 255 else 0))
    return BLACK_AND_WHITE if page.bitspersample == 1 else None
