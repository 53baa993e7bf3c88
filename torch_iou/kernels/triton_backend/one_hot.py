"""From one-hot channels to labels."""

import torch
import triton.language as tl
from torch import Tensor

from .launching import Launch, kernel, run
from .shared import pixel_spec

_PIXELS = tl.constexpr(1024)


def hot_channels(values: Tensor, ignored: tuple[int, ...]) -> Tensor:
    batch, channels, pixels = values.shape
    labels = values.new_empty((batch, pixels), dtype=torch.int16)
    arguments = values, labels, channels, pixels, values.stride(), tuple(map(float, ignored))
    run(values.device, Launch(_hot_channels, batch * -(-pixels // _PIXELS.value), 4, arguments))
    return labels


@kernel("channels")
def _hot_channels(
    values: tl.tensor, labels: tl.tensor, channels: tl.tensor, pixels: tl.tensor, strides: tl.tuple, ignored: tl.tuple
) -> None:
    tiles = tl.cdiv(tl.cast(pixels, tl.int64), _PIXELS)
    image, x = tl.program_id(0) // tiles, tl.program_id(0) % tiles * _PIXELS + tl.arange(0, _PIXELS)
    values += image * strides[0] + x * strides[2]
    label = tl.full([_PIXELS], pixel_spec.NO_CHANNEL, tl.int32)
    odd, void = tl.zeros([_PIXELS], tl.int1), tl.zeros([_PIXELS], tl.int1)
    for channel in range(channels):
        value = tl.load(values + tl.cast(strides[1], tl.int64) * channel, x < pixels, other=0)
        if value.dtype != tl.float64:
            value = value.to(tl.float32)
        label = tl.where(
            value == 1, tl.where(label == pixel_spec.NO_CHANNEL, channel, pixel_spec.SEVERAL_CHANNELS), label
        )
        odd |= (value != 0) & (value != 1)
        for index in tl.static_range(len(ignored)):
            void |= value == ignored[index]
    label = tl.where(void, pixel_spec.NO_CHANNEL, tl.where(odd, pixel_spec.NOT_BINARY, label))
    tl.store(labels + image * pixels + x, label.to(tl.int16), x < pixels)
