"""Counting a tile of label pairs, with about one atomic for each run of equal pairs."""

import triton
import triton.language as tl
from torch import Tensor

from ..pixel_spec import LabelTables
from .extremes import note_extremes
from .shared import bad_values

_MOST_BINS = 64


def tally_arguments(counts: Tensor, tables: LabelTables[Tensor]) -> tuple[object, ...]:
    """The last arguments of a kernel that calls `count_tile`. `counts` is [copies, size], or that for each image."""
    preds, target, classes = tables
    cells = (classes + 2) ** 2
    bins = 1 << (cells - 1).bit_length() if cells <= _MOST_BINS else 0
    lookups = [(lookup.table, lookup.low, lookup.table.shape[0] - 1) for lookup in (preds, target)]
    return counts, counts.shape[-2], classes, *lookups, bins, counts.ndim == 3


@triton.jit
def counts_of_image(counts: tl.tensor, copies: tl.tensor, classes: tl.tensor, image: tl.tensor) -> tl.tensor:
    return counts + image * copies * (bad_values.EXTREMES + (classes + 2) * (classes + 2))


@triton.jit
def gather_int16(pointers: tl.tensor) -> tl.tensor:
    """`tl.load` would first move the pointers to other threads, through shared memory, and the values back."""
    return tl.inline_asm_elementwise("ld.global.nc.s16 $0, [$1];", "=r,l", [pointers], tl.int32, True, 1)


@triton.jit
def _look_up(values: tl.tensor, lookup: tl.tuple) -> tl.tensor:
    """`lookup` is a table, its lowest value and its last index. A value below it wraps round, to above it."""
    table, low, last = lookup
    if values.dtype.is_floating():
        numbers = tl.where(tl.abs(values) < 2.0**30, values, 0.0).to(tl.int32)
        values = tl.where(numbers.to(values.dtype) == values, numbers, 1 << 30)
    elif values.dtype.primitive_bitwidth < 32:
        values = values.to(tl.int32)
    elif values.dtype.is_int_unsigned():
        values = tl.minimum(values, 1 << 30).to(tl.int32)
    steps = (values - low).to(tl.uint64 if values.dtype == tl.int64 else tl.uint32)
    return gather_int16(table + tl.minimum(steps, tl.cast(last, steps.dtype)).to(tl.uint32))


@triton.jit
def _columns(tile: tl.tensor) -> tl.tuple:
    """The columns of a [lanes, width] tile, so that each thread holds one row in its registers."""
    if tile.shape[1] == 1:
        return (tl.reshape(tile, [tile.shape[0]]),)
    else:
        left, right = tl.split(tl.reshape(tile, [tile.shape[0], 2, tile.shape[1] // 2]).permute(0, 2, 1))
        return _columns(left) + _columns(right)


@triton.jit
def _larger(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.maximum(a, b)


@triton.jit
def _add_runs(matrix: tl.tensor, cells: tl.tensor) -> None:
    """`cells` is [lanes, width], and negative where there is nothing to count.

    Each lane merges the runs of its own row. Then the lanes of each warp merge the runs that they end with.
    """
    columns = _columns(cells)
    length = tl.full([cells.shape[0]], 1, tl.int32)
    for x in tl.static_range(cells.shape[1] - 1):
        ends = columns[x] != columns[x + 1]
        tl.atomic_add(matrix + columns[x], length.to(tl.int64), ends & (columns[x] >= 0), sem="relaxed")
        length = tl.where(ends, 1, length + 1)

    cell = tl.reshape(columns[cells.shape[1] - 1], [cells.shape[0] // 32, 32])
    length = tl.reshape(length, cell.shape)
    lane = tl.broadcast_to(tl.arange(0, 32)[None, :], cell.shape)
    begins = cell != tl.gather(cell, tl.maximum(lane - 1, 0), 1)
    ends = (cell != tl.gather(cell, tl.minimum(lane + 1, 31), 1)) | (lane == 31)
    total = tl.cumsum(length, 1)
    length = total - tl.associative_scan(tl.where(begins, total - length, 0), 1, _larger)
    cell, length = tl.ravel(tl.where(ends, cell, -1)), tl.ravel(length)
    tl.atomic_add(matrix + cell, length.to(tl.int64), cell >= 0, sem="relaxed")


@triton.jit
def count_tile(
    preds: tl.tensor,
    target: tl.tensor,
    counted: tl.tensor,
    inside: tl.tensor,
    tally: tl.tuple,
    BINS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Count a tile of stored values. Each of `LANES` threads merges runs in an equal share of it, in row order."""
    counts, copies, classes, pred_lookup, target_lookup = tally
    counts += (tl.program_id(0) & (copies - 1)) * (bad_values.EXTREMES + (classes + 2) * (classes + 2))
    columns, rows = _look_up(preds, pred_lookup), _look_up(target, target_lookup)
    if counted is not None:
        rows = tl.where(counted != 0, rows, classes)
    if tl.max(tl.maximum(rows, columns)) > classes:
        note_extremes(counts, bad_values.BAD_TARGET_LABEL, target, inside & (rows > classes))
        note_extremes(counts, bad_values.BAD_PRED_LABEL, preds, inside & (rows < classes) & (columns > classes))
    cells, matrix = tl.where(inside, rows * (classes + 2) + columns, -1), counts + bad_values.EXTREMES
    if BINS:  # with so few cells, the atomics of noise would queue on each
        cells = tl.reshape(cells, [cells.numel], can_reorder=True)
        totals = tl.histogram(cells, BINS, cells >= 0)
        tl.atomic_add(matrix + tl.arange(0, BINS), totals.to(tl.int64), totals > 0, sem="relaxed")
    else:
        _add_runs(matrix, tl.reshape(cells, [LANES, cells.numel // LANES]))
