"""Logits on the CPU."""

import torch
import torch.nn.functional as F

from . import contenders
from .inputs import seeded, smooth_logits
from .timing import FASTEST, Contest

STREET, INDOOR = (2, 19, 1024, 2048), (2, 150, 512, 512)


def target_for(logits, size):
    return F.interpolate(logits.max(1, keepdim=True).indices.byte(), size)[:, 0].roll(3, 2).long()


def full_size(shape, dtype=torch.float32, layout=torch.contiguous_format, threads=None, goal=3):
    logits = smooth_logits(*shape).to(dtype, memory_format=layout)
    batches, classes = [(logits, target_for(logits, shape[2:]))], shape[1]
    peers = {"max + hotcoco": contenders.hotcoco(batches, classes, lambda x, target: (x.max(1).indices, target))}
    if layout is torch.channels_last:
        peers["argmax + hotcoco"] = contenders.hotcoco(batches, classes, lambda x, target: (x.argmax(1), target))
    goals = {FASTEST: goal}
    if layout is torch.channels_last and dtype == torch.float32 and classes > 16:
        goals["logits.sum()"] = 1 / 2
    if goal == 5:
        peers["torchmetrics"] = contenders.torchmetrics(batches, classes)
        goals |= {"torchmetrics": 10, "logits.sum()": 1 / 1.5}
    return Contest(contenders.ours(batches, classes), peers, {"logits.sum()": logits.sum}, goals, threads=threads)


def quarter_size(shape, smooth=True, mode="bilinear", source=None):
    batch, classes, *size = shape
    small = (batch, classes, *(source or (size[0] // 4, size[1] // 4)))
    logits = smooth_logits(*small) if smooth else torch.randn(small, generator=seeded())
    batches = [(logits, target_for(logits, size))]
    peer = contenders.hotcoco(
        batches, classes, lambda x, target: (F.interpolate(x, size, mode=mode).max(1).indices, target)
    )
    ours = contenders.ours(batches, classes, resize=mode)
    goal = 12 if smooth and not source else 3
    return Contest(ours, {"interpolate + max + hotcoco": peer}, goals={FASTEST: goal}, tolerance=5)


def one_score():
    logits = smooth_logits(16, 1, 512, 512)
    batches = [(logits, (logits[:, 0].roll(3, 2) > 0).byte())]
    peer = contenders.hotcoco(batches, 2, lambda x, target: ((x[:, 0] > 0).view(torch.uint8), target))
    return Contest(contenders.ours(batches, 2, threshold=0), {"compare + hotcoco": peer}, goals={FASTEST: 2})


CASES = {}
for shape in (STREET, INDOOR):
    name = "x".join(map(str, shape))
    CASES |= {
        f"{name}, float32": lambda shape=shape: full_size(shape, goal=5),
        f"{name}, bfloat16": lambda shape=shape: full_size(shape, torch.bfloat16),
        f"{name}, channels_last": lambda shape=shape: full_size(shape, layout=torch.channels_last),
        f"{name} from quarter size, smooth": lambda shape=shape: quarter_size(shape),
        f"{name} from quarter size, noise": lambda shape=shape: quarter_size(shape, smooth=False),
    }
CASES |= {
    "8x21x513x513, float16, channels_last": lambda: full_size((8, 21, 513, 513), torch.float16, torch.channels_last),
    "8x3x720x1280, channels_last": lambda: full_size((8, 3, 720, 1280), layout=torch.channels_last, goal=2),
    "8x11x360x480, channels_last": lambda: full_size((8, 11, 360, 480), layout=torch.channels_last, goal=2),
    "16x2x512x512, float64": lambda: full_size((16, 2, 512, 512), torch.float64, goal=2),
    "1x847x256x256": lambda: full_size((1, 847, 256, 256), goal=2),
    "1x19x128x128": lambda: full_size((1, 19, 128, 128), goal=1),
    "2x19x1024x2048, one thread": lambda: full_size(STREET, threads=1),
    "2x19x1024x2048 from quarter size, nearest": lambda: quarter_size(STREET, mode="nearest"),
    "4x21x500x500 from quarter size": lambda: quarter_size((4, 21, 500, 500)),
    "2x171x512x512 from quarter size": lambda: quarter_size((2, 171, 512, 512)),
    "8x21x375x500 from 512x512": lambda: quarter_size((8, 21, 375, 500), source=(512, 512)),
    "16x1x512x512, threshold": one_score,
}
