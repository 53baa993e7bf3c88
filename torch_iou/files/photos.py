"""The sizes of photos, from their headers, and Pillow's limit on them."""

from __future__ import annotations

import os
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from ..core.limits import MAX_MASK_PIXELS
from .folders import extension

_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations

_lock = threading.Lock()
_pillow_limits: list[int | None] = []  # one for each caller that is inside the block


@contextmanager
def own_pixel_limit() -> Iterator[None]:
    """Pillow refuses aerial images. Its limit is global, so the last caller to leave puts it back."""
    from PIL import Image  # it takes a while to load, and plain PNG masks need none of it

    with _lock:
        _pillow_limits.append(Image.MAX_IMAGE_PIXELS)
        Image.MAX_IMAGE_PIXELS = MAX_MASK_PIXELS
    try:
        yield
    finally:
        with _lock:
            Image.MAX_IMAGE_PIXELS = _pillow_limits.pop()


def photo_size(path: str) -> tuple[int, int]:
    """The width and height as the photo is shown, and so labelled: turned by its EXIF orientation."""
    try:
        (width, height), orientation = (_tiff_header if extension(path) in (".tif", ".tiff") else _header)(path)
    except Exception as error:  # decoders fail in many ways
        raise ValueError(f"{path} cannot be read: {str(error).rstrip('.')}.") from None
    return (height, width) if orientation in _SIDEWAYS else (width, height)


def _tiff_header(path: str) -> tuple[tuple[int, int], object]:
    import tifffile  # Pillow cannot open most TIFFs of several bands

    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        return (page.imagewidth, page.imagelength), page.tags.valueof("Orientation")


def _header(path: str) -> tuple[tuple[int, int], object]:
    from PIL import ExifTags, Image

    with own_pixel_limit(), open(path, "rb") as file, Image.open(file) as photo:
        if photo.format == "PNG" and (exif := png_chunk(file, b"eXIf")):
            photo.info["exif"] = exif
        # A PNG's own `getexif` would decode the whole picture, to reach the chunks behind it.
        return photo.size, Image.Image.getexif(photo).get(ExifTags.Base.Orientation)


def png_chunk(file: IO[bytes], wanted: bytes) -> bytes:
    """The first chunk of a kind, or nothing."""
    file.seek(8)
    while len(header := file.read(8)) == 8:
        size, kind = struct.unpack(">I4s", header)
        if kind == wanted:
            return file.read(min(size, 1 << 20))
        if not kind.isalpha() or kind == b"IEND":
            break
        file.seek(size + 4, os.SEEK_CUR)
    return b""
