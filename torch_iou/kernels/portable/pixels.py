"""Counting pixels, a block at a time so that memory stays bounded."""

from __future__ import annotations

from collections.abc import Iterator
from math import nan

from ..api import ArrayOps
from ..arrays import ArrayT
from ..axes import blocks
from ..bad_values import BAD_PRED_LABEL, BAD_TARGET_LABEL, EXTREMES
from ..pixel_spec import LARGEST_SCORE, LabelTables, Lookup, PredictionRule
from .extremes import note_extremes
from .resizing import Taps, linear_taps, nearest_sources

Block = tuple[slice, ...]


def count_pixels(
    xp: ArrayOps[ArrayT],
    counts: ArrayT,
    preds: ArrayT,
    target: ArrayT,
    mask: ArrayT | None,
    tables: LabelTables[ArrayT],
    rule: PredictionRule,
) -> None:
    for block in _blocks(xp, preds, target, rule):
        predicted = _predict(xp, preds, target.shape, block, rule).reshape(-1)
        counted = None if mask is None else mask[block].reshape(-1)
        runs = xp.merge_runs(predicted, xp.widen(target[block]).reshape(-1), counted)
        for (part,) in blocks(runs[0].shape, xp.block_size(target)):
            counted, lengths = (None if column is None else column[part] for column in runs[2:])
            _count(xp, counts, tables, runs[0][part], runs[1][part], counted, lengths)


def classify_pixels(
    xp: ArrayOps[ArrayT], preds: ArrayT, target: ArrayT, tables: LabelTables[ArrayT], rule: PredictionRule
) -> ArrayT:
    """The predicted and true code of each pixel, as [2, *target.shape]."""
    codes = xp.empty((2, *target.shape), "int16", target)
    for block in _blocks(xp, preds, target, rule):
        codes[0][block] = _look_up(xp, _predict(xp, preds, target.shape, block, rule), tables.preds)
        codes[1][block] = _look_up(xp, xp.widen(target[block]), tables.target)
    return codes


def _blocks(xp: ArrayOps[ArrayT], preds: ArrayT, target: ArrayT, rule: PredictionRule) -> Iterator[Block]:
    pixel_bytes = 4 * max(preds.shape[1], 8) if rule.scores else max(preds.itemsize, target.itemsize, 2)
    return blocks(target.shape, 32 * xp.block_size(target) // pixel_bytes)


def _count(
    xp: ArrayOps[ArrayT],
    counts: ArrayT,
    tables: LabelTables[ArrayT],
    preds: ArrayT,
    target: ArrayT,
    mask: ArrayT | None,
    lengths: ArrayT | None,
) -> None:
    ignored, unknown = tables.num_classes, tables.num_classes + 1
    columns = _look_up(xp, preds, tables.preds)
    rows = _look_up(xp, target, tables.target)
    if mask is not None:
        rows = xp.where(mask, rows, ignored)
    xp.add_at(counts[EXTREMES:], xp.astype(rows, "int32") * (unknown + 1) + columns, lengths)
    if xp.maximum(rows, columns).max() == unknown:
        note_extremes(xp, counts, BAD_TARGET_LABEL, xp.widest_float(target)[rows == unknown])
        note_extremes(xp, counts, BAD_PRED_LABEL, xp.widest_float(preds)[(columns == unknown) & (rows < ignored)])


def _look_up(xp: ArrayOps[ArrayT], values: ArrayT, lookup: Lookup[ArrayT]) -> ArrayT:
    if xp.is_float(values):
        values = xp.where((xp.floor(values) == values) & (abs(values) < 2.0**31), values, 2.0**31)
    # A subtraction that wraps round lands far outside the table, as its value does.
    return xp.take_clipped(lookup.table, xp.as_int64(values) - lookup.low)


def _predict(xp: ArrayOps[ArrayT], preds: ArrayT, shape: tuple[int, ...], block: Block, rule: PredictionRule) -> ArrayT:
    batch, *window = block
    first = 2 if rule.scores else 1  # the first spatial axis of preds
    if rule.resize is None:
        values = xp.widen(preds[(batch, slice(None), *window) if rule.scores else block])
    elif rule.resize == "nearest":
        values = preds[batch]
        for axis, (size, part) in enumerate(zip(shape[1:], window, strict=True), first):
            values = xp.take(values, nearest_sources(preds.shape[axis], size)[part], axis)
        values = xp.widen(values)
    else:
        values = _upsample(xp, preds[batch], shape, block, rule.align_corners)
    if not rule.scores:
        return values
    if rule.threshold is None:
        best, labels = xp.max_and_argmax(values)
    else:
        best = values[:, 0]
        labels = best > rule.threshold
    return xp.where(best != best, nan, xp.astype(labels, "float32"))


def _upsample(
    xp: ArrayOps[ArrayT], scores: ArrayT, shape: tuple[int, ...], block: Block, align_corners: bool
) -> ArrayT:
    """Blend across, then in depth, then down, as every backend does."""
    axes: list[int] = list(range(2, scores.ndim))
    taps = {
        axis: Taps(*(part[block[axis - 1]] for part in linear_taps(scores.shape[axis], shape[axis - 1], align_corners)))
        for axis in axes
    }
    window: Block = (slice(None),) * 2 + tuple(slice(each.before[0], each.after[-1] + 1) for each in taps.values())
    values = xp.astype(xp.widen(scores[window]), "float32")
    values = xp.clip(values, -LARGEST_SCORE, LARGEST_SCORE)
    for axis in (axes[-1], *axes[:-1]):
        before, after, shares = taps[axis]
        weight = xp.from_host(shares.reshape(-1, *(1,) * (axes[-1] - axis)), values)
        values = (
            xp.take(values, before - before[0], axis) * (1 - weight) + xp.take(values, after - before[0], axis) * weight
        )
    return values
