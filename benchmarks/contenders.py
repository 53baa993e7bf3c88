"""Ways to get a confusion matrix. Each is given batches, and takes the next one at each call."""

from itertools import cycle

import numpy as np
import torch

from torch_iou import SegmentationMIoU

from .inputs import VOID
from .timing import Contender


def _counting(batches, prepare, update, reset, read):
    turns = cycle(batches)

    def answer():
        reset()
        update(*prepare(*batches[0]))
        return read()

    return Contender(lambda: update(*prepare(*next(turns))), answer)


def as_given(*batch):
    return batch


def ours(batches, classes, call="update", **options):
    metric = SegmentationMIoU(classes, **{"ignore_index": void_for(classes)} | options)
    return _counting(batches, as_given, getattr(metric, call), metric.reset, lambda: metric.report().confusion)


def void_for(classes):
    return VOID if classes <= VOID else 65535


def torchmetrics(batches, classes, prepare=as_given, call="update", validate_args=False):
    from torchmetrics.classification import MulticlassJaccardIndex

    metric = MulticlassJaccardIndex(classes, ignore_index=void_for(classes), validate_args=validate_args)
    metric.to(batches[0][0].device)
    return _counting(batches, prepare, getattr(metric, call), metric.reset, lambda: metric.confmat)


def hotcoco(batches, classes, prepare=as_given):
    from hotcoco.semantic import SemanticEval

    held = [None]

    def reset():
        held[0] = SemanticEval(classes, ignore_index=void_for(classes))

    def update(preds, target):
        held[0].update(target.numpy(), preds.numpy())

    return _counting(batches, prepare, update, reset, lambda: held[0].confusion())


def _stateless(batches, prepare, count):
    turns = cycle(batches)
    return Contender(lambda: count(*prepare(*next(turns))), lambda: count(*prepare(*batches[0])))


def bincount(batches, classes, prepare=as_given, library=torch):
    """The usual recipe: mask, then count `classes * target + preds`."""

    def count(preds, target):
        if library is np:
            preds, target = preds.numpy(), target.numpy()
        counted = target < classes
        cells = classes * library.asarray(target[counted], dtype=library.int64) + preds[counted]
        return library.bincount(cells, minlength=classes**2).reshape(classes, classes)

    return _stateless(batches, prepare, count)


def opencv(batches, classes):
    import cv2

    def count(preds, target):
        planes = [side.numpy().reshape(-1, side.shape[-1]) for side in (target, preds)]
        return cv2.calcHist(planes, [0, 1], None, [classes] * 2, [0, classes] * 2)

    return _stateless(batches, as_given, count)
