"""The registers of the warps that run one block.

A value is [32, warps]. Either axis has length 1 where the value does not vary along it, so scalars are cheap.
"""

from functools import cache

import numpy as np

from .faults import Fault
from .floats import from_bfloat16
from .ptx import TYPES, parts

LANE = np.arange(32)[:, None]
JUNK = "0xA5A5A5A5A5A5A5A5"  # in registers that nothing has written


class Lanes:
    """Only warps that have a lane `here` are worked on. Their results reach `registers` in `keep`."""

    def __init__(self, machine, registers, here):
        self.machine, self._storage, self._registers, self._values = machine, machine.code.storage, registers, {}
        present = here.any(0)
        self._all_warps, self._warps = len(present), None if present.all() else np.flatnonzero(present)
        here = self._narrowed(here)
        self.shape, self._here = here.shape, None if here.all() else here
        self._guard = self.active = None  # None stands for every lane

    def execute(self, handler, instruction):
        self._guard, self.active = None, self._here
        if instruction.guard and not (guard := self.get(instruction.guard, "pred")).all():
            self._guard, self.active = guard, guard if self._here is None else guard & self._here
        if self.active is None or self._guard is None or self.active.any():
            handler(self, instruction)
        for name in instruction.last_uses:
            self._values.pop(name, None)

    def raw(self, name):
        value = self._values.get(name)
        if value is None:
            value = self._values[name] = self._narrowed(self._stored(name))
        return value

    def get(self, operand, kind):
        if kind == "bf16":
            return from_bfloat16(self.get(operand, "b16"))
        if operand in self._storage or operand in self._registers:
            return reinterpreted(self.raw(operand), TYPES[kind])
        if operand[0] == "!":
            return ~self.get(operand[1:], kind)
        if operand[0] == "{":
            size, names = TYPES[kind].itemsize, parts(operand)
            bits = 8 * size // len(names)
            pieces = (self.get(name, f"b{bits}").astype(f"u{size}") << bits * i for i, name in enumerate(names))
            return sum(pieces).view(TYPES[kind])
        return _literal(operand, TYPES[kind])

    def put(self, operand, value):
        if operand[0] == "{":
            names, whole = parts(operand), value.view(f"u{value.itemsize}")
            size = value.itemsize // len(names)
            for index, name in enumerate(names):
                self.put(name, (whole >> 8 * size * index).astype(f"u{size}"))
        elif operand != "_":
            storage = self._storage[operand]
            if value.dtype.kind == "f" or value.itemsize == storage.itemsize:
                value = value if storage.kind == "b" else value.view(f"u{value.itemsize}")
            value = value.astype(storage, copy=False)  # a wider register gets a signed value's sign
            self._values[operand] = value if self._guard is None else np.where(self._guard, value, self.raw(operand))

    def assign(self, array, value):
        """Write these lanes of a [32, all warps] array."""
        warps = slice(None) if self._warps is None else self._warps
        array[:, warps] = value if self._here is None else np.where(self._here, value, array[:, warps])

    def keep(self, names):
        for name in names & self._values.keys():
            value = self._values[name]
            if self._warps is not None or self._here is not None:
                old = self._stored(name)
                rows = max(len(old), len(value)) if self._here is None else 32
                merged = np.empty((rows, self._all_warps), old.dtype)  # a copy: registers share their arrays
                merged[...] = old
                self.assign(merged, value)
                value = merged
            self._registers[name] = value

    def _stored(self, name):
        value = self._registers.get(name)
        return _literal(JUNK, self._storage[name]) if value is None else value

    def _narrowed(self, value):
        return value if self._warps is None or value.shape[1] == 1 else value.take(self._warps, 1)


def reinterpreted(bits, dtype):
    """The low bits of an unsigned value, as `dtype`."""
    if dtype.kind == "b":
        return bits.astype(bool, copy=False)
    return (bits if bits.itemsize == dtype.itemsize else bits.astype(f"u{dtype.itemsize}")).view(dtype)


@cache
def _literal(text, dtype):
    if not text.lstrip("-")[0].isdigit():
        raise Fault(f"the operand {text} is not simulated")
    number = int(text[2:], 16) if text[:2] in ("0f", "0d") else int(text.rstrip("U"), 0)
    return reinterpreted(np.full((1, 1), number % (1 << 64), "u8"), dtype)
