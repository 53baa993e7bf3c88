"""The PTX simulator computes what a card would, and fails where a card would go wrong in silence."""

import math
from fractions import Fraction

import pytest
import torch

pytest.importorskip("triton", minversion="3.6")

import triton
import triton.language as tl
from triton.language.extra import libdevice

from .support.ptxsim import Fault
from .support.ptxsim.driver import KEPT_LAUNCHES, Card
from .support.ptxsim.machine import WARPS_IN_A_WAVE


@pytest.fixture
def card():
    if triton.knobs.runtime.interpret:
        pytest.skip("Triton's interpreter compiles nothing")
    with Card() as card:
        yield card


@triton.jit
def scale(source, out_ptr, unused, factor, BLOCK: tl.constexpr):
    values_ptr, count, step = source[0], source[1][0], source[1][1]
    index = (tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(values_ptr + index * step, index < count, cache_modifier=".cg")
    tl.store(out_ptr + index, values * factor, index < count)


@triton.jit
def sums(values_ptr, running_ptr, total_ptr, before_ptr, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(values_ptr + index)
    tl.store(running_ptr + index, tl.cumsum(values, 0))
    tl.store(before_ptr + tl.program_id(0), tl.atomic_add(total_ptr, tl.sum(values)))


@triton.jit
def collatz(steps_ptr):
    value, steps = tl.program_id(0) + 1, 0
    while value != 1:
        value = tl.where(value % 2 == 0, value // 2, 3 * value + 1)
        steps += 1
    tl.store(steps_ptr + tl.program_id(0), steps)


@triton.jit
def count_bits(values_ptr, out_ptr):
    index = tl.arange(0, 32)
    values = tl.load(values_ptr + index)
    tl.store(out_ptr + index, libdevice.clz(values))
    tl.store(out_ptr + 32 + index, libdevice.popc(values))
    tl.store(out_ptr + 64 + index, libdevice.brev(values))


@triton.jit
def combine(values_ptr, out_ptr, HOW: tl.constexpr):
    index = tl.arange(0, 32)
    a, b, c = tl.load(values_ptr + index), tl.load(values_ptr + 32 + index), tl.load(values_ptr + 64 + index)
    tl.store(out_ptr + index, tl.fma(a, b, c) if HOW == "fma" else tl.div_rn(a, b) if HOW == "div_rn" else a / b)


@triton.jit
def reverse(values_ptr, BARRIER: tl.constexpr):
    index = tl.arange(0, 128)
    values = tl.load(values_ptr + index)
    if BARRIER:
        tl.debug_barrier()
    tl.store(values_ptr + 127 - index, values)


@triton.jit
def copy_one(values_ptr, sources_ptr, targets_ptr):
    program = tl.program_id(0)
    value = tl.load(values_ptr + tl.load(sources_ptr + program))
    tl.debug_barrier()
    tl.store(values_ptr + tl.load(targets_ptr + program), value)


def test_tuples_grids_and_both_ways_to_launch(card):
    values, first, second = torch.randn(330), torch.zeros(330), torch.zeros(330)
    scale[(3, 2)]((values, (330, 1)), first, None, 0.3, 64)
    compiled = scale.warmup((values, (330, 1)), second, None, 0.3, 64, grid=(1,))
    compiled[(6, 1, 1)]((values, (330, 1)), second, None, -2.0, 64)
    assert torch.equal(first, values * 0.3) and torch.equal(second, values * -2)
    launch = card.launches[-1]
    assert (launch.name, launch.ptx, launch.cubin) == ("scale", compiled.asm["ptx"], compiled.asm["cubin"])
    assert (launch.tally["programs"], launch.tally["ret"], launch.tally["st lanes"]) == (6, 24, 330)


@pytest.mark.parametrize(("warps", "order"), [(1, None), (16, None), (16, "backward"), (16, 7)])
def test_scans_reductions_and_atomics(card, warps, order):
    values = torch.randint(1, 99, (3, 512), dtype=torch.int32)
    running, total, before = torch.zeros_like(values), values.new_zeros(1), values.new_zeros(3)
    card.order = order
    sums[(3,)](values, running, total, before, 512, num_warps=warps)
    assert torch.equal(running, values.cumsum(1).int()) and total == values.sum()
    assert sorted([*before.tolist(), total.item()]) == sorted([0, *(before + values.sum(1)).tolist()])


def test_programs_that_loop_for_different_times(card):
    def expected(value):
        return 0 if value == 1 else 1 + expected(3 * value + 1 if value % 2 else value // 2)

    steps = torch.zeros(WARPS_IN_A_WAVE + 9, dtype=torch.int32)
    collatz[(len(steps),)](steps, num_warps=1)
    assert steps.tolist() == [expected(value + 1) for value in range(len(steps))]


def test_bit_counts(card):
    values, out = torch.tensor([0, -1, *(3**power // 99_999 for power in range(30))]).int(), torch.zeros(3, 32).int()
    count_bits[(1,)](values, out, num_warps=1)
    texts = [f"{value % 2**32:032b}" for value in values.tolist()]
    expected = [[32 - len(text.lstrip("0")), text.count("1"), int(text[::-1], 2)] for text in texts]
    assert (out.T.long() % 2**32).tolist() == expected


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_fma_rounds_once(card, dtype):
    a, b = torch.rand(2, 32, dtype=dtype) + 1
    values, out, unit = torch.stack([a, b, -a * b]), torch.zeros_like(a), torch.finfo(dtype).eps
    values[:, 0] = values.new_tensor([1 + unit, (1 - unit) * unit / 2, 1 + unit])  # just short of a tie
    values[:, 1] = values.new_tensor([torch.finfo(dtype).max, 2, -math.inf])
    combine[(1,)](values, out, "fma", num_warps=1)
    errors = [float(Fraction(a) * Fraction(b) + Fraction(c)) for a, b, c in values.T[2:].tolist()]
    assert out.tolist() == [1 + unit, -math.inf, *errors]


def test_only_exact_division_runs(card):
    values, out = torch.rand(3, 32), torch.zeros(32)
    combine[(1,)](values, out, "div_rn", num_warps=1)
    assert torch.equal(out, values[0] / values[1])
    with pytest.raises(Fault, match=r"approximate instruction: div.*test_ptxsim\.py"):
        combine[(1,)](values, out, "/", num_warps=1)


@pytest.mark.parametrize(("readable", "writable"), [(329, 330), (330, 329)])
def test_an_access_out_of_bounds_fails(card, readable, writable):
    with pytest.raises(Fault, match="out of bounds"):
        scale[(6,)]((torch.ones(400)[:readable], (330, 1)), torch.ones(400)[:writable], None, 0.3, 64)


@pytest.mark.parametrize(
    ("start", "sizes", "cause"), [(1, (9, 1), "multiple of 16"), (0, (9, 2), "as 1"), (0, (2**31, 1), "as i32")]
)
def test_arguments_that_a_kernel_was_not_compiled_for_fail(card, start, sizes, cause):
    values, out = torch.ones(64), torch.ones(64)
    compiled = scale.warmup((values, (9, 1)), out, None, 0.3, 64, grid=(1,))
    with pytest.raises(Fault, match=cause):
        compiled[(1, 1, 1)]((values[start:], sizes), out, None, 0.3, 64)


@pytest.mark.parametrize("order", [None, "forward"])
def test_a_race_between_threads_fails(card, order):
    values, card.order = torch.arange(128), order
    reverse[(1,)](values, True)
    assert torch.equal(values, torch.arange(128).flip(0))
    with pytest.raises(Fault, match="race between threads"):
        reverse[(1,)](values, False)


@pytest.mark.parametrize("other", [1, WARPS_IN_A_WAVE])
@pytest.mark.parametrize("clash", ["write and read", "read and write", "two writes"])
def test_a_race_between_programs_fails(card, other, clash):
    count = WARPS_IN_A_WAVE + 1
    values, sources, targets = torch.arange(2 * count), torch.arange(count), torch.arange(count) + count
    sources[2], targets[2] = sources[3], targets[3]  # equal writes do no harm
    copy_one[(count,)](values, sources, targets, num_warps=1)
    assert torch.equal(values[targets], sources)
    if clash == "write and read":
        sources[other] = targets[0]
    else:
        targets[other] = sources[0] if clash == "read and write" else targets[0]
    with pytest.raises(Fault, match="race between programs"):
        copy_one[(count,)](values, sources, targets, num_warps=1)


def test_cards_nest_and_keep_only_the_latest_launches(card):
    steps = torch.full((1,), -1, dtype=torch.int32)
    with Card(80, execute=False) as idle:
        for _ in range(KEPT_LAUNCHES + 1):
            collatz[(1,)](steps, num_warps=1)
    assert steps == -1 and len(idle.launches) == idle.launch_counts["collatz"] - 1 == KEPT_LAUNCHES
    collatz[(1,)](steps, num_warps=1)
    assert steps == 0 and "sm_80" in idle.launches[-1].ptx and "sm_90" in card.launches[-1].ptx
