"""Finding the upright boxes that overlap, and matching pairs of any shape."""

from __future__ import annotations

import numpy as np

from .. import numpy_ops as xp
from ..arrays import HostArray
from ..geometry import coco_box, iou, share_inside
from ..sweep_spec import NO_PAIRS, Pairs, PlacedBoxes
from .matching import image_pairs
from .overlaps import pick


def box_pairs(preds: PlacedBoxes, targets: PlacedBoxes, crowd: HostArray, least: float, most: float) -> Pairs:
    """Those that overlap by `least`, which is above 0. The search stops once it has more than `most`."""
    predicted, true = coco_box(*preds.boxes), coco_box(*targets.boxes)
    found, count = [NO_PAIRS], 0
    for pred, target in image_pairs(xp, preds.images, targets.images):
        near = np.flatnonzero(
            (predicted[0].take(pred) < true[2].take(target)) & (true[0].take(target) < predicted[2].take(pred))
        )
        pred, target = pred[near], target[near]
        pair = pick(predicted, pred), pick(true, target)
        overlap = np.where(crowd[target], share_inside(xp, *pair), iou(xp, *pair))
        found.append(Pairs(pred, target, overlap).only(overlap >= least))
        if (count := count + len(found[-1].preds)) > most:
            break
    return Pairs(*map(np.concatenate, zip(*found, strict=True)))


def take_in_turn(preds: HostArray, targets: HostArray, reusable: HostArray, choices: HostArray) -> None:
    """Go down the pairs, and match each whose prediction and target are both free.

    `choices` holds -1 for each prediction, and gets the position of its pair.
    """
    done, taken, chosen, stays_free = set(), set(), [], reusable[targets].tolist()
    for position, (pred, target) in enumerate(zip(preds.tolist(), targets.tolist(), strict=True)):
        if pred not in done and (stays_free[position] or target not in taken):
            done.add(pred)
            taken.add(target)
            chosen.append(position)
    choices[preds[chosen]] = chosen
