"""Scoring boxes that are paired already, row by row."""

import triton.language as tl
from torch import Tensor

from ..box_spec import MatchRules
from .box_tally import ABSENT, SOUND, read_boxes, tally_faults, tally_preds, tally_targets
from .launching import Launch, kernel, run
from .shared import XP, box_spec, geometry

_PAIRS = 512


def match_aligned(
    counts: Tensor, preds: Tensor, target: Tensor, formats: tuple[int, int], rules: MatchRules[Tensor]
) -> None:
    pairs, thresholds = target.shape[0], rules.thresholds
    sides = preds.contiguous(), target.contiguous(), pairs
    arguments = counts, *counts.shape, *sides, thresholds, thresholds.shape[0], *formats, _PAIRS
    run(counts.device, Launch(_match_aligned, -(-pairs // _PAIRS), 4, arguments))


@kernel("copies", "size", "pairs", "num_thresholds")
def _match_aligned(
    counts: tl.tensor,
    copies: tl.tensor,
    size: tl.tensor,
    preds: tl.tensor,
    target: tl.tensor,
    pairs: tl.tensor,
    thresholds: tl.tensor,
    num_thresholds: tl.tensor,
    PRED_FORMAT: tl.constexpr,
    TARGET_FORMAT: tl.constexpr,
    PAIRS: tl.constexpr,
) -> None:
    counts += tl.program_id(0) % copies * size
    pair = tl.program_id(0).to(tl.int64) * PAIRS + tl.arange(0, PAIRS)
    status, none = tl.where(pair < pairs, SOUND, ABSENT), tl.zeros([PAIRS], tl.float64)
    predicted, pred_status, culprit = read_boxes(preds + 4 * pair, status, none, PRED_FORMAT, False)
    tally_faults(counts, pred_status, culprit)
    true, target_status, culprit = read_boxes(target + 4 * pair, status, none, TARGET_FORMAT, True)
    tally_faults(counts, target_status, culprit)
    overlap = geometry.iou(XP, predicted, true)
    overlap = tl.where((pred_status == SOUND) & (target_status == SOUND) & (overlap > 0), overlap, 0.0)
    row = counts + size - box_spec.threshold_start(num_thresholds)  # the last, since these boxes have no class
    tally_targets(row, target_status == SOUND, overlap, thresholds, num_thresholds)
    tally_preds(row, pred_status == SOUND, overlap, None, thresholds, num_thresholds)
