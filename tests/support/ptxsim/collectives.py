"""Instructions in which the lanes of a warp read each other's registers."""

import functools

import numpy as np

from . import floats
from .lanes import LANE
from .ptx import parts

REDUCTIONS = {"add": np.add, "min": np.minimum, "max": np.maximum}
REDUCTIONS |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}


def from_lanes(value, source):
    """For each lane, the value of lane `source` of its warp."""
    if len(value) == 1:
        return value
    if source.shape[1] == 1:
        return value[source[:, 0]]
    return np.take_along_axis(value, source, 0)


def _shuffle(lanes, instruction):
    value, offset, limits = (lanes.get(operand, "s32") for operand in instruction.operands[1:4])
    offset, segment, mode = offset & 31, limits >> 8 & 31, instruction.modifiers[1]
    first = LANE & segment
    sources = {"up": LANE - offset, "down": LANE + offset, "bfly": LANE ^ offset, "idx": first | offset & ~segment}
    source, last = sources[mode], first | limits & 31 & ~segment
    valid = source >= last if mode == "up" else source <= last
    results = from_lanes(value, np.where(valid, source, LANE)), valid
    for name, result in zip(parts(instruction.operands[0]), results, strict=False):
        lanes.put(name, result)


def _reduce(lanes, instruction):
    _, operation, *options, kind = instruction.modifiers
    value, members = lanes.get(instruction.operands[1], kind), lanes.get(instruction.operands[2], "u32")
    value = np.broadcast_to(np.abs(value) if "abs" in options else value, lanes.shape)
    combine = floats.extreme(operation, "NaN" in options) if kind == "f32" else REDUCTIONS[operation]
    if kind != "f32" and (members == 0xFFFFFFFF).all():
        result = combine.reduce(value, 0, dtype=value.dtype, keepdims=True)
    else:
        neutral = np.zeros_like(value) if operation in ("add", "xor") else value
        result = functools.reduce(combine, (np.where(members >> lane & 1, value[lane], neutral) for lane in range(32)))
    lanes.put(instruction.operands[0], result)


def _vote(lanes, instruction):
    result, predicate, members = instruction.operands
    members = lanes.get(members, "u32")
    ballot = (lanes.get(predicate, "pred") << LANE).sum(0, keepdims=True).astype("u4") & members
    none, every = ballot == 0, ballot == members
    lanes.put(result, {"ballot": ballot, "any": ~none, "all": every, "uni": none | every}[instruction.modifiers[1]])


HANDLERS = {"shfl": _shuffle, "redux": _reduce, "vote": _vote}
