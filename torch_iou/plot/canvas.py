"""Axes, text and images, as every picture needs them."""

from __future__ import annotations

import os
from functools import cache
from typing import TYPE_CHECKING, TypeAlias, cast

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageOps

from ..core.reports import printable
from ..kernels.arrays import Floats

if TYPE_CHECKING:
    import torch

Numbers: TypeAlias = NDArray[np.number]
Values: TypeAlias = "ArrayLike | torch.Tensor"
Picture: TypeAlias = "str | os.PathLike[str] | Image.Image | Values"

LARGEST_SIDE = 2048  # pixels: no screen shows more, and matplotlib would need many copies of a larger image
_CJK_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei", "WenQuanYi Zen Hei", "SimHei")
_COLOUR_MAPS = [matplotlib.colormaps[name] for name in ("tab10", "Dark2", "tab20b", "Set3")]
_PALETTE = np.concatenate([colours(np.arange(colours.N))[:, :3] for colours in _COLOUR_MAPS])


def axes_or_new(ax: Axes | None, width: float, height: float) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(width, height), layout="constrained")[1]


def label(name: object) -> str:
    """A user's name, short, and with no "$" that would start mathematics."""
    text = printable(str(name))
    return (text if len(text) <= 40 else text[:39] + "…").replace("$", r"\$")


@cache
def fonts() -> list[str]:
    """The usual font, then one that has Chinese, if any is installed."""
    installed = set(font_manager.get_font_names())
    return ["sans-serif", *[name for name in _CJK_FONTS if name in installed][:1]]


def class_colours(classes: NDArray[np.int64]) -> Floats:
    """RGB from 0 to 1. Each round through the palette is darker."""
    rounds, position = np.divmod(classes, len(_PALETTE))
    return np.asarray(_PALETTE[position] * (1 - 0.17 * (rounds % 4))[..., None])


def to_numpy(values: Values | Image.Image) -> Numbers:
    if hasattr(values, "detach"):
        tensor = cast("torch.Tensor", values).detach().cpu()
        values = tensor.double() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor
    return np.asarray(values)


def thinning(shape: tuple[int, ...]) -> int:
    return max(1, -(-max(shape[:2]) // LARGEST_SIDE))


def show_image(ax: Axes, image: Picture) -> tuple[int, int]:
    """Draw a path, a Pillow image, or an array or tensor with channels first or last. Return its width and height."""
    if isinstance(image, str | os.PathLike):
        with Image.open(image) as file:
            image = ImageOps.exif_transpose(file)
    if isinstance(image, Image.Image) and image.mode not in ("I", "F", "I;16"):
        image = image.convert("RGB")
    pixels = to_numpy(image)
    if pixels.ndim == 3 and pixels.shape[0] in (1, 3, 4) and pixels.shape[2] not in (3, 4):
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels.ndim not in (2, 3) or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
        raise ValueError(
            f"An image is [H, W], [H, W, C] or [C, H, W] with 1, 3 or 4 channels, not {list(pixels.shape)}."
        )
    height, width = pixels.shape[:2]
    pixels = pixels[:: thinning(pixels.shape), :: thinning(pixels.shape)]
    if pixels.dtype != np.uint8 and (pixels.min() < 0 or pixels.max() > 1):  # normalised for a model, or 16-bit
        pixels = (pixels - float(pixels.min())) / (float(pixels.max()) - float(pixels.min()) or 1)
    top = 255 if pixels.dtype == np.uint8 else 1
    ax.imshow(pixels if top == 255 else pixels.astype(float), "gray", vmin=0, vmax=top, extent=(0, width, height, 0))
    ax.set_axis_off()
    return width, height
