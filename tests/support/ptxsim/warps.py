"""Control flow: which lanes run which block."""

import numpy as np

from . import arithmetic, collectives, transfers
from .faults import Fault
from .lanes import LANE, Lanes

DONE = 1 << 30


def _nothing(lanes, instruction):
    """Hints and fences change no value here."""


HANDLERS = transfers.HANDLERS | collectives.HANDLERS
HANDLERS |= dict.fromkeys(["fence", "membar", "prefetch", "createpolicy"], _nothing)


class Warps:
    """Warps that run in lock step. Where they diverge, the lanes that are furthest behind go first."""

    def __init__(self, machine, programs, warps):
        self.machine, self.per_program, self.count = machine, len(warps), len(programs) * len(warps)
        program, warp = programs.repeat(len(warps))[None], np.tile(warps, len(programs))[None]  # [1, warps]
        grid, program_warps = machine.shape.grid, machine.shape.warps
        thread = 32 * warp + LANE if program_warps > 1 else LANE
        special = {"%tid.x": thread, "%laneid": LANE, "%ntid.x": 32 * program_warps, "global_smem": 0}
        for axis, index, size in zip("xyz", np.unravel_index(program, grid, order="F"), grid, strict=True):
            special |= {f"%ctaid.{axis}": index, f"%nctaid.{axis}": size}
        self.registers = {name: np.array(values, "u4", ndmin=2) for name, values in special.items()}
        # Who makes an access, numbered through the launch; and which of the wave's shared memories is theirs.
        self.registers |= {"program": program, "warp": program * program_warps + warp, "slot": program - programs[0]}

    def run(self, start, programs):
        """Run the chosen programs to their next barrier. Returns the block where each goes on, [programs, threads]."""
        blocks = self.machine.code.blocks
        counter = np.where(programs.repeat(self.per_program), start, DONE).astype("i4")[None].repeat(32, 0)
        stops, waiting = counter.copy(), None
        while (at := int((counter if waiting is None else np.where(waiting, DONE, counter)).min())) < DONE:
            here = counter == at
            if blocks[at].needs_whole_warp:  # lanes that come early wait for the rest of their warp
                early = here & ~here.all(0)
                waiting = early if waiting is None else waiting & ~here | early
                here, waiting = here & ~early, waiting if waiting.any() else None
            if here.any():
                self._run_block(at, here, counter, stops)
        if waiting is not None:
            raise Fault(f"part of a warp never reaches an instruction for all of it, in {self.machine.code.path}")
        return stops.T.reshape(len(programs), -1)

    def _run_block(self, at, here, counter, stops):
        code, lanes = self.machine.code, Lanes(self.machine, self.registers, here)
        block, following = code.blocks[at], at + 1
        self.machine.block_runs[at] += lanes.shape[1]
        for instruction in block.body:
            try:
                lanes.execute(_handler(instruction), instruction)
            except Fault as fault:
                raise Fault(f"{fault}: {code.place(instruction)}") from None
            except (LookupError, TypeError, ValueError) as error:
                raise Fault(f"an instruction that is not simulated: {code.place(instruction)}") from error
        end = block.end
        if end and end.name == "bra":
            target = code.labels[end.operands[0]]
            following = np.where(lanes.get(end.guard, "pred"), target, following) if end.guard else target
        elif end:
            if end.guard:
                raise Fault(f"an instruction that is not simulated: {code.place(end)}")
            lanes.assign(stops, following if end.is_barrier else DONE)
            following = DONE
        lanes.assign(counter, following)
        lanes.keep(block.results)


def _handler(instruction):
    if instruction.opcode == "bar.warp.sync":  # a warp is in lock step already
        return _nothing
    return HANDLERS.get(instruction.name, arithmetic.execute)
