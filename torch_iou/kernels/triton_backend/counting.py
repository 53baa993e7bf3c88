"""Counting a tile of label pairs, with one atomic for each run of equal pairs."""

import triton
import triton.language as tl

from .faults import note_extremes
from .shared import layout


@triton.jit
def look_up(values: tl.tensor, table: tl.tensor, LOOKUP: tl.constexpr) -> tl.tensor:
    """`LOOKUP` is a `layout.Lookup` with the table's length in the table's place."""
    if values.dtype.is_floating():
        small = tl.abs(values) < 2.0**30
        numbers = tl.where(small, values, 0.0).to(tl.int32)
        numbers = tl.where(small & (numbers.to(values.dtype) == values), numbers, 1 << 30)
    elif values.dtype.primitive_bitwidth < 32:
        numbers = values.to(tl.int32)
    elif values.dtype.is_int_signed():  # the range is checked before narrowing
        numbers = tl.where((values > -(1 << 30)) & (values < 1 << 30), values.to(tl.int32), 1 << 30)
    else:
        numbers = tl.where(values < 1 << 30, values.to(tl.int32), 1 << 30)
    steps = numbers - LOOKUP[3]
    direct = (steps >= 0) & (steps < LOOKUP[2])
    looked_up = tl.load(table + tl.minimum(tl.maximum(numbers - LOOKUP[1], 0), LOOKUP[0] - 1), ~direct, other=0)
    return tl.where(direct, steps + LOOKUP[4], looked_up.to(tl.int32))


@triton.jit
def _larger(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.maximum(a, b)


@triton.jit
def _add_runs(matrix: tl.tensor, cells: tl.tensor) -> None:
    """`cells` is 1-D, and negative where there is nothing to count."""
    last: tl.constexpr = cells.shape[0] - 1
    position = tl.arange(0, cells.shape[0])
    begins = cells != tl.gather(cells, tl.maximum(position - 1, 0), 0)
    ends = (cells != tl.gather(cells, tl.minimum(position + 1, last), 0)) | (position == last)
    run_start = tl.associative_scan(tl.where(begins, position, 0), 0, _larger)
    tl.atomic_add(matrix + cells, (position - run_start + 1).to(tl.int64), ends & (cells >= 0), sem="relaxed")


@triton.jit
def count_tile(
    counts: tl.tensor,
    preds: tl.tensor,
    target: tl.tensor,
    columns: tl.tensor,
    rows: tl.tensor,
    inside: tl.tensor,
    CLASSES: tl.constexpr,
) -> None:
    """`columns` and `rows` are the codes of the values `preds` and `target`."""
    bad_target, bad_pred = inside & (rows > CLASSES), inside & (rows < CLASSES) & (columns > CLASSES)
    if tl.max((bad_target | bad_pred).to(tl.int32)) > 0:
        note_extremes(counts, layout.BAD_TARGET_LABEL, target, bad_target)
        note_extremes(counts, layout.BAD_PRED_LABEL, preds, bad_pred)
    matrix = counts + layout.EXTREMES
    cells = tl.where(inside, rows * (CLASSES + 2) + columns, -1)
    if CLASSES == 2:  # every program would collide on four cells, so they are summed first, as 16-bit fields
        plain = inside & (rows < 2) & (columns < 2)
        fields = tl.sum(plain.to(tl.int64) << ((rows * 2 + columns) & 3) * 16)
        field = tl.arange(0, 4)
        tl.atomic_add(matrix + field // 2 * 4 + field % 2, (fields >> field * 16) & 0xFFFF, sem="relaxed")
        cells = tl.where(plain, -1, cells)
        if tl.max(cells) >= 0:
            _add_runs(matrix, tl.ravel(cells))
    else:
        _add_runs(matrix, tl.ravel(cells))
