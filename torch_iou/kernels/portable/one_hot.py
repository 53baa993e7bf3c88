"""From one-hot channels to labels."""

from __future__ import annotations

from ..api import ArrayOps
from ..arrays import ArrayT
from ..axes import blocks
from ..pixel_spec import NO_CHANNEL, NOT_BINARY, SEVERAL_CHANNELS


def hot_channels(xp: ArrayOps[ArrayT], values: ArrayT, ignored: tuple[int, ...]) -> ArrayT:
    batch, channels, pixels = values.shape
    labels = xp.empty((batch, pixels), "int16", values)
    numbers = xp.astype(xp.arange(channels, values), "int16")[:, None]
    for images, part in blocks(labels.shape, 8 * xp.block_size(values) // channels):
        block = xp.widen(values[images, :, part])
        block = block if xp.is_float(block) else xp.astype(block, "float32")
        hot = block == 1
        count = hot.sum(1)
        found = xp.where(count == 1, (hot * numbers).sum(1), xp.where(count == 0, NO_CHANNEL, SEVERAL_CHANNELS))
        found = xp.where((hot | (block == 0)).all(1), found, NOT_BINARY)
        for value in ignored:
            found = xp.where((block == value).any(1), NO_CHANNEL, found)
        labels[images, part] = found
    return labels
