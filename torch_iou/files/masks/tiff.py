"""TIFF and GeoTIFF, as their values are stored."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from .mask import BLACK_AND_WHITE, Mask, Palette, check_pixels, palette_of, real_numbers, without_alpha

_LOSSY = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY)
_COLOURS = (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
_ALPHA = ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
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
        note = "an internal mask" if any(series.keyframe.is_mask for series in tiff.series) else ""
    if page.samplesperpixel == 1:
        values = np.atleast_2d(values.squeeze() if values.ndim > 2 else values)
    else:  # to [H, W, samples], after any slices
        values = np.moveaxis(values.reshape(-1, *page.shaped), 1, -1)
        values = values.reshape(-1, page.imagelength, page.imagewidth, page.samplesperpixel)
        values = values if len(values) > 1 else values[0]
    pixels = real_numbers(values)
    if page.extrasamples in _ALPHA and (coloured or page.samplesperpixel == 2):
        pixels = without_alpha(pixels)
    elif page.samplesperpixel > 1 and not coloured:  # bands, such as a score for each class
        pixels, has_channels = np.moveaxis(pixels, -1, 0), True
        if nodata is not None and pixels.dtype.kind == "f":
            pixels, nodata = np.where(pixels == nodata, np.nan, pixels), None
    is_volume = pixels.ndim - coloured == 3 and not has_channels
    return Mask(pixels, coloured, palette, lossy, is_volume, nodata, note=note, slice_axis=slice_axis)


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
