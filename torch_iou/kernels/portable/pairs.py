"""Finding the upright boxes that overlap, and matching pairs of any shape."""

from __future__ import annotations

import numpy as np

from .. import numpy_ops as xp
from ..arrays import HostArray, starts_of
from ..geometry import coco_box, iou, share_inside
from ..sweep_spec import NO_PAIRS, Pairs, PlacedBoxes, Turns
from .matching import image_pairs
from .overlaps import pick


def box_pairs(preds: PlacedBoxes, targets: PlacedBoxes, crowd: HostArray, least: float, most: float) -> Pairs:
    """Those that overlap by `least`, which is above 0. The search stops once it has more than `most`."""
    predicted, true = coco_box(*preds.boxes), coco_box(*targets.boxes)
    found, count = [NO_PAIRS], 0
    images: tuple[HostArray, HostArray] = preds.images, targets.images
    for pred, target in image_pairs(xp, *images):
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


def take_in_turn(pairs: Pairs, turns: Turns, usable: HostArray, reusable: HostArray, choices: HostArray) -> None:
    """Put the pairs in order of preference, and match each whose prediction and target are both free."""
    sizes = turns.stops - turns.starts
    turn = np.arange(len(sizes)).repeat(sizes)
    rows = np.arange(len(turn)) + (turns.starts - starts_of(sizes)[:-1])[turn]
    offered = usable[rows] & (choices[pairs.preds[rows]] < 0)
    rows, turn = rows[offered], turn[offered]
    rows = rows[np.lexsort((-turns.merits[rows], -pairs.overlaps[rows], turn))]
    chosen, taken = {}, set()
    columns = rows, pairs.preds[rows], pairs.targets[rows], reusable[pairs.targets[rows]]
    for row, pred, target, stays_free in zip(*(column.tolist() for column in columns), strict=True):
        if pred not in chosen and (stays_free or target not in taken):
            chosen[pred] = row
            taken.add(target)
    choices[list(chosen)] = list(chosen.values())
