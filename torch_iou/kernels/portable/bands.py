"""Counting the pixels near the edges of classes, for boundary IoU. Nothing here makes the host wait for a device."""

from __future__ import annotations

from ..api import ArrayOps
from ..arrays import ArrayT
from ..axes import blocks
from ..pixel_spec import LabelTables, PredictionRule
from .pixels import classify_pixels

_LANES = 64  # neighbouring pixels add to different copies of a count, so that a GPU's atomics seldom collide


def count_bands(
    xp: ArrayOps[ArrayT],
    preds: ArrayT,
    target: ArrayT,
    mask: ArrayT | None,
    tables: LabelTables[ArrayT],
    rule: PredictionRule,
    width: int,
) -> ArrayT:
    """[3 * C]: each class's pixels in both bands, in the target's, and in the prediction's."""
    classes, limit = tables.num_classes, xp.block_size(target)
    totals = xp.zeros((3, (classes + 2) * _LANES), "int64", target)
    for (some,) in blocks(target.shape[:1], limit // (target.shape[1] * target.shape[2])):
        guessed, true = classify_pixels(xp, preds[some], target[some], tables, rule)
        if mask is not None:
            true = xp.where(mask[some], true, classes)
        guessed = xp.where(true < classes, guessed, true)
        columns = [part.reshape(-1) for part in (guessed, true, _band(xp, guessed, width), _band(xp, true, width))]
        for (part,) in blocks(columns[0].shape, limit):
            guessed, true, in_guessed, in_true = (column[part] for column in columns)
            lanes = xp.arange(len(true), true) & (_LANES - 1)
            rows = xp.as_int64(true) * _LANES + lanes
            xp.add_at(totals[0], rows, xp.as_int64(in_true & in_guessed & (true == guessed)))
            xp.add_at(totals[1], rows, xp.as_int64(in_true))
            xp.add_at(totals[2], xp.as_int64(guessed) * _LANES + lanes, xp.as_int64(in_guessed))
    return totals.reshape(3, -1, _LANES).sum(2)[:, :classes].reshape(-1)


def _band(xp: ArrayOps[ArrayT], codes: ArrayT, width: int) -> ArrayT:
    """Of [B, H, W]: where the square of side `2 * width + 1` holds another code, or leaves the image.

    A square is uniform if each of its rows is, and its middle column.
    """
    band = ~xp.zeros(codes.shape, "bool", codes)
    if 2 * width < min(codes.shape[1:]):
        across = _any_of_next((codes[:, :, 1:] != codes[:, :, :-1]).swapaxes(1, 2), 2 * width).swapaxes(1, 2)
        down = codes[:, 1:, width:-width] != codes[:, :-1, width:-width]
        band[:, width:-width, width:-width] = _any_of_next(across[:, 1:] | across[:, :-1] | down, 2 * width)
    return band


def _any_of_next(flags: ArrayT, length: int) -> ArrayT:
    """For each window of that length along axis 1, by doubling."""
    covered = 1
    while covered < length:
        step = min(covered, length - covered)
        flags, covered = flags[:, step:] | flags[:, :-step], covered + step
    return flags
