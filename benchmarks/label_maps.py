"""Label maps on the CPU."""

import numpy as np
import torch

from torch_iou import SegmentationMIoU

from . import contenders
from .contenders import as_given
from .inputs import VOID, noise, real_masks
from .timing import FASTEST, Contender, Contest


def contest(batch, classes=11, goals=None, prepare=as_given, threads=None, **options):
    batches = [batch]
    peers = {"hotcoco": contenders.hotcoco(batches, classes, prepare)}
    if prepare is as_given and all(side.dtype == torch.uint8 and side.is_contiguous() for side in batch):
        peers["cv2.calcHist"] = contenders.opencv(batches, classes)
    if goals and "torchmetrics" in goals:
        peers["torchmetrics"] = contenders.torchmetrics(batches, classes, prepare)
    pixels = batch[1].numel()
    goals = ({FASTEST: 2 if pixels >= 4e6 else 1} if pixels >= 128 * 128 else {}) | (goals or {})
    return Contest(contenders.ours(batches, classes, **options), peers, goals=goals, threads=threads)


def real(batch=96, *size, dtypes=(torch.int64, torch.int64)):
    return [side.to(dtype) for side, dtype in zip(real_masks(batch, *size), dtypes, strict=True)]


def headline():
    batch = real()
    result = contest(batch, goals={"torchmetrics": 30, "reading once": 1 / 1.2})
    result.floors["reading once"] = lambda: [side.sum() for side in batch]
    return result


def tiny():
    batch, by_default = real(1, 64, 64), "torchmetrics, validate_args=True"
    result = contest(batch, goals={"torchmetrics": 10, by_default: 10})
    result.peers[by_default] = contenders.torchmetrics([batch], 11, validate_args=True)
    return result


def with_options(batch, prepare, **options):
    """What an option costs, beside the same pixels without it."""
    result = contest(batch, prepare=prepare, goals={} if len(batch) > 2 else {"without it": 1 / 1.15}, **options)
    result.floors["without it"] = contenders.ours([[side.clone() for side in prepare(*batch)]], 11).run
    return result


def mapped():
    preds, target = real()
    table = torch.full((256,), VOID)
    table[3 * torch.arange(11) + 1] = torch.arange(11)
    stored = torch.where(target == VOID, 0, 3 * target + 1)
    label_map = {0: None} | {3 * label + 1: label for label in range(11)}
    return with_options([preds, stored], lambda preds, stored: (preds, table[stored]), target_map=label_map)


def ignore_list():
    preds, target = real()
    target[::2].masked_fill_(target[::2] == VOID, -100)
    return with_options([preds, target], lambda p, t: (p, t.where(t >= 0, VOID)), ignore_index=[VOID, -100, 254])


def masked():
    preds, target = real()
    return with_options([preds, target, target.flip(0) != 3], lambda p, t, mask: (p, t.where(mask, VOID)))


def fallback(backend, library, goal):
    batches, recipe = [real()], f"{library.__name__}.bincount recipe"
    peers = {recipe: contenders.bincount(batches, 11, library=library)}
    return Contest(contenders.ours(batches, 11, backend=backend), peers, goals={recipe: goal})


def call_form():
    batches = [real(8, 512, 512)]
    peers = {"torchmetrics": contenders.torchmetrics(batches, 11, call="__call__")}
    return Contest(contenders.ours(batches, 11, call="__call__"), peers, goals={FASTEST: 1})


def reading_out(call):
    from torchmetrics.classification import MulticlassJaccardIndex

    metric, peer = SegmentationMIoU(847), MulticlassJaccardIndex(847, compute_with_cache=False)
    for each in (metric, peer):
        each.update(*noise(847, 1 << 20))
    matrix = np.array(metric.report().confusion)
    ours = metric.compute if call == "compute" else lambda: metric.report().mean_iou
    floors = {"two passes": lambda: (matrix.sum(0), matrix.sum(1))}
    goals = {"two passes": 1} if call == "compute" else {}
    return Contest(Contender(ours), {"torchmetrics": Contender(peer.compute)}, floors, goals, tolerance=1e-6)


def as_bytes(batch):
    return [side.byte() for side in batch]


def columns_first(side):
    return side.mT.contiguous().mT


CASES = {
    "real, 96x360x480, int64": headline,
    "real, 96x360x480, uint8": lambda: contest(real_masks(96), goals={FASTEST: 3}),
    "real, int64 against uint8": lambda: contest(real(dtypes=(torch.int64, torch.uint8))),
    "real, int32 against int16": lambda: contest(real(dtypes=(torch.int32, torch.int16))),
    "real, uint16": lambda: contest(real(dtypes=(torch.uint16, torch.uint16))),
    "real, float32 target": lambda: contest(
        real(dtypes=(torch.int64, torch.float32)), prepare=lambda p, t: (p, t.long())
    ),
    "real, bool": lambda: contest(
        [side == 3 for side in real_masks(96)], 2, prepare=lambda *b: [s.view(torch.uint8) for s in b]
    ),
    "real, 64x64": tiny,
    "real, 160x160": lambda: contest(real(1, 160, 160), goals={FASTEST: 1.5}),
    "real, 128x128, uint8": lambda: contest(real_masks(1, 128, 128)),
    "real, 512x512": lambda: contest(real(1, 512, 512)),
    "real, 2x1024x2048": lambda: contest(real(2, 1024, 2048)),
    "real, 6000x6000, uint8": lambda: contest(real_masks(1, 6000, 6000)),
    "real, volume 155x240x240, uint8": lambda: contest([side[None] for side in real_masks(155, 240, 240)]),
    "real, with a map": mapped,
    "real, with an ignore list": ignore_list,
    "real, with a mask": masked,
    "real, cropped": lambda: contest([side[:, 10:-10, 7:-9] for side in real()]),
    "real, both transposed": lambda: contest([side.mT for side in real()]),
    "real, one side transposed": lambda: contest([real()[0], columns_first(real()[1])]),
    "real, one thread": lambda: contest(real(), threads=1),
    "constant, 8 Mpixel": lambda: contest([side * 0 for side in real(4, 1024, 2048)]),
    "noise, 2 classes, 16 Mpixel": lambda: contest(noise(2, 16, 1024, 1024), 2),
    "noise, 19 classes, 16 Mpixel": lambda: contest(noise(19, 16, 1024, 1024), 19),
    "noise, 150 classes, 16 Mpixel": lambda: contest(noise(150, 16, 1024, 1024), 150),
    "noise, 847 classes, 16 Mpixel": lambda: contest(noise(847, 16, 1024, 1024), 847),
    "noise, 19 classes, 16 Mpixel, uint8": lambda: contest(as_bytes(noise(19, 16, 1024, 1024)), 19),
    "noise, 150 classes, 128x128": lambda: contest(noise(150, 1, 128, 128), 150),
    "real, numpy backend": lambda: fallback("numpy", np, 1.5),
    "real, torch backend": lambda: fallback("torch", torch, 1),
    "call form, real, 8x512x512": call_form,
    "compute, 847 classes": lambda: reading_out("compute"),
    "report, 847 classes": lambda: reading_out("report"),
}
