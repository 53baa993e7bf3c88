"""From a mask file to an array: the table of decoders."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..folders import extension
from ..text import require_file
from .mask import BLACK_AND_WHITE, Mask, Palette, check_pixels, real_numbers
from .nifti import read_nifti
from .pictures import picture_palette, read_picture

PHOTO_LIKE_EXTENSIONS = frozenset({".jpg", ".jpeg", ".webp"})
MASK_EXTENSIONS = PHOTO_LIKE_EXTENSIONS | {".png", ".tif", ".tiff", ".bmp", ".gif", ".npy", ".nii", ".nii.gz"}

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class _Decoder(NamedTuple):
    mask: Callable[[str], Mask]
    palette: Callable[[str], Palette | None]  # from the header alone


def read_mask(path: str) -> Mask:
    require_file(path)
    try:
        return _decoder(path).mask(path)
    except MemoryError:
        raise MemoryError(f"There is not enough memory to read {path}.") from None
    except ImportError as error:  # no fault of the file, so it must not be skipped
        raise ImportError(f"{path} cannot be read: {error}") from None
    except Exception as error:  # decoders fail in many ways
        raise ValueError(f"{path} cannot be read: {str(error).rstrip('.')}.") from None


def read_palette(path: str) -> Palette | None:
    try:
        require_file(path)
        return _decoder(path).palette(path)
    except Exception:  # a bad file's error comes when it is scored
        return None


def _decoder(path: str) -> _Decoder:
    if (kind := extension(path)) == ".npy":
        return _Decoder(_read_array, lambda path: BLACK_AND_WHITE if _array(path).dtype == bool else None)
    if kind in (".nii", ".nii.gz"):
        return _Decoder(read_nifti, lambda _: None)
    with open(path, "rb", buffering=0) as file:  # pictures are often misnamed
        if file.read(4) not in _TIFF_STARTS:
            return _Decoder(read_picture, picture_palette)
    from .tiff import read_tiff, tiff_palette  # tifffile takes a while to load

    return _Decoder(read_tiff, tiff_palette)


def _array(path: str) -> NDArray[np.generic]:
    return np.lib.format.open_memmap(path, "r")  # refuses pickles, and a shape that the file cannot fill


def _read_array(path: str) -> Mask:
    stored = _array(path)
    check_pixels(stored.shape)
    values = np.atleast_2d(real_numbers(stored.squeeze() if stored.ndim > 2 else stored))
    coloured = values.ndim == 3 and values.shape[2] == 3 and stored.dtype == np.uint8
    palette = BLACK_AND_WHITE if stored.dtype == bool else None
    return Mask(values, coloured, palette, slice_axis=-1 if coloured else None)
