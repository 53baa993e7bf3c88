"""One-to-one box matching, in three steps. Only the last touches the counts.

1. Many programs fill the table of `partners`.
2. In a few rounds, a warp for each box chooses its best partner, if it needs one. That settles nearly all.
3. A program for each image follows chains of choices through the rest, so ties cost no further rounds, and tallies.
"""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from .. import torch_ops
from ..box_spec import Boxes, MatchRules
from . import partners
from .box_table import fill_table, image_spans
from .box_tally import (
    ABSENT,
    CROWD,
    SOUND,
    tally_faults,
    tally_preds,
    tally_targets,
)
from .launching import Launch, kernel, run
from .partners import CHOICES, CHOOSER, GROUP, LABEL, NOBODY, OVERLAP, STATUS, box_at, doubles, integers, is_matched
from .shared import XP, box_spec, geometry

_READERS = 128
_FINISHING_WARPS = 8


def _rounds(most_matches: int) -> int:
    """A round about halves the boxes that wait, and costs as much as a dozen links of a chain."""
    return max(1, most_matches.bit_length() - 5)


def match_boxes(counts: Tensor, preds: Boxes[Tensor], target: Boxes[Tensor], rules: MatchRules[Tensor]) -> None:
    images, num_preds = len(preds.starts) - 1, preds.columns["boxes"].shape[0]
    boxes = num_preds + target.columns["boxes"].shape[0]
    if preds.padded and target.padded:
        most = num_preds // images, (boxes - num_preds) // images
        starts = None
    else:
        host_starts = np.stack([preds.starts, target.starts + num_preds]).astype(np.int32)
        most = (host_starts[:, 1:] - host_starts[:, :-1]).max(1).tolist()
        starts = torch_ops.from_host(host_starts, counts)
    batch = counts.new_empty((partners.TABLE_ROWS, boxes), dtype=torch.float64), boxes, starts, images, num_preds
    wanted = (preds, ("boxes", "labels", "scores")), (target, ("boxes", "labels", "iscrowd"))
    columns = [side.columns[key].contiguous() if key in side.columns else None for side, keys in wanted for key in keys]
    forms = preds.box_format, preds.padded, target.box_format, target.padded
    to_read = *batch, *columns, rules.score_threshold, rules.label_limit, rules.class_agnostic, *forms, _READERS
    rounds, thresholds = _rounds(min(most)), rules.thresholds
    tally = counts, *counts.shape, thresholds, thresholds.shape[0], rules.num_classes
    run(
        counts.device,
        Launch(fill_table, images * -(-max(most) // _READERS), _READERS // 32, to_read),
        *(Launch(_choose, boxes, 1, (*batch[:2], number % 2)) for number in range(rounds)),
        Launch(_finish_images, images, _FINISHING_WARPS, (*batch, rounds % 2, *tally, 32 * _FINISHING_WARPS)),
    )


@kernel("boxes", "turn")
def _choose(memory: tl.tensor, boxes: tl.tensor, turn: tl.tensor) -> None:
    table, own = (memory, boxes), tl.program_id(0)
    choices = integers(table, CHOICES + turn)
    choice = tl.load(choices + own)
    if partners.must_choose(choices, own, choice):
        choice, overlap = partners.best_partner(table, choices, own, 32)
        tl.store(doubles(table, OVERLAP) + own, overlap)
    tl.store(integers(table, CHOICES + 1 - turn) + own, choice)


@triton.jit
def _follow_chains(table: tl.tuple, choices: tl.tensor, target: tl.tuple, LANES: tl.constexpr) -> None:
    """From each waiting target, follow choices until two boxes choose each other. A box joins a chain once."""
    start, own = target[0], tl.full([], NOBODY, tl.int32)
    while start < target[1]:
        if own == NOBODY:
            column = start + tl.arange(0, LANES)
            inside = column < target[1]
            waiting = (tl.load(choices + column, inside, other=NOBODY) != NOBODY) & ~is_matched(choices, column, inside)
            own = tl.min(tl.where(waiting, column, target[1]))
            own = tl.where(own < target[1], own, NOBODY)
            tl.store(integers(table, CHOOSER) + own, NOBODY, own >= 0)
            start += tl.where(own >= 0, 0, LANES)
        else:
            choice = tl.load(choices + own)
            if partners.must_choose(choices, own, choice):
                choice, overlap = partners.best_partner(table, choices, own, LANES)
                tl.debug_barrier()
                tl.store(choices + own, choice)
                tl.store(doubles(table, OVERLAP) + own, overlap)
            if tl.load(choices + choice, choice >= 0, other=own) == own:
                own = tl.load(integers(table, CHOOSER) + own)
            else:
                tl.store(integers(table, CHOOSER) + choice, own)
                own = choice
        tl.debug_barrier()


@triton.jit
def _outcomes(table: tl.tuple, counts: tl.tensor, column: tl.tensor, stop: tl.tensor, shape: tl.tuple) -> tl.tuple:
    """Tally the faults of these boxes. Return their status, their rows of the counts, and the IoU of their match."""
    classes, num_thresholds = shape
    status = tl.load(integers(table, STATUS) + column, column < stop, other=ABSENT)
    overlap = tl.load(doubles(table, OVERLAP) + column, column < stop, other=0)
    tally_faults(counts, status, overlap)
    label = tl.load(integers(table, LABEL) + column, status == SOUND, other=0)
    row = (
        counts
        + box_spec.BOX_ROWS
        + box_spec.threshold_start(num_thresholds) * tl.where((label >= 0) & (label < classes), label, classes)
    )
    return status, row, tl.where(status == SOUND, overlap, 0.0)


@kernel("boxes", "images", "num_preds", "turn", "copies", "size", "num_thresholds", "classes")
def _finish_images(
    memory: tl.tensor,
    boxes: tl.tensor,
    starts: tl.tensor,
    images: tl.tensor,
    num_preds: tl.tensor,
    turn: tl.tensor,
    counts: tl.tensor,
    copies: tl.tensor,
    size: tl.tensor,
    thresholds: tl.tensor,
    num_thresholds: tl.tensor,
    classes: tl.tensor,
    LANES: tl.constexpr,
) -> None:
    table = memory, boxes
    preds, target = image_spans(starts, tl.program_id(0), images, num_preds, boxes)
    choices = integers(table, CHOICES + turn)
    _follow_chains(table, choices, target, LANES)

    counts += tl.program_id(0) % copies * size
    crowd_list, crowds = integers(table, CHOOSER) + target[0], 0  # the chains are done with that row
    for start in range(target[0], target[1], LANES):
        column = start + tl.arange(0, LANES)
        status, row, overlap = _outcomes(table, counts, column, target[1], (classes, num_thresholds))
        tally_targets(row, status == SOUND, overlap, thresholds, num_thresholds)
        is_crowd = (status == CROWD).to(tl.int32)
        tl.store(crowd_list + crowds + tl.cumsum(is_crowd) - 1, column, status == CROWD)
        crowds += tl.sum(is_crowd)
    tl.debug_barrier()
    for start in range(preds[0], preds[1], LANES):
        column = start + tl.arange(0, LANES)
        status, row, overlap = _outcomes(table, counts, column, preds[1], (classes, num_thresholds))
        overlap = tl.where(is_matched(choices, column, status == SOUND), overlap, 0.0)
        in_crowd = tl.zeros([LANES], tl.float64)
        if crowds > 0:
            box = box_at(table, column, status == SOUND)
            group = tl.load(integers(table, GROUP) + column, status == SOUND, other=0)
            for index in range(crowds):
                crowd = tl.load(crowd_list + index)
                share = geometry.share_inside(XP, box, box_at(table, crowd, True))
                in_crowd = tl.where(
                    (tl.load(integers(table, GROUP) + crowd) == -1 - group) & (share > in_crowd), share, in_crowd
                )
        tally_preds(row, status == SOUND, overlap, in_crowd, thresholds, num_thresholds)
