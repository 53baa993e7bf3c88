"""Matching the boxes of one image in turn, by following best partners until two boxes choose each other."""

import triton
import triton.language as tl

from .partners import CHOOSER, GROUP, LIST, NOBODY, OVERLAP, append, best_partner, box_at, doubles, integers
from .shared import XP, geometry

_PATIENCE = tl.constexpr(16)  # matches before a search for twins, unless the last one found some


@triton.jit
def follow_chains(table: tl.tensor, choices: tl.tensor, preds: tl.tuple, target: tl.tuple, LANES: tl.constexpr) -> None:
    """A box joins a chain once. Chains start on the side with fewer boxes, whose number so bounds the links."""
    fewer_preds = preds[1] - preds[0] < target[1] - target[0]
    start, stop = tl.where(fewer_preds, preds[0], target[0]), tl.where(fewer_preds, preds[1], target[1])
    own, chooser, wait = tl.full([], NOBODY, tl.int32), tl.full([], NOBODY, tl.int32), tl.full([], _PATIENCE, tl.int32)
    while start < stop:
        if own == NOBODY:
            column = start + tl.arange(0, LANES)
            free = tl.load(integers(table, GROUP, column), column < stop, other=NOBODY) >= 0
            own = tl.min(tl.where(free, column, stop))
            start = tl.where(own < stop, own, start + LANES)
            own = tl.where(own < stop, own, NOBODY)
            tl.store(integers(table, CHOOSER, own), NOBODY, own >= 0)
        else:
            choice, overlap = tl.load(integers(table, choices, own)), tl.load(doubles(table, OVERLAP, own))
            if tl.load(integers(table, GROUP, choice), choice >= 0, other=NOBODY) == NOBODY:
                choice, overlap = best_partner(table, own, _other_side(own, preds, target), None, LANES)
            tl.debug_barrier()
            if choice != chooser:
                tl.store(integers(table, CHOOSER, choice), own)
                own, chooser = choice, own
            else:  # a match, or the first box of a chain has no partner
                wait -= 1
                if (wait < 0) & (chooser >= 0):
                    pairs = _match_twins(table, own, chooser, overlap, preds, target, LANES)
                    wait = tl.where(pairs > 1, 0, _PATIENCE)
                _retire(table, own, overlap, True)
                _retire(table, chooser, overlap, chooser >= 0)
                own = tl.load(integers(table, CHOOSER, chooser), chooser >= 0, other=NOBODY)
                chooser = tl.load(integers(table, CHOOSER, own), own >= 0, other=NOBODY)
        tl.debug_barrier()


@triton.jit
def _other_side(own: tl.tensor, preds: tl.tuple, target: tl.tuple) -> tl.tuple:
    return tl.where(own < preds[1], target[0], preds[0]), tl.where(own < preds[1], target[1], preds[1])


@triton.jit
def _retire(table: tl.tensor, column: tl.tensor, overlap: tl.tensor, wanted: tl.tensor) -> None:
    tl.store(integers(table, GROUP, column), NOBODY, wanted)
    tl.store(doubles(table, OVERLAP, column), overlap, wanted)


@triton.jit
def _match_twins(
    table: tl.tensor,
    own: tl.tensor,
    other: tl.tensor,
    overlap: tl.tensor,
    preds: tl.tuple,
    target: tl.tuple,
    LANES: tl.constexpr,
) -> tl.tensor:
    """Two boxes choose each other. Their twins would do so pair by pair, so match those at once, and count the pairs.

    No twin is in the chain: a box joins it only as the first free one of its twins.
    """
    pairs = tl.minimum(
        _list_twins(table, own, _other_side(other, preds, target)[1], other, overlap, LANES),
        _list_twins(table, other, _other_side(own, preds, target)[1], own, overlap, LANES),
    )
    tl.debug_barrier()
    for start in range(0, pairs, LANES):
        rank = start + tl.arange(0, LANES)
        _retire(table, tl.load(integers(table, LIST, own + rank), rank < pairs), overlap, rank < pairs)
        _retire(table, tl.load(integers(table, LIST, other + rank), rank < pairs), overlap, rank < pairs)
    return pairs


@triton.jit
def _list_twins(
    table: tl.tensor, own: tl.tensor, stop: tl.tensor, other: tl.tensor, overlap: tl.tensor, LANES: tl.constexpr
) -> tl.tensor:
    """List the boxes that tie for `other`, from `own` on. Return how many come before the first that differs."""
    box, partner, group = box_at(table, own, True), box_at(table, other, True), tl.load(integers(table, GROUP, own))
    listed, twins = 0, stop - own
    for start in range(own, stop, LANES):
        column = start + tl.arange(0, LANES)
        free = tl.load(integers(table, GROUP, column), column < stop, other=NOBODY) == group
        rival = box_at(table, column, free)
        tied = free & (geometry.iou(XP, rival, partner) == overlap)
        same = (rival[0] == box[0]) & (rival[1] == box[1]) & (rival[2] == box[2]) & (rival[3] == box[3])
        rank, listed = append(table, own, listed, column, tied)
        twins = tl.minimum(twins, tl.min(tl.where(tied & ~same, rank, twins)))
    return tl.minimum(twins, listed)
