"""One-to-one box matching. A program for each image reads its boxes, follows chains of best partners, and tallies.

For ordinary images that is one launch. Chains are serial, so for large ones a few rounds come after the reading: in
each, a warp for each box chooses its best partner, if it needs one. That settles nearly all.
"""

import triton
import triton.language as tl
from torch import Tensor

from ..box_spec import Boxes, MatchRules
from . import partners
from .box_table import read_side, tally_image
from .chains import follow_chains
from .image_spans import LISTED, own_span, spans_by_launch
from .launching import Launch, run, unspecialised_kernel
from .partners import CHOICES, FIRST, GROUP, NOBODY, OVERLAP, STOP, choice_of, doubles, integers, is_matched

_PRED_COLUMNS, _TARGET_COLUMNS = ("boxes", "labels", "scores"), ("boxes", "labels", "iscrowd")
_WARPS, _REGISTERS = 8, 255
_SCRATCH = tl.constexpr(2 * LISTED)  # words before the table, for the spans


def _rounds(most_preds: int, most_targets: int) -> int:
    """A round about halves the boxes that wait, and costs as much as a dozen links of a chain."""
    return max(min(most_preds, most_targets).bit_length() - 5, int(max(most_preds, most_targets) > 2048))


def match_boxes(counts: Tensor, preds: Boxes[Tensor], target: Boxes[Tensor], rules: MatchRules[Tensor]) -> None:
    shares, most_preds, most_targets = spans_by_launch(preds, target)
    num_preds, rounds = preds.starts.item(-1), _rounds(most_preds, most_targets)
    boxes = num_preds + target.starts.item(-1)
    memory = counts.new_empty(_SCRATCH.value + partners.table_size(boxes))
    given = *map(preds.columns.get, _PRED_COLUMNS), *map(target.columns.get, _TARGET_COLUMNS)
    columns = [None if values is None else values.contiguous() for values in given]
    forms = preds.box_format, preds.padded, target.box_format, target.padded
    batch = memory, num_preds, *columns, counts, *counts.shape, rules.thresholds.shape[0], *rules, *forms, 32 * _WARPS
    key, launches = (*forms, *[None if values is None else values.dtype for values in given]), []
    for images, pred_spans, target_spans in shares:
        arguments = 0, rounds, pred_spans, target_spans, *batch
        launches.append(Launch(_match_images, images, _WARPS, arguments, key, _REGISTERS))
    if rounds:
        finishing = [launch._replace(arguments=(rounds, *launch.arguments[1:])) for launch in launches]
        launches += [Launch(_choose, boxes, 1, (memory, number % 2), ()) for number in range(rounds)] + finishing
    run(counts.device, *launches)


@unspecialised_kernel
def _choose(memory: tl.tensor, turn: tl.tensor) -> None:
    table, own, choices = memory + _SCRATCH, tl.program_id(0), CHOICES + turn
    choice = choice_of(table, choices, own, True)
    taken = is_matched(table, choices, choice, choice >= 0) & (choice_of(table, choices, choice, choice >= 0) != own)
    if taken | (choice == partners.UNDECIDED):
        others = tl.load(integers(table, FIRST, own)), tl.load(integers(table, STOP, own))
        choice, overlap = partners.best_partner(table, own, others, choices, 32)
        tl.store(doubles(table, OVERLAP, own), overlap)
    tl.store(integers(table, CHOICES + 1 - turn, own), choice)


@triton.jit
def _end_rounds(table: tl.tensor, choices: tl.tensor, span: tl.tuple, LANES: tl.constexpr) -> None:
    """Boxes that are matched or have no partner go out of play."""
    for start in range(span[0], span[1], LANES):
        column = start + tl.arange(0, LANES)
        inside = column < span[1]
        waiting = (choice_of(table, choices, column, inside) != NOBODY) & ~is_matched(table, choices, column, inside)
        tl.store(integers(table, GROUP, column), NOBODY, inside & ~waiting)


@unspecialised_kernel
def _match_images(
    rounds_done: tl.tensor,
    rounds: tl.tensor,
    pred_spans: tl.tuple,
    target_spans: tl.tuple,
    memory: tl.tensor,
    num_preds: tl.tensor,
    pred_boxes: tl.tensor,
    pred_labels: tl.tensor,
    scores: tl.tensor,
    target_boxes: tl.tensor,
    target_labels: tl.tensor,
    crowds: tl.tensor,
    counts: tl.tensor,
    copies: tl.tensor,
    size: tl.tensor,
    num_thresholds: tl.tensor,
    thresholds: tl.tensor,
    score_threshold: tl.float64,
    label_limit: tl.float64,
    classes: tl.tensor,
    agnostic: tl.tensor,
    PRED_FORMAT: tl.constexpr,
    PREDS_PADDED: tl.constexpr,
    TARGET_FORMAT: tl.constexpr,
    TARGET_PADDED: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    choices = CHOICES + rounds % 2
    preds, target = own_span(pred_spans, 0, memory), own_span(target_spans, num_preds, memory + len(pred_spans))
    table = memory + _SCRATCH
    if rounds_done == 0:
        rules = score_threshold, label_limit, agnostic
        predicted, true = (pred_boxes, pred_labels, scores, 0), (target_boxes, target_labels, crowds, num_preds)
        read_side(table, preds, target, predicted, rules, PRED_FORMAT, PREDS_PADDED, False, LANES)
        read_side(table, target, preds, true, rules, TARGET_FORMAT, TARGET_PADDED, True, LANES)
    else:
        _end_rounds(table, choices, preds, LANES)
        _end_rounds(table, choices, target, LANES)
    if rounds_done == rounds:
        tl.debug_barrier()
        follow_chains(table, choices, preds, target, LANES)
        counts += tl.program_id(0) % copies * size
        tally_image(table, preds, target, counts, (thresholds, num_thresholds, classes, agnostic), LANES)
