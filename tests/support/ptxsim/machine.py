"""Running a launch. Its programs go in waves, and those of a wave advance together from one barrier to the next."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from .faults import Fault
from .memory import GlobalMemory, SharedMemory
from .warps import DONE, Warps

WARPS_IN_A_WAVE = 1024  # enough to hide Python's time, and few enough for the CPU's cache


class Shape(NamedTuple):
    grid: tuple[int, int, int]
    warps: int  # of a program
    shared_bytes: int


class Machine:
    """What the warps of a launch have in common."""

    def __init__(self, code, shape, values, spans, sectors):
        if len(values) != len(code.parameters):
            raise Fault(f"{code.path} takes {len(code.parameters)} parameters, but {len(values)} were packed")
        self.code, self.shape, self.sectors = code, shape, sectors
        self.parameters = dict(zip(code.parameters, values, strict=True))
        self.global_memory = GlobalMemory(spans, [self.parameters[name] for name in code.written_parameters])
        self.shared_memory = None
        self.tally, self.block_runs = Counter(), Counter()

    def run_wave(self, programs, turns):
        self.shared_memory = SharedMemory(len(programs), self.shape.shared_bytes, watched=self.shape.warps > 1)
        groups = [Warps(self, programs, warps) for warps in turns]
        resume = np.zeros(len(programs), "i4")  # each program's next block
        while (start := resume.min()) < DONE:
            chosen = resume == start
            stops = np.hstack([group.run(start, chosen) for group in groups])[chosen]  # [programs, threads]
            if (stops != stops[:, :1]).any():
                raise Fault(f"the threads of a program wait at different barriers, in {self.code.path}")
            resume[chosen] = stops[:, 0]
            self.global_memory.pass_barrier()
            self.shared_memory.pass_barrier()


def run(code, shape, values, spans, order, sectors):
    """Run every program, and return the tally."""
    machine, turns = Machine(code, shape, values, spans, sectors), _turns(shape.warps, order)
    programs, step = math.prod(shape.grid), WARPS_IN_A_WAVE // shape.warps
    with np.errstate(all="ignore"):
        for first in range(0, programs, step):
            machine.run_wave(np.arange(first, min(first + step, programs)), turns)
    return machine.tally + code.opcodes(machine.block_runs)


def _turns(count, order):
    """The warps of a program that run together, for each turn."""
    warps = np.arange(count)
    if order is None:
        return warps[None]
    if isinstance(order, str):
        return {"forward": warps, "backward": warps[::-1]}[order][:, None]
    return np.random.default_rng(order).permutation(warps)[:, None]
