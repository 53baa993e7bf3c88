"""Masks in PNG, BMP, GIF, WebP and JPEG."""

from __future__ import annotations

import io
import struct
from typing import IO, TYPE_CHECKING, NamedTuple

import kornia_rs
import numpy as np

from ..photos import own_pixel_limit, png_chunk
from .mask import (
    BEST_DEFLATE_RATIO,
    BLACK_AND_WHITE,
    Mask,
    Palette,
    check_pixels,
    palette_of,
    real_numbers,
    without_alpha,
)

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

_FORMATS = ("PNG", "BMP", "GIF", "WEBP", "JPEG")
_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_GREY, _RGB, _INDEXED, _RGBA = 0, 2, 3, 6  # PNG's colour types
_KORNIA_MODES = {_GREY: "mono", _INDEXED: "mono", _RGB: "rgb", _RGBA: "rgba"}  # 3 to 10 times as fast as Pillow


class _PngHeader(NamedTuple):
    width: int
    height: int
    depth: int
    kind: int


def read_picture(path: str) -> Mask:
    with open(path, "rb", buffering=0) as file:
        data = file.readall()
    if not (header := _png_header(data)):
        return _with_pillow(data)
    width, height, depth, kind = header
    check_pixels((width, height))
    if not 0 < width * height <= 8 * BEST_DEFLATE_RATIO * len(data):
        raise ValueError(f"it declares {width}x{height} pixels, which {len(data):,} bytes cannot hold")
    if depth == 16 and kind != _GREY:
        raise ValueError("it has several 16-bit channels; save labels as 16-bit grey, and colours as 8-bit")
    palette = _png_palette(header, io.BytesIO(data))
    if depth != 8 or kind not in _KORNIA_MODES or b"acTL" in data[: data.find(b"IDAT")]:
        mask = _with_pillow(data)
        if kind == _GREY and depth in (2, 4):  # Pillow stretches these to 8 bits
            mask = mask._replace(values=np.floor_divide(mask.values, np.uint8(255 // (2**depth - 1))))
        return mask._replace(palette=palette)
    values = kornia_rs.io.decode_image_png_u8(data, (height, width), _KORNIA_MODES[kind])
    values = without_alpha(values) if kind == _RGBA else values if kind == _RGB else values[..., 0]
    return Mask(values, kind in (_RGB, _RGBA), palette)


def picture_palette(path: str) -> Palette | None:
    with open(path, "rb", buffering=0) as file:
        if header := _png_header(file.read(26)):
            return _png_palette(header, file)
    with own_pixel_limit(), open(path, "rb") as other, _opened(other) as image:
        return _pillow_palette(image)


def _png_header(data: bytes) -> _PngHeader | None:
    return _PngHeader(*struct.unpack_from(">IIBB", data, 16)) if data.startswith(_PNG_START) else None


def _png_palette(header: _PngHeader, file: IO[bytes]) -> Palette | None:
    """Grey of under 8 bits is like a palette: one writer means the stored number, and another the level shown."""
    if header.kind == _INDEXED:
        return palette_of(np.frombuffer(png_chunk(file, b"PLTE"), np.uint8))
    if header.kind == _GREY and 0 < header.depth < 8:
        return tuple(range(0, 1 << 24, 0xFFFFFF // (2**header.depth - 1)))
    return None


def _opened(file: IO[bytes]) -> ImageFile:
    from PIL import Image, UnidentifiedImageError

    try:
        return Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        raise ValueError("it is not a PNG, TIFF, BMP, GIF or WebP image of a known kind") from None


def _with_pillow(data: bytes) -> Mask:
    with own_pixel_limit(), _opened(io.BytesIO(data)) as image:
        check_pixels(image.size)
        if image.mode in ("CMYK", "YCbCr"):
            raise ValueError(f"its colours are {image.mode}; save it as RGB")
        if image.format != "MPO" and getattr(image, "is_animated", False):
            raise ValueError("it is animated; only a TIFF may hold several pages")
        palette = _pillow_palette(image)
        if image.format == "BMP" and image.mode in ("1", "L"):
            return _grey_bmp(data, palette)
        values = np.asarray(image)
        values = real_numbers(values.view(np.uint8) != 0 if image.mode == "1" else values)  # Pillow's True is 255
        if image.mode in ("LA", "PA", "RGBA"):
            values = without_alpha(values)
        lossy = image.format in ("JPEG", "MPO") or (image.format == "WEBP" and not _is_lossless_webp(data))
        return Mask(values, image.mode.startswith("RGB"), palette, lossy)


def _grey_bmp(data: bytes, palette: Palette | None) -> Mask:
    """Pillow infers the bits of a pixel from a grey palette, and may be wrong. With one colour tinted, it cannot."""
    start = 14 + int.from_bytes(data[14:18], "little")
    with _opened(io.BytesIO(data[:start] + b"\1\0\0" + data[start + 3 :])) as image:
        return Mask(np.asarray(image), palette=palette)


def _is_lossless_webp(data: bytes) -> bool:
    start = 12
    while data[start : start + 4] not in (b"VP8 ", b"VP8L", b""):
        start += 8 + (int.from_bytes(data[start + 4 : start + 8], "little") + 1) // 2 * 2
    return data[start : start + 4] == b"VP8L"


def _pillow_palette(image: ImageFile) -> Palette | None:
    from PIL import Image

    if image.mode == "1":
        return BLACK_AND_WHITE
    if image.palette is None or image.mode not in ("P", "PA"):
        return None
    swatch = Image.frombytes("P", (256, 1), bytes(range(256)))  # asking `image` itself would decode it
    swatch.putpalette(image.palette)
    return palette_of(np.asarray(swatch.convert("RGB")))
