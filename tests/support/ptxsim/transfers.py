"""Instructions that touch memory."""

import numpy as np

from .collectives import REDUCTIONS, from_lanes
from .faults import Fault
from .lanes import LANE, reinterpreted
from .ptx import TYPES, parts

ATOMIC_ORDERS = {"relaxed", "acquire", "release"}


class Request:
    """The accesses of one instruction, flattened to those of its active lanes."""

    def __init__(self, lanes, instruction, addresses, width):
        machine, self._lanes, self._active = lanes.machine, lanes, lanes.active
        self._shared = "shared" in instruction.modifiers
        self.memory = machine.shared_memory if self._shared else machine.global_memory
        if self._shared:
            self.memory.check_bounds(addresses if self._active is None else addresses * self._active, width)
            addresses = addresses + lanes.raw("slot") * self.memory.step
        # Lanes that read one address read it once, unless the race check must tell them apart.
        once = instruction.name == "ld" and (self._shared or not self.memory.watches(addresses))
        self._shape = lanes.shape
        if once:
            rows = max(len(addresses), 1 if self._active is None else len(self._active))
            self._shape = rows, lanes.shape[1]
        if self._active is not None:
            self._active = self._spread(self._active)
        self.addresses = self.flat(addresses)
        if not self._shared:
            self._tally(instruction.name, machine)

    def flat(self, value):
        return self._spread(value).ravel() if self._active is None else self._spread(value)[self._active]

    def columns(self, operand, kind):
        """[accesses, registers of the operand]"""
        return np.stack([self.flat(self._lanes.get(name, kind)) for name in parts(operand)], 1)

    def by_lane(self, column):
        if self._active is None:
            return np.ascontiguousarray(column).reshape(self._shape)
        value = np.zeros(self._shape, column.dtype)
        value[self._active] = column
        return value

    def put(self, operand, columns):
        for name, column in zip(parts(operand), columns.T, strict=True):
            self._lanes.put(name, self.by_lane(column))

    def owners(self):
        """Who makes each access, for each of the memory's race checks."""
        warp = self._lanes.raw("warp")
        return [self.flat(who) for who in ([warp] if self._shared else [self._lanes.raw("program"), 32 * warp + LANE])]

    def _spread(self, value):
        return value if value.shape == self._shape else np.broadcast_to(value, self._shape)

    def _tally(self, name, machine):
        machine.tally[f"{name} lanes"] += len(self.addresses) * 32 // self._shape[0]
        if machine.sectors:
            warps = self.flat(np.arange(self._shape[1])[None])
            for unit, shift in (("sectors", 5), ("lines", 7)):
                machine.tally[f"{name} {unit}"] += len(np.unique((self.addresses >> shift) * self._shape[1] + warps))


def _addresses(lanes, instruction, operand):
    base, _, offset = operand[1:-1].partition("+")
    if "shared" not in instruction.modifiers and "global" not in instruction.modifiers:
        raise Fault("only global and shared memory are simulated")
    if "shared" in instruction.modifiers:  # its addresses wrap at 32 bits
        return (lanes.get(base, "s32") + int(offset or "0", 0)).astype("i8")
    return lanes.get(base, "s64") + int(offset or "0", 0)


def _request(lanes, instruction, address, registers, kind):
    width = len(parts(registers)) * TYPES[kind].itemsize
    return Request(lanes, instruction, _addresses(lanes, instruction, address), width)


def _owners(request, instruction):
    return request.owners if ATOMIC_ORDERS.isdisjoint(instruction.modifiers) else None


def _load(lanes, instruction):
    (result, address, *_), kind = instruction.operands, instruction.modifiers[-1]
    if "param" in instruction.modifiers:
        bits = np.full((1, 1), lanes.machine.parameters[address[1:-1]], "u8")
        return lanes.put(result, reinterpreted(bits, TYPES[kind]))
    request = _request(lanes, instruction, address, result, kind)
    owners = _owners(request, instruction)
    request.put(result, request.memory.load(request.addresses, TYPES[kind], len(parts(result)), owners))


def _store(lanes, instruction):
    (address, source, *_), kind = instruction.operands, instruction.modifiers[-1]
    request = _request(lanes, instruction, address, source, kind)
    request.memory.store(request.addresses, request.columns(source, kind), _owners(request, instruction))


def _atomic(lanes, instruction):
    result, address, *sources = instruction.operands if instruction.name == "atom" else ["_", *instruction.operands]
    updates = REDUCTIONS | {"exch": lambda old, new: new, "cas": lambda old, key, new: np.where(old == key, new, old)}
    update = updates[next((part for part in instruction.modifiers if part in updates), None)]
    kind = next(part for part in instruction.modifiers[::-1] if part in TYPES or part.endswith(("x2", "f16")))
    request = _request(lanes, instruction, address, sources[0], kind)
    operands = [request.columns(source, kind) for source in sources]
    if not instruction.result_is_read and isinstance(update, np.ufunc):
        request.memory.accumulate(request.addresses, update, *operands)
    else:
        request.put(result, request.memory.exchange(request.addresses, update, operands))


def _matrices(lanes, instruction):
    """Lane 8j + r points at row r of 8x8 matrix j. Each lane holds two 16-bit elements of each matrix."""
    if "m8n8" not in instruction.modifiers:
        raise Fault("only 8x8 matrices are simulated")
    loads, (down, across) = instruction.name == "ldmatrix", np.divmod(LANE, 4)
    names, address = instruction.operands if loads else instruction.operands[::-1]
    rows = _addresses(lanes, instruction, address)
    for matrix, name in enumerate(parts(names)):
        loaded = 0
        for half in range(2):
            row, column = (2 * across + half, down) if "trans" in instruction.modifiers else (down, 2 * across + half)
            request = Request(lanes, instruction, from_lanes(rows, 8 * matrix + row) + 2 * column, 2)
            if loads:
                values = request.memory.load(request.addresses, TYPES["b16"], 1, request.owners)
                loaded = loaded | request.by_lane(values[:, 0]).astype("u4") << 16 * half
            else:
                values = request.flat(lanes.get(name, "b32") >> 16 * half).astype("u2")
                request.memory.store(request.addresses, values[:, None], request.owners)
        if loads:
            lanes.put(name, loaded)


HANDLERS = {"ld": _load, "st": _store, "atom": _atomic, "red": _atomic, "ldmatrix": _matrices, "stmatrix": _matrices}
