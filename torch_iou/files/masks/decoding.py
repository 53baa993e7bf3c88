"""From a mask file to an array."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import kornia_rs
import numpy as np
from PIL import Image, ImageSequence, UnidentifiedImageError

from ...core.arrays import HOST, dtype_name
from ...core.limits import MAX_MASK_PIXELS
from ...kernels.layout import Array
from ..text import require_file

LOSSY_EXTENSIONS = frozenset({".jpg", ".jpeg"})
MASK_EXTENSIONS = LOSSY_EXTENSIONS | {".png", ".tif", ".tiff", ".bmp", ".gif", ".npy"}

_FORMATS = ("PNG", "TIFF", "BMP", "GIF", "JPEG")
_KORNIA_MODES = {"L": "mono", "P": "mono", "RGB": "rgb", "RGBA": "rgba"}  # 3 to 10 times as fast as Pillow
_BEST_PNG_RATIO = 8 * 1100  # pixels a byte: one bit each, and more than deflate's best of 1032 to 1


class Mask(NamedTuple):
    values: Array  # [H, W] or [pages, H, W]; bool if the file has one bit a pixel
    coloured: bool = False  # then a last axis holds red, green and blue, and perhaps alpha
    palette: Array | None = None  # [256] of 0xRRGGBB
    lossy: bool = False
    paged: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape[: -1 if self.coloured else None])


def read_mask(path: Path) -> Mask:
    """Call it inside `own_pixel_limit`."""
    size = require_file(path)
    try:
        return _read_array(path) if path.suffix.lower() == ".npy" else _read_image(path, size)
    except UnidentifiedImageError:
        raise ValueError(f"{path} cannot be read: it is not a PNG, TIFF, BMP or GIF image of a known kind.") from None
    except MemoryError:
        raise MemoryError(f"There is not enough memory to read {path}.") from None
    except Exception as error:  # decoders fail in many ways
        raise ValueError(f"{path} cannot be read: {str(error).rstrip('.')}.") from None


def _check_pixels(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_MASK_PIXELS:
        raise ValueError(f"it declares {math.prod(shape):,} pixels, and the limit is {MAX_MASK_PIXELS:,}")


def _read_array(path: Path) -> Mask:
    values = np.lib.format.open_memmap(path, "r")  # refuses pickles, and a shape that the file cannot fill
    _check_pixels(values.shape)
    values = HOST.convert(values)
    dtype_name(values.dtype)
    if values.ndim > 2:
        values = values.squeeze()
    if not values.size or values.ndim > 4:
        raise ValueError(f"its shape {list(values.shape)} is not that of an image or a volume")
    return Mask(np.atleast_2d(values), values.ndim == 3 and values.shape[2] == 3 and values.dtype == np.uint8)


def _read_image(path: Path, size: int) -> Mask:
    with Image.open(path, formats=_FORMATS) as image:
        pages = getattr(image, "n_frames", 1) if image.format != "MPO" else 1
        _check_pixels((pages, *image.size))
        stored_as = str(image.tile[0].args) if image.tile else ""
        if image.format == "PNG" and math.prod(image.size) > _BEST_PNG_RATIO * size:
            raise ValueError(f"it declares {image.width}x{image.height} pixels, which {size:,} bytes cannot hold")
        if image.mode in ("RGB", "RGBA", "LA") and ";16" in stored_as:
            raise ValueError("it has several 16-bit channels; save labels as 16-bit grey, and colours as 8-bit")
        if image.mode in ("CMYK", "YCbCr", "LAB", "HSV"):
            raise ValueError(f"its colours are {image.mode}; save it as RGB")
        if pages > 1 and image.format != "TIFF":
            raise ValueError("it is animated; only a TIFF may hold several pages")
        palette = _palette(image)
        if pages > 1:
            values = np.stack([_page(page, image.size, image.mode) for page in ImageSequence.Iterator(image)])
        elif image.format == "PNG" and stored_as in _KORNIA_MODES:
            values = kornia_rs.io.decode_image_png_u8(path.read_bytes(), image.size[::-1], _KORNIA_MODES[stored_as])
            values = values if values.shape[2] > 1 else values[..., 0]
        else:
            values = _page(image, image.size, image.mode)
        if image.mode in ("LA", "PA", "RGBA"):
            values = _without_alpha(values)
        return Mask(values, image.mode.startswith("RGB"), palette, image.format in ("JPEG", "MPO"), pages > 1)


def _page(page: Any, size: tuple[int, int], mode: str) -> Array:
    if (page.size, page.mode) != (size, mode):
        raise ValueError("its pages differ in size or kind")
    values = HOST.convert(page)
    return values.view(np.uint8) != 0 if mode == "1" else values  # Pillow's True is the byte 255


def _palette(image: Any) -> Array | None:
    if image.palette is None:
        return None
    swatch = Image.frombytes("P", (256, 1), bytes(range(256)))  # asking `image` itself would decode it
    swatch.putpalette(image.palette)
    return np.asarray(swatch.convert("RGB"))[0] @ [1 << 16, 1 << 8, 1]


def _without_alpha(values: Array) -> Array:
    alpha = values[..., -1]
    if alpha.min() != alpha.max() and not np.ptp(values[..., :-1], axis=tuple(range(alpha.ndim))).any():
        raise ValueError("only its transparency varies, and that is never read; save the labels as grey values")
    return values[..., 0] if values.shape[-1] == 2 else values


_lock = threading.Lock()
_pillow_limits: list[int | None] = []  # one for each caller that is inside the block


@contextmanager
def own_pixel_limit() -> Iterator[None]:
    """Pillow refuses aerial masks. Its limit is global, so the last caller to leave puts it back."""
    with _lock:
        _pillow_limits.append(Image.MAX_IMAGE_PIXELS)
        Image.MAX_IMAGE_PIXELS = MAX_MASK_PIXELS
    try:
        yield
    finally:
        with _lock:
            Image.MAX_IMAGE_PIXELS = _pillow_limits.pop()
